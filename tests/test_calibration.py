"""Tests across patients hold where shares are skewed and groups are small."""

import numpy as np
import pandas as pd
import pytest
from helpers import labelled, refused
from scipy import stats
from test_patients import efron, images, patients

import hrchy_sc as hs
from hrchy_sc._stats.permutation import permutation_test
from hrchy_sc._stats.survival import cox, permutation_p


def mostly_zero(rng, n):
    return rng.beta(0.5, 3, n) * (rng.random(n) < 0.2)


def two_groups(first, second):
    values = np.r_[first, second]
    return permutation_test(values, 1.0 * (np.arange(len(values)) < len(first)), np.empty((len(values), 0)))


@pytest.mark.parametrize("seed", range(3))
def test_p_equals_scipys_permutation_test_of_welchs_t(seed):
    rng = np.random.default_rng(seed)
    groups = rng.exponential(1, 6) + 1.5, rng.exponential(1, 9)
    exact = stats.permutation_test(
        groups, lambda a, b, axis: stats.ttest_ind(a, b, axis=axis, equal_var=False).statistic
    )
    welch, ours = stats.ttest_ind(*groups, equal_var=False), two_groups(*groups)
    assert ours.p_value == pytest.approx(max(exact.pvalue, welch.pvalue), rel=0.25, abs=0.003)
    assert (ours.effect / ours.error, ours.freedom) == pytest.approx((welch.statistic, welch.df))


def test_paired_p_equals_scipys():
    change = np.random.default_rng(0).normal(0.8, 1, 10)
    exact = stats.permutation_test([change], np.mean, permutation_type="samples").pvalue
    ours = permutation_test(change, np.ones(10), np.empty((10, 0)), paired=True).p_value
    assert ours == pytest.approx(max(exact, stats.ttest_1samp(change, 0).pvalue), rel=0.25, abs=0.003)


@pytest.mark.parametrize("kind", ["mostly zero", "unequal variances", "confounded"])
def test_few_false_positives(kind):
    rng, rejected = np.random.default_rng(0), []
    for _ in range(400):
        if kind == "mostly zero":
            test = two_groups(mostly_zero(rng, 6), mostly_zero(rng, 70))
        elif kind == "unequal variances":
            test = two_groups(rng.normal(0, 4, 15), rng.normal(0, 1, 60))
        else:
            age = rng.normal(size=40)
            test = permutation_test(age + rng.exponential(1, 40), 1.0 * (age + rng.normal(size=40) > 1), age[:, None])
        rejected.append(test.p_value < 0.05)
    assert np.mean(rejected) < 0.08


def test_the_survival_screen_holds_for_a_skewed_share_and_finds_an_effect():
    rng, rejected = np.random.default_rng(0), []
    for _ in range(400):
        time, event, none = rng.exponential(1, 60), rng.random(60) < 0.3, pd.DataFrame(index=range(60))
        rejected.append(permutation_p(time, event, mostly_zero(rng, 60) ** 2, none) < 0.05)
    assert np.mean(rejected) < 0.07
    share, age = rng.random(60), rng.normal(size=60)
    time = rng.exponential(np.exp(-3 * share - age))
    assert permutation_p(time, np.ones(60, bool), share, pd.DataFrame({"age": age})) < 0.01


@pytest.mark.parametrize("early", [[1, 2, 4, 9], [1, 3], [1, 2, 3, 5]])
def test_cox_converges_for_a_few_patients_who_die_early(early):
    time, event = np.arange(1.0, 61), np.ones(60, bool)
    share = np.where(np.isin(time, early), 0.8, 0.001 * np.cos(time))
    beta, _ = efron(time, event, share[:, None])
    assert cox(time, event, pd.DataFrame({"share": share}))["hazard_ratio"][0] == pytest.approx(np.exp(beta[0]), 1e-3)


def test_cox_has_no_estimate_where_the_likelihood_has_no_maximum():
    time = np.arange(1.0, 31)
    assert cox(time, np.ones(30, bool), pd.DataFrame({"first": 1.0 * (time < 4)}))["hazard_ratio"].isna().all()


@pytest.mark.parametrize("form", ["column", "index", "named"])
def test_the_patients_of_a_sample_sheet_are_the_unit(form):
    adata, person = patients(24), np.arange(24) // 3
    sheet = pd.DataFrame(
        {"image": range(24), "Patient ID": person, "arm": person // 4, "months": person + 1, "died": 1}
    )
    options = {"clinical": sheet.set_index("image") if form == "index" else sheet[::-1]}
    if form == "named":
        options = {"clinical": sheet.rename(columns={"Patient ID": "who"}), "patient_key": "who"}
    assert set(hs.tl.differential_abundance(adata, condition_key="arm", **options)["n_reference"]) == {4}
    assert set(hs.tl.survival(adata, time_key="months", event_key="died", **options)["n_patients"]) == {8}
    assert len(hs.tl.stratify(adata, **options)) == 8


def test_a_sample_sheet_can_be_paired_but_not_contradict_itself():
    adata = images(np.random.default_rng(0).integers(20, 90, (12, 4)))
    sheet = pd.DataFrame({"image": range(12), "patient": np.arange(12) // 2, "visit": np.arange(12) % 2, "died": 1})
    assert set(hs.tl.differential_abundance(adata, condition_key="visit", clinical=sheet)["n_condition"]) == {6}
    with refused(adata, "differs among"):
        hs.tl.survival(adata, time_key="visit", event_key="died", clinical=sheet)


def test_a_name_starts_with_the_main_type():
    types = np.repeat(["tumour", "B", "other", "tumour", "other"], [650, 90, 260, 7000, 2000])
    table = hs.tl.enrichment(labelled(np.repeat(["a", "b"], [1000, 9000]), ["all"] * 10_000, cell_type=types))
    assert table["suggested_name"].iloc[0] == "tumour + B"


def test_a_table_of_patients_is_no_sheet_although_their_names_are_those_of_images():
    adata = patients(12, patient=[0, 1, 2, 3, 4, 5, 6, 7, 0, 1, 2, 3])
    clinical = pd.DataFrame({"patient": range(8), "months": [3, 8, 1, 5, 2, 7, 4, 6], "died": 1})
    outcome = {"time_key": "months", "event_key": "died"}
    expected = hs.tl.survival(adata, clinical=clinical, **outcome)
    as_text = clinical.astype({"patient": str})
    for table in (as_text, as_text.set_index("patient"), clinical.assign(image=range(8))):
        pd.testing.assert_frame_equal(hs.tl.survival(adata, clinical=table, **outcome), expected)
