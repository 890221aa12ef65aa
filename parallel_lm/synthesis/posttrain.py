"""Step 1 of the recipe: post-train a model into a translator, with the trainer's own loop."""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import xxhash

from parallel_lm.checkpoints.loaded import LoadedModel
from parallel_lm.checkpoints.loading import load_model
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config import Config
from parallel_lm.config.loading import changed
from parallel_lm.errors import UserError
from parallel_lm.files import PathLike, derive_seed
from parallel_lm.mixtures.order import shuffled
from parallel_lm.mixtures.rows import Row, row_from_samples
from parallel_lm.progress import say
from parallel_lm.synthesis.lessons import Lesson, Lessons
from parallel_lm.tokens.packing import pack
from parallel_lm.tokens.store import Store
from parallel_lm.training.loop import fit
from parallel_lm.training.step import require_shareable


def posttrain(config: Config, base: PathLike, store: Store, out: PathLike) -> None:
    """`out` becomes a run folder. `base` is a run or a Hugging Face model."""
    _require_same_settings(config, RunFolder(out))
    model = load_model(base, devices=config.devices)
    require_shareable(config.posttrain.rows, "posttrain.rows", model.layout)
    context = min(model.config.context, config.model.context)
    lessons = Lessons(config, model.tokenizer, context)
    by_source = {
        "translations": list(lessons.translations(store)),
        "conversations": list(lessons.conversations()),
    }
    left_out = ", ".join(f"{n:,} {why}" for why, n in (+lessons.left_out).items()) or "nothing"
    if not by_source["translations"]:
        raise UserError(
            f"no pair is left to post-train on (left out: {left_out}); raise model.context"
        )
    rows = PackedLessons(by_source, context, config.posttrain.rows, config.seed)
    steps = math.ceil(config.posttrain.epochs * rows.count / config.posttrain.rows)
    say(
        f"Post-training for {steps:,} steps on {len(by_source['translations']) // 2:,} pairs and "
        f"{len(by_source['conversations']):,} conversations; left out: {left_out}."
    )
    fit(
        _as_a_run(config, model, context, steps),
        out,
        tokenizer=model.tokenizer,
        data={"base model": model.fingerprint, "set of pairs or conversations": rows.digest()},
        batches=rows.batches,
        sources=list(by_source),
        initial=lambda _: model.weights,
    )


class PackedLessons:
    """Whole lessons in full rows, shuffled anew for each epoch."""

    def __init__(
        self, by_source: Mapping[str, Sequence[Lesson]], length: int, per_step: int, seed: int
    ) -> None:
        self._length, self._per_step = length, per_step
        self._seed = derive_seed(seed, "posttrain")
        self._rows = [
            (source, [lessons[index] for index in row])
            for source, lessons in enumerate(by_source.values())
            if lessons
            for row in pack(np.array([len(one.tokens) - 1 for one in lessons]), length, self._seed)
        ]
        self.count = len(self._rows)

    def digest(self) -> str:
        digest = xxhash.xxh3_64()
        for _, lessons in self._rows:
            for lesson in lessons:
                digest.update(lesson.tokens.tobytes() + lesson.taught.tobytes())
        return digest.hexdigest()

    def batches(self, first_step: int, own: slice) -> Iterator[Row]:
        for step in itertools.count(first_step):
            positions = range(step * self._per_step, (step + 1) * self._per_step)[own]
            rows = [self._row(shuffled(at, self.count, self._seed)) for at in positions]
            yield {name: np.stack([row[name] for row in rows]) for name in rows[0]}

    def _row(self, index: int) -> Row:
        source, lessons = self._rows[index]
        row = row_from_samples([lesson.tokens[1:] for lesson in lessons], self._length, source)
        filled = row["segment_ids"] > 0
        # A lesson brings its own first token, since some models have no start token.
        row["inputs"][filled] = np.concatenate([lesson.tokens[:-1] for lesson in lessons])
        row["weights"][filled] = np.concatenate([lesson.taught[1:] for lesson in lessons])
        return row


def _as_a_run(config: Config, base: LoadedModel, context: int, steps: int) -> Config:
    settings = config.posttrain
    warmup = round(settings.warmup * steps)
    train = {
        "tokens": steps * settings.rows * context,
        "rows": settings.rows,
        "optimizer": {"learning_rate": settings.learning_rate, "warmup_steps": warmup},
        "branch_from": None,
        "branch_step": None,
    }
    model = base.config.model_dump() | {"context": context}
    unused = {"mixture": {"protocol": "standard"}, "checkpoints": {"milestones": []}}
    return changed(config, {"model": model, "train": train, **unused})


def _require_same_settings(config: Config, run: RunFolder) -> None:
    """Names the key that the user set, and not the one of `train` that follows from it."""
    if not run.exists():
        return
    if "base model" not in run.record["data"]:
        raise UserError(f"{run.path}: holds a pretraining run; choose another --out")
    for key in ("pairs", "epochs", "rows", "learning_rate", "warmup"):
        before, now = (getattr(c.posttrain, key) for c in (run.config, config))
        if before != now:
            raise UserError(
                f"{run.path}: was started with posttrain.{key}={before}, not {now}; "
                "change it back, or remove the folder"
            )
