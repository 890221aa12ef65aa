import pytest

from parallel_lm import languages
from parallel_lm.config import load_config, preset_names
from parallel_lm.errors import UserError

CLEAN = (
    "base: smoke\nlanguages: [de, ja]\ntrain:\n  tokens: 12000000\nmixture:\n  protocol: split\n"
)


def load(tmp_path, content, *overrides):
    file = tmp_path / "my study.yaml"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return load_config(file, overrides)


@pytest.mark.parametrize(
    "content",
    [
        CLEAN.encode("utf-8-sig"),
        CLEAN.encode("utf-16"),
        CLEAN.replace("\n", "\r\n"),
        "---\n# Mine\n\n" + CLEAN.strip(),
        CLEAN.replace("split", "Split"),
        CLEAN.replace("[de, ja]", "Japanese, deu_Latn, EN"),
        *(CLEAN.replace("12000000", count) for count in ("12M", "12m", "1.2e7", "12_000_000")),
    ],
)
def test_a_config_as_people_type_it_equals_the_clean_one(tmp_path, content):
    assert load(tmp_path, content) == load(tmp_path, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (CLEAN.replace("tokens", "tokns"), r"yaml:4: unknown key 'train.tokns'.*'train.tokens'"),
        (CLEAN + "  shares: {english: 0.5, parallel: 0.4}", r"yaml:7: .* is 1.2; make them sum"),
        (CLEAN + "train: {rows: 2}", "yaml:7: 'train' is set twice"),
        (CLEAN.replace("  tokens", "\ttokens"), "yaml:4: not valid YAML"),
        (CLEAN.replace("ja]", "klingonese]"), "yaml:2: .*'klingonese' is not a language"),
        (CLEAN.replace("smoke", "my study.yaml"), "circle"),
        (CLEAN.replace("smoke", "multi30k"), "add corpus.sources.pairs.files=…"),
        ("name: caf\xe9".encode("latin-1"), "save it as UTF-8"),
        ("", "has none"),
        ("a: " + "[" * 5000, "levels"),
        ("a: &a [*a, *a]", "levels"),
        ("#" * 2**21, "too large"),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_mistake_names_its_place_and_cause(tmp_path, content, message):
    with pytest.raises(UserError, match=message):
        load(tmp_path, content)


def test_overrides_are_taken_as_typed(tmp_path):
    config = load(tmp_path, CLEAN, "corpus.stores=runs/#1: a=b", "languages=no")
    assert (config.corpus.stores, config.languages) == (("runs/#1: a=b",), ("no",))


@pytest.mark.parametrize("name", sorted(set(preset_names()) - {"multi30k", "smollm2"}))
def test_a_preset_loads_and_survives_being_stored(name):
    config = load_config(name)
    assert config.model_validate(config.model_dump(mode="json")) == config


@pytest.mark.parametrize(
    ("code", "spellings"),
    [
        ("zh", "zho cmn_Hani Chinese"),
        ("zh-Hans", "zho_Hans cmn_Hans ZH-hans"),
        ("tl", "tgl_Latn fil_Latn fil tl_XX"),
        ("ms", "zsm_Latn msa"),
        ("ar", "arb_Arab AR"),
        ("id", "ind_Latn id_ID"),
        ("sw", "swh_Latn swa"),
    ],
)
def test_every_spelling_of_a_language_gives_its_code(code, spellings):
    assert set(map(languages.normalize, spellings.split())) == {code}
