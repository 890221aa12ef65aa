import itertools

import pytest

from parallel_lm import languages
from parallel_lm.errors import UserError
from parallel_lm.mixtures.tasks import MixtureTask

CODES = ["en", "de", "ceb", "zh-Hant", "pt-BR", "es-419", "sr-Latn-ME", "ca-valencia"]


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("cs", "cs ces CZE ces_Latn cs_CZ Czech"),
        ("zh-Hant", "zho_Hant cmn_Hant zh-hant"),
        ("pt-BR", "pt_br por-BR"),
        ("pt-PT", "pt_PT"),
        ("fr-CA", "fra_CA"),
        ("sr-Latn", "srp_Latn sr@latin sr-Latn-RS"),
        ("ace-Arab", "ace_Arab"),
        ("ko", "kor_Hang ko_KR"),
        ("bbc", "toba_batak"),
        ("en", "en-GB eng_Latn en_XX"),
    ],
)
def test_a_code_keeps_the_script_and_region_that_matter(code, spellings):
    assert set(map(languages.normalize, spellings.split())) == {code}


@pytest.mark.parametrize(
    "word", ["", "und", "label", "original", "id_test", "xx1", "de-", "語語語語"]
)
def test_other_words_are_no_languages(word):
    with pytest.raises(UserError, match="not a language"):
        languages.parse(word)


@pytest.mark.parametrize(
    ("wanted", "available", "chosen"),
    [
        ("pt", "en pt-PT", "pt-PT"),
        ("pt-BR", "en pt-PT", None),
        ("pt-BR", "pt", "pt"),
        ("zh-Hant", "zh-CN zh-TW", "zh-TW"),
        ("zh-TW", "zh-Hans zh-Hant", "zh-Hant"),
        ("zh-Hant", "zh", None),
        ("ar", "ar ar-Latn", "ar"),
    ],
)
def test_only_a_variant_that_fits_is_chosen(wanted, available, chosen):
    assert languages.choose(wanted, available.split()) == chosen


def test_a_bare_code_is_refused_where_two_variants_fit():
    with pytest.raises(UserError, match="zh may be zh-Hans or zh-Hant"):
        languages.choose("zh", ["zh-Hant", "en", "zh-Hans"])


def test_codes_come_back_from_directions_and_task_names():
    for pair in itertools.product(CODES, repeat=2):
        assert languages.split_direction("-".join(pair)) == list(pair)
    for code in CODES:
        task = MixtureTask("code_switched", code)
        assert "-" not in task.name and MixtureTask.named(task.name) == task
