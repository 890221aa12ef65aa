"""The scripts against Google's own gcloud: its help, and its parsing and output."""

import collections
import re
import shlex
import shutil
import subprocess
import sys

import pytest

from tests.launch import tpu_api
from tests.launch.conftest import LAUNCH
from tests.launch.loopback import ISOLATED, needs_namespace, serving

GCLOUD = shutil.which("gcloud")
pytestmark = [needs_namespace, pytest.mark.skipif(not GCLOUD, reason="gcloud is not on PATH")]

TRAIN = ("train", "smoke", "--out", "gs://bucket/run")


@pytest.fixture
def pod(pod):
    pod.program(f'exec {shlex.quote(GCLOUD)} "$@"', "gcloud")
    api = f"http://127.0.0.1:{tpu_api.PORT}/"
    pod.environment |= {
        "HOME": str(pod.folder),
        "CLOUDSDK_CONFIG": str(pod.folder / "settings"),
        "CLOUDSDK_CORE_PROJECT": "p",
        "CLOUDSDK_CORE_DISABLE_USAGE_REPORTING": "true",
        "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK": "true",
        "CLOUDSDK_AUTH_DISABLE_CREDENTIALS": "true",
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_TPU": api,
        "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE": api + "compute/v1/",
    }
    return pod


def test_every_flag_is_in_the_commands_help(pod):
    page = (LAUNCH.parent / "docs/launch.md").read_text()
    documented = {
        name: " ".join(re.findall(r"`(--[^`]+)`", re.search(rf"^\| `{name}`.*", page, re.M)[0]))
        for name in ("POD_CREATE_FLAGS", "POD_SSH_FLAGS")
    }
    assert "--spot" in documented["POD_CREATE_FLAGS"]
    printed = pod.run("supervise", "--dry-run", *TRAIN, **documented).stdout
    printed += pod.run("create", "--dry-run", POD_SLICES="2").stdout
    used = collections.defaultdict(set)
    for words in map(shlex.split, printed.splitlines()):
        used[*words[:5]] |= {word.partition("=")[0] for word in words if word.startswith("--")}
    assert {command[-1] for command in used} == {"list", "create", "scp", "ssh", "delete"}
    for command, flags in used.items():
        asked = [*ISOLATED, *command, "--help"]
        text = subprocess.check_output(asked, env=pod.environment, text=True)
        (synopsis, wide) = re.findall(r"(?:SYNOPSIS|GCLOUD WIDE FLAGS)(.*?)\n\n", text, re.S)
        offered = set(re.findall(r"--[a-z-]+", synopsis + wide))
        assert {flag.replace("--no-", "--") for flag in flags} <= offered, command


def test_the_real_gcloud_carries_a_command_and_reports_states(pod):
    # gcloud's last argument but for the command is USER@HOST, and each host is a folder here.
    host = "for word; do [[ ! $word =~ 127\\.0\\.0\\.[23] ]] || host=$BASH_REMATCH; done\n"
    host += 'export HOME="$STAND_IN/$host" HOSTNAME=$host; mkdir -p "$HOME"; cd "$HOME"\n'
    pod.program(host + 'while [[ $1 != -- ]]; do shift; done; exec bash -c "${*:2}"', "ssh")
    pod.program(host + 'cp "${@: -4:3}" .', "scp")
    pod.program("exit 1", "ssh-add")
    pod.program("exit 1", "ssh-keygen")
    pod.program('echo "got $5"')
    (pod.folder / ".ssh").mkdir()
    (pod.folder / ".ssh/google_compute_engine.pub").write_text("ssh-rsa unused")
    word = "name=it's  $HOME %USER%"
    with serving([sys.executable, tpu_api.__file__]) as beside:

        def run(*arguments):
            return pod.run(*arguments, inside=beside, POD_SSH_FLAGS="--plain").stdout

        run("create")
        run("start", *TRAIN, word)
        workers = [f"exit=0 127.0.0.{n} got {word}" for n in (2, 3)]
        assert run("status").splitlines() == ["mine ACTIVE", *workers]
        for change, state in (
            ("health=UNHEALTHY_MAINTENANCE", "REPAIRING"),
            ("state=PREEMPTED", "LOST"),
        ):
            subprocess.run([*beside, sys.executable, tpu_api.__file__, change], check=True)
            assert run("status") == f"mine {state}\n"
        run("delete")
        assert run("status") == "mine DELETED_BY_USER\n"
