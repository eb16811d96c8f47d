"""A real systemd in namespaces of its own, with gpufeed installed as an administrator would."""

import os
import shutil
import subprocess
import tempfile
from pathlib import Path

import pytest

from support import PROGRAM, Daemon, wait_until

SOURCE = Path(__file__).parents[2]
SYSTEMD = Path("/lib/systemd")
PREFIX = "/usr/local"
# This machine's own units stay out of it, so that none of them can run.
UNIT_PATH = f"/etc/systemd/system:{PREFIX}/lib/systemd/system"
CANNOT_BOOT = 77

USER = 1000
USER_RUNTIME = f"/run/user/{USER}"
USER_MANAGER = f"""
[Service]
Type=notify
ExecStart=/lib/systemd/systemd --user
User={USER}
Delegate=yes
RuntimeDirectory=user/{USER}
Environment=XDG_RUNTIME_DIR={USER_RUNTIME}
Environment=SYSTEMD_UNIT_PATH=/etc/systemd/user:{PREFIX}/share/systemd/user
"""
# LeakSanitizer needs ptrace, which the sandbox refuses.
MANAGER_SETTINGS = "[Manager]\nDefaultEnvironment=ASAN_OPTIONS=detect_leaks=0\n"

needs_systemd = pytest.mark.skipif(
    not (SYSTEMD / "systemd").exists(), reason="systemd is not installed"
)


def install(prefix, root=""):
    """The units and the configuration, by the script that `cmake --install` runs."""
    script = SOURCE / "systemd" / "install.cmake"
    subprocess.run(
        ["cmake", f"-DCMAKE_INSTALL_PREFIX={prefix}", "-P", script],
        env={**os.environ, "DESTDIR": str(root)},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    program = Path(f"{root}{prefix}/bin/gpufeed")
    program.parent.mkdir(exist_ok=True)
    shutil.copy(PROGRAM, program)


class Machine:
    """Clients stay outside, as if in a container, and see its `data` at the same path."""

    def __init__(self):
        if os.geteuid():
            pytest.skip("only root can boot systemd")
        self._folder = Path(tempfile.mkdtemp(prefix="gpufeed-test-"))
        self._folder.chmod(0o755)
        self.root = self._folder / "root"
        self.data = self._folder / "data"
        self.data.mkdir()
        self._fill_root()

        shared = [path for path in Path("/usr").iterdir() if path != Path(PREFIX)]
        command = [SOURCE / "tests/systemd/boot.sh", self.root, self.data]
        with (self._folder / "log").open("wb") as log:
            self._boot = subprocess.Popen(
                [*command, *filter(Path.is_dir, shared)],
                env={**os.environ, "SYSTEMD_UNIT_PATH": UNIT_PATH},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
            )
        self._pid = self._boot.stdout.readline().decode().strip()
        if not self._pid and self._boot.wait() == CANNOT_BOOT:
            reason = self._boot_log()
            self.close()
            pytest.skip(f"systemd cannot be booted here: {reason}")
        wait_until(self._has_booted, "systemd has booted")
        self.run("systemd-sysusers", "gpufeed.conf")
        self.run("systemd-tmpfiles", "--create", "gpufeed.conf")
        self.run("systemctl", "start", "systemd-journald")

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.close()

    def _fill_root(self):
        install(PREFIX, self.root)
        for name in ("bin", "lib", "lib64", "sbin"):
            (self.root / name).symlink_to(f"usr/{name}")
        for name in ("home/user", "var/tmp"):
            (self.root / name).mkdir(parents=True)
        os.chown(self.root / "home/user", USER, USER)
        self.write("/etc/passwd", f"root::0:0::/:\nuser::{USER}:{USER}::/home/user:\n")
        self.write("/etc/group", f"root::0:\nuser::{USER}:\n")
        self.write("/etc/os-release", "ID=test\n")
        self.write("/etc/machine-id", "")

        for manager in ("system", "user"):
            self.write(f"/etc/systemd/{manager}.conf", MANAGER_SETTINGS)
            for target in ("basic", "shutdown", "sockets", "sysinit"):
                self.write(f"/etc/systemd/{manager}/{target}.target", "[Unit]\n")
            self.write(f"/etc/systemd/{manager}/default.target", "[Unit]\nWants=sockets.target\n")
        for unit in ("systemd-journald.service", "systemd-journald.socket"):
            self.write(f"/etc/systemd/system/{unit}", (SYSTEMD / "system" / unit).read_text())
        self.write("/etc/systemd/system/user-manager.service", USER_MANAGER)

    def _boot_log(self):
        return (self._folder / "log").read_text(errors="replace")

    def _has_booted(self):
        assert self._boot.poll() is None, self._boot_log()
        assert self._pid, self._boot_log()
        return self.path("/run/systemd/private").exists()

    def path(self, inside):
        return self.root / inside.lstrip("/")

    def write(self, inside, text):
        self.path(inside).parent.mkdir(parents=True, exist_ok=True)
        self.path(inside).write_text(text)

    def run(self, *command, user=0, check=True):
        enter = [
            "nsenter",
            "--all",
            f"--target={self._pid}",
            f"--setuid={user}",
            f"--setgid={user}",
        ]
        environment = {"PATH": f"{PREFIX}/bin:/usr/bin", "XDG_RUNTIME_DIR": f"/run/user/{user}"}
        done = subprocess.run([*enter, *command], env=environment, capture_output=True, text=True)
        assert not check or done.returncode == 0, done.stderr
        return done

    def journal(self, *filters):
        self.run("journalctl", "--sync")
        return self.run("journalctl", "--quiet", "--output=cat", *filters).stdout

    def close(self):
        self._boot.terminate()
        self._boot.communicate()
        shutil.rmtree(self._folder)


class Service:
    """gpufeed.service of the system, or of a user."""

    # These need only the socket.
    command = Daemon.command
    status = Daemon.status
    dataset = Daemon.dataset

    def __init__(self, machine, user=0):
        self.machine = machine
        self._user = user
        self.socket = str(machine.path(f"{USER_RUNTIME if user else '/run'}/gpufeed/gpufeed.sock"))

    def systemctl(self, *arguments, check=True):
        scope = "--user" if self._user else "--system"
        return self.machine.run("systemctl", scope, *arguments, user=self._user, check=check)

    def __getitem__(self, name):
        return self.systemctl("show", "--value", "--property", name, "gpufeed").stdout.strip()

    def signal(self, name):
        self.systemctl("kill", "--signal", name, "gpufeed")

    def wait_for_another(self, pid):
        def runs():
            return self["MainPID"] not in (pid, "0") and self["SubState"] == "running"

        wait_until(runs, "the service has been restarted")

    def kill(self):
        pid = self["MainPID"]
        self.signal("KILL")
        self.wait_for_another(pid)

    def restart(self):
        self.systemctl("restart", "gpufeed")
