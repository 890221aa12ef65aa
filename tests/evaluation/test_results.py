"""A stored result is read exactly as it was written, or not at all."""

import pathlib
import random

import pytest

from parallel_lm.errors import UserError
from parallel_lm.evaluation.results import TaskResult

RELEASED = pathlib.Path(__file__).parents[1] / "released/1/run/results/20"


def test_no_changed_byte_gives_another_result(tmp_path):
    result = TaskResult.load(RELEASED / "translation.sentences.de-en.json")  # It has no checksum.
    result.save(tmp_path)
    file, generator = tmp_path / result.file_name, random.Random(0)
    sound = file.read_bytes()
    assert TaskResult.load(file) == result
    digits = [place for place, byte in enumerate(sound) if chr(byte).isdigit()]
    for place in generator.sample(digits, 50):
        file.write_bytes(sound[:place] + bytes([sound[place] ^ 1]) + sound[place + 1 :])
        with pytest.raises(UserError, match=result.file_name):
            TaskResult.load(file)
    file.write_bytes(sound.replace(b"\n", b"\r\n"))  # As a copy through Git on Windows has it.
    assert TaskResult.load(file) == result
