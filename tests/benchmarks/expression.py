"""Fits on expression: `python -m benchmarks.expression accuracy`, `peers` or `scale`.

For `peers`, install them first: `pip install cellcharter==0.3.7 pybanksy==1.3.5`.
"""

import contextlib
import io
import logging
import sys

import anndata as ad
import numpy as np
import pandas as pd
from helpers import DATA, QUIET, ari
from scipy import sparse
from sklearn.metrics import adjusted_mutual_info_score

import hrchy_sc as hs

from .measure import alone, cost, seconds, show

N_CN = 9


def scores(adata, **options):
    options = options or {"use_rep": "X" if adata.n_vars else "X_pca"}
    n_cn = adata.obs["truth_fine"].nunique()
    found = hs.tl.hierarchy(adata, n_cn=n_cn, n_tc=2, library_key="sample", copy=True, **options, **QUIET)
    known = found.obs.dropna(subset="truth_fine")
    return adjusted_mutual_info_score(known["truth_fine"], known["CN"]), ari(known["truth_fine"], known["CN"])


def with_batch_effect(adata):
    """Halve the first section's depth, and halve or double a fifth of its genes."""
    rng = np.random.default_rng(0)
    counts, first = adata.X.toarray(), (adata.obs["sample"] == adata.obs["sample"].iloc[0]).to_numpy()
    factor = np.where(rng.random(adata.n_vars) < 0.2, rng.choice([0.5, 2], adata.n_vars), 1)
    counts[first] = rng.binomial((counts[first] * np.maximum(factor, 1)).astype(int), 0.5 * np.minimum(factor, 1))
    return ad.AnnData(sparse.csr_matrix(counts), adata.obs, adata.var, obsm=dict(adata.obsm))


def accuracy():
    rows = {}
    for path in sorted((DATA / "expression").glob("*.h5ad")):
        whole = ad.read_h5ad(path)
        sections = [whole[whole.obs["sample"] == name].copy() for name in whole.obs["sample"].unique()]
        row = rows[path.stem] = dict(zip(["AMI", "ARI"], np.mean(list(map(scores, sections)), axis=0), strict=True))
        if len(sections) > 1:
            row["Joint AMI"], row["Joint ARI"] = scores(whole)
            row["Joint, with a batch effect"] = scores(with_batch_effect(whole))[0]
        if "cell_type" in whole.obs:
            for name, options in {"Types": {}, "Both": {"use_rep": "X"}}.items():
                row[name] = np.mean([scores(section, cell_type_key="cell_type", **options)[0] for section in sections])
    table = pd.DataFrame(rows).T.rename_axis("Tissue")
    table.loc["**mean**"] = table.mean()
    show("From expression", table)


def tissue(n_cells=100_000, n_genes=300):
    return hs.datasets.simulate(n_cells=n_cells, n_genes=n_genes, n_cn=N_CN, n_tc=3)


def ours(adata):
    hs.tl.hierarchy(adata, use_rep="X", n_cn=N_CN, n_tc=3, **QUIET)
    return adata.obs["CN"]


def scanpy_pca(adata, scale=False):
    import scanpy as sc

    sc.pp.normalize_total(adata)
    sc.pp.log1p(adata)
    if scale:
        sc.pp.scale(adata, max_value=10)
    sc.pp.pca(adata, 20 if scale else 50)


def cellcharter(adata):
    import cellcharter as cc
    import squidpy as sq

    scanpy_pca(adata, scale=True)
    sq.gr.spatial_neighbors_delaunay(adata)
    cc.gr.remove_long_links(adata)
    cc.gr.aggregate_neighbors(adata, n_layers=3, use_rep="X_pca")
    model = cc.tl.Cluster(N_CN, trainer_params={"accelerator": "cpu", "enable_progress_bar": False, "logger": False})
    model.fit(adata, use_rep="X_cellcharter")
    return model.predict(adata, use_rep="X_cellcharter")


def banksy(adata):
    """Its domain mode, with one Leiden run and no UMAP."""
    import scanpy as sc
    from banksy.cluster_methods import run_Leiden_partition
    from banksy.embed_banksy import generate_banksy_matrix
    from banksy.initialize_banksy import initialize_banksy
    from banksy_utils.umap_pca import pca_umap

    sc.pp.normalize_total(adata)
    adata.obs[["x", "y"]] = adata.obsm["spatial"]
    plots = dict.fromkeys(["plt_edge_hist", "plt_nbr_weights", "plt_agf_angles", "plt_theta"], False)
    with contextlib.redirect_stdout(io.StringIO()):
        parts = initialize_banksy(adata, ("x", "y", "spatial"), 15, "scaled_gaussian", max_m=1, **plots)
        parts, _ = generate_banksy_matrix(adata, parts, [0.8], max_m=1)
        pca_umap(parts, pca_dims=[20], add_umap=False, plt_remaining_var=False)
        results, _ = run_Leiden_partition(parts, [0.3], num_nn=50, num_iterations=-1, match_labels=False)
    return results["labels"].iloc[0].dense


def timed(method):
    logging.disable(logging.WARNING)
    method(tissue(3000))
    adata, labels = tissue(), []
    taken = seconds(lambda: labels.append(method(adata)))
    return taken, adjusted_mutual_info_score(adata.obs["truth_CN"], np.asarray(labels[0]))


def peers():
    methods = {"hrchy_sc": ours, "CellCharter": cellcharter, "BANKSY": banksy}
    table = pd.DataFrame({name: alone(timed, method) for name, method in methods.items()}, ["Seconds", "AMI"]).T
    table["Times ours"] = table["Seconds"] / table["Seconds"].iloc[0]
    show("100,000 cells, 300 genes", table.rename_axis("Method"), 2)


def large(method):
    logging.disable(logging.WARNING)
    method(tissue(3000))
    adata = tissue(1_000_000, 500)
    size = sum(array.nbytes for array in (adata.X.data, adata.X.indices, adata.X.indptr))
    taken, _, peak = cost(lambda: method(adata))
    return taken, peak / 1000, size / 1e9


def scale():
    rows = {"hrchy_sc": alone(large, ours), "scanpy's normalisation and PCA": alone(large, scanpy_pca)}
    table = pd.DataFrame(rows, ["Seconds", "Peak of the process, GB", "Matrix, GB"]).T
    show("1,000,000 cells, 500 genes", table.rename_axis("Method"), 2)


if __name__ == "__main__":
    logging.disable(logging.WARNING)
    {"accuracy": accuracy, "peers": peers, "scale": scale}[sys.argv[1]]()
