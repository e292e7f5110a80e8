"""Beside k-means on neighbourhoods, on real tissue: `python -m benchmarks.recipe [fit]`."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from helpers import DATA, QUIET
from scipy.spatial import KDTree
from sklearn.cluster import MiniBatchKMeans

import hrchy_sc as hs
from hrchy_sc._input.build import from_table

from .measure import seconds, show, warm_up

ROUNDS = 3


def spleen(n_cells):
    """Copies of one spleen side by side, or a corner of it."""
    cells = pd.read_csv(DATA / "tissues" / "spleen.csv.gz", usecols=["sample", "x", "y", "cell_type"])
    cells = cells[cells["sample"] == "BALBc-1"]
    xy = cells[["x", "y"]].to_numpy()
    if n_cells < len(cells):
        from_corner = (xy - xy.min(axis=0)).max(axis=1)
        return cells.iloc[np.sort(np.argsort(from_corner)[:n_cells])]
    width, height = np.ptp(xy, axis=0) + 20
    copies = range(int(np.ceil(n_cells / len(cells))))
    tiles = [cells.assign(x=cells["x"] + i % 4 * width, y=cells["y"] + i // 4 * height) for i in copies]
    return pd.concat(tiles).head(n_cells)


def imc(copies):
    cells = pd.read_csv(DATA / "cohorts" / "breast_imc.csv.gz")
    return pd.concat([cells.assign(sample=cells["sample"] + f"-{i}") for i in range(copies)])


TISSUES = {
    "Spleen, 1,000 cells": (lambda: spleen(1000), 7),
    "Spleen, 250,000 cells": (lambda: spleen(250_000), 7),
    "Spleen, 1,000,000 cells": (lambda: spleen(1_000_000), 7),
    "IMC, 286,000 cells in 100 images": (lambda: imc(1), 12),
    "IMC, 858,000 cells in 300 images": (lambda: imc(3), 12),
}


def recipe(cells, n_cn):
    """The composition of each cell's 20 neighbours, and mini-batch k-means with three starts."""
    codes, xy = pd.factorize(cells["cell_type"])[0], cells[["x", "y"]].to_numpy(float)
    count = codes.max() + 1
    composition = np.empty((len(cells), count), np.float32)
    for rows in cells.groupby("sample").indices.values():
        nearest = KDTree(xy[rows]).query(xy[rows], 20, workers=-1)[1]
        entries = np.arange(len(rows))[:, None] * count + codes[rows][nearest]
        composition[rows] = np.bincount(entries.ravel(), minlength=len(rows) * count).reshape(-1, count) / 20
    return MiniBatchKMeans(n_cn, n_init=3, random_state=0).fit_predict(composition)


def fit(cells, n_cn, device="cpu"):
    """The seconds of a fit with its graph, and the labels."""
    adata = from_table(cells[["sample", "cell_type"]], cells[["x", "y"]].to_numpy(float))
    taken = seconds(lambda: hs.tl.hierarchy(adata, n_cn=n_cn, n_tc=2, library_key="sample", device=device, **QUIET))
    return taken, adata.obs[["CN", "TC"]]


def run(cells, n_cn):
    """The seconds of `hrchy-sc run`, with its imports, and the MB of its h5ad file."""
    with tempfile.TemporaryDirectory() as folder:
        cells.to_csv(Path(folder, "cells.csv"), index=False)
        command = [Path(sys.executable).with_name("hrchy-sc"), "run", "cells.csv", "--n-cn", str(n_cn), "--n-tc", "2"]
        taken = seconds(lambda: subprocess.run([*command, "--out", "out"], cwd=folder, capture_output=True, check=True))
        return taken, Path(folder, "out", "cells.h5ad").stat().st_size / 1e6


def one_round(cells, n_cn, with_run):
    row = {"Recipe, s": seconds(lambda: recipe(cells, n_cn)), "Fit, s": fit(cells, n_cn)[0]}
    if with_run:
        row["Run, s"], row["h5ad, MB"] = run(cells, n_cn)
    return row


def compare(make, n_cn, with_run):
    """The medians of some rounds. The methods take turns, so that a slow spell of the machine meets all of them."""
    cells = make()
    row = pd.DataFrame([one_round(cells, n_cn, with_run) for _ in range(ROUNDS)]).median()
    row["Fit / recipe"] = row["Fit, s"] / row["Recipe, s"]
    if with_run:
        row["Run / recipe"] = row["Run, s"] / row["Recipe, s"]
    return row


if __name__ == "__main__":
    warm_up(["default"])
    rows = {name: compare(*case, with_run="fit" not in sys.argv) for name, case in TISSUES.items()}
    show("Beside the recipe", pd.DataFrame(rows).T.rename_axis("Tissue"), 2)
