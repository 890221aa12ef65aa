"""A run's folder: its settings, tokenizer, metrics and results. docs/formats.md lists the files."""

import functools
import json
from typing import Any

from parallel_lm.config.base import flattened
from parallel_lm.config.components import RunConfig
from parallel_lm.errors import UserError
from parallel_lm.runtime.files import (
    Path,
    PathLike,
    absolute,
    is_remote,
    read_versioned,
    write_versioned,
)
from parallel_lm.tokens.tokenizer import TOKENIZER_FILE, Tokenizer, stored_tokenizer

RUN_FILE = "run.json"
INITIAL_WEIGHTS = "set of initial weights"
"""The key, among a run's `data`, of the fingerprint of the weights that `train.init` gave."""
_FORMAT, _VERSION = "run folder", 1


class RunFolder:
    def __init__(self, path: PathLike, results: str = "results") -> None:
        self.path = absolute(path)
        self.results = self.path / results
        self.checkpoints = self.path / "checkpoints"
        self.metrics_file = self.path / "metrics.jsonl"

    def exists(self) -> bool:
        return (self.path / RUN_FILE).exists()

    def has_trained(self) -> bool:
        """Whether anything here came from the stored settings. Until then they may change, as they
        must when the first step runs out of memory."""
        if not self.exists():
            return False
        outputs = ("results", "damaged_checkpoint")
        names = (path.name for path in self.path.iterdir())
        return any(name.startswith(outputs) for name in names) or bool(self.saved_steps())

    def refuse_a_study(self) -> None:
        if not self.exists() and (inside := sorted((self.path / "runs").glob(f"*/{RUN_FILE}"))):
            raise UserError(f"{self.path}: a study; name a run, such as {inside[0].parent}")

    def require_checkpoint(self) -> None:
        if not self.checkpoints.exists():
            raise UserError(f"{self.path}: has no checkpoint yet; train it first")

    @functools.cached_property
    def record(self) -> dict[str, Any]:
        """`config`, and `data`: whatever else decides the batches."""
        return read_versioned(self.path / RUN_FILE, _FORMAT, _VERSION)

    @functools.cached_property
    def config(self) -> RunConfig:
        stored = self.record["config"]
        return RunConfig(**{key: stored[key] for key in RunConfig.model_fields if key in stored})

    def section(self, name: str) -> dict[str, Any]:
        """A section of the stored config that the trainer does not use, such as `corpus`."""
        return self.record["config"].get(name, {})

    def tokenizer(self) -> Tokenizer:
        return stored_tokenizer(self.path)

    def open_for(
        self, config: RunConfig, tokenizer: Tokenizer, data: dict[str, Any], origin: dict[str, Any]
    ) -> None:
        """Starts a new run, or checks that these settings and data continue the one here.
        `origin` holds the config's other sections, which are stored for the record."""
        if not self.has_trained():
            if self.exists():
                for name in (TOKENIZER_FILE, self.metrics_file.name):
                    (self.path / name).unlink(missing_ok=True)
            for cached in ("record", "config"):
                vars(self).pop(cached, None)
            tokenizer.save(self.path)
            content = {"config": origin | config.model_dump(mode="json"), "data": data}
            write_versioned(self.path / RUN_FILE, _FORMAT, _VERSION, content)
        self.require_same(config)
        for key, value in json.loads(json.dumps(data)).items():
            if self.record["data"].get(key) != value:
                raise UserError(
                    f"{self.path}: was started with another {key}; "
                    "go back to that one, or choose another --out"
                )

    def require_same(self, config: RunConfig) -> None:
        """Refuses settings that would train other weights than the folder's own."""
        before, now = _deciding(self.config), _deciding(config)
        for key in sorted(before.keys() | now.keys()):
            if before.get(key) != now.get(key):
                raise UserError(
                    f"{self.path}: was started with {key}={before.get(key)}, not {now.get(key)}; "
                    "change it back, or choose another --out"
                )

    def metrics(self) -> list[dict[str, Any]]:
        if not self.metrics_file.exists():
            return []
        *whole_lines, _ = self.metrics_file.read_text().split("\n")  # A kill can cut the last.
        return [json.loads(line) for line in whole_lines]

    def results_folder(self, step: int) -> Path:
        return self.results / str(step)

    def scored_steps(self) -> list[int]:
        return _steps_in(self.results)

    def saved_steps(self) -> list[int]:
        steps = _steps_in(self.checkpoints)
        if not is_remote(self.path):
            return steps
        # A bucket cannot rename a folder, so there Orbax writes in place and then leaves a mark.
        return [n for n in steps if (self.checkpoints / f"{n}/commit_success.txt").exists()]


def _steps_in(folder: Path) -> list[int]:
    names = [path.name for path in folder.iterdir()] if folder.exists() else []
    return sorted(int(name) for name in names if name.isdigit())


def _deciding(config: RunConfig) -> dict[str, Any]:
    sections = {"seed", "languages", "mixture", "model", "train"}
    return flattened(config.model_dump(mode="json", include=sections))
