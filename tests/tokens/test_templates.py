"""A template's ids, against tokenizing the whole text at once."""

import json
import random

import numpy as np
import pytest
import tokenizers
from tokenizers import decoders, models, pre_tokenizers, processors, trainers

from parallel_lm.config import load_config
from parallel_lm.inference.prompts import Prompts, prompt_for
from parallel_lm.tokens.huggingface import HuggingFaceTokenizer
from parallel_lm.tokens.tokenizer_training import train_tokenizer
from tests.corpus.corpora import pairs_in, pairs_source, prepared, random_pairs
from tests.mixtures.worded import NAMES, emitted, marks_in, samples_of, text, worded_store

TEMPLATES = [
    NAMES,
    "{source} = {target}",
    "Translate into {target_language}: {source} -> {target} (done)",
    "{{ {source} }} <de> {target}",
]
_ODD = [
    "{target}",
    "{",
    "<de>",
    "</s>",
    "<|end|>",
    "日本語",
    "é",
    "a  b",
    "x\ny",
    "😀",
    "1,5",
    "\u2581",
]
_CORPUS = [f"English: {en}\nGerman: {de}" for en, de in random_pairs(50)]


def released_tokenizer(kind):
    """Like Qwen's, with no start token, or like Llama 2's, which puts a space before a text."""
    backend = tokenizers.Tokenizer(models.BPE())
    if kind == "bytes":
        backend.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
        backend.decoder, alphabet = decoders.ByteLevel(), pre_tokenizers.ByteLevel.alphabet()
    else:
        backend.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first")
        backend.decoder = decoders.Metaspace(prepend_scheme="first")
        alphabet = sorted(set("".join([*_ODD, *TEMPLATES, "0123456789"])))
    corpus = [*_CORPUS, *(text("de", n) for n in range(50))]
    backend.train_from_iterator(
        corpus, trainers.BpeTrainer(vocab_size=400, initial_alphabet=alphabet)
    )
    backend.add_special_tokens(["<|begin|>", "<|end|>"])
    if kind != "bytes":
        start = [("<|begin|>", backend.token_to_id("<|begin|>"))]
        backend.post_processor = processors.TemplateProcessing("<|begin|> $A", special_tokens=start)
    return HuggingFaceTokenizer(backend.to_str(), json.dumps({"eos_token": "<|end|>"}))


@pytest.mark.parametrize("kind", ["ours", "bytes", "spaces"])
@pytest.mark.parametrize("template", TEMPLATES)
def test_joining_stored_ids_equals_tokenizing_the_whole_text(kind, template):
    words = train_tokenizer(_CORPUS, 400, ["de"]) if kind == "ours" else released_tokenizer(kind)
    rng, prompts = random.Random(0), Prompts(words, template, "en", "de")
    odd = _ODD[:-1] if kind == "spaces" else _ODD  # There, U+2581 is a space.
    for pair in random_pairs(200, 1, words=(1, 4)):
        source, target = (
            rng.choice(["", " "]).join(rng.sample([side, rng.choice(odd)], 2)) for side in pair
        )
        target = target.replace("\n", " ")
        names = {"source_language": "English", "target_language": "German"}
        whole = words.encode(template.format(source=source, target=target, **names))
        assert prompts.question(source) + prompts.answer(target) == [*whole, words.eos_id]
        assert words.eos_id not in whole


def test_the_words_that_close_a_template_are_no_part_of_a_translation():
    prompts = Prompts(released_tokenizer("bytes"), "<s>{source}</s> <t>{target}</t>", "en", "de")
    assert prompts.translation_in("Hallo</t>\nmore") == "Hallo"


def test_own_is_the_template_that_the_run_trained_on():
    ours, theirs = train_tokenizer(_CORPUS, 400, ["de"]), released_tokenizer("bytes")
    default, typed = (
        load_config("smoke", o) for o in ([], [r"mixture.pairs.template={source}\n{target}"])
    )
    assert prompt_for("own", typed, ours) == "{source}\n{target}"
    assert [prompt_for("own", default, words) for words in (ours, theirs)] == ["tags", NAMES]
    assert prompt_for("names", typed, ours) == "names"


@pytest.mark.parametrize("kind", ["bytes", "spaces"])
def test_a_released_tokenizer_gives_rows_with_its_own_special_ids(tmp_path, kind):
    store = worded_store(tmp_path, words := released_tokenizer(kind))
    run = emitted(store, steps=50)
    begins = (run["positions"] == 0) & (run["segment_ids"] > 0)
    after_end = np.roll(run["targets"] == words.eos_id, 1, axis=2)[..., 1:] & begins[..., 1:]
    start = words.eos_id if words.bos_id is None else words.bos_id
    assert set(run["inputs"][..., 1:][after_end]) == {start}
    seen = samples_of(run | {"targets": run["inputs"]})
    if words.bos_id is None:  # The end token before a sample is a segment of its own.
        assert {tuple(sample) for sample in seen[::2]} == {(words.eos_id,)}
        seen = seen[1::2]
    for sample in seen:
        ask, answer = marks_in(sample, words)
        prompts = Prompts(words, "names", ask[0], answer[0])
        expected = prompts.question(text(*ask)) + prompts.answer(text(*answer))[:-1]
        assert sample == [words.bos_id] * (words.bos_id is not None) + expected


def test_prepare_keeps_a_released_tokenizer(tmp_path):
    (words := released_tokenizer("bytes")).save(tmp_path / "theirs")
    pairs = [*random_pairs(30), ("an <|end|> inside", "ein <|end|> darin")]
    settings = {
        "tokenizer": {"path": f"{tmp_path}/theirs/tokenizer.json"},
        "cleaning": {"enabled": False},
    }
    store = prepared(tmp_path, {"pairs": pairs_source(pairs)}, "model.vocab_size=512", **settings)
    assert store.tokenizer.fingerprint == words.fingerprint
    assert sorted(pairs_in(store)) == sorted(pairs)
