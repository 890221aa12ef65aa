"""Compiles the trainer's own step with the real TPU compiler, on a machine with no TPU."""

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
from parallel_lm.model.sharding import Layout, make_layout
from parallel_lm.runtime import cluster
from parallel_lm.runtime.progress import working
from parallel_lm.training.collectives import collectives
from parallel_lm.training.hardware import CHIPS
from parallel_lm.training.step import abstract_batch, abstract_state, make_step

_REMATS: tuple[str, ...] = typing.get_args(Remat)  # From the least recomputation to the most.
_LARGEST_SLICE = {"v4": 4096, "v5p": 4096, "v5e": 256, "v6e": 256}


def slice_devices(tpu: str, slices: int = 1) -> list[jax.Device]:
    name = re.fullmatch(r"(v4|v5e|v5p|v6e)-(\d{1,5})", tpu.lower().replace("v5litepod", "v5e"))
    family = name[1] if name else ""
    megacore = family in ("v4", "v5p")  # Their names count cores, two to a chip.
    chips = int(name[2]) / (1 + megacore) if name else 0
    if chips not in [2**power for power in range(2, 13)] or chips > _LARGEST_SLICE[family]:
        raise UserError(f"--tpu {tpu}: not a slice; name one such as v5e-256, v5p-128 or v6e-256")
    if importlib.util.find_spec("libtpu") is None:
        raise UserError("`plan` needs the TPU compiler; install this package's `tpu` extra")
    shape = [2, 2, 1] if megacore else [2, 2]
    while math.prod(shape) < chips:
        shape = sorted([2 * min(shape), *sorted(shape)[1:]])
    cluster.set_tpu_flags()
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


def _attempt(config: RunConfig, tpu: str, slices: int, remat: str) -> dict[str, Any]:
    try:
        with working(f"Compiling for {tpu} with devices.remat={remat}"):
            devices = config.devices.replace(remat=remat)
            compiled = compile_step(config.replace(devices=devices), tpu, slices)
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
    layout = make_layout(config.devices, slice_devices(tpu, slices))
    chip, chips = CHIPS[layout.mesh.devices.flat[0].device_kind], layout.mesh.size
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
        **own,
        "least_remat": least,
        "advice": _advice(config, layout, least),
        "assumed_mfu": mfu,
        "days": hours / 24,
        "chip_hours": hours * chips,
    }


def _advice(config: RunConfig, layout: Layout, least: str | None) -> str | None:
    if least:
        return None if least == config.devices.remat else f"set devices.remat={least}"
    rows, pieces = config.train.rows // layout.size("batch"), config.devices.microbatches
    state_gib = 16 * config.model.parameters / 2**30  # Weights, gradient, two moments.
    each_gib = state_gib * layout.mesh.shape["data"] / layout.mesh.size
    if each_gib > CHIPS[layout.mesh.devices.flat[0].device_kind].memory_gib:
        return f"use a larger slice: weights and optimiser alone take {each_gib:.0f} GiB a chip"
    if rows > pieces:
        return f"set devices.remat=full devices.microbatches={rows}, or use a larger slice"
    return "raise devices.tensor, shorten model.context, or use a larger slice"


def describe(plan: dict[str, Any]) -> str:
    mesh = " × ".join(f"{axis} {size}" for axis, size in plan["mesh"].items())
    peak = f"{plan['peak_hbm_gib']:.2f}" if plan["peak_hbm_gib"] else f"over {plan['hbm_gib']}"
    lines = [
        f"{plan['parameters']:,} parameters on {plan['chips']} chips of {plan['tpu']} ({mesh})",
        f"{'Fits' if plan['fits'] else 'Does not fit'}: {peak} of {plan['hbm_gib']} GiB a chip, "
        f"with devices.remat={plan['remat']}",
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
