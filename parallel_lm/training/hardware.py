"""The memory and peak speed of each chip, and the size of a TPU slice."""

import re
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
_DEVICE_KINDS = {"v4": "TPU v4", "v5e": "TPU v5 lite", "v5p": "TPU v5p", "v6e": "TPU v6 lite"}


class Slice(NamedTuple):
    generation: str
    chips: int

    @classmethod
    def named(cls, name: str) -> "Slice | None":
        """Reads a name such as v5e-256. Those of v4 and v5p count cores, two to a chip."""
        found = re.fullmatch(
            r"(v4|v5e|v5p|v6e)-(\d{1,5})", name.lower().replace("v5litepod", "v5e")
        )
        if not found:
            return None
        chips, odd_core = divmod(int(found[2]), 1 + cls(found[1], 0).has_two_cores)
        return cls(found[1], chips) if chips and not odd_core else None

    @property
    def has_two_cores(self) -> bool:
        return self.generation in ("v4", "v5p")

    @property
    def chip(self) -> Chip:
        return CHIPS[_DEVICE_KINDS[self.generation]]
