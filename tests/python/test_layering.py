"""The check of the layers, which `./run test` makes of the project, finds each kind of fault."""

import subprocess
import sys
from pathlib import Path

import pytest

CHECK = Path(__file__).parents[1] / "layering.py"
PACKAGE = "client/python/gpufeed"
SOUND = {
    "base/size.h": "",
    "client/include/gpufeed.h": "",
    "daemon/cli/main.c": '#include <gpufeed.h>\n#include "daemon/feed/feed.h"',
    "daemon/feed/feed.h": '#include "daemon/cache/cache.h"',
    "daemon/cache/cache.h": '#include "base/size.h"',
    f"{PACKAGE}/__init__.py": "from gpufeed._high import High",
    f"{PACKAGE}/_high.py": "from gpufeed import _low",
    f"{PACKAGE}/_low.py": "if TYPE_CHECKING:\n    from gpufeed._high import High",
}


def check(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    done = subprocess.run([sys.executable, "-S", CHECK, root], capture_output=True, text=True)
    return done.returncode, done.stderr


def test_a_sound_tree_passes(tmp_path):
    assert check(tmp_path, SOUND) == (0, "")


@pytest.mark.parametrize(
    ("file", "text", "phrase"),
    [
        ("daemon/cache/table.c", '#include "daemon/feed/feed.h"', "not below daemon/cache/"),
        ("daemon/cache/table.c", '#include "../feed/feed.h"', "not below daemon/cache/"),
        ("daemon/feed/feed.c", "#include <gpufeed.h>", "not below daemon/feed/"),
        ("kernels/cuda/crop.cu", '#include "proto/gpufeed.pb-c.h"', "not below kernels/"),
        ("client/loader.c", '#include "daemon/cache/cache.h"', "not below client/"),
        ("daemon/other/other.c", "", "in no layer"),
        ("daemon/cache/cache.h", '#include "daemon/feed/feed.h"', "a circle: daemon/"),
        (f"{PACKAGE}/_low.py", "def late():\n    from ._high import High", "a circle: gpufeed."),
        (f"{PACKAGE}/_low.py", "importlib.import_module('gpufeed._high')", "a circle: gpufeed."),
        (f"{PACKAGE}/_low.py", "from gpufeed import High", "a circle: gpufeed"),
    ],
)
def test_a_fault_is_named(tmp_path, file, text, phrase):
    status, message = check(tmp_path, {**SOUND, file: text})
    assert status == 1
    assert phrase in message
