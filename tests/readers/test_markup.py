"""Inline codes of translation memories, localisation files, and HTML that was left in pairs."""

import html
import random

import pytest

from parallel_lm.readers.markup import without_markup
from tests.corpus.corpora import account, pairs_in, pairs_source, prepared
from tests.readers.samples import read, tmx, write


@pytest.mark.parametrize(
    ("segment", "text"),
    [
        ('the lid<ph type="lb">&lt;br/&gt;</ph>before', "the lid before"),
        ("the lid <ph>&lt;BR&gt;</ph> before", "the lid before"),
        ('the lid<ph type="x-br"/>before', "the lid before"),
        ("<bpt>&lt;li&gt;</bpt>tea<ept>&lt;/li&gt;</ept><bpt>&lt;li&gt;</bpt>Black", "tea Black"),
        ("<bpt>&lt;b&gt;</bpt>un<ept>&lt;/b&gt;</ept>locked", "unlocked"),
        (r"one<ut>\par </ut>two", "one two"),
    ],
)
def test_a_break_in_a_memory_is_one_space(tmp_path, segment, text):
    (pair,) = read(write(tmp_path, {"a.tmx": tmx([[("en", segment), ("de", "x")]])}))
    assert pair["en"] == text


XLIFF_1 = """<xliff version="1.2"><file source-language="en-US" target-language="de"><body><group>
<trans-unit id="1"><source>Save <g id="1">all</g><x ctype="lb"/>now</source><note>No text</note>
<target>Alles speichern</target><alt-trans><target>Nein</target></alt-trans></trans-unit>
<trans-unit id="2"><source>Open</source><target state="new">Open</target></trans-unit>
</group></body></file></xliff>"""
XLIFF_2 = """<xliff version="2.0" srcLang="en" trgLang="de"><file id="f"><unit id="1">
<segment><source>Save <pc id="1">all</pc> now</source><target>Alles speichern</target></segment>
<segment><source>Open</source></segment></unit></file></xliff>"""
CATALOGUE = r"""msgid ""
msgstr "Language: de\n"

#: main.c:1
msgctxt "menu"
msgid "Save "
"all now"
msgstr "Alles speichern"

#, fuzzy
msgid "Open"
msgstr "Ofen"

#~ msgid "Old"
#~ msgstr "Alt"
"""


@pytest.mark.parametrize("files", [{"a.xlf": XLIFF_1}, {"a.xliff": XLIFF_2}, {"a.po": CATALOGUE}])
def test_localisation_files_give_only_finished_translations(tmp_path, files):
    assert read(write(tmp_path, files)) == [
        {"en": "Save all now", "de": "Alles speichern"},
        {"en": "Open", "de": ""},
    ]


def test_a_catalogue_gives_both_of_two_plural_forms(tmp_path):
    entry = 'msgid "A day"\nmsgid_plural "Days"\nmsgstr[0] "Ein Tag"\nmsgstr[1] "Tage"\n'
    files = write(tmp_path, {"de/LC_MESSAGES/app.po": entry})
    assert read(files) == [{"en": "A day", "de": "Ein Tag"}, {"en": "Days", "de": "Tage"}]


@pytest.mark.parametrize(
    "text", ["a < b and c > d", "R&D; AT&T", "Press <Enter>", "a <b and c> d", "?x=1&copy=2"]
)
def test_text_that_only_looks_like_markup_stays(text):
    assert without_markup(text) == text


@pytest.mark.parametrize("seed", range(5))
def test_escaping_once_or_twice_is_undone(seed):
    text = "".join(random.Random(seed).choices("ä語'\"&> x", k=40)).strip()
    assert (
        without_markup(html.escape(text)) == without_markup(html.escape(html.escape(text))) == text
    )


def test_pairs_are_mended_and_counted(tmp_path, capsys):
    rows = [
        ("It &apos;s the end of the summer .", "Der Sommer geht zu Ende &#33;"),
        ("<p>Bring a passport.<br>No copies.</p>", "<p>Bring den Pass mit.<br />Keine Kopien.</p>"),
        ("Salt and pepper are here.", "Salz und Pfeffer sind hier."),
    ]
    store = prepared(tmp_path, {"web": pairs_source(rows)})
    assert set(pairs_in(store)) == {
        ("It 's the end of the summer .", "Der Sommer geht zu Ende !"),
        ("Bring a passport. No copies.", "Bring den Pass mit. Keine Kopien."),
        rows[2],
    }
    assert [r["records"] for r in account(store)["records"] if r["outcome"] == "mended"] == [2]
    assert "from 2 pair(s)" in capsys.readouterr().err
