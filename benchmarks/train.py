"""Training speed on a CPU: our step beside transformers on PyTorch, eager and compiled.

Both sides start from the same weights and take the same AdamW steps on the same rows. Each row
is one sample, so that the peer can use its fastest causal attention.
"""

import copy
import json
import statistics
import sys
import time
from collections.abc import Callable

import jax
import numpy as np
import torch
import transformers

from parallel_lm.config import Config, load_config
from parallel_lm.mixtures.rows import RowFormat
from parallel_lm.model.sharding import make_layout
from parallel_lm.model.weights import Weights
from parallel_lm.tokens.tokenizer import BOS_ID, EOS_ID
from parallel_lm.training.start import new_state
from parallel_lm.training.step import make_step

ADAMW = ["name=adamw", "learning_rate=1e-3", "warmup_steps=0", "final_fraction=1", "weight_decay=0"]
MODELS = {
    "width_64": ["model.layers=3", "train.rows=24"],
    "width_512": [
        "model={vocab_size: 8192, context: 256, layers: 4, width: 512, heads: 8, mlp_width: 1408}",
        "train.rows=8",
    ],
    "smollm2_135m": [
        "model={vocab_size: 49152, context: 256, layers: 30, width: 576, mlp_width: 1536}",
        *("model.heads=9", "model.kv_heads=3", "train.rows=2"),
    ],
}
Step = Callable[[], float]


def settings(overrides: list[str]) -> Config:
    plain = ["model.init_std=0.02", "model.rope_theta=10000", "train.optimizer.schedule=cosine"]
    return load_config("demo", [*plain, *overrides, *(f"train.optimizer.{item}" for item in ADAMW)])


def random_batch(config: Config) -> dict[str, np.ndarray]:
    shape = (config.train.rows, config.model.context + 1)
    tokens = np.random.default_rng(0).integers(4, config.model.vocab_size, shape)
    rows = map(RowFormat(config.model.context, 0, BOS_ID, EOS_ID).row, tokens)
    return jax.tree.map(lambda *x: np.stack(x), *rows)


def our_step(config: Config) -> tuple[Step, Weights]:
    layout, batch = make_layout(config.devices), random_batch(config)
    state, train_step = new_state(config, layout), make_step(config, layout, 1)

    def step() -> float:
        nonlocal state
        state, metrics = train_step(state, batch)
        return float(metrics["loss"][0] / metrics["tokens"][0])

    return step, jax.tree.map(np.array, state["weights"])


def peer_model(config: Config, weights: Weights) -> torch.nn.Module:
    shape = config.model
    model = transformers.LlamaForCausalLM(
        transformers.LlamaConfig(
            vocab_size=shape.vocab_size,
            hidden_size=shape.width,
            intermediate_size=shape.mlp_width,
            num_hidden_layers=shape.layers,
            num_attention_heads=shape.heads,
            num_key_value_heads=shape.groups,
            rms_norm_eps=shape.norm_epsilon,
            tie_word_embeddings=True,
            use_cache=False,
        )
    )
    model.model.embed_tokens.weight.data = torch.tensor(weights["embedding"])
    for number, layer in enumerate(model.model.layers):
        attention, mlp = layer.self_attn, layer.mlp
        theirs = [attention.q_proj, attention.k_proj, attention.v_proj, attention.o_proj]
        theirs += [mlp.gate_proj, mlp.up_proj, mlp.down_proj]
        ours = ["query", "key", "value", "output", "gate", "up", "down"]
        for linear, name in zip(theirs, ours, strict=True):
            linear.weight.data = torch.tensor(weights["blocks"][name][number].T).contiguous()
    return model


def peer_step(config: Config, model: torch.nn.Module, compiled: bool, device: str = "cpu") -> Step:
    model, batch = copy.deepcopy(model).to(device), random_batch(config)
    inputs, targets = (torch.tensor(batch[n], device=device).long() for n in ("inputs", "targets"))
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, (0.9, 0.95), weight_decay=0, fused=True)

    def loss_of() -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16, enabled=device != "cpu"):
            logits = model(inputs).logits
            return torch.nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())

    forward = torch.compile(loss_of) if compiled else loss_of

    def step() -> float:
        optimizer.zero_grad()
        loss = forward()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        return loss.item()

    return step


def seconds_per_step(step: Step, at_least: float = 1.5) -> float:
    step()  # The sides share a heap, so the first step after another side's must find new pages.
    began, steps = time.perf_counter(), 0
    while time.perf_counter() - began < at_least:
        step()
        steps += 1
    return (time.perf_counter() - began) / steps


def matmul_peak() -> float:
    square = torch.rand(2048, 2048)
    return 2 * 2048**3 / min(seconds_per_step(lambda: square @ square, 0.5) for _ in range(3))


def compare(config: Config, rounds: int = 5) -> dict:
    ours, weights = our_step(config)
    model = peer_model(config, weights)
    sides = {"ours": ours} | {
        n: peer_step(config, model, n != "eager") for n in ("eager", "compiled")
    }
    losses = {name: [step() for _ in range(3)] for name, step in sides.items()}
    for name in ("eager", "compiled"):
        np.testing.assert_allclose(losses["ours"], losses[name], rtol=1e-3)
    times = [{n: seconds_per_step(step) for n, step in sides.items()} for _ in range(rounds)]
    speeds = {n: config.tokens_per_step / statistics.median(t[n] for t in times) for n in sides}
    ratios = {n: statistics.median(t[n] / t["ours"] for t in times) for n in ("eager", "compiled")}
    shape = config.model
    flops = 6 * shape.parameters + 12 * shape.layers * shape.width * shape.context
    return {
        "ratio": min(ratios.values()),
        "ratios": ratios,
        "tokens_per_second": speeds,
        "share_of_matmul_peak": speeds["ours"] * flops / matmul_peak(),
    }


def measure(peers_python: str) -> dict:
    """PyTorch runs in this process, from the tests' environment."""
    results = {name: compare(settings(overrides)) for name, overrides in MODELS.items()}
    return {"ratio": min(result["ratio"] for result in results.values()), **results}


if __name__ == "__main__":
    print(json.dumps(measure(sys.executable), indent=1))
