"""How much synthetic text a run needs."""

import math

from parallel_lm.config.components import DataConfig
from parallel_lm.tokens.store import Store


def synthetic_needs(config: DataConfig, store: Store) -> dict[tuple[str, str], int]:
    """Tokens to write, by kind and language. Where the baseline went through its real text several
    times, the text that replaces it may repeat as often."""
    from parallel_lm.mixtures.registry import freeze  # Loads TensorFlow.

    baseline, target = (
        freeze(config.replace(mixture=config.mixture.replace(protocol=protocol)), store)
        for protocol in ("standard", "synthetic")
    )
    length = config.context
    epochs = {
        (task.kind, task.language): rows * length / store.tokens(task.kind, task.language)
        for task, rows in baseline.rows.items()
        if store.tokens(task.kind, task.language)
    }
    return {
        (task.kind, task.language): math.ceil(
            target.rows[task] * length / max(1, epochs.get((task.real_kind, task.language), 1))
        )
        for task in target.tasks
        if task.kind != task.real_kind
    }
