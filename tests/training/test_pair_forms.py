"""A run on rows that were derived from the store resumes as exactly as any other."""

import signal

from tests.commands import run
from tests.training.trainers import (
    arguments,
    assert_same_run,
    finish,
    saved_steps,
    start,
    wait_until,
)

FORM = (
    "mixture.protocol=mismatched",
    'mixture.pairs.template=[tags, "{source} = {target}"]',
    "mixture.pairs.per_sample=2",
    "model.context=96",
)


def test_a_killed_run_derives_the_same_rows_and_ends_in_identical_weights(store, tmp_path):
    killed, unbroken = tmp_path / "killed", tmp_path / "unbroken"
    trainer = start(store, killed, *FORM, TMPDIR=str(tmp_path))
    wait_until(lambda: (killed / "checkpoints").exists() and saved_steps(killed), trainer)
    trainer.kill()
    finish(trainer, -signal.SIGKILL)
    assert "Going on from step" in run(*arguments(store, killed, *FORM)).stderr
    run(*arguments(store, unbroken, *FORM))
    assert_same_run(killed, unbroken, saved_steps(unbroken)[-1])
