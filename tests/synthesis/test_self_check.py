"""The translator's test, on translators that look their answers up in human translations."""

import gzip
import random
import tarfile

import pytest

from parallel_lm.errors import UserError
from parallel_lm.inference.translate import Translation
from parallel_lm.languages import ALL, flores_code
from parallel_lm.synthesis.self_check import check_translator
from tests.corpus.corpora import random_pairs

ENGLISH, GERMAN = map(list, zip(*random_pairs(200), strict=True))


class Table:
    def __init__(self, sources, outputs, back=None):
        self.forward, self.back = dict(zip(sources, outputs, strict=True)), back
        self.has_one_direction = back is None

    def __call__(self, texts, source, target):
        answer = self.forward.get if source == "en" else self.back
        return [Translation(answer(text), False, False, False) for text in texts]


def checked(sources, outputs, back=None, language="de"):
    found = check_translator(Table(sources, outputs, back), sources, ("en", language), [language])
    return found.test, found.has_passed


def test_a_round_trip_must_come_back_to_its_source():
    truly = dict(zip(GERMAN, ENGLISH, strict=True)).get
    assert checked(ENGLISH, GERMAN, truly) == ("round_trip", True)
    assert checked(ENGLISH, GERMAN[::-1], truly) == ("round_trip", False)
    assert checked(ENGLISH, [GERMAN[0]] * 200, truly) == ("round_trip", False)
    assert checked(ENGLISH, ENGLISH, truly) == ("usable", False)


def test_a_translator_need_not_know_the_way_back():
    def failing(_):
        raise UserError("there is no such model")

    for back in (None, failing, lambda text: text):
        assert checked(ENGLISH, GERMAN, back) == ("dependence", True)
        assert checked(ENGLISH, GERMAN[1:] + GERMAN[:1], back) == ("dependence", False)
        assert checked(ENGLISH, [GERMAN[0]] * 200, back) == ("dependence", False)


def test_the_few_usable_outputs_of_a_poor_translator_are_tested_too():
    assert checked(ENGLISH, GERMAN[-30:] + [""] * 170) == ("dependence", False)


def test_captions_of_other_pictures_fail_and_translations_pass(data):
    english, german = (
        gzip.decompress((data / f"multi30k/val.{code}.gz").read_bytes()).decode().splitlines()
        for code in ("en", "de")
    )
    assert checked(english[:200], german[:200]) == ("dependence", True)
    assert checked(english[:200], german[200:400]) == ("dependence", False)


@pytest.mark.parametrize("language", ["ar", "de", "ja", "ko", "ru", "th", "tr", "vi", "zh"])
def test_dependence_shows_in_every_script(flores, language):
    english, other = flores["en"], flores[language]
    rows = random.Random(0).sample(range(len(english)), 400)
    sources = [english[row] for row in rows[:200]]
    for chosen, passes in ((rows[:200], True), (rows[200:], False)):
        outputs = [other[row] for row in chosen]
        assert checked(sources, outputs, language=language) == ("dependence", passes)


@pytest.fixture(scope="module")
def flores(data):
    codes = {f"{flores_code(code)}.dev": code for code in ALL}
    with tarfile.open(data / "flores200_dataset.tar.gz") as archive:
        return {
            codes[name]: archive.extractfile(member).read().decode().splitlines()
            for member in archive
            if (name := member.name.rpartition("/")[2]) in codes
        }
