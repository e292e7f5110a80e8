"""The tutorials. pytest runs them when it is given this file, and `python tests/tutorials.py` saves their outputs."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

import nbformat
import pytest
from helpers import DATA, needs_data
from nbclient import NotebookClient

NOTEBOOKS = sorted((Path(__file__).parents[1] / "tutorials").glob("*.ipynb"))


def execute(path, folder):
    """Run a notebook in an empty folder, with the downloads already in the cache."""
    notebook = nbformat.read(path, as_version=4)
    cache = shutil.copytree(DATA / "upstream", Path(folder, "cache"))
    client = NotebookClient(notebook, timeout=600, record_timing=False, resources={"metadata": {"path": folder}})
    quiet = {"TQDM_DISABLE": "1", "PYTHONWARNINGS": "ignore"}
    return client.execute(env=os.environ | quiet | {"HRCHY_SC_DATA": str(cache)})


def figures(notebook):
    outputs = [output.get("data", {}) for cell in notebook.cells for output in cell.get("outputs", [])]
    return [data for data in outputs if "image/png" in data]


@needs_data
@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_tutorial_runs_and_draws_its_figures(path, tmp_path):
    assert len(figures(execute(path, str(tmp_path)))) == len(figures(nbformat.read(path, as_version=4))) > 0


if __name__ == "__main__":
    for path in map(Path, sys.argv[1:]) if sys.argv[1:] else NOTEBOOKS:
        with tempfile.TemporaryDirectory() as folder:
            nbformat.write(execute(path, folder), path)
