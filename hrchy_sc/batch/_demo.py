"""`hrchy-sc demo`."""

from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd

from hrchy_sc import datasets, pl, tl

from ._folder import staged

_RESULT_FILE = "demo.h5ad"
_FIGURE_FILE = "demo.png"


def demo(out: Path) -> pd.DataFrame:
    """Fit a planted tissue, write it and its map, and return the scores against the truth."""
    with staged(out, [_RESULT_FILE, _FIGURE_FILE], inputs=[], overwrite=True, replace_run=False) as (folder, _):
        adata = datasets.simulate(n_cells=15_000, n_samples=2, variation=0.2)
        tl.hierarchy(adata, library_key="sample")
        scores = tl.evaluate(adata, truth={"CN": "truth_CN", "TC": "truth_TC"})
        adata.write_h5ad(folder / _RESULT_FILE)
        figure = pl.hierarchy(adata).figure.figure
        figure.savefig(folder / _FIGURE_FILE, dpi=200)
        plt.close(figure)
    return scores[["level", "n_structures", "ami", "macro_f1"]]
