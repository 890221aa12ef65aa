"""Loads a Llama from a Hugging Face folder or from the Hub."""

import json
import re
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import safetensors
import xxhash

from parallel_lm.checkpoints import huggingface_layout as theirs
from parallel_lm.checkpoints.loaded import LoadedModel
from parallel_lm.errors import UserError
from parallel_lm.model.sharding import Layout
from parallel_lm.model.weights import abstract_weights
from parallel_lm.readers.hub import download
from parallel_lm.runtime.files import Path
from parallel_lm.tokens.huggingface import SETTINGS_JSON, TOKENIZER_JSON, HuggingFaceTokenizer

_TYPES = {"F32": np.float32, "F16": np.float16, "BF16": jnp.bfloat16}


def load_huggingface(location: str, layout: Layout) -> LoadedModel:
    # The config comes first, so that a model that we cannot run is not downloaded.
    config_file = _folder(location, [theirs.CONFIG_FILE]) / theirs.CONFIG_FILE
    config = theirs.read_settings(_read_json(config_file), f"{location}/{theirs.CONFIG_FILE}")
    folder = _folder(location, [TOKENIZER_JSON, SETTINGS_JSON, "model*.safetensors*"])
    tokenizer = HuggingFaceTokenizer.load(folder / TOKENIZER_JSON)
    if tokenizer.vocab_size > config.vocab_size:
        raise UserError(
            f"{location}: {tokenizer.vocab_size} tokens but {config.vocab_size} embeddings; "
            "use the tokenizer that the model was trained with"
        )
    tensors, digest = _read_tensors(folder)

    def take(name: str, shape: tuple[int, ...]) -> np.ndarray:
        if name not in tensors or tensors[name].shape != shape:
            raise UserError(f"{location}: config.json calls for {name} of shape {shape}; mend it")
        return tensors.pop(name)

    def place(path: tuple[Any, ...], wanted: jax.ShapeDtypeStruct) -> jax.Array:
        if len(path) == 1:
            whole = take(theirs.TOP_WEIGHTS[path[0].key], wanted.shape)
        else:
            names = theirs.block_weight_names(path[-1].key, config.layers)
            whole = np.stack([take(name, wanted.shape[:0:-1]).T for name in names])
        return jax.make_array_from_callback(
            wanted.shape, wanted.sharding, lambda part: whole[part].astype(np.float32, order="C")
        )

    output = theirs.TOP_WEIGHTS["unembedding"]
    if np.array_equal(tensors.get(output, ()), tensors.get(theirs.TOP_WEIGHTS["embedding"], 0)):
        config = config.model_copy(update={"tied_embeddings": True})
        del tensors[output]
    weights = jax.tree.map_with_path(place, abstract_weights(config, layout))
    if unused := [name for name in tensors if not name.endswith("rotary_emb.inv_freq")]:
        raise UserError(f"{location}: config.json has no place for {unused[0]}; use a plain Llama")
    return LoadedModel(config, weights, tokenizer, layout, digest)


def _folder(location: str, patterns: list[str]) -> Path:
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


def _read_tensors(folder: Path) -> tuple[dict[str, np.ndarray], str]:
    """The tensors in their stored type, and a digest of their files."""
    if (folder / theirs.WEIGHTS_FILE).exists():
        files = [theirs.WEIGHTS_FILE]
    elif (folder / theirs.INDEX_FILE).exists():
        files = sorted(set(_read_json(folder / theirs.INDEX_FILE).get("weight_map", {}).values()))
    else:
        raise UserError(f"{folder}: has no {theirs.WEIGHTS_FILE}; save the weights as safetensors")
    tensors, digest = {}, xxhash.xxh3_64()
    for file in (folder / name for name in files):
        digest.update(content := file.read_bytes())
        try:
            stored = safetensors.deserialize(content)
        except safetensors.SafetensorError as error:
            raise UserError(f"{file}: damaged ({error}); download it again") from None
        for name, tensor in stored:
            if tensor["dtype"] not in _TYPES:
                raise UserError(f"{file}: {name} is {tensor['dtype']}; use unquantized weights")
            values = np.frombuffer(tensor["data"], _TYPES[tensor["dtype"]])
            tensors[name] = values.reshape(tensor["shape"])
    return tensors, digest.hexdigest()
