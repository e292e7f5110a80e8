import ast
import doctest
import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import hrchy_sc as hs

ROOT = Path(hs.__file__).parent
PUBLIC = {
    f"{module}.{name}": getattr(getattr(hs, module), name)
    for module in ("pp", "tl", "pl", "get", "io", "datasets", "batch")
    for name in getattr(hs, module).__all__
}
LAYERS = [
    ["_messages", "_version"],
    ["_geometry", "_stats"],
    ["_model"],
    ["_input"],
    ["_result"],
    ["pp", "tl", "get", "io"],
]
LAYERS += [["pl", "datasets"], ["batch"], ["cli"]]


@pytest.mark.parametrize("name", PUBLIC)
def test_options_are_keyword_only_and_documented(name):
    parameters = inspect.signature(PUBLIC[name]).parameters.values()
    positional = [p.name for p in parameters if p.default is not p.empty and p.kind is not p.KEYWORD_ONLY]
    assert positional == (["groups"] if name == "tl.regroup" else [])  # it takes either the groups or their number
    section = re.split(r"\n\n", inspect.getdoc(PUBLIC[name]).partition("Parameters\n----------\n")[2])[0]
    documented = {word for line in section.splitlines() if not line.startswith(" ") for word in line.split(", ")}
    assert documented == {p.name for p in parameters}


@pytest.mark.parametrize("name", PUBLIC)
def test_example_runs(name, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    example = doctest.DocTestParser().get_doctest(PUBLIC[name].__doc__, {"hs": hs, "np": np, "pd": pd}, name, None, 0)
    assert example.examples
    assert doctest.DocTestRunner().run(example).failed == 0


def test_imports_point_down():
    height = {name: i for i, layer in enumerate(LAYERS) for name in layer}
    for path in set(ROOT.rglob("*.py")) - {ROOT / "__init__.py"}:
        own = path.relative_to(ROOT).parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import) or (isinstance(node, ast.ImportFrom) and not node.level):
                for alias in node.names:
                    top, *rest = f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".")
                    if top == "hrchy_sc" and rest and rest[0] != own:
                        assert height[rest[0]] < height[own], path
                    assert height[own] > 2 or top not in {"anndata", "scanpy", "squidpy"}, path


def test_import_and_help_load_nothing_heavy():
    script = "import sys, hrchy_sc.cli; print(*{'numpy', 'anndata', 'torch'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout == "\n"
