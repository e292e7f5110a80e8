"""Large tissues against squidpy's neighbour search, and start-up: `python -m benchmarks.scale [CELLS SAMPLES]`."""

import subprocess
import sys
from pathlib import Path

import pandas as pd

import hrchy_sc as hs

from .measure import alone, cost, seconds, show, warm_up

SIZES = [(473_000, 1), (5_000_000, 1), (10_000_000, 100)]


def tissue(cells, samples):
    warm_up(["default"])
    return hs.datasets.simulate(n_cells=cells // samples, n_samples=samples, n_cn=10, n_tc=3, rng=31)


def ours(cells, samples):
    adata = tissue(cells, samples)
    time, _, peak = cost(lambda: hs.tl.hierarchy(adata, n_cn=10, n_tc=3, library_key="sample", show_progress_bar=False))
    ami = hs.tl.evaluate(adata, truth={"CN": "truth_CN"})["ami"][0]
    return {"Fit with graph, s": time, "Peak of the process, GB": peak / 1000, "CN AMI": ami}


def search(cells, samples):
    import squidpy as sq

    adata = tissue(cells, samples)
    return seconds(lambda: sq.gr.spatial_neighbors_knn(adata, n_neighs=20, library_key="sample"))


def command(*words):
    return seconds(lambda: subprocess.run(words, check=True, capture_output=True), repeats=7)


if __name__ == "__main__":
    sizes = [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else SIZES
    start = {
        "import anndata": command(sys.executable, "-c", "import anndata"),
        "import anndata, hrchy_sc": command(sys.executable, "-c", "import anndata, hrchy_sc"),
        "hrchy-sc --help": command(Path(sys.executable).with_name("hrchy-sc"), "--help"),
    }
    show("Start-up", pd.Series(start, name="Seconds").rename_axis("Command").to_frame(), 2)
    rows = {size: alone(ours, *size) | {"squidpy's search, s": alone(search, *size)} for size in sizes}
    table = pd.DataFrame({f"{cells:,} in {samples}": row for (cells, samples), row in rows.items()}).T.rename_axis(
        "Cells in samples"
    )
    show("Large tissues", table.assign(Ratio=table["Fit with graph, s"] / table["squidpy's search, s"]), 2)
