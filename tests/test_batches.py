"""Each patient has their own version of the structures, and real differences survive."""

import numpy as np
import pytest
from helpers import QUIET, ari, f1_of, fit, needs_data, real
from planted import NICHES, WITH_FOLLICLE, cohort_of, draw_types, regions
from sklearn.metrics import normalized_mutual_info_score

import hrchy_sc as hs


def at_rates(rates, rng, n=2000):
    xy, niche = regions(n, rng, 250)
    return xy, niche, draw_types(NICHES * rates, niche, rng)


def tumours(rng, n_patients=10):
    """Tumour, stroma and immune niches. Each patient has one of five tumour subtypes, and the first is pure tumour."""
    samples = []
    for patient in range(n_patients):
        xy, niche = regions(2000, rng, 300, kinds=3)
        niche *= patient > 0
        lineage = draw_types(
            np.array([[0.85, 0.1, 0.03, 0.02], [0.05, 0.75, 0.1, 0.1], [0.05, 0.25, 0.4, 0.3]]), niche, rng
        )
        samples.append((xy, niche, np.where(lineage == 0, 10 + patient % 5, lineage)))
    return cohort_of(samples)


@pytest.fixture
def rng():
    return np.random.default_rng(1)


def test_private_subtypes_share_one_cn_and_a_pure_tumour_stays_pure(rng):
    adata = tumours(rng)
    hs.tl.hierarchy(adata, library_key="sample", **QUIET)
    assert ari(adata.obs["truth_CN"], adata.obs["CN"]) > 0.85
    tumour = adata.obs["CN"][adata.obs["truth_CN"] == "0"].mode()[0]
    assert (adata.obs["CN"][:2000] == tumour).mean() > 0.99


def test_without_batches_the_subtypes_are_structures(rng):
    adata = fit(tumours(rng), n_cn=7, library_key="sample", batch_key=False)
    in_tumour = adata.obs.query("truth_CN == '0'")
    assert ari(in_tumour["sample"].astype(int) % 5, in_tumour["CN"]) > 0.8
    assert hs.tl.predict(adata, adata, copy=True).obs["CN"].equals(adata.obs["CN"])


def test_samples_that_differ_but_have_no_pattern_have_no_structure(rng):
    samples = [(regions(1500, rng)[0], np.zeros(1500), rng.choice(6, 1500, p=rng.dirichlet([3] * 6))) for _ in range(8)]
    with pytest.warns(hs.HierarchyWarning, match="no spatial structure"):
        assert fit(cohort_of(samples), library_key="sample").obs["CN"].nunique() == 1


@pytest.mark.parametrize("batch_key", [None, "run"])
def test_runs_that_call_types_at_different_rates_share_their_niches(batch_key, rng):
    rates = rng.lognormal(0, 1, (2, 8))
    adata = cohort_of([at_rates(rates[i % 2], rng) for i in range(8)])
    adata.obs["run"] = adata.obs["sample"].astype(int) % 2
    hs.tl.hierarchy(adata, library_key="sample", batch_key=batch_key, **QUIET)
    assert adata.obs["CN"].nunique() == 4
    assert ari(adata.obs["truth_CN"], adata.obs["CN"]) > 0.83


def test_predict_adapts_to_a_new_patient(rng):
    reference = cohort_of([at_rates(1, rng) for _ in range(3)])
    query = cohort_of([at_rates(np.array([8, 8, 1, 1, 1, 1, 0.3, 0.3]), rng, 4000)])
    scores = []
    for batch_key in (None, False):
        hs.tl.predict(query, fit(reference, library_key="sample", batch_key=batch_key))
        scores.append(ari(query.obs["truth_CN"], query.obs["CN"]))
    assert scores[0] > max(scores[1] + 0.1, 0.75)


def test_a_niche_of_two_patients_is_found_there_and_nowhere_else(rng):
    samples = []
    for patient in range(120):
        xy, niche = regions(2500, rng)
        if patient in {31, 77}:
            niche[np.linalg.norm(xy - 250, axis=1) < 90] = 4
        samples.append((xy, niche, draw_types(WITH_FOLLICLE, niche, rng)))
    adata = fit(cohort_of(samples), n_cn=5, library_key="sample")
    assert f1_of(adata, "4") > 0.9
    tree = hs.get.tree(adata).query("level == 'CN'").sort_values("n_cells")
    assert tree["n_patients"].iloc[0] == 2
    assert tree["n_patients"].iloc[1] > 110
    assert tree["largest_patient"].iloc[0] == pytest.approx(0.5, abs=0.08)


def test_the_tree_counts_patients_and_not_their_images(cohort):
    cohort.obs["patient"] = cohort.obs["sample"].cat.codes // 3
    tree = hs.get.tree(cohort).set_index("structure")
    counts = cohort.obs.query("CN == 'CN2'")["patient"].value_counts()
    assert tree.loc["CN2", ["n_patients", "largest_patient"]].tolist() == [4, counts.max() / counts.sum()]
    assert hs.get.tree(cohort, patient_key="sample")["n_patients"].max() == 12


@needs_data
def test_the_cns_of_a_real_cohort_are_not_its_patients():
    adata = real("tnbc")
    hs.tl.hierarchy(adata, library_key="sample", **QUIET)
    assert 5 <= adata.obs["CN"].nunique() <= 15
    assert normalized_mutual_info_score(adata.obs["sample"], adata.obs["CN"]) < 0.25
