from pathlib import Path

import anndata as ad
import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import assert_same, assert_valid, fit, refused, slots, small

import hrchy_sc as hs

AWKWARD = ["F4/80(+) mphs", "CD4+ T", "Müller", "$x^$", "=1+1", "None", "_hidden", "<b>", "a,b", "100%"]


def every_tool(adata):
    hs.tl.evaluate(adata, truth="truth_CN")
    hs.tl.enrichment(adata)
    hs.tl.stratify(adata, split={"group1": "CN2"})
    hs.tl.survival(adata, time_key="months", event_key="died", covariates="arm")
    hs.tl.differential_abundance(adata, condition_key="arm")
    hs.tl.components(adata)
    hs.tl.contacts(adata)
    hs.tl.markers(adata)
    hs.tl.support(adata, n_runs=1, show_progress_bar=False)
    hs.tl.border_distance(adata, "TC1")


def every_plot(adata):
    for name in sorted(set(hs.pl.__all__) - {"align", "explore", "stability"}):
        getattr(hs.pl, name)(adata).figure.draw_without_rendering()
        plt.close("all")


@pytest.mark.parametrize("kind", ["h5ad", "zarr"])
def test_round_trip_is_lossless_and_everything_works_after_it(cohort, kind, tmp_path):
    cohort.obs["cell_type"] = cohort.obs["cell_type"].cat.rename_categories(AWKWARD)
    cohort.obs["arm"] = cohort.obs["arm"].map({"control": "$a^$", "treated": "b/c"})
    every_tool(fit(cohort))
    getattr(cohort, f"write_{kind}")(path := tmp_path / f"a.{kind}")
    loaded = getattr(ad, f"read_{kind}")(path)
    assert_same(slots(cohort), slots(loaded))
    assert set(loaded.uns["hierarchy"]["cell_types"]) == set(AWKWARD)
    assert list(hs.tl.predict(loaded, path, copy=True).obs["CN"]) == list(cohort.obs["CN"])
    every_plot(loaded)

    part = loaded[loaded.obs["CN"] != "CN1"].copy()
    assert list(hs.get.tree(part)["color"]) == list(hs.get.tree(cohort).query("structure != 'CN1'")["color"])
    every_tool(part)
    every_plot(part)


def test_a_result_without_structure_can_be_saved(tmp_path):
    adata = fit(small(), n_cn=1, n_tc=1)
    adata.write_h5ad(tmp_path / "one.h5ad")
    assert set(hs.tl.predict(small(), tmp_path / "one.h5ad", copy=True).obs["CN"]) == {"CN1"}


@pytest.mark.parametrize("path", sorted((Path(__file__).parent / "saved").glob("*.h5ad")), ids=lambda path: path.name)
def test_results_of_released_formats_open_plot_and_predict(path):
    saved = ad.read_h5ad(path)
    assert_valid(saved)
    assert sum(len(ax.collections[0].get_offsets()) for ax in hs.pl.hierarchy(saved, color="CN").axes) == saved.n_obs
    again = hs.tl.predict(saved, path, copy=True)
    assert list(again.obs["CN"]) == list(saved.obs["CN"])
    np.testing.assert_allclose(again.obsm["CN_soft"], saved.obsm["CN_soft"], atol=0.01)


def test_a_later_format_is_refused(fitted):
    fitted.uns["hierarchy"]["format"] = 99
    with refused(fitted, "upgrade"):
        hs.get.tree(fitted)


def test_a_view_gets_its_own_table_and_other_slots_are_left_alone(fitted):
    hs.tl.enrichment(fitted)
    hs.tl.enrichment(view := fitted[:700])
    assert [data.uns["CN_enrichment"]["n_cells"].sum() for data in (view, fitted)] == [700, 1500]
    fitted.obs["border_distance"] = 1.0
    with refused(fitted, "would be lost"):
        hs.tl.border_distance(fitted, "TC1")
