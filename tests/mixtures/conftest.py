import pytest

from tests.mixtures.worded import worded_store
from tests.stores import numbered_store


@pytest.fixture(scope="session")
def store(tmp_path_factory):
    return numbered_store(tmp_path_factory.mktemp("store"))


@pytest.fixture(scope="session")
def worded(tmp_path_factory):
    return worded_store(tmp_path_factory.mktemp("worded"))
