"""Files that have a tempting wrong reading. Each is read rightly, or refused."""

import pytest

from parallel_lm.errors import UserError
from parallel_lm.readers.formats import peek
from tests.readers.samples import json_lines, read, table, write
from tests.readers.test_advice import refusal, suggested
from tests.readers.test_columns import ENGLISH, EXPECTED, GERMAN, PAIRS, objects

BESIDE_A_RIVAL = {
    "en-de.csv": "text,translation,source\n" + table("{en},{de},news", PAIRS),
    "en-de.tsv": "English\ttarget\tsource\n" + table("{en}\t{de}\tThe Daily News", PAIRS),
    "a.en-de.jsonl": objects(lambda en, de: {"input": en, "target": de, "source": "wiki"}),
    "b.en-de.jsonl": objects(lambda en, de: {"text": en, "output": de}),
    "c.jsonl": objects(lambda en, de: {"text": en, "translation": de}),
}


@pytest.mark.parametrize("name", BESIDE_A_RIVAL)
def test_a_field_named_source_or_text_need_not_be_all_that_it_seems(tmp_path, name):
    paths = write(tmp_path, {name: BESIDE_A_RIVAL[name]})
    assert read(paths, **suggested(refusal(peek, paths))) == EXPECTED


def test_stated_sides_are_joined_by_their_names(tmp_path):
    # `a.de` sorts before `a.e.de`, but `a.en` after `a.e.en`.
    files = {"a.en": ENGLISH, "a.de": GERMAN, "a.e.en": "Yes.\nNo.\n", "a.e.de": "Ja.\nNein.\n"}
    write(tmp_path, files)
    found = read([tmp_path / "*"], columns="en=*.en,de=*.de")
    assert {(pair["en"], pair["de"]) for pair in found} == {
        *PAIRS,
        ("Yes.", "Ja."),
        ("No.", "Nein."),
    }
    (tmp_path / "a.e.de").rename(tmp_path / "b.de")
    with pytest.raises(UserError, match=r"a\.e\.en: no one file of \*\.de"):
        read([tmp_path / "*"], columns="en=*.en,de=*.de")


def test_files_of_different_splits_are_not_joined(tmp_path):
    write(tmp_path, {"train.en": ENGLISH, "test.de": GERMAN})
    with pytest.raises(UserError, match="no file has the same name"):
        read([tmp_path / "*"], languages="en,de")


def test_the_listed_order_beats_a_folders_name_that_the_text_belies(tmp_path):
    paths = write(tmp_path, {"de-en/train.src": ENGLISH, "de-en/train.trg": GERMAN})
    assert read(paths, languages="en,de") == EXPECTED
    paths = write(tmp_path, {"de-fr/train.src": "Oui.\n", "de-fr/train.trg": "Ja.\n"})
    assert "--columns" in refusal(peek, paths, languages="fr,de")


def test_twins_in_a_language_that_is_not_wanted_do_no_harm(tmp_path):
    files = {"eng_Latn.dev": ENGLISH, "deu_Latn.dev": GERMAN}
    write(tmp_path, files | {"aka_Latn.dev": ENGLISH, "twi_Latn.dev": ENGLISH})
    assert read([tmp_path / "*"], languages="en,de") == EXPECTED


@pytest.mark.parametrize("field", ["tgt_lang", "target-language"])
def test_a_row_may_name_the_language_of_one_side(tmp_path, field):
    rows = [{"src": "Good.", "tgt": text, field: c} for c, text in (("de", "Gut."), ("fr", "Bon."))]
    found = read(write(tmp_path, {"en-de.jsonl": json_lines(rows)}))
    assert found == [{"en": "Good.", "de": "Gut."}, {"en": "Good.", "fr": "Bon."}]


def test_each_row_may_list_its_own_languages(tmp_path):
    texts = [{"de": "Gut so.", "en": "All good."}, {"en": "Not now.", "fr": "Pas là."}]
    rows = (
        {"talk": "a long talk", "translation": {"language": [*t], "translation": [*t.values()]}}
        for t in texts
    )
    paths = write(tmp_path, {"a.jsonl": json_lines(rows)})
    assert read(paths) == texts
    assert read(paths, languages="en,de") == texts[:1]


def test_numbered_columns_allow_a_last_one_that_few_rows_fill(tmp_path):
    rows = table("{en}\t{de}\t", PAIRS * 40) + table("{en}\t{de}\ta remark", PAIRS)
    assert read(write(tmp_path, {"a.tsv": rows}), columns="en=1,de=2") == EXPECTED * 41


def test_a_doubtful_column_is_not_left_out_in_silence(tmp_path, capsys):
    paths = write(tmp_path, {"a.tsv": "en\tde\tid\n" + table("{en}\t{de}\tjembatan", PAIRS)})
    assert read(paths) == EXPECTED
    assert "if it is Indonesian" in capsys.readouterr().err
    assert read(paths, languages="en,id")[0]["id"] == "jembatan"
