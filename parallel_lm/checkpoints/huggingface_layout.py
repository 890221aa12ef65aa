"""How transformers names the settings and weights of the families that we run."""

import contextlib
import json
from typing import Any, NamedTuple

import pydantic

from parallel_lm.config.model import ModelConfig
from parallel_lm.errors import UserError
from parallel_lm.runtime.files import PathLike
from parallel_lm.tokens.huggingface import HuggingFaceTokenizer

CONFIG_FILE, WEIGHTS_FILE = "config.json", "model.safetensors"
INDEX_FILE = f"{WEIGHTS_FILE}.index.json"


class Family(NamedTuple):
    architecture: str
    defaults: dict[str, Any]
    """What transformers assumes for a key that config.json lacks, beyond `_SHARED_DEFAULTS`."""
    qkv_bias: bool = False
    qk_norm: bool = False


_SHARED_DEFAULTS = {"tie_word_embeddings": False, "rope_theta": 10_000.0, "rms_norm_eps": 1e-6}
_MISTRAL = {"max_position_embeddings": 131_072, "num_key_value_heads": 8, "sliding_window": 4096}
_QWEN = {
    "max_position_embeddings": 32_768,
    "num_key_value_heads": 32,
    "sliding_window": 4096,
    "use_sliding_window": False,
    "max_window_layers": 28,
}
# By `model_type`.
FAMILIES = {
    "llama": Family("LlamaForCausalLM", {"max_position_embeddings": 2048}),
    "mistral": Family("MistralForCausalLM", _MISTRAL),
    "qwen2": Family("Qwen2ForCausalLM", _QWEN, qkv_bias=True),
    "qwen3": Family("Qwen3ForCausalLM", _QWEN | {"head_dim": 128}, qk_norm=True),
}

# The next four tables go from our name to theirs.
TOP_WEIGHTS = {
    "embedding": "model.embed_tokens.weight",
    "final_norm": "model.norm.weight",
    "unembedding": "lm_head.weight",
}
_BLOCK_WEIGHTS = {
    "attention_norm": "input_layernorm.weight",
    "query": "self_attn.q_proj.weight",
    "key": "self_attn.k_proj.weight",
    "value": "self_attn.v_proj.weight",
    "output": "self_attn.o_proj.weight",
    "query_bias": "self_attn.q_proj.bias",
    "key_bias": "self_attn.k_proj.bias",
    "value_bias": "self_attn.v_proj.bias",
    "query_norm": "self_attn.q_norm.weight",
    "key_norm": "self_attn.k_norm.weight",
    "mlp_norm": "post_attention_layernorm.weight",
    "gate": "mlp.gate_proj.weight",
    "up": "mlp.up_proj.weight",
    "down": "mlp.down_proj.weight",
}
_SETTINGS = {
    "vocab_size": "vocab_size",
    "context": "max_position_embeddings",
    "width": "hidden_size",
    "layers": "num_hidden_layers",
    "heads": "num_attention_heads",
    "kv_heads": "num_key_value_heads",
    "head_dim": "head_dim",
    "mlp_width": "intermediate_size",
    "tied_embeddings": "tie_word_embeddings",
    "rope_theta": "rope_theta",
    "norm_epsilon": "rms_norm_eps",
}
_ROPE_SCALING = {
    "factor": "factor",
    "original_context": "original_max_position_embeddings",
    "low_freq_factor": "low_freq_factor",
    "high_freq_factor": "high_freq_factor",
}
# Settings that change what a model computes, each with the one value that we implement.
_ONLY = {
    "hidden_act": "silu",
    "attention_bias": False,
    "mlp_bias": False,
    "rope_interleaved": False,
    "partial_rotary_factor": 1,
    "quantization_config": None,
    "auto_map": None,
}


def block_weight_names(ours: str, layers: int) -> list[str]:
    """They store one tensor for each layer, and each is the transpose of ours."""
    return [f"model.layers.{layer}.{_BLOCK_WEIGHTS[ours]}" for layer in range(layers)]


def read_settings(
    settings: dict[str, Any], place: PathLike, context: int | None = None
) -> ModelConfig:
    """The model that a config.json describes. A sliding window must cover `context`."""
    _require(place, "model_type", settings.get("model_type"), *FAMILIES)
    family = FAMILIES[settings.get("model_type") or "llama"]
    settings = _SHARED_DEFAULTS | family.defaults | settings
    # transformers 5 renamed `rope_scaling`, and moved `rope_theta` into it.
    rope_key = "rope_scaling" if settings.get("rope_scaling") else "rope_parameters"
    rope = settings.get(rope_key) or {}
    if not isinstance(rope, dict):
        raise UserError(f"{place}: {rope_key} must be a JSON object; download it again")
    rope_type = rope.get("rope_type", rope.get("type"))
    _require(place, f"{rope_key}.rope_type", rope_type, "default", "llama3")
    settings |= rope
    if family.qkv_bias:  # Qwen2 has its three biases whatever this key says.
        settings.pop("attention_bias", None)
    for name, implemented in _ONLY.items():
        _require(place, name, settings.get(name), implemented)

    fields = {ours: settings.get(theirs) for ours, theirs in _SETTINGS.items()}
    fields |= {"qkv_bias": family.qkv_bias, "qk_norm": family.qk_norm}
    if rope_type == "llama3":
        settings.setdefault("original_max_position_embeddings", fields["context"])
        fields["rope_scaling"] = {ours: settings.get(key) for ours, key in _ROPE_SCALING.items()}
    config = _validated(fields, place)
    if config.head_size * config.heads == config.width:
        config = config.replace(head_dim=None)
    context = context or config.context
    # A window that covers the whole context hides nothing.
    window = _sliding_window(settings, family, config.layers)
    if window is not None and not (isinstance(window, int) and window >= context):
        raise UserError(
            f"{place}: sliding_window={window} is not implemented for a context of "
            f"{context}; lower max_position_embeddings there to the window, "
            "or model.context when training"
        )
    return config


def _require(place: PathLike, name: str, value: Any, *implemented: Any) -> None:
    if value not in (None, *implemented):
        options = " or ".join(json.dumps(option) for option in implemented)
        raise UserError(
            f"{place}: {name}={value!s:.80} is not implemented; use a model where it is {options}"
        )


def _validated(fields: dict[str, Any], place: PathLike) -> ModelConfig:
    try:
        return ModelConfig.model_validate(fields)
    except pydantic.ValidationError as errors:
        error = errors.errors()[0]
        ours = str(error["loc"][-1]) if error["loc"] else "heads"
        name = (_SETTINGS | _ROPE_SCALING).get(ours, ours)
        raise UserError(f"{place}: {name}: {error['msg']}; correct the file") from None


def _sliding_window(settings: dict[str, Any], family: Family, layers: int) -> Any:
    """The window, if any layer has one. A Qwen's config often names one that it does not use."""
    if "use_sliding_window" in family.defaults:
        if kinds := settings.get("layer_types"):
            in_some_layer = "sliding_attention" in kinds
        else:
            in_some_layer = layers > (settings["max_window_layers"] or 0)
        if not (settings["use_sliding_window"] and in_some_layer):
            return None
    return settings.get("sliding_window")


def written_settings(config: ModelConfig, tokenizer: HuggingFaceTokenizer) -> dict[str, Any]:
    """The config.json of an export. A model that began as a released one gets its own back."""
    if original := tokenizer.companions.get(CONFIG_FILE):
        # A model may have borrowed only the tokenizer, so the original must prove that it fits.
        with contextlib.suppress(UserError, ValueError, TypeError):
            settings = json.loads(original) | {"tie_word_embeddings": config.tied_embeddings}
            longest = max(settings.get("max_position_embeddings", 0), config.context)
            settings["max_position_embeddings"] = longest
            described = read_settings(settings, CONFIG_FILE, config.context)
            if described == config.replace(init_std=described.init_std, context=longest):
                return settings | {"torch_dtype": "float32", "dtype": "float32"}
    return _new_settings(config, tokenizer)


def _new_settings(config: ModelConfig, tokenizer: HuggingFaceTokenizer) -> dict[str, Any]:
    if config.qkv_bias:
        # Only Qwen2 has these biases, and transformers builds Qwen's tokenizer for every Qwen2.
        raise UserError(
            "a model with model.qkv_bias can be exported only if it began as a released Qwen2, "
            "since transformers would tokenize it wrongly; train without that option"
        )
    model_type = "qwen3" if config.qk_norm else "llama"
    settings = {
        "architectures": [FAMILIES[model_type].architecture],
        "model_type": model_type,
        "hidden_act": "silu",
        **{theirs: getattr(config, ours) for ours, theirs in _SETTINGS.items()},
        "num_key_value_heads": config.groups,
        "head_dim": config.head_size,
        "bos_token_id": tokenizer.bos_id,
        "eos_token_id": tokenizer.eos_id,
        "torch_dtype": "float32",
    }
    if config.rope_scaling:
        scaling = {key: getattr(config.rope_scaling, ours) for ours, key in _ROPE_SCALING.items()}
        settings["rope_scaling"] = {"rope_type": "llama3", **scaling}
    return settings
