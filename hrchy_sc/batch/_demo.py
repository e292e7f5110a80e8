"""`hrchy-sc demo`."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from hrchy_sc import datasets, pl, tl

from ._folder import staged

FILES = ("demo.h5ad", "demo.png")


def demo(out: Path) -> pd.DataFrame:
    """Fit a planted tissue, write it and its map, and return the scores against the truth."""
    with staged(out, FILES, [], overwrite=True) as (folder, _):
        adata = datasets.simulate(n_cells=15_000, n_samples=2, variation=0.2)
        tl.hierarchy(adata, library_key="sample")
        scores = tl.evaluate(adata, truth={"CN": "truth_CN", "TC": "truth_TC"})
        adata.write_h5ad(folder / FILES[0])
        figure = pl.hierarchy(adata).figure.figure
        figure.savefig(folder / FILES[1], dpi=200)
        plt.close(figure)
    return scores[["level", "n_structures", "ami", "macro_f1"]]
