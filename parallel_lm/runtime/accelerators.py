"""Which accelerator this machine has, found before JAX starts, and the TPU compiler's flags."""

import importlib.util
import os
import pathlib

_PCI_DEVICES = pathlib.Path("/sys/bus/pci/devices")
_NVIDIA_DRIVER = pathlib.Path("/dev/nvidiactl")
_GOOGLE = "0x1ae0"
_GENERATIONS = {"0x005e": "v4", "0x0062": "v5p", "0x0063": "v5e", "0x006f": "v6e"}  # By PCI id.

# These let collectives run behind the matrix products.
_OVERLAP = {
    "xla_tpu_overlap_compute_collective_tc": "true",
    "xla_enable_async_all_gather": "true",
    "xla_tpu_enable_data_parallel_all_reduce_opt": "true",
    "xla_tpu_data_parallel_opt_different_sized_ops": "true",
}
_FUSED_OVERLAP = _OVERLAP | {
    "xla_tpu_enable_async_collective_fusion": "true",
    "xla_tpu_enable_async_collective_fusion_fuse_all_gather": "true",
    "xla_tpu_enable_async_collective_fusion_multiple_steps": "true",
}
# MaxText's benchmarks/xla_flags_library.py reports that libtpu refuses the fusion on v5p.
TPU_FLAGS = {
    "v4": _FUSED_OVERLAP,
    "v5e": _FUSED_OVERLAP,
    "v5p": _OVERLAP | {"xla_tpu_enable_async_collective_fusion": "false"},
    "v6e": _FUSED_OVERLAP,
}


def tpu_generation() -> str | None:
    """The generation of this machine's chips, such as `v5e`, if it is one that we know."""
    for vendor in _PCI_DEVICES.glob("*/vendor"):
        is_googles = vendor.read_text().strip() == _GOOGLE
        if is_googles and (
            found := _GENERATIONS.get(vendor.with_name("device").read_text().strip())
        ):
            return found
    return None


def _has_tpu() -> bool:
    chips = ("accel[0-9]*", "vfio/[0-9]*")  # These cover generations that we do not know.
    return bool(tpu_generation()) or any(any(pathlib.Path("/dev").glob(chip)) for chip in chips)


def computes_on_cpu() -> bool:
    if platforms := os.environ.get("JAX_PLATFORMS"):
        return platforms.split(",")[0] == "cpu"
    has_gpu = _NVIDIA_DRIVER.exists() and importlib.util.find_spec("jax_plugins")
    return not (has_gpu or _has_tpu())


def set_tpu_flags(generation: str | None) -> None:
    """Must run before libtpu loads. A flag that the user has set stays as it is, and a generation
    that we do not know keeps the compiler's defaults."""
    given = os.environ.get("LIBTPU_INIT_ARGS", "")
    flags = TPU_FLAGS.get(generation or "", {})
    ours = [f"--{name}={value}" for name, value in flags.items() if f"--{name}=" not in given]
    os.environ["LIBTPU_INIT_ARGS"] = " ".join([*ours, given]).strip()
    if not _has_tpu():
        # With no chip, libtpu serves only as a compiler, but complains unless these are set.
        os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")
        os.environ.setdefault("TPU_WORKER_HOSTNAMES", "localhost")
