"""A long CSV file is split as its head suggests, on a thread, and that changes no outcome."""

import contextlib
import gc
import gzip
import os
import threading

import pyarrow as pa
import pytest

import gpufeed
from gpufeed._tables import splitting, text
from support import run_python, wait_until, zipped
from tabular import contents

LONG = "id,name,price\n" + "".join(f"{row},n{row % 7},{row}.25\n" for row in range(2000))
LONG_FILES = {
    "plain": (LONG, 1),
    "titled": ("# made today\r\n" + LONG.replace("\n", "\r\n"), 1),
    "decimal commas": (LONG.replace(",", ";").replace(".", ","), 1),
    "quoted": (LONG.replace("n3", '"n,3"') + '5,"two\nlines",1.5\n', 1),
    "late accent": (LONG + "5,Zoë,1.5\n", 1),
    "late quote": (LONG + '5,"two\nlines",1.5\n', 2),
    "late stray quote": (LONG + '5,"open,1.5\n6,b,2.5\n', None),
    "late zero": (LONG + "5,a\0b,1.5\n", None),
    "late Latin-1": (LONG.encode() + b"5,Zo\xeb,1.5\n", None),
    "late text": (LONG + "5,a,much\n", None),
    "late misfit": (LONG + "5,a,1.5,7\n", None),
    "total": (LONG + "Total,,9.5\n", None),
    "gzipped": (gzip.compress(LONG.encode()), 1),
    "zipped": (zipped({"long.csv": LONG.replace("n3", "PK\5\6" + "\1\0\0\0" * 4, 1)}), None),
    "marked": ("\ufeff" + LONG, 1),
    "UTF-16": (LONG.encode("utf-16-le"), 1),
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr(text, "HEAD_BYTES", 1000)
    (tmp_path / "long.csv").write_text(LONG)
    return tmp_path / "long.csv"


@pytest.mark.parametrize("kind", LONG_FILES)
def test_it_gives_what_a_short_file_would(tmp_path, monkeypatch, kind):
    content, expected_splits = LONG_FILES[kind]
    path = tmp_path / "long.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())

    def outcome():
        try:
            return contents(path)
        except gpufeed.DataError as error:
            return str(error)

    expected = outcome()
    sources = []
    split = splitting.pyarrow.csv.read_csv

    def counted(source, *options):
        sources.append(source)
        return split(source, *options)

    monkeypatch.setattr(splitting.pyarrow.csv, "read_csv", counted)
    monkeypatch.setattr(text, "HEAD_BYTES", 1000)
    assert outcome() == expected
    is_ahead = any(isinstance(source, pa.NativeFile) for source in sources)
    assert is_ahead == (kind not in ("gzipped", "zipped", "marked", "UTF-16"))
    assert expected_splits in (None, len(sources))


def test_it_is_read_when_no_thread_can_start(path, monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    expected = contents(path)
    monkeypatch.setattr(threading.Thread, "start", refuse)
    assert contents(path) == expected


def test_it_is_read_after_the_main_thread_has_returned(path):
    code = """
import sys, threading, gpufeed, pandas
from gpufeed._tables import text
text.HEAD_BYTES = 1000
def train():
    threading.main_thread().join()
    print(len(gpufeed.open(sys.argv[1])))
threading.Thread(target=train).start()
"""
    assert run_python(code, path).strip() == "2000"


def test_a_refusal_leaves_nothing_to_the_collector(path):
    def is_open():
        return any(
            os.path.realpath(entry) == str(path.resolve()) for entry in os.scandir("/proc/self/fd")
        )

    path.write_bytes(LONG_FILES["late Latin-1"][0])
    threads = threading.active_count()
    gc.disable()
    try:
        with contextlib.suppress(gpufeed.DataError):
            contents(path)
            pytest.fail("it is not UTF-8")
        assert threading.active_count() == threads
        wait_until(lambda: not is_open(), "the file is closed", seconds=10)
    finally:
        gc.enable()


def test_rows_that_come_after_the_split_began_are_not_lost(path, monkeypatch):
    def grown(*arguments):
        path.write_text(LONG + "2000,last,1.5\n")
        return text.read_text(*arguments)

    monkeypatch.setattr(splitting, "read_text", grown)
    assert contents(path)["id"] == ("int64", list(range(2001)))


@pytest.mark.parametrize(
    "bad", [b"\xeb", b"\xc0\xaf", b"\xed\xa0\x80", b"\xf4\x90\x80\x80", b"\xe2\x82"]
)
def test_what_python_would_not_decode_is_not_utf8(path, bad):
    path.write_bytes(LONG.encode() + b"5,a," + bad)
    with pytest.raises(gpufeed.DataError, match=r"line 2002: .* is not utf-8"):
        contents(path)
