"""Imports point one way. docs/architecture.md describes these layers."""

import ast
import graphlib
import importlib.util
from pathlib import Path

ROOT = Path(__file__).parents[1]
# Each part of the package imports only from those before it.
PARTS = ["_triton", "_torch", "_bitmask", "_vocabulary", "_quote", "_types", "_recipe", "_schema", "_block"]
PARTS += ["tools", "_grammar", "generation", "integrations", "_bulk", "ray", "cli", "__main__"]
# `Format.from_tokenizer` and its like stand on the class for users' sake, and load what derives formats.
UPWARD = {("maskwright.tools._format.format", "maskwright.tools._derive")}


def imports(path, package):
    """The modules that this file imports when it runs, at its top or in a function."""
    waiting = [ast.parse(path.read_text("utf-8"))]
    for node in waiting:
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = importlib.util.resolve_name("." * node.level + (node.module or ""), package)
            names = (f"{module}.{alias.name}" for alias in node.names)
            yield from (name if name in FILES or name == "maskwright._native" else module for name in names)
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            waiting += ast.iter_child_nodes(node)


FILES = {
    ".".join(path.relative_to(ROOT / "python").with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "python").rglob("*.py")
}
GRAPH = {
    name: set(imports(path, name if path.stem == "__init__" else name.rpartition(".")[0])) & FILES.keys()
    for name, path in FILES.items()
}
EDGES = [(one, other) for one, others in GRAPH.items() for other in others if "." in one and "." in other]


def part(module):
    return module.replace("integrations.ray", "ray").split(".")[1]


def test_each_part_imports_only_those_below_it():
    assert [(one, other) for one, other in EDGES if PARTS.index(part(one)) < PARTS.index(part(other))] == []


def test_no_modules_import_each_other_in_a_circle():
    graph = {
        name: {other for other in others if (name, other) not in UPWARD} for name, others in GRAPH.items()
    }
    assert len(list(graphlib.TopologicalSorter(graph).static_order())) == len(FILES)


def test_tools_has_one_door():
    doors = {other for one, other in EDGES if part(other) == "tools" != part(one)}
    assert doors == {"maskwright.tools", "maskwright.tools._adapters"}


def test_the_generation_layer_imports_no_host():
    found = {
        it.partition(".")[0]
        for name, path in FILES.items()
        if ".generation" in name
        for it in imports(path, name)
    }
    assert not found & {"torch", "transformers", "llama_cpp", "mlx", "mlx_lm", "vllm", "openai"}


def test_tests_and_benchmarks_do_not_import_each_other():
    for folder, others in [("tests", ["benches"]), ("benches", ["tests"]), ("support", ["tests", "benches"])]:
        own = {path.stem for path in (ROOT / folder).rglob("*.py")} if folder != "support" else set()
        theirs = {*others, *(path.stem for other in others for path in (ROOT / other).rglob("*.py"))} - own
        for path in (ROOT / folder).rglob("*.py"):
            assert not {name.partition(".")[0] for name in imports(path, folder)} & theirs, path
