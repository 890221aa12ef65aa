"""Finds the first stages that two runs have in common, so that they are trained once."""

from parallel_lm.mixtures.schedule import stage_ends
from parallel_lm.mixtures.tasks import task_shares
from parallel_lm.runtime.files import fingerprint
from parallel_lm.study.steps import Train

_ENDING = ("decay_fraction", "final_fraction")


def stage_identities(step: Train) -> dict[str, int]:
    """For each stage but the last, a hash of all that decides the weights at its end, and the step
    at which it ends."""
    config, mixture = step.config, step.config.mixture
    if config.train.branch_from:
        return {}
    settings = step.settings()["config"]
    whole_mixture = settings.pop("mixture")
    del settings["checkpoints"]
    # Until the rate begins to fall, `wsd` is the same however long the run is and however it ends.
    optimizer = settings["train"]["optimizer"]
    ending = [settings["train"].pop("tokens"), *map(optimizer.pop, _ENDING)]
    optimizer["warmup_steps"], decay_start = config.train.optimizer.phases(config.steps)
    held_until = decay_start if optimizer["schedule"] == "wsd" else 0
    # The tasks of a stage already say what these keys make of it.
    summarized = {"protocol", "shares", "stages", "translated", "code_switched"}
    only_for_pairs = {"split_tags", "pairs"}
    decided = [settings, step.stores[0]]
    decided += [
        [key, value]
        for key, value in whole_mixture.items()
        if key not in summarized | only_for_pairs
    ]
    stages, identities = mixture.all_stages(), {}
    ends = stage_ends([stage.portion for stage in stages], config.steps)
    for stage, end in zip(stages[:-1], ends, strict=False):
        tasks = task_shares(stage.shares, mixture, config.languages)
        others = stage.model_dump(mode="json", exclude={"portion", "shares"})
        decided += [end, others, sorted((task.name, share) for task, share in tasks.items())]
        if any(task.kind != "text" for task in tasks):
            decided += [step.stores, whole_mixture | {"stages": None}]
            if not config.pool_per_stage:  # The pool is sized for the whole run, later stages too.
                decided += [s.model_dump(mode="json") for s in stages]
        if end > held_until:
            decided += ending
        if 0 < end < config.steps:
            identities[fingerprint(decided)] = end
    return identities
