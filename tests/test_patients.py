import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from helpers import ari, labelled, refused
from scipy import optimize, stats
from scipy.cluster.hierarchy import fcluster, linkage

import hrchy_sc as hs
from hrchy_sc._stats.abundance import compare

CN, TC = np.array(["a1", "a2", "b1", "b2"]), np.array(["a", "a", "b", "b"])


def images(counts, **of_image):
    """A cohort with these counts of the four CNs in each image."""
    image, cn = np.divmod(np.repeat(np.arange(counts.size), counts.ravel()), 4)
    obs = {name: np.asarray(values)[image] for name, values in of_image.items()}
    return labelled(CN[cn], TC[cn], library_key="image", image=image, **obs)


def patients(n, seed=0, **of_patient):
    rng = np.random.default_rng(seed)
    return images(np.array([rng.multinomial(300, p) for p in rng.dirichlet([3, 3, 2, 1], n)]), **of_patient)


def test_composition_pools_a_patients_images():
    adata = images(np.array([[30, 10, 0, 0], [10, 0, 149, 1]]), person=["p", "p"])
    table = hs.get.composition(adata)
    assert list(table["n_cells"]) == [30, 10, 0, 0, 10, 0, 149, 1]
    np.testing.assert_allclose(table["fraction_of_parent"][:4], [0.75, 0.25, np.nan, np.nan])
    pooled = hs.get.composition(adata, patient_key="person")
    np.testing.assert_allclose(pooled["fraction"], np.array([40, 10, 149, 1]) / 200)
    assert list(pooled["present"]) == [True, True, True, False]


def test_stratify_is_ward_and_splits_again():
    adata = patients(30)
    shares = hs.get.composition(adata).pivot(index="sample", columns="structure", values="fraction")
    groups = hs.tl.stratify(adata, level="CN", n_groups=3)["group"]
    assert ari(groups, fcluster(linkage(shares, "ward"), 3, "maxclust")) == 1
    split = hs.tl.stratify(adata, level="CN", n_groups=3, split={"group1": "b2"}, min_fraction=0.08)["group"]
    assert list(split == "group1 with b2") == list((groups == "group1") & (shares["b2"] >= 0.08).to_numpy())
    assert list(adata.obs.groupby("image")["patient_group"].first()) == list(split)


def efron(time, event, matrix):
    """Coefficients and standard errors, from the partial likelihood written out."""

    def loss(beta):
        risk, total = np.exp(matrix @ beta), 0
        for moment in np.unique(time[event]):
            dead = event & (time == moment)
            remaining = risk[time >= moment].sum() - np.arange(dead.sum()) / dead.sum() * risk[dead].sum()
            total += np.log(remaining).sum() - (matrix[dead] @ beta).sum()
        return total

    beta = optimize.minimize(loss, np.zeros(matrix.shape[1]), tol=1e-10).x
    steps = np.eye(len(beta)) * 1e-4
    hessian = [
        [loss(beta + a + b) - loss(beta + a - b) - loss(beta - a + b) + loss(beta - a - b) for a in steps]
        for b in steps
    ]
    return beta, np.sqrt(np.diag(np.linalg.inv(np.array(hessian) / 4e-8)))


@pytest.fixture
def clinical():
    rng = np.random.default_rng(1)
    table = pd.DataFrame({"arm": np.tile(["x", "y"], 20), "age": rng.normal(0, 1, 40)})
    time = np.ceil(rng.exponential(np.where(table["arm"] == "y", 4, 9)))
    return table.assign(time=time, event=rng.random(40) < 0.7).rename_axis("image")


OUTCOME = {"time_key": "time", "event_key": "event"}


def test_survival_with_ties_and_censoring(clinical):
    adata = patients(40)
    table = hs.tl.survival(adata, groupby="arm", covariates=["age"], clinical=clinical[::-1], **OUTCOME)
    time, event, treated = (
        values.to_numpy() for values in (clinical["time"], clinical["event"], clinical["arm"] == "y")
    )
    beta, error = efron(time, event, np.column_stack([treated, clinical["age"]]))
    assert list(table["term"]) == ["y vs x", "age"]
    np.testing.assert_allclose(table["hazard_ratio"], np.exp(beta), rtol=1e-4)
    np.testing.assert_allclose(table["ci_high"], np.exp(beta + 1.959964 * error), rtol=1e-3)
    np.testing.assert_allclose(table["p_value"], 2 * stats.norm.sf(abs(beta / error)), rtol=1e-2)
    arms = [stats.CensoredData.right_censored(time[arm], ~event[arm]) for arm in (~treated, treated)]
    assert table["logrank_p"][0] == pytest.approx(stats.logrank(*arms).pvalue)

    ax = hs.pl.survival(adata)
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, stats.ecdf(arms[0]).sf.evaluate(x))
    assert [text.get_text() for text in ax.texts][1:3] == ["x", "20"]
    flipped = hs.tl.survival(adata, groupby="arm", reference="y", covariates="age", clinical=clinical, **OUTCOME)
    assert flipped["hazard_ratio"][0] == pytest.approx(np.exp(-beta[0]), rel=1e-4)


def test_screen_is_per_sd_with_fdr_and_reads_obs(clinical):
    adata = patients(40, **clinical)
    table = hs.tl.survival(adata, **OUTCOME)
    share = hs.get.composition(adata).query("structure == 'a1'")["fraction"]
    beta, _ = efron(
        clinical["time"].to_numpy(), clinical["event"].to_numpy(), (share / share.std()).to_numpy()[:, None]
    )
    assert table["hazard_ratio"][0] == pytest.approx(np.exp(beta[0]), rel=1e-4)
    np.testing.assert_allclose(table["fdr"], stats.false_discovery_control(table["p_value"]))
    np.testing.assert_array_equal(hs.pl.forest(adata).lines[1].get_xdata(), table["hazard_ratio"])


def test_no_estimate_where_none_can_be_had(clinical, caplog):
    clinical.loc[:4, ["arm", "event"]] = "z: no deaths", False
    clinical.loc[5, ["arm", "event"]] = "z: one patient", True
    clinical.loc[6:8, "age"] = np.nan
    table = hs.tl.survival(patients(41), groupby="arm", covariates="age", clinical=clinical, **OUTCOME)
    assert list(table["p_value"].isna()) == [False, True, True, False]
    assert (table["n_patients"][0], table["n_left_out"][0]) == (37, 4)
    assert "4 of 41 patients" in caplog.text
    nobody = hs.tl.survival(patients(40), groupby="arm", clinical=clinical.assign(event=0), **OUTCOME)
    assert nobody[["p_value", "logrank_p"]].isna().all(axis=None)


def test_bad_clinical_data_is_refused(clinical):
    adata = patients(40)
    for table, message in [
        (clinical.assign(event="dead"), "1 for an event"),
        (clinical.assign(time=-1), "at least 0"),
        (clinical.rename(index="P{}".format), "names a patient"),
        (pd.concat([clinical, clinical[:1]]), "several rows"),
    ]:
        with refused(adata, message):
            hs.tl.survival(adata, clinical=table, **OUTCOME)
    adata.obs[["time", "event"]] = np.column_stack([np.arange(adata.n_obs), np.ones(adata.n_obs)])
    with refused(adata, "differs among the cells"):
        hs.tl.survival(adata, **OUTCOME)


def test_clinical_rows_are_never_matched_by_position(clinical):
    with refused(adata := patients(40), "row numbers"):
        hs.tl.survival(adata, clinical=clinical.reset_index(names="PID"), **OUTCOME)


def test_numbers_stored_as_categories_are_numbers(clinical):
    adata, options = patients(40), {"covariates": "age", **OUTCOME}
    expected = hs.tl.survival(adata, clinical=clinical, **options)
    pd.testing.assert_frame_equal(hs.tl.survival(adata, clinical=clinical.astype("category"), **options), expected)


@pytest.mark.parametrize("column", ["Patient ID", "donor.name", "mouse"])
def test_patients_are_found_under_their_usual_names(column):
    adata = patients(12, arm=np.arange(12) // 6, **{column: np.arange(12) // 2})
    assert set(hs.tl.differential_abundance(adata, condition_key="arm")["n_reference"]) == {3}


def test_one_patient_in_both_conditions_does_not_make_a_paired_design():
    with refused(adata := patients(12, arm=np.arange(12) % 2, patient=[0, *range(11)]), "most patients in one"):
        hs.tl.differential_abundance(adata, condition_key="arm")


def trial(seed, compartment=0.0, mix=0.0):
    """Counts for 16 patients with three images each. Patients differ, and so do a patient's images."""
    rng = np.random.default_rng(seed)
    person = np.repeat(np.arange(16), 3)
    logits = rng.normal(0, 0.4, (16, 3))[person] + rng.normal(0, 0.3, (48, 3))
    b, a2, b2 = stats.logistic.cdf(logits + np.outer(person >= 8, [compartment, 0, mix])).T
    shares = np.column_stack([(1 - b) * (1 - a2), (1 - b) * a2, b * (1 - b2), b * b2])
    return rng.multinomial(rng.integers(100, 600, 48), shares), person


def test_false_positives_are_near_five_percent():
    arms, rejected = pd.DataFrame({"arm": pd.Categorical(np.arange(16) >= 8)}), []
    for seed in range(1000):
        counts = trial(seed)[0].reshape(16, 3, 4).sum(axis=1)
        rejected.append(compare(np.arcsin(np.sqrt(counts[:, 3] / counts.sum(axis=1))), arms)["p_value"].iloc[0] < 0.05)
    assert 0.03 <= np.mean(rejected) <= 0.07


@pytest.mark.parametrize(("effect", "found"), [("compartment", ["a", "b"]), ("mix", ["b1", "b2"])])
def test_an_effect_is_found_at_its_level(effect, found):
    counts, person = trial(0, **{effect: 1.5})
    adata = images(counts, patient=person, arm=np.where(person >= 8, "drug", "placebo"))
    table = hs.tl.differential_abundance(adata, condition_key="arm", reference="placebo")
    nested = table[(table["level"] == "TC") | (table["relative_to"] == "parent")]
    assert list(nested["structure"][nested["fdr"] < 0.05]) == found
    assert (table[["n_reference", "n_condition"]] == 8).all(axis=None)
    assert len(hs.pl.differential_abundance(adata).axes[0].collections[0].get_offsets()) == 16


@pytest.mark.parametrize("paired", [False, True])
def test_abundance_equals_a_linear_model(paired):
    rng = np.random.default_rng(0)
    units = pd.DataFrame({"person": np.arange(24) // (1 + 2 * paired), "arm": list("xyz") * 8, "dose": rng.random(24)})
    adata = patients(24, **units)
    table = hs.tl.differential_abundance(
        adata, condition_key="arm", covariates="dose", patient_key="person", level="TC"
    )
    units["share"] = hs.get.composition(adata, level="TC").query("structure == 'a'")["fraction"].to_numpy()
    for row in table[:2].itertuples():
        both = units[units["arm"].isin(["x", row.condition])]
        model = smf.ols("np.arcsin(np.sqrt(share)) ~ arm + dose" + " + C(person)" * paired, both).fit(cov_type="HC2")
        term = f"arm[T.{row.condition}]"
        assert row.effect == pytest.approx(model.params[term])
        assert stats.t.isf(0.025, 14) <= (row.ci_high - row.effect) / model.bse[term] <= stats.t.isf(0.025, 6) + 1e-6


def test_abundance_without_replicates_or_with_a_confounder_has_no_p():
    lone = hs.tl.differential_abundance(patients(6, arm=list("xxxxxy")), condition_key="arm")
    adata = patients(6, arm=list("xxxyyy"), site=list("pppqqq"))
    confounded = hs.tl.differential_abundance(adata, condition_key="arm", covariates="site")
    assert lone["p_value"].isna().all()
    assert confounded["p_value"].isna().all()
    with refused(adata, "'x', 'y'"):
        hs.tl.differential_abundance(adata, condition_key="arm", reference="control")
    with refused(adata, "several conditions"):
        hs.tl.differential_abundance(adata, condition_key="arm", paired=True)
