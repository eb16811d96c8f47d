"""The docs' Python blocks that this process's framework can run. test_docs.py starts it."""

import collections
import importlib
import os
import sys

import joblib
import pytest

import gpufeed
from manual import check_reference, python_blocks
from stand_ins import Names, make_files

# SciPy reads it once, and a block before the one that sets it may import SciPy.
os.environ["SCIPY_ARRAY_API"] = "1"

FRAMEWORK = os.environ["KERAS_BACKEND"]
ADAPTERS = {
    "torch": ["gpufeed.keras", "gpufeed.sklearn"],
    "tensorflow": ["gpufeed.tensorflow"],
}
ONE_RANK = {"RANK": "0", "WORLD_SIZE": "1", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": "0"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs")
    make_files(folder)
    return folder


@pytest.fixture(scope="module")
def names():
    return collections.defaultdict(Names)


@pytest.mark.parametrize("block", python_blocks(FRAMEWORK), ids=str)
def test_block(block, folder, names, monkeypatch):
    monkeypatch.chdir(folder)
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    for name, value in ONE_RANK.items():
        monkeypatch.setenv(name, value)
    if "sklearn" in sys.modules:
        sys.modules["sklearn"].set_config(array_api_dispatch=False)
    # Each worker of a search would import Keras again.
    with joblib.parallel_config("sequential"):
        exec(block.compiled(), names[block.page])
    # A loader is only checked when it is made; a batch shows that it works.
    for value in names[block.page].values():
        if isinstance(value, gpufeed.Loader):
            assert len(value.peek())


@pytest.mark.parametrize("module", ADAPTERS.get(FRAMEWORK, []))
def test_the_reference_of_an_adapter(module):
    adapter = importlib.import_module(module)
    check_reference(module, adapter, adapter.__all__)
