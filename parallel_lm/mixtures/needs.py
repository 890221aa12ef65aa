"""How much synthetic text a run needs."""

import collections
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
    store, length = store.for_context(config.context), config.context
    rows, sizes = collections.Counter[tuple[str, str]](), collections.Counter[tuple[str, str]]()
    for task, count in baseline.rows.items():  # A language may have a task for each source.
        rows[task.kind, task.language] += count
        sizes[task.kind, task.language] += store.tokens(*task.data)
    epochs = {key: rows[key] * length / size for key, size in sizes.items() if size}
    return {
        (task.kind, task.language): math.ceil(
            target.rows[task] * length / max(1, epochs.get((task.real_kind, task.language), 1))
        )
        for task in target.tasks
        if task.kind != task.real_kind
    }
