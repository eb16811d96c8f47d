"""Fails if an include points up the layers, or if headers or Python modules form a circle.

Usage: layering.py [ROOT]
"""

import ast
import graphlib
import os
import re
import sys
from pathlib import Path

# From the top down, as in docs/architecture.md.
DAEMON = ["cli", "server", "feed", "cache", "formats", "codecs", "io", "device", "core"]
PUBLIC_HEADER = "client/include/gpufeed.h"

MAY_INCLUDE = {
    "base": set(),
    "proto": {"base"},
    "kernels": {"base"},
    "client": {"base", "proto"},
    **{
        f"daemon/{name}": {"base", "proto", "kernels", *(f"daemon/{low}" for low in DAEMON[below:])}
        for below, name in enumerate(DAEMON, 1)
    },
}
# The commands are clients of the daemon, through the same header as any other program.
MAY_INCLUDE["daemon/cli"].add(PUBLIC_HEADER)


def layer_of(path):
    parts = path.split("/")
    return "/".join(parts[:2]) if parts[0] == "daemon" else parts[0]


def includes_of(root, file):
    """The project's own files, found as the compiler finds them."""
    for name in re.findall(r'^\s*#\s*include\s*["<](.+?)[">]', file.read_text(), re.MULTILINE):
        places = [folder / name for folder in (file.parent, root, (root / PUBLIC_HEADER).parent)]
        if found := next(filter(Path.is_file, places), None):
            yield os.path.relpath(found, root)
        elif name.endswith(".pb-c.h"):
            yield name


def include_graph(root):
    return {
        str(file.relative_to(root)): set(includes_of(root, file))
        for top in ("base", "proto", "kernels", "client", "daemon")
        for file in sorted((root / top).rglob("*"))
        if file.suffix in (".c", ".h", ".cu", ".cuh")
    }


def upward_includes(graph):
    for file, headers in graph.items():
        layer = layer_of(file)
        if layer not in MAY_INCLUDE:
            yield f"{file} is in no layer; add its folder to tests/layering.py"
            continue
        allowed = {layer, *MAY_INCLUDE[layer]}
        for header in sorted(headers):
            if header not in allowed and layer_of(header) not in allowed:
                yield f"{file} includes {header}, which is not below {layer}/"


def imports_of(node, package, modules):
    """All that may run, in functions too. What is imported only for annotations is left out."""
    children = ast.iter_child_nodes(node)
    match node:
        case ast.If(test=ast.Name(id="TYPE_CHECKING") | ast.Attribute(attr="TYPE_CHECKING")):
            children = node.orelse
        case ast.Import():
            yield from (alias.name for alias in node.names)
        case ast.ImportFrom():
            start = package[: len(package) + 1 - node.level] if node.level else ()
            source = ".".join(filter(None, [*start, node.module]))
            for alias in node.names:
                yield f"{source}.{alias.name}" if f"{source}.{alias.name}" in modules else source
        case ast.Call(func=ast.Attribute(attr="import_module"), args=[ast.Constant(value=name)]):
            yield name
    for child in children:
        yield from imports_of(child, package, modules)


def import_graph(folder):
    files = {
        ".".join(file.relative_to(folder).with_suffix("").parts).removesuffix(".__init__"): file
        for file in sorted(folder.rglob("*"))
        if file.suffix in (".py", ".pyi")
    }
    graph = {}
    for name, file in files.items():
        package = file.parent.relative_to(folder).parts
        graph[name] = set(imports_of(ast.parse(file.read_text()), package, files))
    return graph


def circles(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        yield "a circle: " + " -> ".join(reversed(error.args[1]))


def faults(root):
    includes = include_graph(root)
    imports = import_graph(root / "client/python")
    return [*upward_includes(includes), *circles(includes), *circles(imports)]


if __name__ == "__main__":
    found = faults(Path(sys.argv[1]) if sys.argv[1:] else Path(__file__).resolve().parents[1])
    sys.exit("\n".join(found) or None)
