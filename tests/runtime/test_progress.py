"""What a log or a terminal is told."""

import re
import time

from parallel_lm.runtime import progress
from tests.commands import run
from tests.corpus.corpora import pairs_source, random_pairs, write_config

CLEAR_SCREEN = "\x1b[2J"


def lines_until(capsys, pattern):
    deadline, written = time.monotonic() + 60, ""
    while not re.search(pattern, written := written + capsys.readouterr().err):
        assert time.monotonic() < deadline, written
        time.sleep(0.01)
    return written


def test_a_log_shows_life_during_one_long_piece_of_work(capsys, monkeypatch):
    monkeypatch.setattr(progress, "_SECONDS_BETWEEN_LINES", 0.01)
    with progress.progress(f"[b]{CLEAR_SCREEN}", 1000) as advance:
        assert lines_until(capsys, "so far\n").startswith(r"[b]\x1b[2J: 0/1,000, 0:00:")
        advance()
        time.sleep(0.01)
        advance(1, "loss 2")
        lines_until(capsys, r": 2/1,000, loss 2, [\d:]+ left\n")
    with progress.working("Thinking"):
        assert "Thinking\n" in lines_until(capsys, r"Thinking: [\d:]+ so far\n")


def test_names_and_texts_cannot_steer_a_terminal(tmp_path):
    pairs = [("A dog \x9b2J.", f"Ein Hund {CLEAR_SCREEN}."), *random_pairs(40)]
    config = write_config(tmp_path, {f"[b]{CLEAR_SCREEN}": pairs_source(pairs)})
    prepared = run("prepare", config, "--out", tmp_path / CLEAR_SCREEN)
    peeked = run("peek", *tmp_path.glob("*.tsv"), "--langs", "en,de")
    assert r"[b]\x1b[2J" in prepared.stdout and r"\x1b[2J/account.json" in prepared.stderr
    assert not {"\x1b", "\x9b"} & set(prepared.stdout + prepared.stderr + peeked.stdout)
