"""How many of ParaCrawl's judged pairs the filters keep, with and without the meaning filter.

python -m benchmarks.meaning [MODEL] [--every N] reads the pairs from PARALLEL_LM_TEST_DATA.
"""

import argparse
import gzip
import os
import pathlib

import numpy as np

from parallel_lm.config.corpus import MeaningConfig
from parallel_lm.corpus.filters import FILTERS, Batch
from parallel_lm.corpus.letters import Texts
from parallel_lm.corpus.meaning import Encoder

MODEL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
THRESHOLDS = (0.45, 0.5, 0.55, 0.6, 0.65, 0.7)


def shares(encoder: Encoder, language: str, every: int) -> np.ndarray:
    """A row for the other filters alone and one for each threshold: valid, then misaligned."""
    folder = pathlib.Path(os.environ["PARALLEL_LM_TEST_DATA"]) / "formats" / "paracrawl"
    with gzip.open(folder / f"v6.sorted.en-{language}.gz", "rt", newline="\n") as file:
        rows = [line.split("\t") for line in file][::every]
    rows = [row for row in rows if row[5] in ("V", "A")]
    english, other = ([row[column].strip() for row in rows] for column in (2, 3))
    sides, kept = [Texts(english), Texts(other)], np.ones(len(rows), bool)
    for drops in FILTERS.values():
        kept &= ~drops(Batch(sides, language, kept))
    scores, is_valid = encoder.similarities(english, other), np.array([r[5] == "V" for r in rows])
    print(f"en-{language}: {is_valid.sum()} valid and {(~is_valid).sum()} misaligned pairs")
    stay = np.array([kept, *(kept & (scores >= least) for least in THRESHOLDS)])
    return np.stack([stay[:, is_valid].mean(axis=1), stay[:, ~is_valid].mean(axis=1)], axis=1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=MODEL)
    parser.add_argument("--every", type=int, default=1, help="Take every Nth line.")
    arguments = parser.parse_args()
    encoder = Encoder.of(MeaningConfig(model=arguments.model))
    found = np.array([shares(encoder, code, arguments.every) for code in ("de", "fr", "pl")])
    print("Valid and misaligned pairs that stay, for de, fr, pl and their mean:")
    for label, row in zip(("off", *THRESHOLDS), found.swapaxes(0, 1), strict=True):
        print(f"{label:>5}", *(f"  {a:4.0%} {b:4.0%}" for a, b in (*row, row.mean(axis=0))))


if __name__ == "__main__":
    main()
