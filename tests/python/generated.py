"""The protocol's messages for Python's protobuf."""

import importlib
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

PROTO = Path(__file__).parents[2] / "proto"


def import_messages(folder):
    """gpufeed_pb2, made in `folder` by protoc. Without protoc, it must be on PYTHONPATH."""
    pytest.importorskip("google.protobuf")
    if not shutil.which("protoc"):
        return pytest.importorskip("gpufeed_pb2", reason="no protoc, and no gpufeed_pb2")
    subprocess.run(["protoc", f"-I{PROTO}", f"--python_out={folder}", "gpufeed.proto"], check=True)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "path", [str(folder), *sys.path])
        return importlib.import_module("gpufeed_pb2")
