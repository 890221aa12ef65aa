"""What can be known to be wrong with a command on a machine that lacks the pod's devices."""

from collections.abc import Sequence

from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config import Config
from parallel_lm.config.components import RunConfig, SuiteConfig, SyntheticTextConfig
from parallel_lm.errors import UserError, blaming
from parallel_lm.model.sharding import abstract_layout
from parallel_lm.runtime.files import Path, absolute
from parallel_lm.runtime.progress import say
from parallel_lm.study.arms import expand_arms
from parallel_lm.study.runner import plan_study
from parallel_lm.tokens.store import Store
from parallel_lm.training.hardware import Slice
from parallel_lm.training.step import require_shareable
from parallel_lm.training.tpu_plan import estimate

_VISIBLE_TO_WORKERS = ("gs://", "hub:", "configs/")


def check_slice(config: Config, command: str, tpu: str, slices: int) -> None:
    """Refuses rows and weights that the chips cannot share, and warns if they may not fit."""
    if not (named := Slice.named(tpu)):
        raise UserError(f"POD_TPU={tpu}: not a slice; name one such as v5e-256 or v5p-128")
    for blame, own in _configs(config, command).items():
        with blaming(blame):
            layout = abstract_layout(own.devices, named.chips * slices, slices)
            is_synthetic = command == "study" and own.mixture.protocol == "synthetic"
            if command == "posttrain" or (is_synthetic and not own.corpus.stores[1:]):
                require_shareable(own.posttrain.rows, "posttrain.rows", layout)
            if command not in ("train", "study"):
                continue
            if not (memory := estimate(RunConfig.of(own), named, slices))["fits"]:
                say(
                    f"warning: {blame or 'the run'} may not fit: it needs an estimated "
                    f"{memory['peak_hbm_gib']:.0f} of a chip's {named.chip.memory_gib} GiB; "
                    "see `parallel-lm plan`"
                )


def check_extra(config: Config, command: str, extra: str) -> None:
    """`extra` is what the workers install besides the package."""
    for own in _configs(config, command).values():
        cleans = command in ("prepare", "train", "study") and not own.corpus.stores
        is_synthetic = command == "study" and own.mixture.protocol == "synthetic"
        writes = command == "synthesize" or is_synthetic
        uses = (cleans and own.corpus.cleaning.active_meaning) or (
            writes and SyntheticTextConfig.of(own).synthesis.meaning.model
        )
        if uses and extra != "meaning":
            raise UserError("meaning.model: the workers need its libraries; set POD_EXTRA=meaning")


def check_inputs(config: Config, command: str, out: str | None) -> None:
    """Opens the stores, the benchmarks and what `out` holds. Reading a benchmark from the Hub also
    puts it into the copy that the workers will read."""
    from parallel_lm.evaluation.checks import check_suite

    configs = _configs(config, command)
    for blame, own in configs.items():
        with blaming(blame):
            files = [file for source in own.corpus.sources.values() for file in source.files]
            if _are_visible(own.corpus.stores or files) and own.corpus.stores:
                Store(*own.corpus.stores)
    if out and command == "study":
        plan_study(config, absolute(out))
    if out and command == "train" and (run := RunFolder(out)).has_trained():
        run.require_same(RunConfig.of(config))
    benchmarks = config.evaluation.benchmarks.values()
    files = [file for one in benchmarks for file in (one.data, one.shots_from) if file]
    # The workers write the benchmarks of a generated corpus themselves.
    if command in ("study", "eval") and not config.corpus.generated and _are_visible(files):
        check_suite(SuiteConfig.of(config))


def _configs(config: Config, command: str) -> dict[str, Config]:
    """Each config that the command runs, by the words that a message about it starts with."""
    if command != "study":
        return {"": config}
    arms = expand_arms(config, Path("gs://any/study"))  # The folder only goes into paths.
    return {f"arm {arm.name}": arm.config for arm in arms}


def _are_visible(places: Sequence[str]) -> bool:
    local = [place for place in places if not place.startswith(_VISIBLE_TO_WORKERS)]
    if local:
        say(f"warning: {local[0]} is not checked; it must exist on every worker, or be on gs://")
    return not local
