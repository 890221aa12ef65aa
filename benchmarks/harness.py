"""Runs lm-evaluation-harness on local files. For the peers' Python: it imports nothing of ours.

    python harness.py MODEL JOBS.json RESULTS.json

With `prompts` as MODEL, it writes the prompts and scores nothing.

Each job uses the harness's own task definition. Only the data's origin, the sampler of shots
and, where the job gives them, the cue words are changed.
"""

import csv
import gzip
import json
import pathlib
import sys
import time

import datasets
import lm_eval
from lm_eval.api.model import LM
from lm_eval.api.task import ConfigurableTask
from lm_eval.tasks._yaml_loader import load_yaml

TASKS = pathlib.Path(lm_eval.__file__).parent / "tasks"
STORY_FIELDS = ["story_id", *(f"input_sentence_{n}" for n in "1234")]
STORY_FIELDS += ["sentence_quiz1", "sentence_quiz2"]


def as_on_the_hub(task: str, path: str) -> list[dict]:
    with (gzip.open if path.endswith(".gz") else open)(path, "rt", encoding="utf-8") as file:
        text = file.read()
    lines = text.rstrip("\n").split("\n")
    if task in ("xcopa", "belebele", "global_mmlu", "include"):
        return list(map(json.loads, lines))
    if task == "xnli":
        labels = ["entailment", "neutral", "contradiction"]
        rows = (line.split("\t") for line in lines)
        return [{"premise": a, "hypothesis": b, "label": labels.index(c)} for a, b, c in rows]
    if task == "xstorycloze":
        return [
            dict(zip(STORY_FIELDS, row, strict=True), answer_right_ending=int(answer))
            for *row, answer in csv.reader(lines[1:], delimiter="\t")
        ]
    if task == "hellaswag":
        # The files hold ctx_a and ctx_b as one text, which leaves an ending space to strip.
        return [row | {"ctx_a": row["context"], "ctx_b": ""} for row in map(json.loads, lines)]
    if task == "mmlu":
        if ".csv" in path:
            table = list(csv.reader(text.splitlines(keepends=True)))
        else:
            names = ["instruction", *(f"option_{letter}" for letter in "abcd"), "answer"]
            table = [[row[name] for name in names] for row in json.loads(text)]
        return [{"question": q, "choices": c, "answer": "ABCD".index(a)} for q, *c, a in table]
    if ".jsonl" not in path:
        return [{"option_d": None, "option_e": None} | row for row in json.loads(text)]
    return [
        {
            "question": row["question"]["stem"],
            "choices": {
                "text": [choice["text"] for choice in row["question"]["choices"]],
                "label": list("ABCDE"[: len(row["question"]["choices"])]),
            },
            "answerKey": row["answerKey"],
        }
        for row in map(json.loads, lines)
    ]


def task_of(job: dict) -> ConfigurableTask:
    splits = {
        name: datasets.Dataset.from_list(as_on_the_hub(job["task"], job[name]))
        for name in ("data", "shots_from")
    }
    config = load_yaml(TASKS / job["definition"]) | {
        "custom_dataset": lambda **_: datasets.DatasetDict(splits),
        "training_split": None,
        "validation_split": None,
        "test_split": "data",
        "fewshot_split": "shots_from",
        "fewshot_config": {"sampler": "first_n"},
        "num_fewshot": job["shots"],
    }
    return ConfigurableTask(config=config | job.get("wording", {}))


def prompts(job: dict) -> list[dict]:
    """What the harness would ask a model: each choice's context and continuation."""
    task, items = task_of(job), {}
    task.build_all_requests(limit=job["limit"])
    for request in task.instances:
        choices, gold = task.doc_to_choice(request.doc), task.doc_to_target(request.doc)
        gold = gold if isinstance(gold, int) else choices.index(gold)
        items.setdefault(request.doc_id, {"texts": [], "gold": gold})["texts"].append(request.args)
    return list(items.values())


def score(model: LM, job: dict) -> dict:
    task = task_of(job)
    began, cpu_began = time.perf_counter(), time.process_time()
    results = lm_eval.evaluate(model, {"job": task}, limit=job["limit"], bootstrap_iters=0)
    (samples,) = results["samples"].values()
    return {
        "seconds": time.perf_counter() - began,
        "cpu_seconds": time.process_time() - cpu_began,
        "items": [
            {
                "loglikelihoods": [value for value, _ in sample["filtered_resps"]],
                "acc": sample.get("acc"),
                "acc_norm": sample.get("acc_norm"),
            }
            for sample in samples
        ],
    }


def run(name: str, jobs: list[dict]) -> list:
    if name == "prompts":
        return list(map(prompts, jobs))
    from lm_eval.models.huggingface import HFLM

    # SmolLM2's tokenizer adds no start token, so neither side does.
    model = HFLM(name, dtype="float32", device="cpu", add_bos_token=False)
    return [score(model, job) for job in jobs]


if __name__ == "__main__":
    name, jobs, out = sys.argv[1:]
    pathlib.Path(out).write_text(json.dumps(run(name, json.loads(pathlib.Path(jobs).read_text()))))
