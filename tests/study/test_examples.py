"""The configs in examples/ that docs/studies.md explains, at a tiny size."""

import gzip
import pathlib
import zipfile

import pytest

import parallel_lm
from parallel_lm.config import load_config
from parallel_lm.demo.texts import SIZES, world_files
from parallel_lm.tokens.store import Store

ROOT = pathlib.Path(__file__).parents[2]
TINY = [
    "model={vocab_size: 384, layers: 1, width: 8, heads: 2, mlp_width: 8}",
    "train={tokens: 8K, rows: 8}",
    "study.seeds=0",
    "translation.max_tokens=8",
]


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """The demo's sentences, under the names that the examples expect."""
    monkeypatch.chdir(tmp_path)
    world = {name: text.splitlines() for name, text in world_files(SIZES["smoke"], ["de"])}
    pairs, others = world["pairs.en-de.tsv"][::2], world["pairs.en-de.tsv"][1::2]
    for folder in ("data", "multi30k", "tatoeba"):
        (tmp_path / folder).mkdir()
    copies = [f"{english}\t{english}" for english in world["test.en.txt"][8:]]
    (tmp_path / "data/web.en-de.tsv").write_text("\n".join(pairs + copies))
    with zipfile.ZipFile("tatoeba/deu-eng.zip", "w") as archive:
        archive.writestr("deu.txt", "\n".join(others))
    for side, code in enumerate(["en", "de"]):
        test = "\n".join(world[f"test.{code}.txt"][:8])
        train, news = ("\n".join(p.split("\t")[side] for p in part) for part in (pairs, others))
        (tmp_path / f"data/news.{code}.txt").write_text(news)
        (tmp_path / f"data/test.{code}").write_text(test)
        for name, text in {"train": train, "test_2016_flickr": test}.items():
            (tmp_path / f"multi30k/{name}.{code}.gz").write_bytes(gzip.compress(text.encode()))


def report_of(example):
    return parallel_lm.run_study(load_config(ROOT / "examples" / example, TINY), "out")


def test_the_sweep_of_the_parallel_share():
    report = report_of("parallel_share.yaml")
    assert list(report["runs"]) == [f"parallel={share}" for share in (0.2, 0.4, 0.6)]
    assert [found["second"] for found in report["differences"]] == 2 * ["parallel=0.2"]


def test_cleaned_against_uncleaned():
    (found,) = report_of("cleaning.yaml")["differences"]
    assert (found["first"], found["second"]) == ("cleaned", "uncleaned")
    cleaned, uncleaned = Store("out/corpus"), Store("out/corpora/uncleaned")
    assert cleaned.tokenizer.fingerprint == uncleaned.tokenizer.fingerprint
    assert cleaned.tokens("pairs", "de") < uncleaned.tokens("pairs", "de")


@pytest.mark.parametrize("example", sorted(ROOT.glob("examples/*.yaml")), ids=lambda p: p.name)
def test_the_manual_explains_every_example(example):
    assert any(f"examples/{example.name}" in page.read_text() for page in ROOT.glob("docs/*.md"))
