"""Finds a released model's files, in a folder or on the Hub. Nothing here loads JAX."""

import json
import re
from typing import Any

from parallel_lm.checkpoints import huggingface_layout as theirs
from parallel_lm.config.model import ModelConfig
from parallel_lm.errors import UserError
from parallel_lm.readers.hub import download
from parallel_lm.runtime.files import Path
from parallel_lm.tokens.huggingface import (
    COMPANIONS,
    SETTINGS_JSON,
    TOKENIZER_JSON,
    HuggingFaceTokenizer,
)


def read_config(location: str, context: int | None = None) -> ModelConfig:
    """The model's shape, with its own longest context. One with a sliding window is accepted only
    if it will be run with a `context` that fits the window."""
    file = _folder(location, [theirs.CONFIG_FILE]) / theirs.CONFIG_FILE
    return theirs.read_settings(_read_json(file), f"{location}/{theirs.CONFIG_FILE}", context)


def tokenizer_json(location: str) -> Path:
    return _folder(location, [TOKENIZER_JSON, SETTINGS_JSON, *COMPANIONS]) / TOKENIZER_JSON


def read_tokenizer(location: str, config: ModelConfig) -> HuggingFaceTokenizer:
    tokenizer = HuggingFaceTokenizer.load(tokenizer_json(location))
    if tokenizer.vocab_size > config.vocab_size:
        raise UserError(
            f"{location}: {tokenizer.vocab_size} tokens but {config.vocab_size} embeddings; "
            "use the tokenizer that the model was trained with"
        )
    return tokenizer


def weight_files(location: str) -> list[Path]:
    folder = _folder(location, ["model*.safetensors*"])
    if (folder / theirs.WEIGHTS_FILE).exists():
        return [folder / theirs.WEIGHTS_FILE]
    if not (folder / theirs.INDEX_FILE).exists():
        raise UserError(f"{folder}: has no {theirs.WEIGHTS_FILE}; save the weights as safetensors")
    file_of_tensor = _read_json(folder / theirs.INDEX_FILE).get("weight_map", {})
    return [folder / name for name in sorted(set(file_of_tensor.values()))]


def _folder(location: str, patterns: list[str]) -> Path:
    """From the Hub, only the files that match `patterns` are fetched."""
    if (Path(location) / theirs.CONFIG_FILE).exists():
        return Path(location)
    # `runs/typo` is a mistake when `runs` is here, and is not sent to the Hub.
    if re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", location) and not Path(location).parent.exists():
        return download(location, patterns)
    raise UserError(
        f"{location}: not a model; name a run folder, a folder with config.json, or OWNER/NAME"
    )


def _read_json(path: Path) -> dict[str, Any]:
    try:
        return dict(json.loads(path.read_bytes()))
    except (ValueError, TypeError, RecursionError) as error:
        raise UserError(f"{path}: not a JSON object ({error}); download it again") from None
