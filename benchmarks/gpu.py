"""The 1.5B model in bfloat16 on one GPU, beside compiled PyTorch. Needs no TensorFlow, SeqIO or
Grain. Arguments are config overrides: python -m benchmarks.gpu devices.remat=matmuls
"""

import concurrent.futures
import json
import multiprocessing
import sys

import jax
import numpy as np
import torch

from benchmarks.train import ADAMW, our_step, peer_model, peer_step, seconds_per_step
from parallel_lm.config import Config, load_config
from parallel_lm.model.weights import initial_weights
from parallel_lm.training.hardware import CHIPS


def run_side(side: str, config: Config) -> dict:
    if side == "ours":
        step, _ = our_step(config)
    else:
        jax.config.update("jax_platforms", "cpu")
        model = peer_model(config, jax.device_get(initial_weights(config.model, config.seed)))
        on_gpu = torch.cuda.is_available()
        step = peer_step(config, model, compiled=on_gpu, device="cuda" if on_gpu else "cpu")
    losses = [step() for _ in range(3)]
    speed = config.tokens_per_step / np.median([seconds_per_step(step, 0.5) for _ in range(5)])
    return {"device": jax.devices()[0].device_kind, "losses": losses, "tokens_per_second": speed}


def measure(overrides: list[str]) -> dict:
    adamw = [f"train.optimizer.{item}" for item in ADAMW]
    config = load_config("paper", ["train.rows=2", "devices.remat=none", *adamw, *overrides])
    sides = {}
    for side in ("ours", "pytorch"):  # Each in a process of its own, with the whole GPU.
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as one:
            sides[side] = one.submit(run_side, side, config).result()
    np.testing.assert_allclose(*(side["losses"] for side in sides.values()), rtol=0.02)
    ours, theirs = (side["tokens_per_second"] for side in sides.values())
    chip = CHIPS.get(sides["ours"]["device"])
    mfu = chip and ours * config.model.flops_per_token / chip.peak_flops
    return {"ratio": ours / theirs, "mfu": mfu, **sides}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1:]), indent=1))
