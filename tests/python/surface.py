"""What programs may rely on: Python's names, the command's flags and the C declarations.

As a program, it writes today's surface to a new file.
"""

import ast
import inspect
import json
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import gpufeed
from support import PACKAGED_PROGRAM

HEADER = Path(__file__).parents[2] / "client/include/gpufeed.h"
# The header's "Growth" lets these have more members, as it does those that begin with their size.
HANDED_OUT = {"gf_batch", "gf_dataset_info", "gf_field", "gf_loader_stats", "gf_progress"}


def output_of(*command):
    return subprocess.check_output(command, text=True)


# ---- Python ----


def is_public(name):
    return not name.startswith("_") or name.endswith("__")


def parameters_of(function):
    """As they are written in a definition, with no annotations."""
    words = []
    for parameter in inspect.signature(function).parameters.values():
        is_first_keyword = not any(word.startswith("*") for word in words)
        if parameter.kind is parameter.KEYWORD_ONLY and is_first_keyword:
            words.append("*")
        word = str(parameter.replace(annotation=parameter.empty))
        words.append(re.sub(r"<.* at 0x\w+>", "...", word))
    return words


def describe_class(name, kind):
    yield name, None
    if issubclass(kind, Exception):
        yield from ((f"{name} is a {base.__name__}", None) for base in kind.__mro__[1:-2])
        return
    for base in reversed(kind.__mro__):
        if not base.__module__.startswith("gpufeed"):
            if base is not object:
                yield f"{name} is a {base.__name__}", None
            continue
        for member in filter(is_public, inspect.get_annotations(base)):
            yield f"{name}.{member}", None
        for member in filter(is_public, vars(base)):
            if not hasattr(base, member):
                # It is there only to give advice.
                continue
            value = getattr(base, member)
            if not (inspect.isfunction(value) or inspect.ismethod(value)):
                if isinstance(value, property) or not member.startswith("_"):
                    yield f"{name}.{member}", None
            elif is_promised(kind, member):
                yield f"{name}.{member}", parameters_of(value)


def is_promised(kind, method):
    """Not what Python's release decides, nor how the package makes its own objects."""
    if method == "__init__":
        return kind.__module__ == "gpufeed.transforms"
    return method not in (
        "__del__",
        "__delattr__",
        "__dir__",
        "__getnewargs__",
        "__new__",
        "__replace__",
        "__setattr__",
    )


def describe_module(module):
    for short in module.__all__:
        name = f"{module.__name__}.{short}"
        value = getattr(module, short)
        if inspect.isclass(value):
            yield from describe_class(name, value)
        else:
            yield name, parameters_of(value) if callable(value) else None


def describe_definition(name, node, definitions):
    if isinstance(node, ast.FunctionDef):
        for argument in ast.walk(node.args):
            if isinstance(argument, ast.arg):
                argument.annotation = None
        yield name, ast.unparse(node.args).split(", ")
        return
    yield name, None
    for base in node.bases:
        if ast.unparse(base) in definitions:
            yield from describe_definition(name, definitions[base.id], definitions)
        else:
            yield f"{name} is a {ast.unparse(base).rpartition('.')[2]}", None
    for member in node.body:
        if isinstance(member, ast.FunctionDef) and is_public(member.name):
            yield from describe_definition(f"{name}.{member.name}", member, definitions)


def describe_adapter(adapter):
    """From its source, because importing its framework would take many seconds."""
    package = Path(gpufeed.__file__).parent
    files = [*package.glob(f"{adapter}.py"), *package.glob(f"{adapter}/*.py")]
    nodes = [node for file in files for node in ast.parse(file.read_text()).body]
    definitions = {node.name: node for node in nodes if hasattr(node, "name")}
    for node in nodes:
        if isinstance(node, ast.Assign) and ast.unparse(node.targets[0]) == "__all__":
            for name in ast.literal_eval(node.value):
                yield from describe_definition(
                    f"gpufeed.{adapter}.{name}", definitions[name], definitions
                )


def python_names():
    """For each name its parameters, or None if it is not a function."""
    names = dict([*describe_module(gpufeed), *describe_module(gpufeed.transforms)])
    for adapter in ("keras", "sklearn", "tensorflow"):
        names.update(describe_adapter(adapter))
    return names


def takes_the_same_calls(old, new):
    """Parameters keep their names, places and defaults, and any that are added are optional."""

    def keeps(word, other):
        return other == word or ("=" not in word and other.startswith(f"{word}="))

    if old is None or new is None:
        return old == new
    placed = next((place for place, word in enumerate(old) if word.startswith("*")), len(old))
    return (
        all(map(keeps, old[:placed], new))
        and all(word == "*" or any(keeps(word, other) for other in new) for word in old)
        and all(word in old or "=" in word or word.startswith("*") for word in new)
    )


# ---- The command ----


def command_flags():
    """A flag that takes a value ends in "="."""
    found = []
    for command in re.findall(r"^  (\w+)", output_of(PACKAGED_PROGRAM, "--help"), re.MULTILINE):
        text = output_of(PACKAGED_PROGRAM, command, "--help")
        for flag, value in re.findall(r"^  (--\S+)( [A-Z=]+ )?", text, re.MULTILINE):
            found.append(f"{command} {flag}{'=' if value else ''}")
    return found


# ---- C ----


def c_declarations():
    """Functions, constants and members, these by their places. test_installed.sh holds the
    library's exports to the header."""
    with tempfile.NamedTemporaryFile("r") as listing:
        output_of("gcc", "-fsyntax-only", "-aux-info", listing.name, "-xc", HEADER)
        found = re.findall(r"extern (.*\bgf_\w+ \(.*);", listing.read())
    text = re.sub(r"/\*.*?\*/", "", HEADER.read_text(), flags=re.DOTALL)
    found += re.findall(r"#define GF_.*\S|GF_\w+ = \w+", text)
    for name, body in re.findall(r"struct (gf_\w+) \{(.*?)\}", text, re.DOTALL):
        members = [" ".join(member.split()) for member in body.split(";")[:-1]]
        found += [f"{name}[{place}]: {member}" for place, member in enumerate(members)]
        if name not in HANDED_OUT and members[0] != "size_t size":
            found.append(f"{name} has {len(members)} members")
    return found


def write_surface(path):
    python = [f"{json.dumps(name)}: {json.dumps(words)}" for name, words in python_names().items()]
    with open(path, "x") as file:
        print('{\n"python": {\n' + ",\n".join(python) + "\n},", file=file)
        print(f'"command": {json.dumps(command_flags(), indent=0)},', file=file)
        print(f'"c": {json.dumps(c_declarations(), indent=0)}\n}}', file=file)


if __name__ == "__main__":
    write_surface(sys.argv[1])
