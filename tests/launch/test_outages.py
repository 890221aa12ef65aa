"""A supervised study on failing storage. PARALLEL_LM_TEST_FAULTS=100 is the long form."""

import json
import os
import shlex
import subprocess
import sys

from parallel_lm.runtime.files import cache_folder
from tests.commands import environment, run
from tests.launch import failing_storage
from tests.launch.conftest import LAUNCH
from tests.launch.loopback import serving
from tests.runtime.test_cloud_storage import CLIENTS, EMULATOR, pytestmark  # noqa: F401

FAULTS = int(os.environ.get("PARALLEL_LM_TEST_FAULTS", 10))
PROXY = f"http://127.0.0.1:{failing_storage.PORT}"
SERVERS = f"from tests.launch.failing_storage import serve; serve({FAULTS})" + EMULATOR
FETCH = "import sys, urllib.request as r; print(r.urlopen(sys.argv[1]).read().decode())"
STUDY = ["train.tokens=30720", "study.protocols=standard", "--jobs", "1"]

# The real program, with shorter waits between tries and for a lease.
IMPATIENT = """
import asyncio, types
import parallel_lm, gcsfs.retry
from parallel_lm import cli
from parallel_lm.runtime import lock

gcsfs.retry.asyncio = types.SimpleNamespace(sleep=lambda seconds: asyncio.sleep(seconds / 100))
lock.RENEW_SECONDS = 1
cli.main()
"""
# Prints all that a study has found, and the name of each checkpoint that it has set aside.
OUTCOME = """
import hashlib, json, sys
import parallel_lm, jax
from parallel_lm.checkpoints.loading import load_model
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.runtime.files import Path

for study in map(Path, sys.argv[1:]):
    runs = [RunFolder(folder) for folder in sorted((study / "runs").iterdir())]
    weights = (jax.device_get(jax.tree.leaves(load_model(run.path).weights)) for run in runs)
    print(json.dumps({
        "weights": [hashlib.sha1(b"".join(map(bytes, one))).hexdigest() for one in weights],
        "losses": [[(line["step"], line["loss"]) for line in run.metrics()] for run in runs],
        "scores": (study / "results.csv").read_text(),
        "set aside": [str(path) for run in runs for path in run.path.glob("damaged*")],
    }))
"""


def test_a_supervised_study_ends_as_an_undisturbed_one(pod, monkeypatch):
    monkeypatch.chdir(LAUNCH.parent)
    proxied = CLIENTS | {"STORAGE_EMULATOR_HOST": PROXY, "TENSORSTORE_GCS_HTTP_URL": PROXY}
    # One host does the work, since a second would double the test's time.
    pod.program(
        "[[ $HOSTNAME == *w0 ]] || exit 0\n"
        "unset PARALLEL_LM_COORDINATOR PARALLEL_LM_CLUSTER\n"
        f'exec {shlex.join([sys.executable, "-Pc", IMPATIENT])} "$@"'
    )
    cache = {"JAX_COMPILATION_CACHE_DIR": str(cache_folder() / "compiled")}
    pod.environment |= proxied | cache | {"JAX_NUM_CPU_DEVICES": "1", "POD_POLL_SECONDS": "1"}
    pod.environment["POD_ENV"] = "JAX_COMPILATION_CACHE_DIR"

    with serving([sys.executable, "-c", SERVERS]) as beside:

        def python(program, *arguments):
            command = [*beside, sys.executable, "-c", program, *arguments]
            return subprocess.check_output(command, env=environment(**CLIENTS), text=True)

        study = ("supervise", "study", "smoke", "--out", "gs://bucket/study", *STUDY)
        said = (supervisor := pod.begin(*study, inside=beside)).communicate()[1]
        struck, requests = json.loads(python(FETCH, f"{PROXY}/log"))
        print(said, *struck, requests, *pod.lines("mine.log")[-200:], sep="\n", flush=True)
        assert supervisor.returncode == 0
        run("study", "smoke", "--out", pod.out, *STUDY)
        outcomes = python(OUTCOME, pod.out, "gs://bucket/study").splitlines()

    undisturbed, disturbed = map(json.loads, outcomes)
    assert undisturbed["weights"] and not undisturbed["set aside"]
    assert disturbed == undisturbed
    assert "a service is failing" in said and "failure" not in said
    assert len(struck) >= FAULTS
    assert {phase for phase, *_ in struck} == set(failing_storage.PHASES)
