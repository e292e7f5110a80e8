"""One spleen, beside the authors' package and CellCharter: `python -m benchmarks.peers`.

Install the peers first: `pip install cellcharter==0.3.7` and `pip install --no-deps hrchy-cytocommunity==0.0.7`.
"""

import tempfile

import numpy as np
import pandas as pd
from helpers import real

import hrchy_sc as hs

from .measure import alone, seconds, show, warm_up

EPOCHS = 1500


def spleen():
    return real("spleen", "BALBc-1")


def ours(options):
    warm_up()
    copies = [spleen() for _ in range(3)]
    return seconds(lambda: hs.tl.hierarchy(copies.pop(), show_progress_bar=False, **options), repeats=3)


def authors():
    """Time the training alone, at the tutorial's settings. The difference of two short runs scales to a whole one."""
    import torch
    from hrchy_cytocommunity.models.HRCHYCytoCommunity import HRCHYCytoCommunityGrand
    from torch_geometric.data import Data

    hs.pp.build_graph(adata := spleen(), n_neighs=50)
    edges = np.array(adata.obsp["spatial_connectivities"].nonzero(), np.int64)
    graph = Data(torch.tensor(pd.get_dummies(adata.obs["cell_type"]).to_numpy("float32")), torch.tensor(edges))
    with tempfile.TemporaryDirectory() as folder:

        def train(epochs):
            model = HRCHYCytoCommunityGrand(graph, 7, 2, adata.obs.copy(), num_epoch=epochs, s=5, device="cpu")
            return seconds(lambda: model.train(folder))

        train(1)
        return (train(6) - train(1)) / 5 * EPOCHS


def cellcharter():
    import cellcharter as cc
    import squidpy as sq

    def run(adata):
        adata.obsm["types"] = pd.get_dummies(adata.obs["cell_type"]).to_numpy("float32")
        sq.gr.spatial_neighbors_delaunay(adata)
        cc.gr.remove_long_links(adata)
        cc.gr.aggregate_neighbors(adata, n_layers=3, use_rep="types")
        quiet = {"accelerator": "cpu", "enable_progress_bar": False, "logger": False}
        model = cc.tl.Cluster(7, covariance_regularization=1e-3, trainer_params=quiet)
        model.fit(adata, use_rep="X_cellcharter")
        model.predict(adata, use_rep="X_cellcharter")

    run(spleen()[:5000].copy())
    copies = [spleen() for _ in range(3)]
    return seconds(lambda: run(copies.pop()), repeats=3)


if __name__ == "__main__":
    given = {"n_cn": 7, "n_tc": 2}
    times = {
        "Default preset": alone(ours, given),
        "Default preset, numbers chosen": alone(ours, {}),
        "Paper preset": alone(ours, given | {"preset": "paper"}),
        "CellCharter": alone(cellcharter),
        "Authors' package": alone(authors),
    }
    table = pd.Series(times, name="Seconds").rename_axis("Method").to_frame()
    for peer in ("CellCharter", "Authors' package"):
        table[f"{peer} / this"] = times[peer] / table["Seconds"]
    show("One spleen", table, 1)
