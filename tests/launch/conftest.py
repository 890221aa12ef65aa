import os
import pathlib
import shlex
import subprocess
import sys
import time

import pytest

from tests.launch import stand_in
from tests.launch.loopback import ISOLATED, NO_METADATA_SERVER

LAUNCH = pathlib.Path(__file__).parents[2] / "launch"

# Nothing can be downloaded here, so these install the test's own program as `parallel-lm`.
_PIP = """
echo "$*" >>"$STAND_IN/installers"
mkdir -p tools/bin && cp "$STAND_IN/bin/uv" tools/bin
"""
_UV = """
[ "$1" = pip ] || exit 0
echo "$*" >>"$STAND_IN/installers"
test -f source/pyproject.toml -a -f source/configs/smoke.yaml &&
  echo "$HOSTNAME" >>"$STAND_IN/installs"
mkdir -p venv/bin && cp "$STAND_IN/bin/parallel-lm" venv/bin
"""


class Pod(stand_in.Cloud):
    """The launch scripts, with the stand-in first on their PATH."""

    def __init__(self, folder):
        super().__init__(folder)
        self.out = folder / "out"
        self.started = []
        self.environment = os.environ | NO_METADATA_SERVER
        self.environment |= {
            "PATH": f"{folder / 'bin'}:{os.environ['PATH']}",
            "STAND_IN": str(folder),
            "POD_NAME": "mine",
            "POD_ZONE": "us-west4-a",
            "POD_TPU": "v5e-8",
            "POD_POLL_SECONDS": "0.1",
            "POD_STOP_SECONDS": "1",
            "POD_PYTHON": "none",
            "SSH_AUTH_SOCK": "",
        }
        self.program("exit 0")
        self.program(_PIP, "python3")
        self.program(_UV, "uv")
        self.program(
            f'exec {shlex.join([sys.executable, "-IS", stand_in.__file__])} "$@"', "gcloud"
        )

    def program(self, text, name="parallel-lm"):
        file = self.folder / "bin" / name
        file.parent.mkdir(exist_ok=True)
        file.write_text(f"#!/usr/bin/env bash\nset -e\n{text}\n")
        file.chmod(0o755)

    def begin(self, script, *arguments, inside=ISOLATED, **settings):
        process = subprocess.Popen(
            [*inside, LAUNCH / f"{script}.sh", *arguments],
            cwd=self.folder,
            env=self.environment | settings,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            start_new_session=True,
        )
        self.started.append(process)
        return process

    def end(self, process, status=0):
        stdout, stderr = process.communicate(timeout=600)
        assert process.returncode == status, stderr
        return subprocess.CompletedProcess(process.args, status, stdout, stderr)

    def run(self, *arguments, status=0, **settings):
        return self.end(self.begin(*arguments, **settings), status)

    def lines(self, name):
        file = self.folder / name
        return file.read_text().splitlines() if file.exists() else []

    def wait_until(self, condition, process=None):
        deadline = time.monotonic() + 600
        while not condition():
            assert not process or process.poll() is None, process.stderr.read()
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture
def pod(tmp_path):
    folder = tmp_path / "a folder"
    folder.mkdir()
    pod = Pod(folder)
    yield pod
    for process in pod.started:
        if process.poll() is None:
            os.killpg(process.pid, 9)
        process.communicate()
    pod.kill_workers()
