"""Says whether a run fits a TPU slice, on a machine with no TPU.

It compiles the trainer's own step with the real TPU compiler. Without that compiler it estimates.
"""

import importlib.util
import math
import os
import re
import typing
from typing import Any

import jax
from jax.experimental import topologies

from parallel_lm.config.components import RunConfig
from parallel_lm.config.model import Remat
from parallel_lm.errors import UserError
from parallel_lm.model.sharding import Layout, abstract_layout, make_layout
from parallel_lm.runtime import accelerators
from parallel_lm.runtime.progress import working
from parallel_lm.training.collectives import collectives
from parallel_lm.training.hardware import Chip, Slice
from parallel_lm.training.memory import estimated_bytes
from parallel_lm.training.step import abstract_batch, abstract_state, make_step

_REMATS: tuple[str, ...] = typing.get_args(Remat)  # From the least recomputation to the most.
_LARGEST_SLICE = {"v4": 4096, "v5p": 4096, "v5e": 256, "v6e": 256}
_ESTIMATE_NOTE = (
    "This is an estimate from the sizes of the arrays; nothing was compiled. "
    "Install the `tpu` extra for the TPU compiler's own figures."
)


def _slice(tpu: str) -> Slice:
    found = Slice.named(tpu)
    sizes = [2**power for power in range(2, 13)]
    if not found or found.chips not in sizes or found.chips > _LARGEST_SLICE[found.generation]:
        raise UserError(f"--tpu {tpu}: not a slice; name one such as v5e-256, v5p-128 or v6e-256")
    return found


def has_compiler() -> bool:
    return importlib.util.find_spec("libtpu") is not None


def slice_devices(tpu: str, slices: int = 1) -> list[jax.Device]:
    family, chips = found = _slice(tpu)
    if not has_compiler():
        raise UserError("this needs the TPU compiler; install this package's `tpu` extra")
    megacore = found.has_two_cores
    shape = [2, 2, 1] if megacore else [2, 2]
    while math.prod(shape) < chips:
        shape = sorted([2 * min(shape), *sorted(shape)[1:]])
    accelerators.set_tpu_flags(family)
    os.environ.setdefault("ALLOW_MULTIPLE_LIBTPU_LOAD", "1")  # Its lock is for chips; we use none.
    return topologies.get_topology_desc(
        f"{family}:{'x'.join(map(str, shape))}",
        platform="tpu",
        chip_config_name="megacore" if megacore else "default",
        chips_per_host_bounds=(2, 2, 1),
        num_slices=slices,
    ).devices


def compile_step(config: RunConfig, tpu: str, slices: int = 1) -> jax.stages.Compiled:
    layout = make_layout(config.devices, slice_devices(tpu, slices))
    step = make_step(config, layout, sources=1 + 2 * len(config.languages))
    return step.lower(abstract_state(config, layout), abstract_batch(config, layout)).compile()


def estimate(config: RunConfig, tpu: Slice, slices: int) -> dict[str, Any]:
    layout = abstract_layout(config.devices, tpu.chips * slices, slices)
    peak = sum(estimated_bytes(config, layout).values()) / 2**30
    return {"fits": peak <= tpu.chip.memory_gib, "peak_hbm_gib": peak}


def _attempt(config: RunConfig, tpu: str, slices: int, remat: str) -> dict[str, Any]:
    config = config.replace(devices=config.devices.replace(remat=remat))
    if not has_compiler():
        return estimate(config, _slice(tpu), slices)
    try:
        with working(f"Compiling for {tpu} with devices.remat={remat}"):
            compiled = compile_step(config, tpu, slices)
    except jax.errors.JaxRuntimeError as error:
        if "RESOURCE_EXHAUSTED" not in str(error):
            raise
        used = re.search(r"(?:Used|memory required for [^(]*\() ?([\d.]+)([GT])", str(error))
        peak = used and float(used[1]) * (1024 if used[2] == "T" else 1)
        return {"fits": False, "peak_hbm_gib": peak}
    text, memory = compiled.as_text() or "", compiled.memory_analysis()
    return {
        "fits": True,
        "peak_hbm_gib": memory and memory.peak_memory_in_bytes / 2**30,
        "splash_attention": "splash_mha" in text,
        "collectives": collectives(text),
    }


def make_plan(config: RunConfig, tpu: str, slices: int = 1, mfu: float = 0.5) -> dict[str, Any]:
    chip, chips = _slice(tpu).chip, _slice(tpu).chips * slices
    layout = abstract_layout(config.devices, chips, slices)
    own = _attempt(config, tpu, slices, config.devices.remat)
    place = _REMATS.index(config.devices.remat)
    least: str | None = config.devices.remat if own["fits"] else None
    for remat in _REMATS[:place][::-1] if own["fits"] else _REMATS[place + 1 :]:
        fits = _attempt(config, tpu, slices, remat)["fits"]
        least = remat if fits else least
        if fits != own["fits"]:
            break
    flops = config.model.flops_per_token * config.steps * config.tokens_per_step
    hours = flops / (mfu * chip.peak_flops * chips) / 3600
    return {
        "tpu": tpu,
        "chips": chips,
        "mesh": dict(layout.mesh.shape),
        "parameters": config.model.parameters,
        "hbm_gib": chip.memory_gib,
        "remat": config.devices.remat,
        "estimated": not has_compiler(),
        **own,
        "least_remat": least,
        "advice": _advice(config, layout, chip, least),
        "assumed_mfu": mfu,
        "days": hours / 24,
        "chip_hours": hours * chips,
    }


def _advice(config: RunConfig, layout: Layout, chip: Chip, least: str | None) -> str | None:
    if least:
        return None if least == config.devices.remat else f"set devices.remat={least}"
    rows, pieces = config.train.rows // layout.size("batch"), config.devices.microbatches
    state_gib = 16 * config.model.parameters / 2**30  # Weights, gradient, two moments.
    each_gib = state_gib * layout.mesh.shape["data"] / layout.mesh.size
    if each_gib > chip.memory_gib:
        return f"use a larger slice: weights and optimiser alone take {each_gib:.0f} GiB a chip"
    if rows > pieces:
        return f"set devices.remat=full devices.microbatches={rows}, or use a larger slice"
    return "raise devices.tensor, shorten model.context, or use a larger slice"


def describe(plan: dict[str, Any]) -> str:
    mesh = " × ".join(f"{axis} {size}" for axis, size in plan["mesh"].items())
    peak = f"{plan['peak_hbm_gib']:.2f}" if plan["peak_hbm_gib"] else f"over {plan['hbm_gib']}"
    verdict = "Fits" if plan["fits"] else "Does not fit"
    if plan["estimated"]:
        verdict, peak = f"{verdict}, by estimate", f"about {plan['peak_hbm_gib']:.1f}"
    lines = [
        *[_ESTIMATE_NOTE] * plan["estimated"],
        f"{plan['parameters']:,} parameters on {plan['chips']} chips of {plan['tpu']} ({mesh})",
        f"{verdict}: {peak} of {plan['hbm_gib']} GiB a chip, with devices.remat={plan['remat']}",
        f"Least rematerialisation that fits: {plan['least_remat'] or 'no policy fits'}",
        *(
            f"{kind}: {line['count']} a step ({line['asynchronous']} asynchronous), "
            f"{line['bytes'] / 2**30:.2f} GiB"
            for kind, line in plan.get("collectives", {}).items()
        ),
        f"At an assumed MFU of {plan['assumed_mfu']:.0%}, not a measured one: "
        f"{plan['days']:.1f} days, {plan['chip_hours']:,.0f} chip-hours",
    ]
    return "\n".join(lines + [f"Advice: {plan['advice']}"] * bool(plan["advice"]))
