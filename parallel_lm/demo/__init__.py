"""The generated corpus of the demo: a small grammar, a world of facts, and benchmarks on both."""

import functools
import os
from typing import Any

from parallel_lm.demo.lexicon import Text
from parallel_lm.demo.texts import SIZES, world_files
from parallel_lm.errors import UserError
from parallel_lm.languages import ENGLISH
from parallel_lm.runtime.files import Path, write_whole


def write_corpus(size: str, languages: tuple[str, ...], root: Path) -> None:
    if unknown := [code for code in languages if code not in Text._fields]:
        raise UserError(
            f"the generated corpus has no {', '.join(unknown)}; set languages to de, ja or both"
        )
    for name, text in _files(size, languages).items():
        # An untouched file tells `prepare` that nothing has changed.
        if not (root / name).exists() or (root / name).read_bytes() != text.encode():
            write_whole(root / name, text)


@functools.cache  # A study asks several times.
def _files(size: str, languages: tuple[str, ...]) -> dict[str, str]:
    return dict(world_files(SIZES[size], languages))


def corpus_settings(root: Path, languages: tuple[str, ...]) -> dict[str, Any]:
    """The `corpus` section that reads the generated files."""
    files = {f"documents_{c}": (f"documents.{c}.jsonl", [c]) for c in (ENGLISH, *languages)}
    files |= {f"pairs_{c}": (f"pairs.en-{c}.tsv", [ENGLISH, c]) for c in languages}
    sources = {
        name: {"files": [os.fspath(root / file)], "languages": codes}
        for name, (file, codes) in files.items()
    }
    return {"sources": sources, "cleaning": {"enabled": False}}


def benchmark_settings(root: Path) -> dict[str, Any]:
    def files(stem: str, suffix: str) -> str:
        return os.fspath(root / f"{stem}.{{lang}}.{suffix}")

    benchmarks = {
        "sentences": {
            "task": "translation",
            "data": files("test", "txt"),
            "shots_from": files("dev", "txt"),
        },
        "held_out_text": {"task": "bits_per_byte", "data": files("held_out", "txt")},
    }
    for name in ("taught_facts", "english_only_facts"):
        benchmarks[name] = {"task": "multiple_choice", "data": files(name, "jsonl")}
        benchmarks[f"cross_{name}"] = benchmarks[name] | {"group": "cross_lingual"}
    return benchmarks
