"""The README and the docs, as code blocks, links and anchors."""

import inspect
import re
import textwrap
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]

_FENCED = re.compile(r"^ *```(\S*)[^\n]*\n(.*?)^ *```$", re.MULTILINE | re.DOTALL)


class Block(NamedTuple):
    page: Path
    line: int
    language: str
    code: str

    def __str__(self):
        return f"{self.page.name}:{self.line}"

    def compiled(self):
        """With the page's line numbers. The docs' /data is a folder among the stand-ins."""
        code = self.code.replace('"/data/', '"data/')
        return compile("\n" * self.line + code, self.page, "exec")

    @property
    def runner(self):
        """The framework in whose process it runs, or "gpu", or None for another library's code."""
        if self.page.name == "migration.md" and "gpufeed" not in self.code:
            return None
        if re.search(r"\b(cupy|numba|pycuda)\.|=\"cupy\"|=\"cuda", self.code):
            return "gpu"
        named = re.search(r"(?:framework=\"|gpufeed\.|import )(tensorflow|jax)\b", self.code)
        return named[1] if named else "torch"


def _blocks(page):
    text = page.read_text()
    for match in _FENCED.finditer(text):
        line = text.count("\n", 0, match.start()) + 1
        yield Block(page, line, match[1], textwrap.dedent(match[2]))


BLOCKS = [block for page in PAGES for block in _blocks(page)]


def python_blocks(runner):
    return [block for block in BLOCKS if block.language == "python" and block.runner == runner]


def prose(page):
    return _FENCED.sub("", page.read_text())


def links(page):
    """The targets within the project."""
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if not re.match(r"\w+:", target)]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def reference():
    """What api.md's tables list in their first column, as (dotted name, signature or "")."""
    cells = re.findall(r"^\| (`.*?`) \|", prose(ROOT / "docs/api.md"), re.MULTILINE)
    return re.findall(r"`([\w.]+)([^`]*)`", " ".join(cells))


def _signature(function):
    """As the reference writes it: with no annotations, and with double quotes."""
    parameters = inspect.signature(function).parameters.values()
    bare = [parameter.replace(annotation=parameter.empty) for parameter in parameters]
    return str(inspect.Signature(bare)).replace("'", '"')


def check_reference(prefix, owner, public):
    """Under `prefix`, api.md lists just the public names, and functions with their signatures."""
    listed = {
        name.rpartition(".")[2]: signature
        for name, signature in reference()
        if name.rpartition(".")[0] == prefix
    }
    assert sorted(listed) == sorted(public), f"api.md differs in {set(listed) ^ set(public)}"
    for name, signature in listed.items():
        value = getattr(owner, name)
        if signature or inspect.isroutine(value):
            assert signature == _signature(value), f"{prefix}.{name}{_signature(value)}"
