"""SmolLM2-135M in float32: our logits against transformers', and each choice's log-likelihood
against lm-evaluation-harness's. Fails if either is out of tolerance.

    PARALLEL_LM_TEST_DATA=DIR python benchmarks/parity.py \\
        PEERS_PYTHON [ITEMS [MOST_SHOTS [TASK...]]]
"""

import json
import os
import pathlib
import sys
import tempfile

import jax
import numpy as np
import torch
import transformers
from evaluate import TOLERANCE, largest_difference, model_folder, run_harness
from prompts import jobs_on, task_of

from parallel_lm.checkpoints.loaded import LoadedModel
from parallel_lm.checkpoints.loading import load_model
from parallel_lm.evaluation.questions import score_questions
from parallel_lm.model.attention import within_samples
from parallel_lm.model.weights import with_weights

LOGIT_TOLERANCE = 1e-3


def logit_difference(model: LoadedModel, folder: str, text: str) -> float:
    ids = transformers.AutoTokenizer.from_pretrained(folder)(text).input_ids
    if ids != model.tokenizer.encode(text):
        raise AssertionError("the token ids differ")
    tokens = np.array([ids[:256]])
    peer = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    with torch.no_grad():
        theirs = peer(torch.tensor(tokens)).logits.numpy()

    def logits(weights: dict) -> jax.Array:
        llama, positions = with_weights(model.config, weights), np.arange(tokens.size)[None]
        hidden, _ = llama(tokens, positions, within_samples(0 * tokens, model.layout), model.layout)
        return hidden @ llama.output_table.T

    return float(np.abs(jax.jit(logits)(model.weights) - theirs).max())


def compare(model: LoadedModel, job: dict, theirs: list[dict]) -> dict:
    ours = score_questions(model, task_of(job))
    verdicts = zip(ours.statistics, theirs, strict=True)
    return {name: job[name] for name in ("task", "language", "shots")} | {
        "choices": sum(map(len, ours.loglikelihoods)),
        "largest_difference": largest_difference(ours.loglikelihoods, theirs),
        "same_verdicts": all(right == item[ours.metric] for (right, _), item in verdicts),
    }


def main(peers_python: str, items: str = "20", most_shots: str = "25", *tasks: str) -> None:
    folder, data = model_folder(), pathlib.Path(os.environ["PARALLEL_LM_TEST_DATA"])
    with tempfile.TemporaryDirectory() as scratch:
        jobs = [
            job | {"limit": int(items), "shots": min(job["shots"], int(most_shots))}
            for job in jobs_on(data, pathlib.Path(scratch))
            if job["task"] in tasks or not tasks
        ]
        _, results = run_harness(peers_python, folder, jobs)
        model = load_model(folder)
        rows = [compare(model, j, r["items"]) for j, r in zip(jobs, results, strict=True)]
    text = (data / "mmlu/test/anatomy_test.csv").read_text(encoding="utf-8")[:4000]
    logits = logit_difference(model, folder, text)
    print(*map(json.dumps, [*rows, {"largest_logit_difference": logits}]), sep="\n")
    agree = all(row["largest_difference"] <= TOLERANCE and row["same_verdicts"] for row in rows)
    sys.exit(0 if agree and logits <= LOGIT_TOLERANCE else 1)


if __name__ == "__main__":
    main(*sys.argv[1:])
