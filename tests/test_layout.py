"""The shape of the source. import-linter holds the order of the folders."""

import ast
import subprocess
import sys
from graphlib import TopologicalSorter
from pathlib import Path

import grimp

PACKAGE = Path(__file__).resolve().parents[1] / "sinai_spans"


def test_importing_the_package_loads_no_reader_downloader_or_torch():
    code = "import sys, sinai_spans; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert "sinai_spans.detector" in loaded
    assert not loaded & {"sinai_spans.tables", "sinai_spans.corpus", "pyarrow", "huggingface_hub", "pooch", "torch"}


def test_no_modules_import_each_other_in_a_circle():
    graph = grimp.build_graph("sinai_spans", cache_dir=None, exclude_type_checking_imports=True)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    assert "sinai_spans.detector" in TopologicalSorter(imports).static_order()


def test_no_module_has_over_500_lines():
    assert not [path for path in PACKAGE.rglob("*.py") if path.read_text(encoding="utf-8").count("\n") > 500]


def packs_several_steps(node):
    """A walrus, or `a, b = x, y` that is not a swap."""
    if isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Tuple) and isinstance(node.value, ast.Tuple):
        return set(map(ast.unparse, node.targets[0].elts)) != set(map(ast.unparse, node.value.elts))
    return isinstance(node, ast.NamedExpr)


def test_each_line_is_one_step():
    trees = {path.relative_to(PACKAGE): ast.parse(path.read_text(encoding="utf-8")) for path in PACKAGE.rglob("*.py")}
    assert trees
    found = [f"{path}:{node.lineno}" for path in trees for node in ast.walk(trees[path]) if packs_several_steps(node)]
    assert not found
