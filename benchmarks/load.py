"""Packed tokens per second on one core, for Setting II's mixture: our loader beside SeqIO's own
tf.data mixing and packing. Both get the same tokenized samples; SeqIO gets them in memory."""

import functools
import json
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator

import numpy as np

from parallel_lm.config import Config, load_config
from parallel_lm.languages import ALL
from parallel_lm.mixtures.loader import batches_of, run_rows
from parallel_lm.tokens.lists import Coding, PairList, TextList
from parallel_lm.tokens.shards import ShardWriter
from parallel_lm.tokens.store import Store, write_manifest
from parallel_lm.tokens.tokenizer import EOS_ID
from parallel_lm.tokens.tokenizer_training import train_tokenizer

ROWS = 16  # One host's part of a batch, on a slice of 64 hosts.
# Each part is one id, so that the shares can be counted in what comes out.
ENGLISH, NON_ENGLISH, PARALLEL = 300, 301, 302
# SeqIO's speed hardly depends on the form, so all are set beside its speed on the first.
FORMS = {
    "standard": [],
    "split": ["mixture.protocol=split"],
    "one_way": ["mixture.pairs.directions=from_english"],
    "mismatched": ["mixture.protocol=mismatched"],
    "template": ["mixture.pairs.template={source_language}: {source} = {target}"],
    "blocks": ["mixture.pairs.per_sample=4", "mixture.pairs.order=blocks"],
}
Samples = dict[str, list[np.ndarray]]


def write_corpus(folder: str, config: Config) -> Samples:
    """Documents of about 600 tokens and sides of about 25, as on the web."""
    rng, context = np.random.default_rng(0), config.model.context
    tokenizer = train_tokenizer(["only the tags matter here"], 320, ALL)
    coding, shards, samples = Coding.of(tokenizer), [], {}
    for code in ALL:
        lengths = rng.lognormal(6, 0.9, 1000).astype(int).clip(1, context - 1)
        documents = [np.full(n, ENGLISH if code == "en" else NON_ENGLISH) for n in lengths]
        write = ShardWriter(folder, f"text-{code}", coding)
        shards.append(write.documents("text", code, TextList.of(documents, coding)))
        samples[f"text_{code}"] = [np.append(document, EOS_ID) for document in documents]
        if code != "en":
            sides = rng.lognormal(3.1, 0.5, (3000, 2)).astype(int) + 1
            pairs = [(np.full(m, PARALLEL), np.full(n, PARALLEL)) for m, n in sides]
            write = ShardWriter(folder, code, coding)
            shards.append(write.pairs("pairs", code, PairList.of(pairs, coding), context))
            en, other = tokenizer.tag_id("en"), tokenizer.tag_id(code)
            samples[f"standard_{code}"] = [np.r_[en, a, other, b, EOS_ID] for a, b in pairs]
    write_manifest(folder, tokenizer, context, shards)
    tokenizer.save(folder)
    return samples


def peer_batches(samples: Samples, shares: dict[str, float], context: int) -> Iterator[np.ndarray]:
    import seqio
    import tensorflow as tf

    def dataset(name: str, split: str, shuffle_files: bool, seed: int | None = None) -> object:
        flat = np.concatenate(samples[name]).astype(np.int32)
        ragged = tf.RaggedTensor.from_row_lengths(flat, list(map(len, samples[name])))
        return tf.data.Dataset.from_tensor_slices({"targets": ragged}).map(dict).cache()

    features = {"targets": seqio.Feature(seqio.PassThroughVocabulary(512), add_eos=False)}
    rates = []
    for name, share in shares.items():
        source = seqio.FunctionDataSource(functools.partial(dataset, name), ["train"])
        seqio.TaskRegistry.add(f"peer_{name}", source, features)
        rates.append((f"peer_{name}", share / np.mean(list(map(len, samples[name])))))
    seqio.MixtureRegistry.add("peer", rates)
    converter = seqio.LMFeatureConverter(pack=True)
    rows = seqio.get_dataset("peer", {"targets": context}, converter, num_epochs=None, shuffle=True)
    batches = rows.batch(ROWS).prefetch(2).as_numpy_iterator()
    return (batch["decoder_target_tokens"] for batch in batches)


def wait_until_idle() -> None:
    """Or what one side reads ahead would be charged to the next."""
    before = -1.0
    while time.process_time() - before > 0.005:
        before = time.process_time()
        time.sleep(0.5)


def sample(batches: Iterator[np.ndarray], count: int) -> tuple[float, np.ndarray]:
    """Tokens per CPU second, which counts reading ahead too, and how often each id came."""
    began = time.process_time()
    taken = [next(batches) for _ in range(count)]
    wait_until_idle()
    seconds, ids = time.process_time() - began, np.bincount(np.ravel(taken), minlength=512)
    return ids[1:].sum() / seconds, ids


def measure(peers_python: str, rounds: int = 3) -> dict:
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    from parallel_lm.mixtures.registry import freeze

    config = load_config("setting2_standard")
    with tempfile.TemporaryDirectory() as folder:
        samples, store = write_corpus(folder, config), Store(folder)
        sides: dict[str, Iterator[np.ndarray]] = {}
        for name, overrides in FORMS.items():
            own = load_config("setting2_standard", overrides)
            batches = batches_of(run_rows(own, store, freeze(own, store)), ROWS)
            sides[name] = (batch["targets"] for batch in batches)
        shares = freeze(config, store).stages[0]["weights"]
        sides["seqio"] = peer_batches(samples, shares, config.model.context)
        for batches in sides.values():
            sample(batches, 40)  # Fills the peer's caches and shuffle buffers.
        taken = [{name: sample(b, 60) for name, b in sides.items()} for _ in range(rounds)]
    result: dict = {}
    for name in sides:
        ids = sum(t[name][1] for t in taken)
        np.testing.assert_allclose(ids[ENGLISH:PARALLEL] / ids[1:].sum(), [0.5, 0.36], atol=0.02)
        result[name] = {
            "ratio": statistics.median(t[name][0] / t["seqio"][0] for t in taken),
            "tokens_per_second": statistics.median(t[name][0] for t in taken),
            "padding": ids[0] / ids.sum(),
        }
    return {"ratio": result["standard"]["ratio"], **result}


if __name__ == "__main__":
    print(json.dumps(measure(sys.executable), indent=1))
