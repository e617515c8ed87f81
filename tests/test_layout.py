"""The layout that docs/contributing.md describes."""

import ast
import collections
import pathlib

import jaxllq

PACKAGE = pathlib.Path(jaxllq.__file__).parent
LAYERS = [
    {"families", "kernels", "basis"},
    {"solver"},
    {"inputs"},
    {"binning", "isotonic"},
    {"local"},
    {"smoothing"},
    {"models"},
    {"asymptotics", "replicate", "sklearn", "datasets", "plots"},
    {"__init__"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
TREES = {path.relative_to(PACKAGE): ast.parse(path.read_text()) for path in PACKAGE.rglob("*.py")}


def imported(node, function=None):
    """Each part of the package that is imported, with the function that does it."""
    names = [alias.name for alias in node.names] if isinstance(node, ast.Import | ast.ImportFrom) else []
    if isinstance(node, ast.ImportFrom):
        assert not node.level, "imports are absolute"
        names = [f"{node.module}.{name}" for name in names]
    yield from ((name.split(".")[1], function) for name in names if name.startswith("jaxllq."))
    for child in ast.iter_child_nodes(node):
        yield from imported(child, node.name if isinstance(node, ast.FunctionDef) else function)


def test_each_part_imports_only_from_those_before_it():
    for path, tree in TREES.items():
        own = path.parts[0].removesuffix(".py")
        for part, function in imported(tree):
            drawing = part == "plots" and (function or "").startswith("plot")
            assert part == own or LEVEL[part] < LEVEL[own] or drawing, f"{path} imports {part}"


def test_no_two_files_or_types_share_a_name():
    files = [path.parent.name if path.stem == "__init__" else path.stem for path in TREES]
    types = [node.name for tree in TREES.values() for node in tree.body if isinstance(node, ast.ClassDef)]
    for names in (files, types):
        counts = collections.Counter(name.strip("_").removesuffix("s") for name in names)
        assert [name for name, count in counts.items() if count > 1] == []


def test_no_file_only_passes_names_on():
    for path, tree in TREES.items():
        defines = any(isinstance(node, ast.FunctionDef | ast.ClassDef) for node in tree.body)
        assert defines or not [*imported(tree)], path
