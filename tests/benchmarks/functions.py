"""Time and memory of every public function and both commands: `python -m benchmarks.functions [CELLS SAMPLES]`."""

import sys
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import psutil

import hrchy_sc as hs

from .measure import alone, cost, show, warm_up

SIZES = [(100_000, 1), (1_000_000, 1), (1_000_000, 300)]
NUMBERS = {"n_cn": 9, "n_tc": 3, "show_progress_bar": False}
DOWNLOADS = {f"datasets.{name}" for name in ("spleen", "hypothalamus", "tnbc", "visium_breast", "osmfish")}


def calls(cells, samples, folder):
    """Yield each call's name and the call. A later one may need what an earlier one has stored."""

    def simulate(**options):
        size = {"n_cells": cells // samples, "n_samples": samples}
        return hs.datasets.simulate(**size, n_cn=9, n_tc=3, variation=0.3, rng=77, **options)

    def plot(name, data, **options):
        def draw():
            getattr(hs.pl, name)(data, **options).figure.savefig(folder / f"{name}.pdf", dpi=300)
            plt.close("all")

        return f"pl.{name}", draw

    yield "datasets.simulate", simulate
    adata, first = simulate(), {"sample": "sample1"}
    table = adata.obs[["sample", "cell_type"]].assign(x=adata.obsm["spatial"][:, 0], y=adata.obsm["spatial"][:, 1])
    csv = folder / "cells.csv"
    table.to_csv(csv, index=False)
    for name, part in table.groupby("sample", observed=True):
        part[["x", "y"]].to_csv(folder / f"{name}_Coordinates.txt", sep="\t", header=False, index=False)
        part["cell_type"].to_csv(folder / f"{name}_CellTypeLabel.txt", header=False, index=False)
    yield "io.read_cells", lambda: hs.io.read_cells(csv)
    yield "io.read_cytocommunity", lambda: hs.io.read_cytocommunity(folder)
    yield "pp.build_graph", lambda: hs.pp.build_graph(adata, library_key="sample")
    yield "tl.hierarchy, paper", lambda: hs.tl.hierarchy(adata, preset="paper", **NUMBERS)
    yield "tl.hierarchy, numbers chosen", lambda: hs.tl.hierarchy(adata, show_progress_bar=False)
    yield "tl.select_k", lambda: hs.tl.select_k(adata, n_runs=2, **NUMBERS)
    some = adata[adata.obs["sample"].cat.codes < 30].copy()  # each separate fit takes a second or two
    yield "tl.hierarchy, per sample", lambda: hs.tl.hierarchy(some, per_sample=True, **NUMBERS)
    yield "tl.align", lambda: hs.tl.align(some)
    yield plot("align", some)
    yield "tl.hierarchy", lambda: hs.tl.hierarchy(adata, **NUMBERS)
    yield "tl.predict", lambda: hs.tl.predict(adata, adata)
    yield "tl.rename", lambda: hs.tl.rename(adata, {"CN1": "core"})
    yield "tl.evaluate", lambda: hs.tl.evaluate(adata, truth="truth_CN")
    yield "tl.enrichment", lambda: hs.tl.enrichment(adata, per_sample=True)
    yield "tl.border_distance", lambda: hs.tl.border_distance(adata, "TC1")
    yield "tl.components", lambda: hs.tl.components(adata)
    yield "get.composition", lambda: hs.get.composition(adata)
    yield "tl.contacts", lambda: hs.tl.contacts(adata)
    yield "tl.support", lambda: hs.tl.support(adata, show_progress_bar=False)
    yield "get.features", lambda: hs.get.features(adata)
    yield "get.tree", lambda: hs.get.tree(adata)
    yield "io.write_geojson", lambda: hs.io.write_geojson(adata, folder / "a.geojson", **first)
    yield "io.to_shapes", lambda: hs.io.to_shapes(adata, **first)
    hs.io.write_geojson(adata, folder / "sample1.geojson", level="TC", **first)
    drawn = {"path": folder / "sample1.geojson", "library_key": "sample"}
    yield "io.read_regions", lambda: hs.io.read_regions(adata, **drawn)
    yield "io.write_xenium_groups", lambda: hs.io.write_xenium_groups(adata, folder / "groups.csv", **first)
    yield "pl.explore", lambda: hs.pl.explore(adata, save=folder / "map.html")
    regrouped = adata.copy()
    yield "tl.regroup", lambda: hs.tl.regroup(regrouped, n=2)
    yield "tl.hierarchy, guided", lambda: hs.tl.hierarchy(regrouped, guide="region", **NUMBERS | {"n_tc": None})
    counts = simulate(n_genes=100)
    yield "tl.hierarchy, 100 genes", lambda: hs.tl.hierarchy(counts, use_rep="X", library_key="sample", **NUMBERS)
    yield "tl.markers", lambda: hs.tl.markers(counts)
    yield "get.pseudobulk", lambda: hs.get.pseudobulk(counts)
    yield plot("markers", counts)

    # One section is dealt out among patients, so that their tools run at every size.
    patient = adata.obs["sample"].cat.codes.to_numpy() if samples > 1 else np.arange(adata.n_obs) % 20
    adata.obs = adata.obs.assign(patient=patient, arm=patient % 2, days=patient % 37 + 1, died=patient % 3 > 0)
    of = {"patient_key": "patient"}
    yield "tl.stratify", lambda: hs.tl.stratify(adata, **of)
    yield "tl.survival", lambda: hs.tl.survival(adata, time_key="days", event_key="died", **of)
    yield "tl.differential_abundance", lambda: hs.tl.differential_abundance(adata, condition_key="arm", **of)
    for name in sorted(set(hs.pl.__all__) - {"align", "explore", "markers"}):
        yield plot(name, adata, **({"model": "core"} if name == "survival" else {}))
    yield "batch.run", lambda: hs.batch.run([csv], folder / "run", **NUMBERS)
    reference = {"reference": folder / "run" / "cells.h5ad", "show_progress_bar": False}
    yield "batch.predict", lambda: hs.batch.predict([csv], folder / "predicted", **reference)


def measure(cells, samples):
    plt.switch_backend("Agg")
    warm_up()
    with tempfile.TemporaryDirectory() as folder:
        for _, call in calls(4000, 2, Path(folder)):
            call()
    rows = {}
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        for name, call in calls(cells, samples, folder):
            time, before, peak = cost(call)
            rows[name] = f"{time:.2f} s, {peak - before:.0f} MB"
            print(name, rows[name], file=sys.stderr)
        for command in (["run", "--n-cn", "9", "--n-tc", "3"], ["predict", "--reference", folder / "run/cells.h5ad"]):
            more = [folder / "cells.csv", "--out", folder / "shell", "--overwrite", "--quiet"]
            process = psutil.Popen([Path(sys.executable).with_name("hrchy-sc"), *command, *more], stdout=sys.stderr)
            time, _, peak = cost(process.wait, process)
            assert process.returncode == 0
            rows[f"hrchy-sc {command[0]}"] = f"{time:.1f} s, {peak:.0f} MB"
        rows["PDF of pl.hierarchy"] = f"{(folder / 'hierarchy.pdf').stat().st_size / 1e6:.1f} MB"
    modules = ("pp", "tl", "pl", "get", "io", "datasets", "batch")
    assert {f"{module}.{name}" for module in modules for name in getattr(hs, module).__all__} <= {*rows, *DOWNLOADS}
    return rows


if __name__ == "__main__":
    sizes = [tuple(map(int, sys.argv[1:]))] if sys.argv[1:] else SIZES
    table = pd.DataFrame({f"{cells:,} in {samples}": alone(measure, cells, samples) for cells, samples in sizes})
    show("Seconds and added memory, by cells and samples", table.rename_axis("Call"))
