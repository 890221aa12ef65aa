"""The memory and peak speed of each chip."""

from typing import NamedTuple


class Chip(NamedTuple):
    memory_gib: float
    peak_flops: float  # In bfloat16.


# By JAX's `device_kind`.
CHIPS = {
    "TPU v4": Chip(32, 275e12),
    "TPU v5 lite": Chip(16, 197e12),
    "TPU v5": Chip(95, 459e12),
    "TPU v5p": Chip(95, 459e12),
    "TPU v6 lite": Chip(32, 918e12),
    "NVIDIA H100 80GB HBM3": Chip(80, 989e12),
    "NVIDIA H200": Chip(141, 989e12),
}
