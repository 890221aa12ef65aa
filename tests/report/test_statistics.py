import numpy as np
import pytest
import scipy.stats
from sacrebleu.metrics import CHRF

from parallel_lm.report.intervals import Estimate
from parallel_lm.report.statistics import Items, draw_scores


def answers(right, ids=None):
    ids = [str(item) for item in (range(len(right)) if ids is None else ids)]
    return Items("acc", ids, np.stack([right, np.ones(len(right))], axis=1))


def two_equal_models(rng, languages, items=200):
    """Answers by model, language and item. What a model knows, it tends to know everywhere."""
    difficulty = rng.normal(size=items)
    knowledge = rng.normal(size=(2, 1, items))
    return difficulty + knowledge + 0.5 * rng.normal(size=(2, languages, items)) > 0


def coverage(languages, resample_languages_apart=False, trials=1000):
    rng, covered = np.random.default_rng(0), 0
    for trial in range(trials):
        results = [
            answers(
                right, [f"{trial} {item} {language * resample_languages_apart}" for item in ids]
            )
            for model in two_equal_models(rng, languages)
            for language, right in enumerate(model)
            for ids in [range(len(right))]
        ]
        first, second = np.reshape(draw_scores(results, 400), (2, languages, -1)).mean(axis=1)
        delta = Estimate.of_mean((first - second)[None]).interval()
        covered += delta.low <= 0 <= delta.high
    return covered / trials


@pytest.mark.parametrize("languages", [1, 8])
def test_the_interval_covers_no_difference_95_times_in_100(languages):
    assert coverage(languages) == pytest.approx(0.95, abs=0.02)


def test_counting_a_translated_item_as_new_evidence_would_not():
    assert coverage(8, resample_languages_apart=True, trials=100) < 0.8


def test_the_interval_is_that_of_scipy():
    first, second = two_equal_models(np.random.default_rng(1), 1, items=500)[:, 0]
    ours, theirs = draw_scores([answers(first), answers(second)])
    expected = scipy.stats.bootstrap(
        (100.0 * first, 100.0 * second),
        lambda a, b, axis: (a - b).mean(axis),
        paired=True,
        method="percentile",
        rng=0,
    ).confidence_interval
    delta = Estimate.of_mean((ours - theirs)[None])
    assert delta.value == pytest.approx(100 * (first.mean() - second.mean()))
    assert delta.interval() == pytest.approx(expected, abs=0.4)


def test_chrf_is_resampled_as_a_corpus_score():
    """Two sentences have three resamples, and sacrebleu can score each."""
    outputs, references = ["Der Hund schläft.", ""], ["Der Hund lacht im Wald.", "Ja, danke."]
    statistics = np.array(CHRF()._extract_corpus_statistics(outputs, [references]))
    (draws,) = draw_scores([Items("chrf", ["a", "b"], statistics)])
    expected = [
        CHRF().corpus_score([outputs[i] for i in picks], [[references[i] for i in picks]]).score
        for picks in ((1, 1), (0, 1), (0, 0))
    ]
    assert draws[0] == pytest.approx(expected[1])
    assert np.unique(draws.round(9)) == pytest.approx(expected)


def test_items_are_paired_by_id_and_not_by_place():
    rng = np.random.default_rng(2)
    right, order = rng.random(50) < 0.5, rng.permutation(50)
    first, second = draw_scores([answers(right), answers(right[order], order)])
    assert first.std() > 1
    assert (first == second).all()


def test_benchmarks_are_resampled_together_only_if_they_ask_the_same_items():
    right = np.arange(100) % 2
    draws, same, other = (
        draw_scores([answers(right, range(n, n + 100))])[0] for n in (100, 100, 200)
    )
    assert (draws == same).all()
    assert abs(np.corrcoef(draws, other)[0, 1]) < 0.1


def test_a_language_with_one_item_still_has_an_interval():
    _, rare = draw_scores([answers(np.arange(50) % 2), answers([1])])
    assert Estimate.of_mean(rare[None])[:2] == (100, (100, 100))
