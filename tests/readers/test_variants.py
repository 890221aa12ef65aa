"""A language keeps its script and region, from any file to the store and the benchmark."""

import pyarrow
import pyarrow.parquet
import pytest

from parallel_lm.errors import UserError
from parallel_lm.readers.benchmarks.items import read_items
from parallel_lm.readers.formats import peek
from tests.corpus.corpora import pairs_in, prepared
from tests.readers.samples import json_lines, read, tmx, write
from tests.readers.test_columns import PAIRS, WMT

ENGLISH, SIMPLIFIED, TRADITIONAL = (
    "The library opens at nine.",
    "图书馆九点开门。",
    "圖書館九點開門。",
)


def layouts(*sides):
    """One record in each format. A side is its language, as a file spells it, and its text."""
    names, texts = zip(*sides, strict=True)
    yield {f"a.{name}": f"{text}\n" for name, text in sides}
    yield {"b.tsv": "\t".join(names) + "\n" + "\t".join(texts) + "\n"}
    yield {"c.jsonl": json_lines([dict(sides)])}
    yield {"d.tmx": tmx([sides, sides[::-1]])}


@pytest.mark.parametrize(
    "names", [("zh-CN", "zh-TW"), ("zho_Hans", "zho_Hant"), ("zh_Hans", "zh_HK")]
)
def test_the_variant_asked_for_is_read_and_a_bare_code_is_refused(tmp_path, names):
    sides = [("en", ENGLISH), (names[0], SIMPLIFIED), (names[1], TRADITIONAL)]
    for files in layouts(*sides):
        paths = write(tmp_path, files)
        assert {pair["zh-Hant"] for pair in peek(paths, languages="en,zh-Hant")} == {TRADITIONAL}
        for languages in ("", "en,zh"):
            with pytest.raises(UserError, match=r"zh may be zh-\w+ or zh-\w+"):
                list(peek(paths, languages=languages))
    for files in layouts(sides[0], sides[2]):
        assert {p["zh"] for p in peek(write(tmp_path, files), languages="en,zh")} == {TRADITIONAL}


@pytest.mark.parametrize(
    ("name", "code"), [("ces", "cs"), ("cze", "cs"), ("fin", "fi"), ("Czech", "cs"), ("ceb", "ceb")]
)
def test_a_code_means_the_same_in_a_name_a_column_and_a_field(tmp_path, name, code):
    for files in layouts(("eng", ENGLISH), (name, "Trh otevírá brzy.")):
        assert read(write(tmp_path, files))[0] == {"en": ENGLISH, code: "Trh otevírá brzy."}


@pytest.mark.parametrize(
    ("header", "code"),
    [
        ("Chinese (Traditional)", "zh-Hant"),
        ("Brazilian Portuguese", "pt-BR"),
        ("Portuguese (pt-PT)", "pt-PT"),
        ("Serbian (Latin)", "sr-Latn"),
        ("Haitian Creole", "ht"),
    ],
)
def test_a_header_may_name_a_variant_in_words(tmp_path, header, code):
    files = write(tmp_path, {"a.tsv": f"English\t{header}\n{ENGLISH}\tOne two three.\n"})
    assert read(files) == [{"en": ENGLISH, code: "One two three."}]


def test_two_variants_are_two_languages_of_a_store_and_never_one(tmp_path):
    files = {
        "a.en-zh_CN.tsv": f"{ENGLISH}\t{SIMPLIFIED}\n",
        "a.en-zh_TW.tsv": f"{ENGLISH}\t{TRADITIONAL}\n",
    }
    sources = {"memory": {"files": write(tmp_path, files)}}
    store = prepared(tmp_path, sources, languages=["zh-Hans", "zh-Hant"])
    assert pairs_in(store, "zh-Hans") == [(ENGLISH, SIMPLIFIED)]
    assert pairs_in(store, "zh-Hant") == [(ENGLISH, TRADITIONAL)]
    with pytest.raises(UserError, match="zh may be zh-CN or zh-TW"):
        prepared(tmp_path, sources, languages=["zh"], out="mixed")


def texts(data, language, columns=()):
    return [item.context for item in read_items("translation", str(data), language, None, columns)]


def test_a_benchmark_is_read_in_the_script_asked_for(tmp_path):
    data = tmp_path / "{lang}.devtest"
    write(tmp_path, {"zho_Hans.devtest": SIMPLIFIED})
    assert texts(data, "zh") == [SIMPLIFIED]
    with pytest.raises(UserError, match="zh-Hant"):
        texts(data, "zh-Hant")
    write(tmp_path, {"zho_Hant.devtest": TRADITIONAL})
    assert texts(data, "zh-Hant") == texts(data, "zh-TW") == [TRADITIONAL]


def test_one_benchmark_file_may_hold_both_sides(tmp_path):
    (data,) = write(tmp_path, {"en-de_DE.jsonl": WMT})
    assert list(zip(texts(data, "en"), texts(data, "de"), strict=True)) == PAIRS
    assert texts(data, "de", ["en=source", "de=original_target"]) == ["Ein Satz."] * 2


def test_mmlus_subject_is_the_folder_of_a_file_that_is_named_for_its_split(tmp_path):
    rows = pyarrow.table({"question": ["Why?"], "choices": [["a", "so"]], "answer": [1]})
    for subject in ("anatomy", "world_religions"):
        (tmp_path / subject).mkdir()
        pyarrow.parquet.write_table(rows, tmp_path / subject / "test-00000-of-00001.parquet")
    items = read_items("mmlu", f"{tmp_path}/*/*.parquet", "en")
    assert [item.intro.split("about ")[1] for item in items] == [
        "anatomy.\n\n",
        "world religions.\n\n",
    ]
    assert items[0].id != items[1].id
