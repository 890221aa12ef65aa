import collections
import json
import re
import subprocess
import sys

import pytest

from parallel_lm.config import load_config
from parallel_lm.errors import UserError
from parallel_lm.readers.suite import suite_tasks
from parallel_lm.study.single import write_generated_corpus

LANGUAGES = ("en", "de", "ja")


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder = tmp_path_factory.mktemp("world")
    write_generated_corpus(load_config("demo"), folder)
    return folder


def lines(path):
    return path.read_text(encoding="utf-8").splitlines()


def records(path):
    return [json.loads(line) for line in lines(path)]


def sides(world, language):
    found = []
    for other in LANGUAGES[1:]:
        pairs = [line.split("\t") for line in lines(world / f"pairs.en-{other}.tsv")]
        found += [pair[language != "en"] for pair in pairs if language in ("en", other)]
    return found


def sentences(world, language):
    texts = [record["text"] for record in records(world / f"documents.{language}.jsonl")]
    return [found.strip() for text in texts for found in re.findall("[^.?。]+.", text)]


@pytest.mark.parametrize("language", LANGUAGES)
def test_scored_sentences_never_occur_in_training(world, language):
    documents, pairs = set(sentences(world, language)), set(sides(world, language))
    scored = [lines(world / f"{use}.{language}.txt") for use in ("test", "dev", "held_out")]
    assert len(set().union(*scored)) == 600
    assert len(documents) > 4000 and len(pairs) > 8000
    assert not set().union(*scored) & (documents | pairs)
    assert not documents & pairs


@pytest.mark.parametrize("language", ["en", "de"])
def test_every_word_of_a_test_sentence_is_in_the_pairs(world, language):
    def words(texts):
        return set(re.findall(r"\w+", " ".join(texts).lower()))

    assert words(lines(world / f"test.{language}.txt")) <= words(sides(world, language))


@pytest.mark.parametrize("language", LANGUAGES)
@pytest.mark.parametrize("benchmark", ["taught_facts", "english_only_facts"])
def test_a_fact_is_told_only_where_it_should_be_and_never_contradicted(world, benchmark, language):
    told, paired = collections.Counter(sentences(world, language)), set(sides(world, language))
    questions = records(world / f"{benchmark}.{language}.jsonl")
    for question in questions:
        claims = [f"{question['prompt']} {choice}" for choice in question["choices"]]
        taught = language == "en" or benchmark == "taught_facts"
        assert [claim for claim in claims if told[claim]] == [claims[question["label"]]] * taught
        assert not paired & set(claims)
    # So a model with a favourite answer scores exactly chance.
    right = collections.Counter((q["id"].split(": ")[1], q["label"]) for q in questions)
    assert list(right.values()) == [3] * 30


def test_each_english_sentence_has_one_translation_and_the_reverse(world):
    for other in LANGUAGES[1:]:
        pairs = {tuple(line.split("\t")) for line in lines(world / f"pairs.en-{other}.tsv")}
        assert [len(set(side)) for side in zip(*pairs, strict=True)] == [len(pairs)] * 2


@pytest.mark.parametrize(
    ("other", "english", "translation"),
    [
        (
            "de",
            "Did Aunt Emma show the big hat to the painter?",
            "Hat Tante Emma dem Maler den großen Hut gezeigt?",
        ),
        ("de", "Soon Aunt Eva will laugh in the forest.", "Bald wird Tante Eva im Wald lachen."),
        ("de", "My beautiful singer plays football.", "Mein schöner Sänger spielt Fußball."),
        ("ja", "My friend did not buy this hat.", "私の 友達は この 帽子を 買いませんでした。"),
    ],
)
def test_pairs_are_grammatical(world, other, english, translation):
    assert f"{english}\t{translation}" in lines(world / f"pairs.en-{other}.tsv")


def test_the_benchmarks_cover_every_group_and_language(world):
    tasks = list(suite_tasks(write_generated_corpus(load_config("demo"), world)))
    assert collections.Counter(
        (task.benchmark.reported_group, len(task.items)) for task in tasks
    ) == {
        ("translation", 200): 4,
        ("bits_per_byte", 200): 3,
        ("monolingual", 90): 6,
        ("cross_lingual", 90): 8,
    }


def test_another_process_finds_the_files_right_and_mends_only_a_changed_one(tmp_path):
    def state():
        return {
            path.name: (path.read_bytes(), path.stat().st_mtime_ns) for path in tmp_path.iterdir()
        }

    write_generated_corpus(load_config("smoke"), tmp_path)
    before = state()
    (tmp_path / "test.de.txt").write_text("changed")
    code = (
        "import sys; from parallel_lm.config import load_config; "
        "from parallel_lm.study.single import write_generated_corpus; "
        "write_generated_corpus(load_config('smoke'), sys.argv[1])"
    )
    subprocess.run([sys.executable, "-c", code, tmp_path], check=True)
    after = state()
    assert after.pop("test.de.txt")[0] == before.pop("test.de.txt")[0]
    assert after == before


def test_a_language_that_the_grammar_lacks_is_refused(tmp_path):
    with pytest.raises(UserError, match="has no fr; set languages to de, ja or both"):
        write_generated_corpus(load_config("demo", ["languages=de,fr"]), tmp_path)
    assert not list(tmp_path.iterdir())
