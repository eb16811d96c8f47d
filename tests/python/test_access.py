"""On a daemon with a configuration, each user gets what is theirs and no more."""

import contextlib
import json
import os
import pickle
import shutil
import signal
import struct
import subprocess
import sys
import tempfile
import threading
from pathlib import Path

import numpy as np
import pytest

import gpufeed
from gpufeed import _core
from support import (
    PACKAGED_PROGRAM,
    assert_same,
    epoch,
    save_jpeg,
    save_megatron,
    scene,
    wait_until,
)

pytestmark = [
    pytest.mark.skipif(os.geteuid() != 0, reason="only root can be other users"),
    pytest.mark.filterwarnings("ignore:.*fork"),
]

VISION, TRUSTED, AUDIO = 61001, 61002, 61003
MEMBER, VIEWER, OUTSIDER = (62001, VISION), (62002, TRUSTED), (62003, AUDIO)
ROWS = np.arange(200).reshape(100, 2)


def as_user(user, function, *arguments):
    """What the function returns, or the error that it raises, in a child that is that user."""
    reader, writer = os.pipe()
    child = os.fork()
    if not child:
        try:
            os.setgroups(user[1:])
            os.setgid(user[0])
            os.setuid(user[0])
            os.chdir("/")
            outcome = function(*arguments)
        except BaseException as error:
            outcome = error
        finally:
            with contextlib.suppress(BaseException), open(writer, "wb") as pipe:
                pickle.dump(outcome, pipe)
            os._exit(0)
    os.close(writer)
    with open(reader, "rb") as pipe:
        outcome = pickle.load(pipe)
    os.waitpid(child, 0)
    return outcome


def count(source):
    dataset = gpufeed.open(source, device="cpu")
    return sum(len(batch.indices) for batch in dataset.loader(1))


def is_refused(user, source):
    outcome = as_user(user, count, source)
    return isinstance(outcome, PermissionError) and isinstance(outcome, gpufeed.Error)


def command(*arguments):
    # A copy, since the checkout may lie where other users cannot reach.
    program = Path(os.environ["GPUFEED_SOCKET"]).with_name("gpufeed")
    done = subprocess.run([program, *arguments], capture_output=True, text=True)
    return done.stdout if done.returncode == 0 else done.stderr


def names_seen():
    return sorted(entry["name"] for entry in json.loads(command("status", "--json"))["datasets"])


class Site:
    """public/ is the root. It has the dataset `closed`, and `open` lies outside it."""

    def __init__(self, folder, start_daemon):
        self.folder = folder
        self.public = folder / "public"
        folder.chmod(0o755)
        shutil.copy(PACKAGED_PROGRAM, folder)
        for name in ("public/mine/a", "public/closed/a", "outside/a", "public2/a"):
            (folder / name).mkdir(parents=True)
            save_jpeg(folder / name / "1.jpg", scene(20, 20, len(name)))
        for name in ("public/rows.npy", "outside/open.npy", "outside/secret.npy"):
            np.save(folder / name, ROWS)
        self.configure()
        flags = ("--config", str(folder / "config"))
        self.daemon = start_daemon(*flags, socket_path=str(folder / "socket"))

    def configure(self, more="", groups=VISION):
        (self.folder / "config").write_text(f"""
memory: {{host: 256MiB, device: 256MiB}}
roots: [{self.public}]
datasets:
  - {{name: closed, path: {self.public}/closed, groups: [{groups}]}}
  - {{name: open, path: {self.folder}/outside/open.npy, view_groups: [{TRUSTED}]}}
{more}""")

    def reload(self, *arguments, **options):
        self.configure(*arguments, **options)
        before = self.daemon.log().count("configuration stays") + self.daemon.log().count(
            "reloaded"
        )
        self.daemon.process.send_signal(signal.SIGHUP)
        wait_until(
            lambda: (
                self.daemon.log().count("configuration stays") + self.daemon.log().count("reloaded")
                > before
            ),
            "the daemon has read its configuration",
        )


@pytest.fixture
def site(start_daemon):
    folder = Path(tempfile.mkdtemp(prefix="gpufeed-site-"))
    yield Site(folder, start_daemon)
    shutil.rmtree(folder)


# ---- Files ----


def test_a_daemon_with_no_configuration_serves_nobody_else(start_daemon):
    daemon = start_daemon()
    daemon.folder.chmod(0o755)
    assert is_refused(MEMBER, "/")
    assert "unset GPUFEED_SOCKET" in str(as_user(MEMBER, count, "/"))
    os.chmod(daemon.socket, 0o666)
    assert "serves only user 0" in str(as_user(MEMBER, count, "/"))


def count_windows(source, options):
    return len(gpufeed.open(source, window=4, device="cpu", **options))


def test_a_datasets_other_files_cannot_be_had_as_raw_tokens(site):
    for path in (site.public / "closed/notes", site.public / "notes"):
        path.write_bytes(bytes(8))
    (site.public / "closed/notes").chmod(0o600)
    raw = {"dtype": "uint8"}
    assert as_user(MEMBER, count_windows, site.public / "notes", raw) == 2
    refusal = as_user(MEMBER, count_windows, site.public / "closed/notes", raw)
    assert isinstance(refusal, gpufeed.AccessError)


def test_both_files_of_a_configured_pair_are_governed(site):
    for stem in (site.folder / "outside/text", site.public / "text"):
        save_megatron(stem, [np.arange(8, dtype=np.uint16)], 8)
    site.reload(
        f"  - {{name: far, path: {site.folder}/outside/text.idx}}\n"
        f"  - {{name: near, path: {site.public}/text, groups: [{VISION}]}}\n"
    )
    assert [as_user(MEMBER, count_windows, name, {}) for name in ("far", "near")] == [2, 2]
    for name, options in [("text", {}), ("text.bin", {}), ("text.idx", {"dtype": "uint8"})]:
        refusal = as_user(OUTSIDER, count_windows, site.public / name, options)
        assert isinstance(refusal, gpufeed.NotFoundError if name == "text" else gpufeed.AccessError)


def test_one_path_cannot_be_configured_for_two_sets_of_groups(site):
    site.reload(f"  - {{name: again, path: {site.public}/closed, groups: [{AUDIO}]}}")
    assert "'closed' has this path too" in site.daemon.log()


def test_a_datasets_groups_govern_it_by_any_way(site):
    (site.public / "link").symlink_to("closed")
    (site.public / "mine/b").symlink_to("../closed/a")
    file = site.public / "closed/a/1.jpg"
    file.chmod(0o600)
    ways = ["closed", file.parents[1], file.parent, file, [file], site.public / "link"]
    assert [as_user(MEMBER, count, way) for way in ways] == [1] * len(ways)
    file.chmod(0o644)
    for way in [*ways, site.public / "mine", site.public]:
        assert is_refused(OUTSIDER, way), way
    assert as_user(OUTSIDER, count, "open") == 100


def test_a_dataset_that_comes_late_and_behind_a_link_is_governed_too(site):
    site.reload(f"  - {{name: late, path: {site.folder}/late, groups: [{VISION}]}}")
    (site.folder / "late").symlink_to(site.public / "mine")
    assert is_refused(OUTSIDER, site.public / "mine")
    pickled = as_user(MEMBER, lambda: pickle.dumps(gpufeed.open("late", device="cpu")))
    assert as_user(MEMBER, lambda: len(pickle.loads(pickled))) == 1


def test_nothing_leads_out_of_a_root(site):
    outside = site.folder / "outside"
    assert as_user(OUTSIDER, count, site.public / "mine") == 1
    assert count(outside / "secret.npy") == 100
    for name, target in [
        ("file.npy", outside / "secret.npy"),
        ("folder", outside),
        ("image/a/1.jpg", outside / "a/1.jpg"),
        ("class/a", outside / "a"),
        ("nowhere.npy", outside / "missing.npy"),
    ]:
        (site.public / name).parent.mkdir(parents=True, exist_ok=True)
        (site.public / name).symlink_to(target)
    ways = [
        outside / "secret.npy",
        outside / "missing.npy",
        f"{site.public}/../outside/secret.npy",
        site.folder / "public2",
        [site.public / "mine/a/1.jpg", outside / "a/1.jpg"],
        [outside / "missing/1.jpg"],
        [site.public / "image/a/1.jpg"],
        *(site.public / name for name in ("file.npy", "folder", "image", "class", "nowhere.npy")),
        site.public / "folder/missing.npy",
    ]
    for way in ways:
        assert is_refused(OUTSIDER, way), way
    assert "GPUFEED_SOCKET" in str(as_user(OUTSIDER, count, ways[0]))
    assert isinstance(as_user(OUTSIDER, count, site.public / "a/b.npy"), gpufeed.NotFoundError)


def acl(*entries):
    return struct.pack("<I", 2) + b"".join(struct.pack("<HHI", *entry) for entry in entries)


def test_the_daemon_allows_what_the_kernel_would(site):
    path = site.public / "mine/a/1.jpg"
    cases = [
        (owner, mode)
        for owner in [(0, 0), (MEMBER[0], 0), (0, VISION), (0, MEMBER[0])]
        for mode in (0o700, 0o750, 0o705, 0o055, 0o711, 0o744)
    ]

    def verdicts():
        ours = isinstance(as_user(MEMBER, count, [path]), int)
        assert ours == isinstance(as_user(MEMBER, path.read_bytes), bytes)
        return ours

    found = set()
    for place in (path, path.parents[1]):
        for owner, mode in cases:
            os.chown(place, *owner)
            place.chmod(mode)
            found.add(verdicts())
        os.chown(place, 0, 0)
        place.chmod(0o755)
    assert found == {True, False}

    for named, mask, other, expected in [
        ((2, 4, MEMBER[0]), 4, 0, True),
        ((2, 4, MEMBER[0]), 1, 4, False),
        ((2, 0, MEMBER[0]), 4, 4, False),
        ((8, 4, VISION), 4, 0, True),
        ((8, 0, VISION), 4, 4, False),
        ((8, 4, AUDIO), 4, 0, False),
    ]:
        entries = sorted([(1, 6, 0), (4, 0, 0), named, (16, mask, 0), (32, other, 0)])
        try:
            os.setxattr(path, "system.posix_acl_access", acl(*entries))
        except OSError:
            pytest.skip("the file system has no ACLs")
        assert verdicts() == expected


def test_a_file_swapped_after_the_scan_is_not_read(site):
    path = site.public / "rows.npy"
    secret = site.folder / "outside/secret.npy"
    np.save(secret, -ROWS)
    shutil.copystat(path, secret)
    (site.public / "swap").symlink_to(secret)
    os.chown(site.public, OUTSIDER[0], 0)

    def swap_and_read():
        dataset = gpufeed.open(path, device="cpu")
        (site.public / "swap").rename(path)
        return dataset[1]

    assert "the file has changed" in str(as_user(OUTSIDER, swap_and_read))


def test_names_that_change_in_mid_scan_let_nothing_out(site):
    secret = gpufeed.open(site.folder / "outside/a", device="cpu")[0]["image"]
    link = site.public / "mine/b"
    is_over = threading.Event()

    def flip():
        while not is_over.is_set():
            for target in ("a", site.folder / "outside/a"):
                (site.public / "next").symlink_to(target)
                (site.public / "next").rename(link)

    def try_often():
        outcomes = []
        while len(outcomes) < 200 or len(set(outcomes)) < 2:
            try:
                dataset = gpufeed.open(site.public / "mine", device="cpu")
                outcomes.append("leak" if np.array_equal(dataset[-1]["image"], secret) else "own")
            except gpufeed.Error:
                outcomes.append("refused")
        return set(outcomes)

    flipper = threading.Thread(target=flip)
    flipper.start()
    outcomes = as_user(OUTSIDER, try_often)
    is_over.set()
    flipper.join()
    assert outcomes == {"own", "refused"}


# ---- Each other's things ----


def publish_rows(name, value, groups=None):
    gpufeed.publish(name, {"x": np.full(3, value)}, device="cpu", replace=True, groups=groups)


def first_row(name):
    return int(gpufeed.open(name, device="cpu")[0]["x"])


def test_published_names_are_each_users_own(site):
    as_user(MEMBER, publish_rows, "rows", 1)
    assert isinstance(as_user(OUTSIDER, first_row, "rows"), gpufeed.Error)
    assert isinstance(as_user(OUTSIDER, gpufeed.drop, "rows"), gpufeed.NotFoundError)
    assert as_user(OUTSIDER, names_seen) == []
    as_user(OUTSIDER, publish_rows, "rows", 2)
    assert [as_user(user, first_row, "rows") for user in (MEMBER, OUTSIDER)] == [1, 2]
    assert names_seen() == ["rows", "rows"]
    with pytest.raises(gpufeed.NotFoundError):
        first_row("rows")


def test_the_same_content_of_another_users_is_other_data(site):
    as_user(MEMBER, publish_rows, "rows", 1, [AUDIO])
    pickled = as_user(OUTSIDER, lambda: pickle.dumps(gpufeed.open("rows", device="cpu")))
    as_user(VIEWER, publish_rows, "rows", 1, [AUDIO])
    assert as_user(OUTSIDER, lambda: len(pickle.loads(pickled))) == 3
    as_user(MEMBER, gpufeed.drop, "rows")
    assert isinstance(as_user(OUTSIDER, pickle.loads, pickled), gpufeed.NotFoundError)


def test_data_is_shared_with_groups_and_takes_no_files_place(site):
    as_user(MEMBER, publish_rows, "rows.npy", 1, [AUDIO])
    assert as_user(OUTSIDER, first_row, "rows.npy") == 1
    assert isinstance(as_user(VIEWER, first_row, "rows.npy"), gpufeed.Error)
    assert isinstance(as_user(OUTSIDER, gpufeed.drop, "rows.npy"), PermissionError)
    assert as_user(OUTSIDER, lambda: os.chdir(site.public) or count("rows.npy")) == 100
    as_user(VIEWER, publish_rows, "rows.npy", 2, [AUDIO])
    assert "have both published" in str(as_user(OUTSIDER, first_row, "rows.npy"))


def test_only_the_trusted_get_the_cache_itself(site):
    def view(source):
        dataset = gpufeed.open(source, device="cpu")
        return len(np.from_dlpack(dataset[next(iter(dataset.fields))]))

    as_user(MEMBER, publish_rows, "rows", 1, [TRUSTED])
    assert (as_user(VIEWER, view, "open"), as_user(MEMBER, view, "rows")) == (100, 3)
    for user, source in [(MEMBER, "open"), (VIEWER, "rows"), (VIEWER, site.public / "rows.npy")]:
        assert isinstance(as_user(user, view, source), BufferError)
    copy = as_user(MEMBER, lambda: gpufeed.open("open", device="cpu")["data"].numpy())
    assert_same(copy, ROWS)


def test_a_token_is_no_use_to_another_user(site):
    with gpufeed.open(site.folder / "outside/secret.npy", device="cpu") as dataset:
        assert isinstance(as_user(MEMBER, pickle.loads, pickle.dumps(dataset)), PermissionError)


def test_users_see_drop_and_stop_only_what_is_theirs(site):
    loader = gpufeed.open(site.folder / "outside/secret.npy", device="cpu").loader(5)
    as_user(MEMBER, count, "closed")
    as_user(MEMBER, count, site.public / "mine")
    assert as_user(MEMBER, names_seen) == [str(site.public / "mine"), "closed"]
    assert as_user(OUTSIDER, names_seen) == []
    assert json.loads(as_user(MEMBER, command, "status", "--json"))["loaders"] == []

    assert isinstance(as_user(MEMBER, gpufeed.drop, "closed"), PermissionError)
    assert isinstance(as_user(OUTSIDER, gpufeed.drop, site.public / "mine"), FileNotFoundError)
    assert as_user(MEMBER, gpufeed.drop, site.public / "mine") is None
    assert "only root" in as_user(MEMBER, command, "stop")
    gpufeed.drop("closed")
    assert names_seen() == [str(site.folder / "outside/secret.npy")]
    assert len(list(loader)) == 20


# ---- Limits ----


def until_refused(make):
    made = []
    try:
        while len(made) < 100:
            made.append(make(len(made)))
    except gpufeed.Error as error:
        return len(made), str(error)
    return len(made), ""


def test_each_user_has_limits(site):
    site.reload(
        "limits: {connections: 20, loaders: 3, message_size: 64KiB, slot_memory: 8MiB,"
        " published_memory: 5MiB}"
    )
    zeros = {"x": np.zeros((2, 1 << 20), np.uint8)}

    def loaders():
        dataset = gpufeed.open("open", device="cpu")
        return until_refused(lambda _: dataset.loader(1))

    def slots():
        loader = gpufeed.open(zeros, device="cpu").loader(1, num_samples=100)
        batches = iter(loader)
        return until_refused(lambda _: next(batches))[0], loader.stats()["slot_bytes"]

    def publications():
        return until_refused(lambda number: gpufeed.publish(str(number), zeros, device="cpu"))

    def publish(data):
        gpufeed.publish("x", data, device="cpu")

    made, message = as_user(MEMBER, until_refused, lambda _: _core.connect(b"", b""))
    assert (made, "limits.connections" in message) == (20, True)
    made, message = as_user(VIEWER, loaders)
    assert (made, "limits.loaders" in message) == (3, True)
    assert as_user(VIEWER, slots) == (8, 8 << 20)
    made, message = as_user(OUTSIDER, publications)
    assert (made, "limits.published_memory" in message) == (2, True)
    assert "past the limit of 64" in str(as_user(VIEWER, count, [site.public / "x.jpg"] * 5000))
    tiny = {str(number): np.zeros(1) for number in range(300)}
    assert "limits.published" in str(as_user(OUTSIDER, publish, tiny))
    many = {str(number): np.zeros(1) for number in range(513)}
    assert "512 published fields" in str(as_user(VIEWER, publish, many))
    assert loaders() == (100, "")


# ---- Reloading ----


def test_a_reload_changes_who_may_open_and_drops_nobody(site):
    loader = gpufeed.open("open", device="cpu").loader(5, shuffle=False, prefetch=1)
    site.reload(groups=AUDIO)
    assert (as_user(OUTSIDER, count, "closed"), is_refused(MEMBER, "closed")) == (1, True)
    site.reload("rots: []", groups=VISION)
    assert "config:7: rots" in site.daemon.log()
    assert (as_user(OUTSIDER, count, "closed"), is_refused(MEMBER, "closed")) == (1, True)
    assert_same(epoch(loader, "data"), ROWS)
    assert loader.stats()["reconnections"] == 0


def test_a_dataset_is_preloaded(site, device):
    where = "true" if device == "cpu" else "[0]"
    site.reload(f"  - {{name: early, path: {site.public}/mine, preload: {where}}}")
    wait_until(lambda: "preloaded early" in site.daemon.log(), "it is loaded")
    before = site.daemon.dataset("early")
    assert before["host_bytes" if device == "cpu" else "device_bytes"] > 0
    assert len(list(gpufeed.open("early", device=device).loader(1))) == 1
    assert site.daemon.dataset("early")["bytes_read"] == before["bytes_read"]


# ---- From a container ----

CONTAINED = """
    import gpufeed, os, subprocess, sys
    folder, device = sys.argv[1:]
    socket = os.open(f"{folder}/socket", os.O_PATH)
    subprocess.check_call(["mount", "-t", "tmpfs", "none", folder])
    open(f"{folder}/only", "w").close()
    source = f"/proc/self/fd/{socket}"
    subprocess.check_call(["mount", "-c", "--bind", source, f"{folder}/only"], pass_fds=[socket])
    os.environ["GPUFEED_SOCKET"] = f"{folder}/only"
    os.setgroups([])
    os.setgid(62003)
    os.setuid(62003)
    loader = gpufeed.open("open", device=device).loader(30)
    print(os.listdir(folder), sum(int(batch["data"].numpy().sum()) for batch in loader))
"""


def test_a_container_needs_only_the_socket(site, device):
    unshare = ["unshare", "--mount", "--pid", "--ipc", "--net", "--fork", "--mount-proc"]
    if subprocess.run([*unshare, "true"]).returncode:
        pytest.skip("namespaces cannot be made here")
    code = "if True:" + CONTAINED
    output = subprocess.check_output([*unshare, sys.executable, "-c", code, site.folder, device])
    assert output.decode().strip() == f"['only'] {ROWS.sum()}"
