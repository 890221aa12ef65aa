"""How a step's time and memory grow with ten times the vocabulary and the context, and the
loader's with ten times the corpus."""

import itertools
import json
import tempfile
import time
import tracemalloc

from benchmarks.load import write_corpus
from benchmarks.train import our_step, seconds_per_step, settings
from parallel_lm.config import load_config
from parallel_lm.mixtures.loader import batches_of, run_rows
from parallel_lm.model.sharding import make_layout
from parallel_lm.runtime.allocator import reuse_freed_memory
from parallel_lm.tokens.store import Store
from parallel_lm.training.step import abstract_batch, abstract_state, make_step

BASE = ["model={vocab_size: 8192, context: 128, width: 128, mlp_width: 352}", "train.rows=20"]
# Every step has the same number of tokens.
CHANGES = {
    "base": [],
    "vocabulary x10": ["model.vocab_size=81920"],
    "context x10": ["model.context=1280", "train.rows=2"],
}


def step_cost(overrides: list[str]) -> dict[str, float]:
    config = settings([*BASE, *overrides])
    layout, (step, _) = make_layout(config.devices), our_step(config)
    step()
    shapes = abstract_state(config, layout), abstract_batch(config, layout)
    memory = make_step(config, layout, 1).lower(*shapes).compile().memory_analysis()
    return {"seconds": seconds_per_step(step, 3), "scratch_mib": memory.temp_size_in_bytes / 2**20}


def loader_cost(folder: str, copies: int) -> dict[str, float]:
    from parallel_lm.mixtures.registry import freeze

    def read() -> None:
        store = Store(*[folder] * copies)
        batches = batches_of(run_rows(config, store, freeze(config, store)), 16)
        for _ in itertools.islice(batches, 100):
            pass

    config = load_config("setting2_standard")
    began = time.process_time()
    read()
    seconds = time.process_time() - began
    tracemalloc.start()
    read()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {"seconds": seconds, "peak_mib": peak / 2**20}


if __name__ == "__main__":
    reuse_freed_memory()
    results = {name: step_cost(overrides) for name, overrides in CHANGES.items()}
    with tempfile.TemporaryDirectory() as corpus:
        write_corpus(corpus, load_config("setting2_standard"))
        results |= {f"corpus x{copies}": loader_cost(corpus, copies) for copies in (1, 10)}
    print(json.dumps(results, indent=1))
