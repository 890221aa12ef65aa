"""Plans a study's corpora: which arms share a token store, and which stores share a tokenizer."""

import collections
import contextlib
from collections.abc import Collection, Mapping

from parallel_lm.config import Config
from parallel_lm.config.base import differing_keys
from parallel_lm.config.components import PrepareConfig
from parallel_lm.errors import UserError
from parallel_lm.runtime.files import Path, fingerprint
from parallel_lm.study.arms import FIRST_CORPUS, base_of
from parallel_lm.study.history import History
from parallel_lm.study.initial_model import with_initial_model
from parallel_lm.study.plan import ArmInputs
from parallel_lm.study.steps import Prepare


def plan_corpora(
    base: Config,
    configs: Mapping[str, Config],
    trained: Collection[str],
    study: Path,
    history: History,
) -> tuple[dict[str, Prepare], dict[str, ArmInputs]]:
    """Returns, for each arm, the step that prepares its corpus and its entry in the plan."""
    earlier = history.plan.inputs
    base = base_of(base, study)
    with contextlib.suppress(UserError):  # Every arm may have a `train.init` of its own.
        base = with_initial_model(base)
    folders = _place(base, configs, trained, history)
    steps: dict[tuple[str, str], Prepare] = {}
    for arm, config in configs.items():
        step, blame = _step(config, f"{study}/{folders[arm]}"), f"arm {arm}"
        before = _step(earlier[arm].config) if arm in trained else step
        if changes := differing_keys(before.settings()["config"], step.settings()["config"]):
            blame += f", whose {changes[0][0]} has changed since it trained"
        name = f"prepare-{arm}" if steps else "prepare"
        step = step.replace(name=name, blame=blame, scores_in=f"{study}/{FIRST_CORPUS}")
        steps.setdefault((folders[arm], step.identity), step)
    # An earlier arm that never trained is forgotten if its folder goes to another corpus.
    earlier = {
        arm: own
        for arm, own in earlier.items()
        if arm in trained
        or own.corpus not in folders.values()
        or (own.corpus, _step(own.config).identity) in steps
    }
    finished = {f"{study}/{folder}" for folder in history.corpora}
    late = {f"{study}/{own.corpus}": own.is_late for own in earlier.values()}
    groups = collections.defaultdict(list)
    for key, step in steps.items():
        if not step.config.corpus.tokenizer.path:
            groups[step.config.vocab_size].append(key)
    for keys in groups.values():
        shared = _share_tokenizer([steps[key] for key in keys], finished, late)
        steps.update(zip(keys, shared, strict=True))
    by_arm = {arm: steps[folders[arm], _step(config).identity] for arm, config in configs.items()}
    inputs = {
        arm: ArmInputs(config=configs[arm], corpus=folders[arm], is_late=late.get(s.folder, False))
        for arm, s in by_arm.items()
    }
    return by_arm, inputs | {arm: own for arm, own in earlier.items() if arm not in inputs}


def _step(config: Config, folder: str = "") -> Prepare:
    return Prepare(config=PrepareConfig.of(config), folder=folder)


def _place(
    base: Config, configs: Mapping[str, Config], trained: Collection[str], history: History
) -> dict[str, str]:
    """An arm that has trained keeps its store, even if its files have moved since; preparing then
    checks their text. Any other arm gets the store of an equal corpus, or else a new folder."""
    earlier = history.plan.inputs
    kept = {arm: earlier[arm].corpus for arm in trained if arm in earlier}
    known = {_step(own.config).identity: own.corpus for own in earlier.values()}
    known |= {_step(configs[arm]).identity: folder for arm, folder in kept.items()}
    identities = {arm: _step(config).identity for arm, config in configs.items()}
    taken = {known[identity] for identity in identities.values() if identity in known}
    taken |= history.corpora & {inputs.corpus for inputs in earlier.values()}
    # The config's own corpus chooses first, since `prepare` may have made it beforehand.
    own = _step(base).identity
    for arm, identity in sorted(identities.items(), key=lambda item: item[1] != own):
        if identity not in known:
            choices = (FIRST_CORPUS, f"corpora/{arm}", f"corpora/{arm}-{identity}")
            known[identity] = next(
                (folder for folder in choices if folder not in taken), choices[2]
            )
            taken.add(known[identity])
    return {arm: kept.get(arm) or known[identity] for arm, identity in identities.items()}


def _share_tokenizer(
    steps: list[Prepare], finished: Collection[str], late: dict[str, bool]
) -> list[Prepare]:
    """The first step learns the tokenizer from the text of all, unless one of the stores exists
    already. Its tokenizer then stays, and `late` notes the corpora that it has not seen."""
    ready = [step for step in steps if step.config.corpus.stores or step.folder in finished]
    owner = (ready or steps)[0]
    if ready:
        seen = [step for step in steps if late.get(step.folder) is False or step is owner]
        files = {file for step in seen for file in _files(step)}
        for step in steps:
            late.setdefault(step.folder, step not in ready and not _files(step) <= files)
    else:
        texts = {_text(step): step for step in reversed(steps) if not late.get(step.folder)}
        others = [step for text, step in texts.items() if text != _text(owner)]
        steps = [owner.replace(tokenizer_also_for=tuple(reversed(others))), *steps[1:]]
    waiting = {"tokenizer_from": owner.stores[0], "needs": () if ready else (owner.name,)}
    return [
        step if step in ready or step.folder == owner.folder else step.replace(**waiting)
        for step in steps
    ]


def _files(step: Prepare) -> set[str]:
    return {file for source in step.config.corpus.sources.values() for file in source.files}


def _text(step: Prepare) -> str:
    """The same for corpora that hold the same text, such as two that differ in their tokenizer."""
    settings = step.settings()["config"]
    return fingerprint(settings["languages"], settings["corpus"])
