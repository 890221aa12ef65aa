import shutil
import signal

import numpy as np

from tests.commands import run
from tests.training.trainers import (
    STEPS,
    arguments,
    finish,
    logged_step,
    losses,
    saved_steps,
    start_hosts,
    wait_until,
)


def test_two_hosts_stop_together_and_resume_as_four_and_as_one(store, unbroken, tmp_path):
    for count, step in ((2, 15), (4, 40)):
        hosts = start_hosts(count, store, tmp_path, "checkpoints.every_steps=1000")
        try:
            wait_until(lambda step=step: logged_step(tmp_path) >= step, hosts[0])
            hosts[-1].send_signal(signal.SIGTERM)
            logs = [finish(host, 128 + signal.SIGTERM) for host in hosts]
        finally:
            for host in hosts:
                host.kill()
        assert step <= saved_steps(tmp_path)[-1] < STEPS
        assert all(f"step {saved_steps(tmp_path)[-1]} saved" in log for log in logs)
    run(*arguments(store, tmp_path))
    # Another batch would move a step's loss by some hundredths; another mesh only rounds.
    np.testing.assert_allclose(losses(tmp_path), losses(unbroken), atol=2e-3)


# Python runs this at its start. It makes the second host alone lose the storage.
ONE_HOSTS_OUTAGE = """
import os
if os.environ["PARALLEL_LM_PROCESS_ID"] == "1":
    import orbax.checkpoint as ocp
    from parallel_lm.training import loop

    def fail(*arguments, **options):
        raise TimeoutError

    def fail_once(*arguments, restore=ocp.StandardCheckpointHandler.restore, **options):
        ocp.StandardCheckpointHandler.restore = restore
        fail()

    ocp.StandardCheckpointHandler.restore = fail_once
    loop._on_devices = lambda *arguments: map(fail, [0])
"""


def test_an_outage_on_one_host_is_retried_by_all_and_then_reported_as_one(
    store, unbroken, tmp_path, monkeypatch
):
    out = shutil.copytree(unbroken, tmp_path / "run")
    shutil.rmtree(out / "checkpoints" / str(STEPS))
    (tmp_path / "sitecustomize.py").write_text(ONE_HOSTS_OUTAGE)
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    first, second = start_hosts(2, store, out)
    try:
        assert "Going on from step 90" in finish(second, 75)
    finally:
        first.kill()
        first.communicate()
    assert saved_steps(out) == [50, 90]
