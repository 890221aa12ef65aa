"""Ctrl-C at moments when Python would lose it."""

import sys
import time

import psutil
import pytest

from tests.commands import PARALLEL_LM, interrupted, started
from tests.corpus.corpora import pairs_source, random_pairs, write_config

PROGRAM = """
import hashlib, time
from parallel_lm.cli import stopping
stopping._SECONDS_TO_UNWIND = 0.2
with stopping.stopping_on_ctrl_c("Stopped."):
    try:
        print(flush=True)
        {work}
    except KeyboardInterrupt:
        {handling}
"""


@pytest.mark.parametrize(
    ("work", "handling"),
    [
        ("time.sleep(600)", "time.sleep(600)"),
        ("time.sleep(600)", "raise ImportError"),
        ("hashlib.pbkdf2_hmac('sha512', b'', b'', 2**31 - 1)", "raise"),
    ],
    ids=["swallowed", "turned into another error", "held back by a library"],
)
def test_it_ends_the_command_with_one_line(work, handling):
    process = started([sys.executable, "-c", PROGRAM.format(work=work, handling=handling)])
    process.stdout.readline()
    time.sleep(0.1)
    assert interrupted(process) == "Stopped.\n"


def test_workers_that_are_still_starting_say_nothing(tmp_path):
    config = write_config(tmp_path, {"a": pairs_source(random_pairs(50))}, workers=2)
    process = started([*PARALLEL_LM, "prepare", config, "--out", tmp_path / "store"])
    while len(psutil.Process(process.pid).children()) < 2:  # The resource tracker, and a worker.
        assert process.poll() is None
    time.sleep(0.1)
    assert interrupted(process) == "Stopped. The same command goes on from here.\n"
