import anndata as ad
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import QUIET, ari, fit, labelled, refused, small
from matplotlib.colors import to_rgba_array
from planted import gradient, unrelated_niches
from scipy import stats
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab

import hrchy_sc as hs
from hrchy_sc._result.colors import nested_colors


def lattice(side, step=1.0):
    return (np.indices((side, side)).reshape(2, -1).T + 0.5) * step


def test_contacts_of_stripes():
    """Stripes of 10, 20 and 30 columns, 120 long: two borders, where sizes would give 2/11, 3/11 and 6/11 of them."""
    xy = lattice(60, 2)
    cn = np.array(list("abc"))[np.digitize(xy[:, 0], [20, 60])]
    adata = labelled(cn, np.where(cn == "c", "Y", "X"), xy)
    table = hs.tl.contacts(adata).set_index(["structure", "other"]).loc[[("a", "b"), ("a", "c"), ("b", "c")]]
    np.testing.assert_allclose(table["length"], [120, 0, 120], rtol=0.07)
    np.testing.assert_allclose(table["expected"] / table["length"].sum(), np.array([2, 3, 6]) / 11)
    np.testing.assert_allclose(table["log2_ratio"].iloc[[0, 2]], np.log2([11 / 4, 11 / 12]), atol=0.06)
    assert list(table["same_parent"]) == [True, False, False]
    assert list(table["share_of_border"]) == pytest.approx([1, 0, 0.5])
    assert hs.pl.contacts(adata).axes[0].images[0].get_array()[0, 1] == table["log2_ratio"].iloc[0]


def test_features_of_a_disc_in_a_ring():
    xy = lattice(100, 2)
    radius = np.hypot(*(xy - 100).T)
    cn = np.array(["core", "rim", "rest"])[np.digitize(radius, [40, 60])]
    kind = np.where((cn == "rim") & (np.arange(len(xy)) % 4 == 0), "T", np.where(radius < 20, "deep", "other"))
    adata = labelled(cn, np.where(cn == "rest", "stroma", "tumour"), xy, cell_type=kind)
    found = hs.get.features(adata).iloc[0]
    expected = {
        "tumour share": np.pi * 0.3**2,
        "core share of tumour": 4 / 9,
        "T frequency in rim": 1 / 4,
        "T density in rim": 1 / 16,
        "other density in stroma": 1 / 4,
        "tumour instances": 1,
        "tumour instance area": np.pi * 60**2,
        "rim instance area": np.pi * (60**2 - 40**2),
        "deep depth in tumour": 60 - 2 / 3 * 20,
    }
    np.testing.assert_allclose(found[list(expected)], list(expected.values()), rtol=0.04)
    np.testing.assert_allclose(found[["tumour roundness", "rim roundness"]], [1, 20 / 100], rtol=0.1)
    assert found["T frequency in core"] == 0
    assert np.isnan(found["T depth in stroma"])
    lengths = hs.tl.contacts(adata).query("structure == 'rim'").set_index("other")["length"]
    np.testing.assert_allclose(lengths[["core", "rest"]], [2 * np.pi * 40, 2 * np.pi * 60], rtol=0.08)

    hs.tl.border_distance(adata, ["core", "rim"])
    np.testing.assert_allclose(adata.obs["border_distance"], radius - 60, atol=1.5)


def patient(rng, effect=None):
    """Nests with a rim, in a stroma of two halves. An effect changes one thing, and leaves the shares as they are."""
    xy = lattice(40)
    centres = np.array([[20, 20]] if effect == "shapes" else [[10, 20], [30, 20]]) + rng.uniform(-1, 1, 2)
    distance = np.linalg.norm(xy[:, None] - centres, axis=2).min(axis=1) * np.sqrt(len(centres) / 2)
    inner, outer = rng.uniform(4.2, 5), rng.uniform(7.2, 8)
    cn = np.where(distance < inner, "core", np.where(distance < outer, "rim", "north"))
    cn = np.where((cn == "north") & (xy[:, 1] > rng.uniform(18, 22)), "south", cn)
    if effect == "contacts":  # the same cells of the nests, with the core turned to the south
        (nest,) = np.nonzero(distance < outer)
        cn[nest] = np.where(stats.rankdata(-xy[nest, 1], "ordinal") <= (cn == "core").sum(), "core", "rim")
    rate = rng.uniform(0.08, 0.12) + 0.25 * (effect == "types") * (cn == "rim")
    kind = np.where(rng.random(len(xy)) < rate, "CD8", rng.choice(["B", "other"], len(xy)))
    return pd.DataFrame({"x": xy[:, 0], "y": xy[:, 1], "cn": cn, "cell_type": kind})


def trial(effect, n=24):
    rng = np.random.default_rng(0)
    cells = pd.concat([patient(rng, effect if i >= n / 2 else None).assign(i=i) for i in range(n)])
    tc = np.where(cells["cn"].isin(["core", "rim"]), "tumour", "stroma")
    changed = cells["i"].to_numpy() >= n / 2
    months = (rng.uniform(20, 60, n) / np.where(np.arange(n) >= n / 2, 4, 1))[cells["i"]]
    obs = {"patient": cells["i"].astype(str).to_numpy(), "cell_type": cells["cell_type"].to_numpy()}
    obs |= {"arm": np.where(changed, "y", "x"), "months": months, "died": 1}
    return labelled(cells["cn"].to_numpy(), tc, cells[["x", "y"]].to_numpy(), "patient", **obs)


@pytest.mark.parametrize(
    ("effect", "place", "elsewhere"),
    [
        ("types", "CD8 frequency in rim", "in (?:core|north|south|stroma)|share|contact|instance|roundness"),
        ("shapes", "tumour instance area", "frequency|share"),
        ("contacts", "core contact with south", "frequency|share|^(?:tumour|stroma|north|south) (?!contact)"),
    ],
)
def test_an_effect_is_found_at_its_place_and_nowhere_else(effect, place, elsewhere):
    adata = trial(effect)
    table = hs.tl.differential_abundance(adata, condition_key="arm", features=["shares", "types", "contacts", "shapes"])
    tested = table.dropna(subset="p_value")
    np.testing.assert_allclose(tested["fdr"], stats.false_discovery_control(tested["p_value"]))
    hits = table["feature"][table["fdr"] < 0.01]
    assert place in set(hits)
    assert not hits.str.contains(elsewhere).any()
    assert len(hs.pl.differential_abundance(adata).axes) == 12
    hs.tl.stratify(adata, features=[place])
    assert ari(adata.obs["patient_group"], adata.obs["arm"]) == 1


def test_nest_size_predicts_survival_and_the_plots_show_it():
    adata = trial("shapes")
    table = hs.tl.survival(adata, time_key="months", event_key="died", features="shapes", level="TC").set_index("model")
    assert table.loc["tumour instance area", "fdr"] < 0.01
    assert table.loc["tumour instance area", "hazard_ratio"] > 1
    ax = hs.pl.survival(adata)
    assert table.loc[ax.get_title().split("\n")[0], "p_value"] == table["p_value"].min()
    assert len(ax.collections) == 2
    adata.uns["survival"]["table"].loc[0, ["ci_low", "ci_high"]] = 1e-30, 1e30
    low, high = hs.pl.forest(adata).get_xlim()
    assert 0.02 < low < high < 50


def test_what_a_patient_cannot_have_is_missing_and_left_out():
    adata = trial(None, n=12)
    adata = adata[~(adata.obs["patient"].isin(["0", "7"]) & (adata.obs["TC"] == "tumour"))].copy()
    lacking = hs.get.features(adata).loc["0"]
    assert lacking[["tumour share", "tumour instances"]].eq(0).all()
    assert lacking[["core share of tumour", "B density in rim", "rim roundness", "core contact with rim"]].isna().all()
    name = "CD8 frequency in rim"
    assert hs.tl.differential_abundance(adata, condition_key="arm", features=name)["n_left_out"].item() == 2
    assert hs.tl.survival(adata, time_key="months", event_key="died", features=name)["n_patients"].item() == 10
    with refused(adata, "'sizes' is neither a kind"):
        hs.tl.stratify(adata, features="sizes")


def test_a_number_is_a_trend_and_a_table_is_matched_by_name():
    adata, rng = trial(None), np.random.default_rng(1)
    table = pd.DataFrame({"age": rng.uniform(30, 80, 24)}, [str(i) for i in range(24)])
    table["own"] = table["age"] / 10 + rng.normal(size=24)
    row = hs.tl.differential_abundance(adata, condition_key="age", clinical=table, features=table[["own"]][::-1]).iloc[
        0
    ]
    model = smf.ols("own ~ age", table).fit(cov_type="HC2", use_t=True)
    np.testing.assert_allclose([row["effect"], row["ci_low"]], [model.params["age"], model.conf_int()[0]["age"]])
    assert row["p_value"] < 0.01
    assert len(hs.pl.differential_abundance(adata).axes[0].collections[0].get_offsets()) == 24


def test_a_structure_that_only_follows_its_types_says_nothing_beyond_them():
    """In all patients the follicle holds some of the B cells. One arm has more B cells, another gathers them."""
    rng, parts = np.random.default_rng(0), []
    for i in range(60):
        arm = ["control", "more", "gathered"][i % 3]
        b = rng.binomial(1000, rng.uniform(0.1, 0.3) + 0.12 * (arm == "more"))
        inside = rng.binomial(b, rng.uniform(0.4, 0.5) + 0.3 * (arm == "gathered"))
        row = np.arange(1000)
        columns = {"cn": np.where(row < inside, "follicle", "rest"), "cell_type": np.where(row < b, "B", "other")}
        parts.append(pd.DataFrame(columns | {"patient": i, "arm": arm}))
    cells = pd.concat(parts, ignore_index=True)
    adata = labelled(cells["cn"], cells["cn"], None, "patient", **cells.drop(columns="cn"))
    table = hs.tl.differential_abundance(adata, condition_key="arm", level="TC", beyond_types=True)
    table = table.query("structure == 'follicle'").set_index("condition")
    assert (table["p_value"] < 0.01).all()
    assert set(table["own_types"]) == {"B"}
    assert table["p_beyond_types"]["gathered"] < 0.01 < 0.1 < table["p_beyond_types"]["more"]


def test_pseudobulk_sums_counts(cohort):
    bulk = hs.get.pseudobulk(cohort, by_cell_type=True, min_cells=0)
    expected = cohort.to_df().groupby([cohort.obs[key] for key in ("sample", "CN", "cell_type")], observed=True).sum()
    np.testing.assert_array_equal(bulk.X, expected)
    assert bulk.obs["n_cells"].sum() == cohort.n_obs
    assert list(bulk.obs.groupby("patient", observed=True)["arm"].first()) == ["control"] * 6 + ["treated"] * 6
    assert hs.get.pseudobulk(cohort, by_cell_type=True).obs["n_cells"].min() == 10
    cohort.X = cohort.X.log1p()
    with refused(cohort, "raw counts"):
        hs.get.pseudobulk(cohort)


def test_pseudobulk_keeps_columns_that_start_like_the_key():
    adata = fit(small(n_samples=2, n_genes=20), library_key="sample", key_added="tumour")
    adata.obs["tumour_grade"] = adata.obs["sample"].cat.codes
    columns = hs.get.pseudobulk(adata, level="tumour_TC").obs.columns
    assert "tumour_grade" in columns
    assert "tumour_origin" not in columns


def test_groups_are_means_over_patients(cohort):
    cohort = ad.concat([cohort, *[cohort[cohort.obs["sample"] == "sample1"]] * 5], uns_merge="first", index_unique="-")
    shares = pd.crosstab(cohort.obs["sample"], cohort.obs["CN"], normalize="index")["CN1"]
    bars = hs.pl.composition(cohort, groupby="arm").collections[0].get_paths()
    np.testing.assert_allclose([bar.vertices[:, 0].max() for bar in bars], [shares[:6].mean(), shares[6:].mean()])
    hs.tl.border_distance(cohort, "TC1")
    ax = hs.pl.border_distance(cohort, groupby="arm", cell_types="type 1")
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["type 1, control", "type 1, treated"]


@pytest.mark.parametrize("sizes", [(13, 12), (18, 7), (9, 8, 8), (5, 5, 5, 5, 5)])
def test_25_cns_differ_from_each_other_and_from_their_tcs(sizes):
    tree = pd.DataFrame({"CN": pd.Categorical(range(25)), "TC": pd.Categorical(np.repeat(range(len(sizes)), sizes))})
    colors = nested_colors(tree)
    assert pdist(rgb2lab(to_rgba_array([*colors["CN"], *colors["TC"].unique()])[:, :3])).min() > 15


def test_support_tells_firm_structures_from_chance_splits():
    adata = fit(hs.datasets.simulate(), n_cn=8)
    table = hs.tl.support(adata, n_runs=4, **QUIET).set_index("structure")
    assert table["nested"]["TC1"]
    assert (table["support"][["TC1", "TC2"]] > 0.85).all()
    overlap = pd.crosstab(adata.obs["CN"], adata.obs["truth_CN"])
    whole = (overlap / overlap.sum()).max(axis=1) > 0.8
    assert table["support"][whole.index[whole]].mean() > 0.7 > table["support"][whole.index[~whole]].mean()
    assert "TCs: nested" in hs.pl.tree(adata).axes[0].get_title("left")


@pytest.mark.parametrize("tissue", [gradient, unrelated_niches])
def test_support_sees_no_nesting_where_there_is_none(tissue):
    assert not hs.tl.support(fit(tissue(1), n_cn=6), n_runs=4, **QUIET)["nested"].iloc[0]


def test_a_pseudobulk_by_sample_keeps_the_pairing(cohort):
    cohort.obs["patient"] = (cohort.obs["sample"].cat.codes % 6).astype(str)
    obs = hs.get.pseudobulk(cohort, level="TC", patient_key="sample").obs
    assert list(obs.groupby("obs_patient")["patient"].nunique()) == [2] * 6
