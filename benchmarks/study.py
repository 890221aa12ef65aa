"""A whole study, two arms and three seeds at the demo's size, beside the first release.

Each side runs its own `study` command on the same config, with empty caches. They train on the same
batches from the same weights, so their losses may differ only by rounding, which grows in training.
"""

import json
import pathlib
import subprocess
import sys
import tempfile

import numpy as np
import yaml

from benchmarks.evaluate import timed

RELEASE = "ce5bc57"
REPOSITORY = pathlib.Path(__file__).parent.parent


def demo_config() -> dict:
    """The release has only the cosine schedule."""
    config = yaml.safe_load((REPOSITORY / "configs" / "demo.yaml").read_text())
    config["train"]["optimizer"] = {"learning_rate": config["train"]["optimizer"]["learning_rate"]}
    return config


def unpack_release(folder: pathlib.Path) -> None:
    folder.mkdir()
    archive = subprocess.check_output(["git", "-C", REPOSITORY, "archive", RELEASE])
    subprocess.run(["tar", "-xC", folder], input=archive, check=True)
    (folder / "configs").rename(folder / "parallel_lm" / "configs")
    subprocess.run([sys.executable, "-m", "compileall", "-q", folder / "parallel_lm"], check=True)


def run_side(source: pathlib.Path, config: pathlib.Path, out: pathlib.Path) -> dict:
    command = [sys.executable, "-Pm", "parallel_lm", "study", config, "--out", out]
    times = timed(command, PYTHONPATH=str(source), XDG_CACHE_HOME=f"{out}-cache")
    losses = {
        file.parent.name: [json.loads(line)["loss"] for line in file.read_text().splitlines()]
        for file in sorted(out.glob("runs/*/metrics.jsonl"))
    }
    arms = json.loads((out / "report.json").read_text())["runs"]
    return times | {
        "first_losses": {name: curve[0] for name, curve in losses.items()},
        "last_losses": {name: curve[-1] for name, curve in losses.items()},
        "chrf": {name: arm["translation"]["chrf"] for name, arm in arms.items()},
    }


def measure(peers_python: str) -> dict:
    with tempfile.TemporaryDirectory() as scratch:
        folder = pathlib.Path(scratch)
        (config := folder / "study.yaml").write_text(yaml.safe_dump(demo_config(), sort_keys=False))
        unpack_release(folder / "release")
        ours = run_side(REPOSITORY, config, folder / "ours")
        theirs = run_side(folder / "release", config, folder / "theirs")
    for key, tolerance in (("first_losses", 1e-3), ("last_losses", 0.05)):
        if len(ours[key]) != 6 or ours[key].keys() != theirs[key].keys():
            raise AssertionError(f"the runs differ: {list(ours[key])} and {list(theirs[key])}")
        np.testing.assert_allclose(*(list(s[key].values()) for s in (ours, theirs)), tolerance)
    return {"ratio": theirs["seconds"] / ours["seconds"], "ours": ours, "release": theirs}
