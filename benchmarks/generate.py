"""Greedy generation on a CPU: our engine beside CTranslate2, with SmolLM2-135M in float32.

Each of 256 prompts asks for a translation, and an output ends at a line break, so that lengths
are mixed. Both sides read the same token ids, and must write the same ones. Neither is charged
for loading the weights, and ours compiles everything anew in each round.
"""

import json
import os
import pathlib
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPTS, LIMIT = 256, 48
CORES = len(os.sched_getaffinity(0))
MOST_TIES = 2  # Sums in another order can break a near tie the other way.


def timed(work: Any) -> dict[str, Any]:
    began, cpu = time.perf_counter(), time.process_time()
    outputs = work()
    seconds, cpu_seconds = time.perf_counter() - began, time.process_time() - cpu
    return {"seconds": seconds, "cpu_seconds": cpu_seconds, "outputs": outputs}


def peer(folder: str, job: dict[str, Any]) -> dict[str, Any]:
    """Runs in the peers' environment."""
    import ctranslate2

    if not pathlib.Path(folder, "model.bin").exists():
        converter = ctranslate2.converters.TransformersConverter(MODEL)
        converter.convert(folder, quantization="float32", force=True)
    pieces = json.loads(pathlib.Path(folder, "vocabulary.json").read_bytes())
    workers = job["workers"]
    generator = ctranslate2.Generator(
        folder, compute_type="float32", inter_threads=workers, intra_threads=CORES // workers
    )
    shared = len(job["shots"])
    shots = [pieces[id_] for id_ in job["shots"]]
    prompts = [[pieces[id_] for id_ in prompt[shared:]] for prompt in job["prompts"]]

    def run(some: list[list[str]], static_prompt: list[str]) -> list[list[int]]:
        results = generator.generate_batch(
            some,
            max_batch_size=job["batch"],
            max_length=job["limit"],
            static_prompt=static_prompt or None,
            end_token=job["stops"],
            return_end_token=True,
            include_prompt_in_result=False,
        )
        return [result.sequences_ids[0] for result in results]

    run(prompts[:2], [])
    return timed(lambda: run(prompts, shots))


def prompts_for(tokenizer: Any) -> list[list[int]]:
    """One to three sentences of the demo's grammar, to be put into English."""
    from parallel_lm.demo.grammar import Grammar
    from parallel_lm.inference.prompts import Prompts

    rng = random.Random(0)
    grammar, prompts = Grammar(rng), Prompts(tokenizer, "names", "de", "en")
    return [
        prompts.question(" ".join(grammar.sentence().de for _ in range(rng.randint(1, 3))))
        for _ in range(PROMPTS)
    ]


def compare(
    peers_python: str,
    make_prompts: Callable[[Any], list[list[int]]],
    limit: int,
    peer_settings: list[list[dict[str, int]]],
    has_shots: bool = False,
) -> dict:
    """Each list of `peer_settings` is one round. The ratio is the peer's best time in any setting
    over our median time."""
    import jax

    from parallel_lm.checkpoints.loading import load_model
    from parallel_lm.inference.decoder import Decoder
    from parallel_lm.inference.generation import Request, generate
    from parallel_lm.inference.scoring_rows import common_length

    jax.config.update("jax_enable_compilation_cache", False)
    model = load_model(MODEL)
    tokenizer, prompts = model.tokenizer, make_prompts(model.tokenizer)
    requests = [Request(prompt, limit) for prompt in prompts]
    stops = {i for i in range(tokenizer.vocab_size) if "\n" in tokenizer.decode([i])}
    stops.add(tokenizer.eos_id)
    shots = prompts[0][: common_length(min(prompts), max(prompts))] if has_shots else []
    job = {"prompts": prompts, "shots": shots, "stops": sorted(stops), "limit": limit}

    def ours() -> list[list[int]]:
        jax.clear_caches()
        finished = generate(Decoder(model), requests, stops.__contains__, PROMPTS)
        return [ids for _, ids in sorted(finished)]

    our_runs, their_runs = [], []
    with tempfile.TemporaryDirectory() as folder:
        command = [peers_python, "-P", __file__, folder]
        for choices in peer_settings:
            our_runs.append(timed(ours))
            for settings in choices:
                said = subprocess.check_output(command, input=json.dumps(job | settings), text=True)
                their_runs.append(json.loads(said.splitlines()[-1]) | settings)
    first, *others = (run.pop("outputs") for run in our_runs + their_runs)
    same = min(sum(a == b for a, b in zip(first, other, strict=True)) for other in others)
    if same < len(prompts) - MOST_TIES:
        raise AssertionError(f"only {same} of {len(prompts)} outputs are the same")
    best = min(run["seconds"] for run in their_runs)
    return {
        "ratio": best / statistics.median(run["seconds"] for run in our_runs),
        "same_outputs": same,
        "shot_tokens": len(shots),
        "prompt_tokens": sum(map(len, prompts)),
        "generated_tokens": sum(map(len, first)),
        "cores": CORES,
        "ours": our_runs,
        "peer": their_runs,
    }


def measure(peers_python: str) -> dict:
    rounds = [[{"batch": batch, "workers": n} for n in {1, CORES}] for batch in (32, 64, 128)]
    return compare(peers_python, prompts_for, LIMIT, rounds)


if __name__ == "__main__":
    print(json.dumps(peer(sys.argv[1], json.load(sys.stdin))))
