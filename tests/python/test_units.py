"""The installed units, as systemd-analyze sees them."""

import os
import subprocess

import pytest

from machine import install, needs_systemd

pytestmark = needs_systemd


def analyze(*arguments, folder):
    done = subprocess.run(
        ["systemd-analyze", *arguments],
        env={**os.environ, "XDG_RUNTIME_DIR": str(folder)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stderr


@pytest.mark.parametrize(
    ("scope", "folder"), [("--system", "lib/systemd/system"), ("--user", "share/systemd/user")]
)
def test_units_verify_under_an_awkward_prefix(tmp_path_factory, scope, folder):
    runtime = tmp_path_factory.mktemp("units")
    prefix = runtime / "100%s mine"
    install(prefix)
    units = [prefix / folder / name for name in ("gpufeed.service", "gpufeed.socket")]
    options = [scope, "--man=no", "--recursive-errors=no"]
    assert analyze("verify", *options, *units, folder=runtime) == ""


def test_the_service_is_exposed_by_at_most_two_and_a_half(tmp_path):
    install(tmp_path)
    unit = tmp_path / "lib/systemd/system/gpufeed.service"
    analyze("security", "--offline=true", "--threshold=25", unit, folder=tmp_path)


@pytest.mark.parametrize(
    ("prefix", "folder"),
    [("/usr", "/etc"), ("/usr/local", "/usr/local/etc"), ("/opt/feed", "/etc/opt/feed")],
)
def test_the_configuration_is_where_the_unit_says_and_is_never_overwritten(
    tmp_path, prefix, folder
):
    install(prefix, tmp_path)
    unit = (tmp_path / prefix[1:] / "lib/systemd/system/gpufeed.service").read_text()
    assert f'"{prefix}/bin/gpufeed" serve --config "{folder}/gpufeed/gpufeed.yaml"\n' in unit

    configuration = tmp_path / folder[1:] / "gpufeed/gpufeed.yaml"
    configuration.write_text("threads: 3\n")
    install(prefix, tmp_path)
    assert configuration.read_text() == "threads: 3\n"
