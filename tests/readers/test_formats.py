import bz2
import csv
import gzip
import json
import lzma
import random
import zipfile

import fsspec
import pyarrow
import pyarrow.parquet
import pytest

from parallel_lm.errors import UserError
from parallel_lm.readers.names import named_language, named_pair
from tests.commands import refusal, run
from tests.readers.samples import (
    PAIR_FILES,
    PAIRS,
    json_lines,
    lines,
    read,
    records,
    table,
    tmx,
    wet,
    write,
)

EXPECTED = [{"en": en, "de": de} for en, de in PAIRS]
SAVED = {
    "plain": lambda text: text,
    "byte_order_mark": lambda text: "\ufeff" + text,
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "blank_rows": lambda text: "\n" + text.replace("\n", "\n\n") + " \n",
    "no_final_newline": lambda text: text.removesuffix("\n"),
}
COMPRESSORS = {
    "gz": gzip.compress,
    "xz": lzma.compress,
    "bz2": bz2.compress,
    "zst": lambda data: pyarrow.compress(data, "zstd", asbytes=True),
}


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("layout", PAIR_FILES)
def test_every_layout_reads_the_same_however_it_was_saved(tmp_path, layout, saved):
    files = {name: SAVED[saved](text) for name, text in PAIR_FILES[layout].items()}
    assert read(write(tmp_path, files)) == EXPECTED


@pytest.mark.parametrize("saved", SAVED)
def test_documents_read_the_same_however_they_were_saved(tmp_path, saved):
    files = {"a.de.txt": table("{de}"), "b.de.jsonl": json_lines({"text": de} for _, de in PAIRS)}
    for name, text in files.items():
        assert read(write(tmp_path, {name: SAVED[saved](text)})) == [{"de": t} for _, t in PAIRS]


@pytest.mark.parametrize("suffix", COMPRESSORS)
@pytest.mark.parametrize("layout", ["moses", "ccaligned", "jsonl", "tmx"])
def test_compressed_files_of_several_members(tmp_path, layout, suffix):
    compress = COMPRESSORS[suffix]
    files = {
        f"{name}.{suffix}": compress(text.encode()[:9]) + compress(text.encode()[9:])
        for name, text in PAIR_FILES[layout].items()
    }
    assert read(write(tmp_path, files)) == EXPECTED


@pytest.mark.parametrize(
    "top", ["en\tde\n", "Source\tTarget\n", "My corpus\n\n", "My corpus\t\nEnglish \t German\t\n"]
)
def test_titles_and_headers_are_not_pairs(tmp_path, top):
    assert read(write(tmp_path, {"a.en-de.tsv": top + table("{en}\t{de}")})) == EXPECTED


@pytest.mark.parametrize("quoting", [csv.QUOTE_MINIMAL, csv.QUOTE_ALL])
def test_a_table_from_a_spreadsheet(tmp_path, quoting):
    pairs = [pair for pair in PAIRS if "\r" not in pair[0]]
    with (tmp_path / "a.tsv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, "excel-tab", quoting=quoting).writerows([("en", "de"), *pairs])
    assert read([tmp_path / "a.tsv"]) == [{"en": en, "de": de} for en, de in pairs]


@pytest.mark.parametrize("header", ["en\tde\tscore\n", '"en"\t"de"\t"score"\n'])
def test_a_table_that_quotes_its_texts_and_not_its_numbers(tmp_path, header):
    pairs = [pair for pair in PAIRS if "\r" not in pair[0]]
    with (tmp_path / "a.tsv").open("w", newline="", encoding="utf-8") as file:
        file.write(header)
        writer = csv.writer(file, "excel-tab", quoting=csv.QUOTE_NONNUMERIC)
        writer.writerows((*pair, 1.25) for pair in pairs)
    assert read([tmp_path / "a.tsv"]) == [{"en": en, "de": de} for en, de in pairs]


def test_quoted_speech_keeps_its_quotes(tmp_path):
    files = write(tmp_path, {"en-de.tsv": '"Go."\t"Geh."\n' + table("{en}\t{de}")})
    assert read(files) == [{"en": '"Go."', "de": '"Geh."'}, *EXPECTED]


def test_a_header_outranks_the_name(tmp_path):
    assert read(write(tmp_path, {"a.en-de.tsv": "de\ten\n" + table("{de}\t{en}")})) == EXPECTED


def test_scores_are_found_first_last_and_in_a_file_of_their_own(tmp_path):
    scored = PAIR_FILES["moses"] | {"C.de-en.scores": table("1.1{n}")}
    for files in (PAIR_FILES["wikimatrix"], PAIR_FILES["ccaligned"], scored):
        assert [r.score for r in records(write(tmp_path, files))] == [1.1, 1.11, 1.12, 1.13, 1.14]


def test_a_moses_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "de-en.txt.zip", "w") as archive:
        for name, text in (PAIR_FILES["moses"] | {"README": "Cite us", "LICENSE": "CC"}).items():
            archive.writestr(name, text)
    assert read([tmp_path / "de-en.txt.zip"]) == EXPECTED


def test_columns_pick_sides(tmp_path):
    files = write(tmp_path, {"deu.txt": table("{en}\t{de}")})
    assert read(files, columns="en,de") == read(files, languages="en,de") == EXPECTED
    assert read(files, columns="skip,de") == [{"de": de} for _, de in PAIRS]
    assert read(files, columns="text", languages="de") == [{"de": "\t".join(p)} for p in PAIRS]
    with pytest.raises(UserError, match=r"deu\.txt:1: has tab-separated columns"):
        read(files)


def test_unnamed_files_take_the_languages_in_order(tmp_path):
    files = write(tmp_path, {"target.txt": table("{de}"), "source.txt": table("{en}")})
    assert read(files, languages="German,eng") == EXPECTED


def test_a_tab_in_a_moses_line_and_a_newline_in_a_segment_stay_in_one_pair(tmp_path):
    moses = write(tmp_path, {"a.en": "one\ttwo\nthree\n", "a.de": "eins\nzwei\tdrei\n"})
    assert read(moses) == [{"en": "one\ttwo", "de": "eins"}, {"en": "three", "de": "zwei\tdrei"}]
    memory = write(tmp_path, {"a.tmx": tmx([[("en", "one\ntwo"), ("de", "eins")]])})
    assert read(memory) == [{"en": "one\ntwo", "de": "eins"}]


def test_tmx_matches_by_language_and_drops_formatting(tmp_path):
    units = [
        [("fr", "un"), ("de", "eins"), ("en", "<bpt>&lt;b&gt;</bpt>o<hi>n</hi>e")],
        [("de", "zwei")],
    ]
    files = write(tmp_path, {"a.tmx": tmx(units)})
    lone = {"en": "", "de": "zwei"}
    assert read(files) == [{"en": "one", "fr": "un", "de": "eins"}, lone]
    assert read(files, languages="en,de") == [{"en": "one", "de": "eins"}, lone]


def test_parquet_takes_its_language_from_the_folder(tmp_path):
    (tmp_path / "cmn_Hani/train").mkdir(parents=True)
    columns = {"id": ["a", "b"], "text": ["你好", None], "url": ["x", "y"]}
    pyarrow.parquet.write_table(pyarrow.table(columns), tmp_path / "cmn_Hani/train/0.parquet")
    pyarrow.parquet.write_table(pyarrow.table({"translation": EXPECTED}), tmp_path / "p.parquet")
    assert read([tmp_path / "**/0.parquet"]) == [{"zh": "你好"}, {"zh": ""}]
    assert read([tmp_path / "p.parquet"]) == EXPECTED


@pytest.mark.parametrize("saved", ["plain", "byte_order_mark", "no_final_newline"])
def test_wet_gives_only_the_pages(tmp_path, saved):
    pages = ["Menü\nWARC/1.0\n\nText", "Second"]
    files = write(tmp_path, {"a.warc.wet.gz": gzip.compress(SAVED[saved](wet(pages)).encode())})
    assert read(files) == [{"": page} for page in pages]


def test_remote_globs(tmp_path):
    memory = fsspec.filesystem("memory")
    for name, text in PAIR_FILES["moses"].items():
        memory.pipe(f"/{tmp_path.name}/{name}.gz", gzip.compress(text.encode()))
    assert read([f"memory://{tmp_path.name}/C.*"]) == EXPECTED


def test_a_prepared_tensorflow_dataset(tmp_path, monkeypatch):
    import tensorflow_datasets as tfds

    # Building a dataset, unlike reading one, would look for it in Google's bucket.
    monkeypatch.setattr(tfds.core.utils.gcs_utils, "_is_gcs_disabled", True)
    tfds.dataset_builders.store_as_tfds_dataset(
        name="my_pairs",
        version="1.0.0",
        features=tfds.features.Translation(("en", "de")),
        split_datasets={"train": list(enumerate(EXPECTED))},
        data_dir=tmp_path,
        disable_shuffling=True,
    )
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    assert read(["tfds:my_pairs"]) == EXPECTED
    with pytest.raises(UserError, match="tfds build c4"):
        read(["tfds:c4"])


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("en_XX-ja_XX.tsv.xz", ("en", "ja")),
        ("en_XX-tl_XX.tsv.xz", ("en", "tl")),
        ("zsm_Latn-eng_Latn.gz", ("ms", "en")),
        ("en-zh_CN.txt.zip", ("en", "zh-CN")),
        ("news_pt-BR.txt", ()),
        ("deu_Latn.dev", ()),
        ("train-dev.tsv", ()),
    ],
)
def test_pairs_in_names(name, expected):
    assert named_pair(name) == expected


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("c4-fil.tfrecord-00000-of-00064.json.gz", "tl"),
        ("arb_Arab.dev", "ar"),
        ("train.msa.gz", "ms"),
        ("data/zho_Hans/000.parquet", "zh-Hans"),
        ("all.txt", None),
        ("train.src", None),
    ],
)
def test_languages_in_names(name, expected):
    assert named_language(name)[0] == expected


@pytest.mark.parametrize("seed", range(20))
def test_any_text_without_a_separator_comes_back_as_written(tmp_path, seed):
    rng, alphabet = random.Random(seed), "aä 語\"',;\\#<&\r\x0b\x0c\x1c\x85\u2028\ufeff😀"
    pairs = [[f"x{''.join(rng.choices(alphabet, k=9))}." for _ in "ab"] for _ in range(70)]
    moses = {"a.en": lines(en for en, _ in pairs), "a.de": lines(de for _, de in pairs)}
    for files in (moses, {"en-de.tsv": lines(map("\t".join, pairs))}):
        assert read(write(tmp_path, files)) == [{"en": en, "de": de} for en, de in pairs]


def test_peek(tmp_path):
    files = write(tmp_path, {"a.tsv": table("{en}\t{de}"), "b.txt": "Hallo\n"})
    output = run("peek", files[0], "--langs", "en,de", "--limit", 4).stdout
    assert [json.loads(line) for line in output.splitlines()] == EXPECTED[:4]
    assert run("peek", files[1]).stdout == '{"text": "Hallo"}\n'
    assert "no such file" in refusal("peek", tmp_path / "missing.txt")
    assert "'xx1' is not a language" in refusal("peek", files[0], "--langs", "en,xx1")


@pytest.mark.parametrize(
    ("pattern", "count", "codes"),
    [
        ("multi30k/train.*", 29_000, {"en", "de"}),
        ("tatoeba/deu-eng.zip", 169_197, {"en", "de"}),
        ("enja/dev.*", 500, {"en", "ja"}),
        ("c4/*", 300, {""}),
        ("formats/tmx/*", 6_690, {"en", "es"}),
        ("formats/wet/*.gz", 1, {""}),
        ("formats/heads/ccaligned_sentences/ak_GH-en_XX.tsv", 1, {"ak", "en"}),
    ],
)
def test_real_files(data, pattern, count, codes):
    found = read([data / pattern])
    assert len(found) == count
    assert all(record.keys() == codes for record in found)
