import os
import pathlib

import pytest

# Before JAX loads: sharding is tested on virtual devices.
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["JAX_NUM_CPU_DEVICES"] = "8"

# Importing the package sets the guards against metadata servers.
from parallel_lm.runtime.allocator import collect_garbage_seldom

collect_garbage_seldom()


@pytest.fixture(scope="session")
def data():
    """The folder of public test data."""
    if not (folder := os.environ.get("PARALLEL_LM_TEST_DATA")):
        pytest.skip("PARALLEL_LM_TEST_DATA is not set")
    return pathlib.Path(folder).resolve()
