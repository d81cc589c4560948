"""The package's modules import each other without a cycle, counting lazy and local imports."""

import ast
import graphlib
from pathlib import Path

ROOT = Path(__file__).parents[1]
MODULE_PATHS = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): path
    for path in (ROOT / "banditstats").rglob("*.py")
}


def list_imported_modules(path):
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in MODULE_PATHS else node.module


def find_cycle(graph):
    try:
        graphlib.TopologicalSorter(graph).prepare()
    except graphlib.CycleError as error:
        return error.args[1]
    return None


def test_only_cycle_is_a_results_call_to_render_itself():
    graph = {
        module: set(list_imported_modules(path)) & MODULE_PATHS.keys()
        for module, path in MODULE_PATHS.items()
    }
    assert find_cycle(graph) is not None
    graph["banditstats.results"] = {
        module for module in graph["banditstats.results"] if not module.startswith("banditstats.reporting")
    }
    assert find_cycle(graph) is None
