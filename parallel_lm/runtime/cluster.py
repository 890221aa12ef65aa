"""Starts JAX, alone or as one of several hosts, and lets the hosts agree."""

import functools
import os
import pathlib
from collections.abc import Callable
from typing import TypeVar

import jax
import numpy as np
from jax.experimental import multihost_utils

from parallel_lm.errors import UserError

T = TypeVar("T")

# Lets FSDP's collectives run behind the matrix products.
TPU_FLAGS = {
    "xla_tpu_enable_async_collective_fusion": "true",
    "xla_tpu_enable_async_collective_fusion_fuse_all_gather": "true",
    "xla_tpu_enable_async_collective_fusion_multiple_steps": "true",
    "xla_tpu_overlap_compute_collective_tc": "true",
    "xla_enable_async_all_gather": "true",
    "xla_tpu_enable_data_parallel_all_reduce_opt": "true",
    "xla_tpu_data_parallel_opt_different_sized_ops": "true",
}


def set_tpu_flags() -> None:
    """Must run before libtpu loads. A flag that the user has set stays as it is."""
    given = os.environ.get("LIBTPU_INIT_ARGS", "")
    ours = [f"--{name}={value}" for name, value in TPU_FLAGS.items() if f"--{name}=" not in given]
    os.environ["LIBTPU_INIT_ARGS"] = " ".join([*ours, given]).strip()
    if not any(any(pathlib.Path("/dev").glob(chip)) for chip in ("accel*", "vfio/[0-9]*")):
        # With no chip, libtpu serves only as a compiler, but complains unless these are set.
        os.environ.setdefault("TPU_ACCELERATOR_TYPE", "v5litepod-4")
        os.environ.setdefault("TPU_WORKER_HOSTNAMES", "localhost")


@functools.cache
def join() -> None:
    """Call before any use of a device. Hosts find each other only if the environment says how."""
    set_tpu_flags()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        cache = pathlib.Path(os.environ.get("XDG_CACHE_HOME", "~/.cache")).expanduser()
        jax.config.update("jax_compilation_cache_dir", str(cache / "parallel_lm" / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
    if jax.distributed.is_initialized():
        return
    # JAX's service would swallow SIGTERM outside training too. The trainer has its own vote.
    jax.config.update("jax_enable_preemption_service", False)
    if coordinator := os.environ.get("PARALLEL_LM_COORDINATOR"):
        jax.distributed.initialize(
            coordinator,
            int(os.environ["PARALLEL_LM_PROCESSES"]),
            int(os.environ["PARALLEL_LM_PROCESS_ID"]),
            cluster_detection_method="deactivate",
            coordinator_bind_address=coordinator if coordinator.startswith("127.") else None,
        )
    elif os.environ.get("PARALLEL_LM_CLUSTER") == "auto":
        jax.distributed.initialize()


def is_leader() -> bool:
    return jax.process_index() == 0


def on_any_host(flag: bool) -> bool:
    """Every host must call this, and all get one answer."""
    if jax.process_count() == 1:
        return flag
    return bool(multihost_utils.process_allgather(np.array(flag)).any())


def on_leader(work: Callable[[], T]) -> T | None:
    """Runs `work` on the first host while the others wait, and stops them too if it fails."""
    try:
        result = work() if is_leader() else None
    except (UserError, OSError):
        on_any_host(True)
        raise
    if on_any_host(False):
        raise UserError("the first host stopped; its log says why")
    return result
