"""Follows docs/launch.md against the stand-in, and gives what arrives to the real parser."""

import re
import shlex
import subprocess

import typer

from parallel_lm.cli import build_app
from parallel_lm.config import load_config
from tests.launch.conftest import LAUNCH
from tests.launch.loopback import ISOLATED, needs_namespace

pytestmark = needs_namespace

PAGE = (LAUNCH.parent / "docs" / "launch.md").read_text()


def test_every_command_of_the_page_arrives_as_one_that_the_program_takes(pod, monkeypatch):
    monkeypatch.chdir(pod.folder)
    (pod.folder / "my_study.yaml").write_text(re.search(r"```yaml\n(.*?)```", PAGE, re.S)[1])
    pod.program('(IFS=$\'\\t\'; echo "$*") >>"$STAND_IN/commands"')
    script = "".join(re.findall(r"```sh\n(.*?)```", PAGE, re.S))
    script = re.sub(r"(?m)^gcloud storage cp .*", "", script)  # The stand-in has no buckets.
    script = script.replace("launch/", f"{shlex.quote(str(LAUNCH))}/")
    result = subprocess.run(
        [*ISOLATED, "bash", "-ec", script], env=pod.environment, capture_output=True, text=True
    )
    assert result.returncode == 0, result.stderr

    commands = [line.split("\t") for line in dict.fromkeys(pod.lines("commands"))]
    assert [name for name, *_ in commands] == ["train", "prepare", "plan", "study", "plan"]
    for name, *words in commands:
        given = typer.main.get_command(build_app()).commands[name].make_context(name, words).params
        load_config(given["config"].removeprefix("gs://my-bucket/"), given["overrides"] or ())
    assert pod.request is None
