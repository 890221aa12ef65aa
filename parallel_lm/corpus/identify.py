"""Language identification: py3langid's model, evaluated for many texts at once."""

import functools
import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
from py3langid import langid

from parallel_lm.languages import base, normalize, script

_SAMPLE_CHARACTERS = 1000
_BATCH = 2048
# Varieties that the model tells apart, and that corpora file under one code.
_VARIETIES = {"wuu": "zh", "yue": "zh", "arz": "ar", "ary": "ar", "pcm": "en"}
_LISTED_AS = {"nb": "no"}  # The model's Norwegian is Bokmål.
# The identifier often takes a sentence in one language of a group for another of that group.
_GROUPS = (
    "ms id jv ace", "sr hr bs", "no nn da", "xh zu", "st nso", "rw lg", "lv ltg", "ku sdh",
    "gcf gcr ht", "es ext an", "tt ba", "mr gom", "el grc", "he hbo",
)  # fmt: skip
# Scripts that these languages are often written in, and that the identifier did not learn them in.
_UNKNOWN_SCRIPTS = {
    "az": "Arab Cyrl", "bs": "Cyrl", "crh": "Cyrl", "ha": "Arab", "jv": "Java", "kk": "Arab Latn",
    "ku": "Arab Cyrl", "ky": "Arab", "mn": "Mong", "ms": "Arab", "ace": "Arab", "pa": "Arab",
    "tk": "Arab Cyrl", "tt": "Latn", "ug": "Cyrl Latn", "uz": "Arab",
}  # fmt: skip


class Identifier:
    def __init__(self) -> None:
        model = langid.LanguageIdentifier.from_model_file(langid.MODEL_FILE)
        self.codes = np.array(
            [_VARIETIES.get(code) or normalize(code) for code in model.nb_classes]
        )
        self._weights, self._priors = model.nb_ptc.astype(np.float32), model.nb_pc
        self._moves = np.asarray(model.tk_nextmove)
        self._row_starts = np.asarray(model.tk_row).astype(np.int32) << 8
        self._features = np.asarray(model.tk_output, np.int32)

    def scores(self, texts: Sequence[str]) -> np.ndarray:
        """Log-likelihoods, a row for each text and a column for each of `codes`."""
        parts = [np.zeros((0, len(self.codes)), np.float32)]
        for start in range(0, len(texts), _BATCH):
            counts = self._count_features([_sample(t) for t in texts[start : start + _BATCH]])
            parts.append(counts.log1p() @ self._weights + self._priors)
        return np.concatenate(parts)

    def label(self, texts: Sequence[str], wanted: Sequence[str] = ()) -> list[str]:
        """The likeliest of all languages for each text, under the code that `wanted` has for it."""
        spelling = {_listed(code): code for code in wanted}
        found = self.codes[self.scores(texts).argmax(axis=1)].tolist()
        return [spelling.get(code, code) for code in found]

    def best_of(self, scores: np.ndarray, *codes: str) -> np.ndarray:
        return scores[:, np.isin(self.codes, list(map(_listed, codes)))].max(axis=1)

    def _count_features(self, samples: list[bytes]) -> Any:
        """Walks the model's automaton over all samples in step, one byte of each at a time."""
        import scipy.sparse  # Slow to import, and a finished store needs none of it.

        data = np.frombuffer(b"".join(samples), np.uint8)
        lengths = np.array([len(sample) for sample in samples])
        order = np.argsort(-lengths)
        starts = (np.cumsum(lengths) - lengths)[order]
        states, visited = np.zeros(len(samples), np.int32), np.empty(len(data), np.int32)
        for step, alive in enumerate(np.searchsorted(-lengths[order], -np.arange(lengths.max()))):
            places = starts[:alive] + step
            states = self._moves.take(self._row_starts.take(states[:alive]) + data.take(places))
            visited[places] = states
        features, width = self._features.take(visited), len(self._weights)
        cells = np.repeat(np.arange(len(samples), dtype=np.int32) * width, lengths) + features
        cells, counts = np.unique(cells[features >= 0], return_counts=True)
        row_starts = np.searchsorted(cells, np.arange(len(samples) + 1) * width)
        matrix = (counts.astype(np.float32), cells % width, row_starts)
        return scipy.sparse.csr_array(matrix, shape=(len(samples), width))


def _listed(code: str) -> str:
    return _LISTED_AS.get(base(code), base(code))


def _sample(text: str) -> bytes:
    # The middle, because web pages begin and end with menus.
    start = max(0, (len(text) - _SAMPLE_CHARACTERS) // 2)
    text = text[start : start + _SAMPLE_CHARACTERS]
    text = unicodedata.normalize("NFC", text.lower() if text.isupper() else text)
    return text.encode(errors="replace")


@functools.cache
def identifier() -> Identifier:
    return Identifier()


def can_identify(code: str) -> bool:
    """Whether the identifier knows the language in the script that the code states."""
    is_usual_script = script(code) == script(base(code)) or base(code) in ("sr", "zh")
    return is_usual_script and _listed(code) in identifier().codes


def unknown_script(code: str) -> str:
    """A class of characters for a regular expression: text in them cannot be judged."""
    return "".join(rf"\p{{{name}}}" for name in _UNKNOWN_SCRIPTS.get(base(code), "").split())


def too_alike(code: str) -> list[str]:
    """The identifier's languages that it cannot tell from this one, with the language itself."""
    groups = (group.split() for group in _GROUPS)
    return next((group for group in groups if _listed(code) in group), [_listed(code)])


def identify(texts: Sequence[str], candidates: Sequence[str]) -> list[str]:
    """For each text, the likeliest of those candidates that the identifier knows. Of two variants
    of one language, it is always the first."""
    model, candidates = identifier(), list(filter(can_identify, candidates))
    scores = model.scores(texts)
    best = np.argmax([model.best_of(scores, code) for code in candidates], axis=0)
    return [candidates[index] for index in best]


def rivals(target: str, others: Sequence[str]) -> list[str]:
    """The target, and those of the others that the identifier can tell from it."""
    alike = too_alike(target)
    return sorted({target, *(code for code in others if _listed(code) not in alike)})
