"""How transformers names a Llama's settings and weights."""

from collections.abc import Iterator
from typing import Any

import pydantic

from parallel_lm.config.model import ModelConfig
from parallel_lm.errors import UserError
from parallel_lm.runtime.files import PathLike
from parallel_lm.tokens.tokenizer import Tokenizer

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
INDEX_FILE = f"{WEIGHTS_FILE}.index.json"

# Ours: theirs.
TOP_WEIGHTS = {
    "embedding": "model.embed_tokens.weight",
    "final_norm": "model.norm.weight",
    "unembedding": "lm_head.weight",
}
_BLOCK_WEIGHTS = {
    "attention_norm": "input_layernorm",
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "output": "self_attn.o_proj",
    "mlp_norm": "post_attention_layernorm",
    "gate": "mlp.gate_proj",
    "up": "mlp.up_proj",
    "down": "mlp.down_proj",
}
_SETTINGS = {
    "vocab_size": "vocab_size",
    "context": "max_position_embeddings",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "mlp_width": "intermediate_size",
    "tied_embeddings": "tie_word_embeddings",
    "rope_theta": "rope_theta",
    "norm_epsilon": "rms_norm_eps",
}
_THEIR_DEFAULTS = {
    "max_position_embeddings": 2048,
    "tie_word_embeddings": False,
    "rope_theta": 10_000.0,
    "rms_norm_eps": 1e-6,
}
# Features that change what a model computes, each with the one value that we implement.
_ONLY = {
    "model_type": "llama",
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_type": "default",
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "sliding_window": None,
    "quantization_config": None,
    "auto_map": None,
}


def block_weight_names(ours: str, layers: int) -> Iterator[str]:
    """One tensor per layer, each the transpose of ours."""
    return (f"model.layers.{layer}.{_BLOCK_WEIGHTS[ours]}.weight" for layer in range(layers))


def read_settings(settings: dict[str, Any], place: PathLike) -> ModelConfig:
    def require(name: str, value: Any, implemented: Any) -> None:
        if value not in (None, implemented):
            raise UserError(f"{place}: {name}={value!s:.80} is not implemented; use a plain Llama")

    settings = _THEIR_DEFAULTS | settings
    for name in ("rope_scaling", "rope_parameters"):  # Before transformers 5, and since.
        if isinstance(rope := settings.get(name), dict):
            require(f"{name}.rope_type", rope.get("rope_type", rope.get("type")), "default")
            settings |= rope
    for name, implemented in _ONLY.items():
        require(name, settings.get(name), implemented)
    try:
        config = ModelConfig.model_validate({k: settings.get(v) for k, v in _SETTINGS.items()})
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        name = _SETTINGS[str(error["loc"][0])] if error["loc"] else "heads"
        raise UserError(f"{place}: {name}: {error['msg']}; use a plain Llama") from None
    require("head_dim", settings.get("head_dim"), config.head_size)
    return config


def written_settings(config: ModelConfig, tokenizer: Tokenizer) -> dict[str, Any]:
    return {
        "architectures": ["LlamaForCausalLM"],
        "model_type": "llama",
        "hidden_act": "silu",
        **{theirs: getattr(config, ours) for ours, theirs in _SETTINGS.items()},
        "num_key_value_heads": config.groups,
        "bos_token_id": tokenizer.bos_id,
        "eos_token_id": tokenizer.eos_id,
        "torch_dtype": "float32",
    }
