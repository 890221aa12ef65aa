"""SmolLM2-135M in float32: our logits against transformers', and each choice's log-likelihood
against lm-evaluation-harness's. Fails if either is out of tolerance.

    PARALLEL_LM_TEST_DATA=DIR python benchmarks/parity.py \\
        PEERS_PYTHON [ITEMS [MOST_SHOTS [TASK...]]]
"""

import gzip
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

from parallel_lm.checkpoints.loaded import LoadedModel
from parallel_lm.checkpoints.loading import load_model
from parallel_lm.config.evaluation import Benchmark
from parallel_lm.evaluation.questions import score_questions
from parallel_lm.model.attention import within_samples
from parallel_lm.model.weights import with_weights
from parallel_lm.readers.suite import benchmark_tasks

LOGIT_TOLERANCE = 1e-3
# The harness keeps English cue words in translated ARC, and has no translated cloze MMLU.
GERMAN_ARC = {"doc_to_text": "Frage: {{query[10:-8]}}\nAntwort:"}
GERMAN_MMLU = {
    "doc_to_text": "Frage: {{question.strip()}}\nAntwort:",
    "description": "Es folgen Fragen (mit Antworten) zum Thema anatomy.\n\n",
}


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


def jobs_on(data: pathlib.Path, scratch: pathlib.Path) -> list[dict]:
    def lines(path: pathlib.Path) -> list[str]:
        content = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        return content.decode().rstrip("\n").split("\n")

    def written(name: str, rows: list[str]) -> pathlib.Path:
        (scratch / name).write_text("\n".join(rows) + "\n", encoding="utf-8")
        return scratch / name

    def halves(path: pathlib.Path) -> list[pathlib.Path]:
        name, rows = path.name.removesuffix(".gz"), lines(path)
        return [written(f"scored-{name}", rows[100:]), written(f"pool-{name}", rows[:100])]

    def anatomy(split: str) -> pathlib.Path:
        rows = json.loads("\n".join(lines(data / f"okapi/m_mmlu/de_{split}.json.gz")))
        return written(f"{split}.json", [json.dumps([r for r in rows if "anatomy/" in r["id"]])])

    # The public data has no English XStoryCloze, so English sentences stand in, in its layout.
    spanish = data / "xstorycloze/spring2016.val.es.tsv.split_20_80_eval.tsv"
    sentences = [row.split("\t")[1] for row in lines(data / "xnli/dev-en.tsv.gz") if '"' not in row]
    stories = ["\t".join([str(n), *sentences[6 * n : 6 * n + 6], "1"]) for n in range(300)]
    english = written("stories.tsv", [lines(spanish)[0], *stories])
    arc = [data / f"arc/ARC-Challenge-{split}.jsonl" for split in ("Test", "Train")]
    m_arc = [data / f"okapi/m_arc/de_{split}.json.gz" for split in ("validation", "train")]
    mmlu = [data / f"mmlu/{split}/anatomy_{split}.csv" for split in ("test", "dev")]
    swag = [halves(data / f"hellaswag/hellaswag_val_500_{n}.jsonl") for n in ("en", "ru_edited")]

    def as_lines(name: str, rows: list[dict]) -> pathlib.Path:
        return written(f"{name}.jsonl", list(map(json.dumps, rows)))

    def copa(language: str) -> list[pathlib.Path]:
        return [data / f"xcopa/{split}.{language}.jsonl.gz" for split in ("test", "val")]

    # These three are not in the public data as published, so its texts are put in their layouts.
    def exam(split: str, task: str) -> pathlib.Path:
        rows = json.loads(anatomy(split).read_bytes())
        for row in rows:
            row |= {"question": row.pop("instruction"), "sample_id": row.pop("id")}
            row |= {"subject": "anatomy", "domain": "STEM"}
            row["answer"] = "ABCD".index(row["answer"]) if task == "include" else row["answer"]
        return as_lines(f"{task}-{split}", rows)

    def reading(name: str, passages: slice) -> pathlib.Path:
        rows = [
            {"flores_passage": passage["text"], "question": item["question"]}
            | {f"mc_answer{n}": answer["text"] for n, answer in enumerate(item["answers"], 1)}
            | {"correct_answer_num": str([a["correct"] for a in item["answers"]].index(True) + 1)}
            for passage in map(json.loads, lines(data / "belebele/deu_Latn.jsonl.gz")[passages])
            for item in passage["items"]
        ]
        return as_lines(name, rows)

    belebele = reading("belebele", slice(1, 50)), reading("belebele-pool", slice(1))
    global_mmlu, include = (
        [exam(s, t) for s in ("val", "dev")] for t in ("global_mmlu", "include")
    )
    anatomy_de = "global_mmlu/full/de/global_mmlu_full_de_anatomy.yaml"
    stem_de = "include/default/German/include_base_44_german_stem.yaml"
    cloze = "mmlu/continuation/mmlu_anatomy.yaml"
    names = ("task", "language", "shots", "definition", "data", "shots_from", "wording")
    table = [
        ("arc_challenge", "en", 25, "arc/arc_challenge.yaml", *arc, {}),
        ("arc_challenge", "de", 25, "okapi/arc_multilingual/arc_de.yaml", *m_arc, GERMAN_ARC),
        ("hellaswag", "en", 10, "hellaswag/hellaswag.yaml", *swag[0], {}),
        ("hellaswag", "ru", 10, "hellaswag/hellaswag.yaml", *swag[1], {}),
        ("mmlu", "en", 5, cloze, *mmlu, {}),
        ("mmlu", "de", 5, cloze, anatomy("val"), anatomy("dev"), GERMAN_MMLU),
        ("xnli", "en", 5, "xnli/xnli_en.yaml", *halves(data / "xnli/dev-en.tsv.gz"), {}),
        ("xnli", "de", 5, "xnli/xnli_de.yaml", *halves(data / "xnli/dev-de.tsv.gz"), {}),
        ("xnli", "en", 0, "xnli/xnli_en.yaml", *halves(data / "xnli/dev-en.tsv.gz"), {}),
        ("xstorycloze", "en", 0, "xstorycloze/default_en.yaml", english, english, {}),
        ("xstorycloze", "es", 0, "xstorycloze/default_es.yaml", spanish, spanish, {}),
        ("xcopa", "it", 2, "xcopa/default_it.yaml", *copa("it"), {}),
        ("xcopa", "th", 0, "xcopa/default_th.yaml", *copa("th"), {}),
        ("xcopa", "zh", 0, "xcopa/default_zh.yaml", *copa("zh"), {}),
        ("belebele", "de", 0, "belebele/belebele_deu_Latn.yaml", *belebele, {}),
        ("global_mmlu", "de", 1, anatomy_de, *global_mmlu, {}),
        ("include", "de", 0, stem_de, *include, {}),
    ]
    return [dict(zip(names, row, strict=True)) for row in table]


def compare(model: LoadedModel, job: dict, theirs: list[dict]) -> dict:
    settings = {name: str(job[name]) for name in ("task", "data", "shots", "shots_from", "limit")}
    benchmark = Benchmark.model_validate(settings | {"languages": job["language"]})
    (task,) = benchmark_tasks(job["task"], benchmark, benchmark.languages)
    ours = score_questions(model, task)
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
