"""The docs' code runs, their reference is true and their links lead somewhere.

A block may use the files and names of stand_ins.py, and what earlier blocks of its page define for
the same framework.
"""

import re
import subprocess

import numpy as np
import pytest

import gpufeed
import manual
from keras_cases.launch import run_cases
from stand_ins import Names, make_files
from support import PROGRAM

ERRORS = [name for name in gpufeed.__all__ if name.endswith("Error")]


@pytest.mark.parametrize(
    ("framework", "needs"),
    [("torch", ["keras", "lightning", "scikeras"]), ("tensorflow", []), ("jax", [])],
    ids=["torch", "tensorflow", "jax"],
)
def test_python_blocks(framework, needs):
    assert manual.python_blocks(framework)
    run_cases("cases_docs.py", framework, "cpu", needs=["joblib", *needs])


@pytest.mark.real_gpu
@pytest.mark.parametrize("block", manual.python_blocks("gpu"), ids=str)
def test_a_python_block_that_needs_a_gpu(block, tmp_path, monkeypatch):
    pytest.importorskip("cupy")
    make_files(tmp_path)
    monkeypatch.chdir(tmp_path)
    exec(block.compiled(), Names())


@pytest.mark.parametrize("block", manual.python_blocks(None), ids=str)
def test_a_program_before_its_migration(block):
    block.compiled()
    pytest.skip(f"{block} has nothing of gpufeed's, so it is only compiled")


def test_yaml_blocks_are_configurations(tmp_path):
    blocks = [block for block in manual.BLOCKS if block.language == "yaml"]
    assert blocks
    for block in blocks:
        (tmp_path / "block.yaml").write_text(block.code)
        command = [PROGRAM, "serve", "--config", tmp_path / "block.yaml", "--check"]
        checked = subprocess.run(command, capture_output=True, text=True)
        assert checked.returncode == 0, f"{block}: {checked.stderr}"


def test_no_code_escapes_by_its_fence():
    python = re.compile(r"^\s*(import|from) gpufeed|\bgpufeed\.(open|publish)\(|\.loader\(", re.M)
    for block in manual.BLOCKS:
        assert not re.match(r"(?!python$|yaml$)(py|ya?ml)", block.language, re.I), str(block)
        assert block.language == "python" or not python.search(block.code), str(block)
    for page in manual.PAGES:
        assert "```" not in manual.prose(page), page.name
        indented = re.findall(r"^ {4}.*", manual.prose(page), re.M)
        assert not python.search("\n".join(indented)), page.name


@pytest.mark.parametrize("page", manual.PAGES, ids=lambda page: page.name)
def test_links_and_anchors(page):
    for link in manual.links(page):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in manual.anchors(target), link


def test_the_reference_of_the_package():
    manual.check_reference("gpufeed", gpufeed, set(gpufeed.__all__) - set(ERRORS))
    guide = manual.prose(manual.ROOT / "docs/guide.md")
    assert [name for name in ERRORS if not re.search(rf"`(gpufeed\.)?{name}`", guide)] == []


def test_the_reference_of_each_type(publish):
    dataset = publish({"x": np.arange(4)}, device="cpu")
    loader = dataset.loader(2)
    batch = loader.peek()
    owners = {
        "ds": dataset,
        "field": dataset["x"],
        "loader": loader,
        "batch": batch,
        "array": batch["x"],
    }
    for prefix, owner in owners.items():
        inherited = dir(dict) if owner is batch else ()
        public = [name for name in dir(owner) if not name.startswith("_") and name not in inherited]
        manual.check_reference(prefix, owner, public)
    adapters = {"gpufeed.keras", "gpufeed.sklearn", "gpufeed.tensorflow"}
    prefixes = {name.rpartition(".")[0] for name, _ in manual.reference()}
    assert prefixes == {"gpufeed", *owners, *adapters}
