"""The shape and tokenizer of a MODEL, which are read without its weights and without JAX."""

from typing import NamedTuple

from parallel_lm.checkpoints import huggingface_folder
from parallel_lm.checkpoints.run_folder import RunFolder
from parallel_lm.config.model import ModelConfig
from parallel_lm.runtime.files import Path
from parallel_lm.tokens.tokenizer import Tokenizer, tokenizer_file


class Description(NamedTuple):
    config: ModelConfig
    """With the model's own longest context."""
    tokenizer: Tokenizer


def describe_model(location: str, context: int) -> Description:
    """Refuses a model that cannot be run with this context."""
    if (run := RunFolder(location)).exists():
        run.require_checkpoint()
        return Description(run.config.model, run.tokenizer())
    run.refuse_a_study()
    config = huggingface_folder.read_config(location, context)
    return Description(config, huggingface_folder.read_tokenizer(location, config))


def tokenizer_file_of(location: str) -> Path:
    """`location` is a tokenizer's file, or a MODEL."""
    path = Path(location)
    if path.suffix in (".model", ".json") or (path.exists() and not path.is_dir()):
        return path
    if path.is_dir() and not (path / "config.json").exists():
        return tokenizer_file(path)
    return huggingface_folder.tokenizer_json(location)
