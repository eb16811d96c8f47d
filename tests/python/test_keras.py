import os

import pytest

from keras_cases.launch import run_cases
from support import run_python


@pytest.mark.parametrize("backend", ["tensorflow", "jax", "torch"])
def test_keras(backend, device):
    run_cases("cases_keras_*.py", backend, device, needs=["keras"])


def test_the_oldest_keras(monkeypatch):
    folder = os.environ.get("GPUFEED_TEST_OLDEST_KERAS")
    if not folder:
        pytest.skip("GPUFEED_TEST_OLDEST_KERAS is not set")
    monkeypatch.setenv("PYTHONPATH", folder, prepend=os.pathsep)
    assert run_python("import importlib.metadata as m; print(m.version('keras'))") == "3.8.0\n"
    run_cases("cases_keras_*.py", "torch", "cpu")


def test_a_missing_framework_is_named():
    output = run_python("""
        import sys, numpy, gpufeed
        sys.modules.update(keras=None, tensorflow=None, jax=None)
        dataset = gpufeed.publish("no-framework", {"x": numpy.zeros(4)})
        for attempt in (
            lambda: gpufeed.keras,
            lambda: gpufeed.tensorflow,
            lambda: dataset.loader(2, framework="tensorflow"),
            lambda: dataset.loader(2, framework="jax"),
        ):
            try:
                attempt()
            except gpufeed.FrameworkError as error:
                print(str(error).partition(",")[0])
    """)
    assert output.splitlines() == [
        "gpufeed.keras needs the package keras",
        "gpufeed.tensorflow needs the package tensorflow",
        'framework="tensorflow" needs the package tensorflow',
        'framework="jax" needs the package jax',
    ]
