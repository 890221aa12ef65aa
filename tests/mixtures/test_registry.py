import numpy as np
import pytest
import seqio

import parallel_lm.mixtures
from parallel_lm.config import load_config
from parallel_lm.errors import UserError
from parallel_lm.mixtures import binding
from parallel_lm.mixtures.audit import audit
from parallel_lm.mixtures.loader import run_rows
from parallel_lm.mixtures.registry import describe, freeze, mixture_of
from parallel_lm.mixtures.rows import TOKEN_FIELDS
from tests.mixtures.worded import emitted
from tests.mixtures.worded import settings as worded_settings
from tests.stores import settings

II = (0.5, 0.36, 0.14)
BOTH = {
    **{f"setting1_{code}": (0.5, 0.4, 0.1) for code in ("de", "fr", "ja")},
    "setting2": II,
    "setting3_8pct": (0.5, 0.42, 0.08),
    "setting3_20pct": (0.5, 0.3, 0.2),
    "setting4": II,
    "setting5": II,
}
RUNS = {f"{name}_{protocol}": s for name, s in BOTH.items() for protocol in ("standard", "split")}
RUNS |= {
    "setting2_unpaired": II,
    "setting2_discard": (50 / 86, 36 / 86, 0),
    "setting5_synthetic": II,
}
STAGES = {"setting4_split_stage1": (1, 0, 0), "setting4_standard_stage2": (0, 0.72, 0.28)}


@pytest.fixture(autouse=True)
def unbound():
    yield
    binding._bindings.clear()


@pytest.mark.parametrize(("name", "shares"), (RUNS | STAGES).items())
def test_the_papers_mixtures_are_registered_without_a_corpus(name, shares):
    assert isinstance(seqio.get_mixture_or_task(name), seqio.Mixture)
    assert tuple(describe(name)["shares"].values()) == pytest.approx(shares)


@pytest.mark.parametrize("name", RUNS)
def test_a_preset_has_its_mixtures_protocol_budget_and_model(name):
    config = load_config(name)
    assert name.endswith(config.mixture.protocol)
    assert config.train.tokens == (100e9 if name.startswith("setting1") else 300e9)
    assert config.model.layers == (32 if name.startswith("setting5") else 24)
    assert len(config.languages) == (1 if name.startswith("setting1") else 17)
    assert config.train.optimizer.name == "adamw"


def test_the_synthetic_mixture_has_a_third_of_each_kind_of_text():
    tasks = describe("setting5_synthetic")["tasks"]
    forms = ("text", "translated", "code_switched", "synthetic")
    assert [17 * tasks[f"{form}_th"] for form in forms] == pytest.approx([0.12, 0.12, 0.12, 0.14])


@pytest.mark.parametrize("protocol", ["standard", "split", "unpaired", "discard"])
def test_get_dataset_yields_the_rows_that_grain_yields(store, protocol):
    config = settings(f"mixture.protocol={protocol}", steps=25)
    parallel_lm.mixtures.bind(config, *store.folders)
    theirs = list(mixture_of(config).get_dataset(sequence_length=None).as_numpy_iterator())
    ours = list(run_rows(config, store, freeze(config, store)))
    assert len(theirs) == 100
    for field in TOKEN_FIELDS:
        np.testing.assert_array_equal([r[field] for r in theirs], [r[field] for r in ours])


def test_a_task_yields_its_own_rows_of_the_run(store):
    config = settings(steps=25)
    parallel_lm.mixtures.bind(config, *store.folders)
    schedule, task = freeze(config, store), seqio.get_mixture_or_task("standard_de")
    theirs = task.get_dataset(sequence_length=None, split="train", shuffle=False)
    number = [t.name for t in schedule.tasks].index(task.name)
    ours = [row["targets"] for row in run_rows(config, store, schedule) if row["source"] == number]
    np.testing.assert_array_equal([row["targets"] for row in theirs.as_numpy_iterator()], ours)


def test_a_users_mixture_trains_like_a_built_in_one(store):
    seqio.MixtureRegistry.add("mine", [("text_en", 2), ("standard_de", 1), ("split_ja", 1)])
    config = settings("mixture.name=mine", steps=100)
    (stage,) = audit(config, store, freeze(config, store), 100)["stages"]
    shares = {name: line["share"] for name, line in stage["tasks"].items()}
    assert shares == pytest.approx(
        {"text_en": 0.5, "standard_de": 0.25, "split_ja": 0.25}, abs=1e-3
    )


def test_a_task_that_the_trainer_would_not_run_is_refused_by_name(store):
    ours = seqio.get_mixture_or_task("text_en")
    seqio.TaskRegistry.add("shouting", ours.source, ours.output_features, [lambda rows: rows])
    seqio.MixtureRegistry.add("theirs", [("text_en", 1), ("shouting", 1)])
    with pytest.raises(UserError, match="'shouting' is not one of"):
        freeze(settings("mixture.name=theirs"), store)


@pytest.mark.parametrize(
    ("override", "power"),
    [("seed=0", 1), ("mixture.temperature=2", 0.5)],
    ids=["corpus", "flatter"],
)
def test_languages_follow_the_corpus_separately_for_text_and_pairs(store, override, power):
    weights = freeze(settings(override), store).stages[0]["weights"]
    for form, kind in (("text", "text"), ("standard", "pairs")):
        ratio = store.tokens(kind, "de") / store.tokens(kind, "ja")
        assert weights[f"{form}_de"] / weights[f"{form}_ja"] == pytest.approx(ratio**power)


def test_explicit_weights_replace_the_corpus(store):
    config = settings("mixture.language_weights={German: 3, ja: 1}")
    assert freeze(config, store).stages[0]["weights"]["text_de"] == pytest.approx(0.27)


@pytest.mark.parametrize(
    ("module", "code", "message"),
    [
        ("typo", "seqio.MixtureRegistry.add('x', [('standard_ger', 1)])", "typo.py:2: .*_ger"),
        ("broken", "add(", "SyntaxError: .*broken.py, line 2"),
        ("./half.py", "", "is a file"),
    ],
)
def test_a_mistake_in_a_users_module_is_one_line(tmp_path, monkeypatch, module, code, message):
    (tmp_path / f"{module}.py").write_text(f"import seqio\n{code}")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(UserError, match=message):
        mixture_of(load_config("smoke", [f"mixture.module={module}", "mixture.name=x"]))


def _targets(dataset):
    return np.stack([row["targets"] for row in dataset.as_numpy_iterator()])


def test_shards_of_a_mixture_divide_its_rows_among_them(store):
    config = settings(steps=6)
    parallel_lm.mixtures.bind(config, *store.folders)
    mixture = mixture_of(config)
    whole = _targets(mixture.get_dataset(None))
    for index in range(3):
        shard = mixture.get_dataset(None, shard_info=seqio.ShardInfo(index, 3))
        np.testing.assert_array_equal(_targets(shard), whole[index::3])
    with pytest.raises(UserError, match="only the split 'train'"):
        mixture.get_dataset(None, split="validation")


def test_bind_registers_the_languages_of_the_config(store):
    parallel_lm.mixtures.bind(settings("languages=cs,pt-BR"), *store.folders)
    assert {"text_cs", "mismatched_pt.BR", "standard_cs:pt.BR"} <= set(seqio.TaskRegistry.names())


def test_a_new_form_is_a_task_that_gives_the_rows_of_the_trainer(worded):
    overrides = "mixture.protocol=mismatched", "mixture.pairs.directions=de:fr"
    parallel_lm.mixtures.bind(worded_settings(*overrides, steps=20), *worded.folders)
    run = emitted(worded, *overrides, steps=20)
    task = seqio.get_mixture_or_task("mismatched_de:fr")
    rows = _targets(task.get_dataset(None, shuffle=False))
    np.testing.assert_array_equal(rows, run["targets"][run["part"] == "parallel"])
