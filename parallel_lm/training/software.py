"""Records which software trained a run. Other versions may round, and so train, differently."""

import contextlib
import os
import platform
from importlib import metadata

from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.runtime.files import read_versioned, write_versioned
from parallel_lm.runtime.progress import say

SOFTWARE_FILE = "software.json"
_FORMAT, _VERSION = "software record", 1
# The packages that decide the batches, the arithmetic or the checkpoints.
_PACKAGES = (
    "parallel-lm",
    "jax",
    "jaxlib",
    "libtpu",
    "flax",
    "optax",
    "orbax-checkpoint",
    "tensorstore",
    "numpy",
    "grain",
)
_COMPILER_FLAGS = ("LIBTPU_INIT_ARGS", "XLA_FLAGS")


def current_software() -> dict[str, str]:
    found = {"python": platform.python_version()}
    for name in _PACKAGES:
        with contextlib.suppress(metadata.PackageNotFoundError):
            found[name] = metadata.version(name)
    return found | {name: os.environ[name] for name in _COMPILER_FLAGS if os.environ.get(name)}


def record_start(run: RunFolder, step: int) -> None:
    """Adds this start to the run's record, and warns if the one before had other software."""
    file, now = run.path / SOFTWARE_FILE, current_software()
    starts = read_versioned(file, _FORMAT, _VERSION)["starts"] if file.exists() else []
    starts = [start for start in starts if start["step"] < step]  # The others saved nothing.
    before = starts[-1]["software"] if starts else now
    changes = [
        f"{name} was {before.get(name, 'absent')} and is {now.get(name, 'absent')}"
        for name in before | now
        if before.get(name) != now.get(name)
    ]
    if changes:
        say(
            f"warning: {run.path} goes on with other software, so its weights may differ from "
            f"an unbroken run's: {'; '.join(changes)}"
        )
    write_versioned(file, _FORMAT, _VERSION, {"starts": [*starts, {"step": step, "software": now}]})
