"""Compiler flags and the allocator's settings follow the machine's chips."""

import ctypes
import os
import subprocess
import sys

import pytest

from parallel_lm.runtime import accelerators, allocator

FUSION = "--xla_tpu_enable_async_collective_fusion"


@pytest.fixture
def plug_in(tmp_path, monkeypatch):
    """Gives the machine a PCI device, as Linux would list it."""
    monkeypatch.setattr(accelerators, "_PCI_DEVICES", tmp_path)
    monkeypatch.setattr(os, "environ", {})

    def add(device, vendor="0x1ae0"):
        (tmp_path / device).mkdir()
        (tmp_path / device / "vendor").write_text(f"{vendor}\n")
        (tmp_path / device / "device").write_text(f"{device}\n")

    add("0x0042")  # Every machine in Google's cloud has its network card.
    return add


def flags():
    accelerators.set_tpu_flags(accelerators.tpu_generation())
    return os.environ["LIBTPU_INIT_ARGS"].split()


def test_the_pci_ids_are_those_that_jax_knows():
    from jax._src import hardware_utils

    theirs = {
        device: version.name for device, version in hardware_utils._TPU_PCI_DEVICE_IDS.items()
    }
    assert accelerators._GENERATIONS.items() <= theirs.items()


def test_v5p_gets_no_collective_fusion(plug_in):
    plug_in("0x0062")
    assert [flag for flag in flags() if "fusion" in flag] == [f"{FUSION}=false"]


def test_v5e_gets_it_unless_the_user_says_otherwise(plug_in):
    plug_in("0x0063")
    assert f"{FUSION}=true" in flags()
    os.environ["LIBTPU_INIT_ARGS"] = f"{FUSION}=false"
    assert [flag for flag in flags() if flag.startswith(f"{FUSION}=")] == [f"{FUSION}=false"]


def test_an_unknown_chip_keeps_the_compilers_defaults(plug_in):
    plug_in("0x0063", vendor="0x8086")
    assert flags() == []


def test_the_allocator_is_left_alone_on_a_tpu_host(plug_in, monkeypatch):
    calls = []
    library = type("Libc", (), {"mallopt": staticmethod(lambda *call: calls.append(call))})
    monkeypatch.setattr(ctypes, "CDLL", lambda _: library)
    monkeypatch.setattr(allocator.platform, "libc_ver", lambda: ("glibc", ""))
    plug_in("0x006f")
    allocator.reuse_freed_memory()
    assert not calls
    os.environ["JAX_PLATFORMS"] = "cpu"
    allocator.reuse_freed_memory()
    assert calls


FREE_A_LARGE_BUFFER = """
import ctypes, psutil
from parallel_lm.runtime import allocator

libc, process = ctypes.CDLL(None), psutil.Process()
libc.malloc.restype = ctypes.c_void_p
allocator.reuse_freed_memory()
buffer = ctypes.c_void_p(libc.malloc(ctypes.c_size_t(3 * 2**30)))
ctypes.memset(buffer, 1, 2**27)
used = process.memory_info().rss
libc.free(buffer)
assert process.memory_info().rss > used - 2**25
allocator.release_freed_memory()
assert process.memory_info().rss < used - 2**26
"""


@pytest.mark.skipif(allocator.platform.libc_ver()[0] != "glibc", reason="needs glibc")
def test_a_buffer_of_several_gib_is_kept_until_it_is_released():
    subprocess.run([sys.executable, "-c", FREE_A_LARGE_BUFFER], check=True)
