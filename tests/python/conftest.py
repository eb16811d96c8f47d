"""Every test talks to a real daemon, on a socket of its own.

GPUFEED_TEST_DAEMON names the program to run, such as a sanitized build; by default it is the one
that the package carries. GPUFEED_TEST_DATA names a folder with `photos/` and `formats/`.
"""

import os
from pathlib import Path

import pytest

import gpufeed
from support import Daemon, gpu_is_simulated, has_gpu


def pytest_configure(config):
    # Most daemons here are never replaced.
    os.environ.setdefault("GPUFEED_RECONNECT_SECONDS", "1")
    config.addinivalue_line("markers", "gpu: needs a GPU, or the simulated driver")
    config.addinivalue_line("markers", "real_gpu: needs a GPU that other libraries can use")


def pytest_runtest_setup(item):
    if item.get_closest_marker("real_gpu") and gpu_is_simulated():
        pytest.skip("the GPU is simulated")
    if (item.get_closest_marker("gpu") or item.get_closest_marker("real_gpu")) and not has_gpu():
        pytest.skip("there is no GPU")


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def device(request):
    return request.param


@pytest.fixture(scope="session")
def shared_daemon():
    with Daemon("--host-memory", "4G", "--device-memory", "4G") as daemon:
        yield daemon


@pytest.fixture(autouse=True)
def daemon(shared_daemon, monkeypatch):
    """The daemon that most tests share. Whatever they do to it, it must live on."""
    monkeypatch.setenv("GPUFEED_SOCKET", shared_daemon.socket)
    yield shared_daemon
    assert shared_daemon.process.poll() is None, shared_daemon.log()


@pytest.fixture
def start_daemon(daemon, monkeypatch):
    """Starts a daemon with the given flags for this test alone, and points gpufeed at it."""
    started = []

    def start(*flags, **options):
        started.append(Daemon(*flags, **options))
        monkeypatch.setenv("GPUFEED_SOCKET", started[-1].socket)
        return started[-1]

    yield start
    for own in started:
        own.stop()


@pytest.fixture
def publish(request, daemon):
    """Publishes arrays under a name that no other test has."""
    names = (f"{request.node.name[:200].replace('/', '-')}-{number}" for number in range(1000))
    return lambda data, **options: gpufeed.publish(next(names), data, **options)


@pytest.fixture
def outside_data():
    """Real photographs, and files from other people's writers, which the project does not hold."""
    folder = os.environ.get("GPUFEED_TEST_DATA")
    if not folder:
        pytest.skip("GPUFEED_TEST_DATA is not set")
    return Path(folder)
