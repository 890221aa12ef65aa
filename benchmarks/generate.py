"""Greedy generation on a CPU: our engine beside CTranslate2, with SmolLM2-135M in float32.

Each of 256 prompts asks for a translation, and an output ends at a line break, so that lengths
are mixed. Both sides read the same token ids, and must write the same ones.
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
from typing import Any

MODEL = "HuggingFaceTB/SmolLM2-135M"
PROMPTS, LIMIT = 256, 48
PEER_BATCHES = (32, 64, 128)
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
    cores, workers = len(os.sched_getaffinity(0)), job["workers"]
    generator = ctranslate2.Generator(
        folder, compute_type="float32", inter_threads=workers, intra_threads=cores // workers
    )
    prompts = [[pieces[id_] for id_ in prompt] for prompt in job["prompts"]]

    def run(some: list[list[str]]) -> list[list[int]]:
        results = generator.generate_batch(
            some,
            max_batch_size=job["batch"],
            max_length=LIMIT,
            end_token=job["stops"],
            return_end_token=True,
            include_prompt_in_result=False,
        )
        return [result.sequences_ids[0] for result in results]

    run(prompts[:2])
    return timed(lambda: run(prompts))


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


def measure(peers_python: str, rounds: int = 3) -> dict:
    from parallel_lm.checkpoints.loading import load_model
    from parallel_lm.inference.decoder import Decoder
    from parallel_lm.inference.generation import Request, generate

    model = load_model(MODEL)
    tokenizer, decoder = model.tokenizer, Decoder(model)
    prompts = prompts_for(tokenizer)
    requests = [Request(prompt, LIMIT) for prompt in prompts]
    stops = {i for i in range(tokenizer.vocab_size) if "\n" in tokenizer.decode([i])}
    stops.add(tokenizer.eos_id)

    def ours() -> list[list[int]]:
        return [ids for _, ids in sorted(generate(decoder, requests, stops.__contains__, PROMPTS))]

    with tempfile.TemporaryDirectory() as folder:

        def theirs(settings: dict[str, Any]) -> dict[str, Any]:
            job = json.dumps({"prompts": prompts, "stops": sorted(stops), **settings})
            command = [peers_python, "-P", __file__, "--peer", folder]
            answer = subprocess.check_output(command, input=job, text=True)
            return json.loads(answer.splitlines()[-1])

        worker_counts = {1, len(os.sched_getaffinity(0))}
        choices = [{"batch": batch, "workers": n} for batch in PEER_BATCHES for n in worker_counts]
        best = min(choices, key=lambda settings: theirs(settings)["seconds"])
        compiling = timed(ours)
        runs = [{"ours": timed(ours), "peer": theirs(best)} for _ in range(rounds)]
    written = [[run[side].pop("outputs") for side in run] for run in runs]
    same = min(sum(a == b for a, b in zip(*both, strict=True)) for both in written)
    if same < PROMPTS - MOST_TIES:
        raise AssertionError(f"only {same} of {PROMPTS} outputs are the same")
    tokens = sum(map(len, compiling.pop("outputs")))

    def ratio(clock: str) -> float:
        return statistics.median(run["peer"][clock] / run["ours"][clock] for run in runs)

    return {
        "ratio": ratio("seconds"),
        "cpu_time_ratio": ratio("cpu_seconds"),
        "same_outputs": same,
        "prompt_tokens": sum(map(len, prompts)),
        "generated_tokens": tokens,
        "peer_settings": best,
        "ours_while_compiling": compiling,
        "runs": runs,
    }


if __name__ == "__main__":
    if sys.argv[1] == "--peer":
        print(json.dumps(peer(sys.argv[2], json.load(sys.stdin))))
    else:
        from parallel_lm.runtime.allocator import reuse_freed_memory

        reuse_freed_memory()
        print(json.dumps(measure(sys.argv[1]), indent=1))
