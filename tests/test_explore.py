"""The interactive map and the report, in a real browser without a network."""

import shutil

import anndata as ad
import numpy as np
import pandas as pd
import pytest
from helpers import QUIET, small
from playwright.sync_api import sync_playwright
from scipy.spatial import KDTree

import hrchy_sc as hs

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser") or shutil.which("google-chrome")
HOSTILE = "</script><script>document.title = 'ran'</script> \"it's\" <b>"
SHOWN = """() => {
    const find = (name) => Bokeh.documents[0].get_model_by_name(name);
    const {x, y, code} = find("cells").data;
    return {x: [...x], y: [...y].map((value) => -value), color: [...code].map((i) => find("palette").palette[i])};
}"""


@pytest.fixture(scope="module")
def browser():
    if CHROMIUM is None:
        pytest.skip("needs Chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=["--disable-quic"])


@pytest.fixture
def visit(browser):
    context = browser.new_context(offline=True, viewport={"width": 1280, "height": 720})
    page, problems = context.new_page(), []
    page.on("console", lambda message: message.type == "error" and problems.append(message.text))
    page.on("pageerror", lambda error: problems.append(str(error)))
    page.on("request", lambda request: request.url.startswith("http") and problems.append(request.url))

    def visit(path):
        page.goto(path.as_uri())
        page.wait_for_selector("[data-ready]")
        return page

    yield visit
    context.close()
    assert not problems


def shown(page, sample):
    """The rows of the sample that are drawn, and their colours."""
    cells = pd.DataFrame(page.evaluate(SHOWN))
    distance, rows = KDTree(sample.obsm["spatial"]).query(cells[["x", "y"]])
    assert distance.max() < 0.01
    return sample.obs.iloc[rows].assign(color=cells["color"].to_numpy())


def test_what_is_shown_is_what_the_anndata_holds(cohort, visit, tmp_path):
    cohort.obs["cell_type"] = cohort.obs["cell_type"].cat.rename_categories({"type 1": HOSTILE})
    cohort.obs["sample"] = cohort.obs["sample"].cat.rename_categories({"sample3": HOSTILE})
    hs.tl.rename(cohort, {"CN2": HOSTILE})
    hs.pl.explore(cohort, save=tmp_path / "map.html")
    colors = hs.get.tree(cohort).set_index("structure")["color"]
    page = visit(tmp_path / "map.html")
    assert page.inner_text("#status").startswith("7,200 cells in view")

    page.select_option("#sample", label=HOSTILE)
    sample = cohort[cohort.obs["sample"] == HOSTILE]
    cells = shown(page, sample)
    assert len(cells) == 600
    assert list(cells["color"]) == list(colors[cells["CN"]])

    page.select_option("#color", label="TC")
    page.check("#outlines")
    frame = page.locator("#map").bounding_box()
    page.mouse.move(frame["x"] + frame["width"] / 2, frame["y"] + frame["height"] / 2)
    page.mouse.wheel(0, -300)
    page.wait_for_function("() => !document.getElementById('status').textContent.startsWith('600')")
    cells = shown(page, sample)
    assert 20 < len(cells) < 500
    assert list(cells["color"]) == list(colors[cells["TC"]])

    page.mouse.move(frame["x"] + frame["width"] / 2 + 1, frame["y"] + frame["height"] / 2)
    kind, cn, _, place = page.inner_text("#tooltip").split("\n")
    _, row = KDTree(sample.obsm["spatial"]).query([float(value) for value in place.rpartition("at ")[2].split(",")])
    assert (kind, cn.rpartition(" (")[0]) == (sample.obs["cell_type"].iloc[row], f"CN: {sample.obs['CN'].iloc[row]}")

    page.click("#reset")
    page.get_by_role("button", name=HOSTILE).click()
    cells = shown(page, sample)
    assert list(cells["color"] != "#e3e3e3") == list(cells["CN"] == HOSTILE)
    inside = cohort.obs["cell_type"][cohort.obs["CN"] == HOSTILE]
    details = page.inner_text("#details")
    assert details.startswith(HOSTILE)
    assert f"{len(inside):,} cells" in details
    assert f"{inside.mode()[0]}\n{inside.value_counts(normalize=True).iloc[0]:.0%}" in details
    assert page.title() == "Tissue hierarchy"


def test_too_many_cells_are_thinned_evenly_in_a_notebooks_frame(fitted, visit, tmp_path, monkeypatch):
    monkeypatch.setattr("hrchy_sc.pl._page.data.MOST_CELLS", 500)
    page = hs.pl.explore(fitted, save=tmp_path / "map.html")
    opened = visit(tmp_path / "map.html")
    assert "Thinned evenly to 500 of the 1,500 cells" in opened.inner_text("#status")
    shares = (obs["CN"].value_counts(normalize=True, sort=False) for obs in (shown(opened, fitted), fitted.obs))
    np.testing.assert_allclose(*shares, atol=0.06)
    opened.set_content(page._repr_html_())
    opened.frame_locator("iframe").locator("[data-ready]").wait_for()


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    adata = small(n_cells=[500] * 11 + [40], variation=0.3)
    adata.obsm["spatial"][adata.obs["sample"] == "sample2"] *= 10
    adata.write_h5ad(folder / "cohort.h5ad")
    sheet = pd.DataFrame({"Image": adata.obs["sample"].cat.categories, "Patient": [*range(11), 0]})
    sheet = sheet.assign(
        Group=sheet["Patient"].mod(2).map({0: "x", 1: HOSTILE}), OS_months=sheet["Patient"] + 3, Event=1
    )
    sheet.to_csv(folder / "clinical.csv", index=False, sep=";")
    options = {"n_cn": 4, "n_tc": 2, "library_key": "sample", "clinical": folder / "clinical.csv"}
    hs.batch.run(folder / "cohort.h5ad", folder / "out", **options, **QUIET)
    return folder / "out", sheet


def test_the_reports_tests_are_those_of_the_tools(run):
    out, sheet = run
    adata = ad.read_h5ad(out / "cohort.h5ad")
    for name, expected in {
        "differential_abundance": hs.tl.differential_abundance(adata, condition_key="Group", clinical=sheet),
        "survival": hs.tl.survival(adata, time_key="OS_months", event_key="Event", clinical=sheet),
    }.items():
        np.testing.assert_allclose(pd.read_csv(out / f"{name}.csv")["p_value"], expected["p_value"])
    assert set(expected["n_patients"]) == {11}
    remarks = pd.read_csv(out / "samples.csv", index_col="sample")["remarks"].dropna()
    assert list(remarks.index) == ["sample2", "sample12"]
    assert "another unit" in remarks["sample2"]
    assert (pd.read_csv(out / "support.csv").query("level == 'TC'")["support"] > 0.8).all()


def test_the_report_opens_with_all_samples(run, visit):
    page = visit(run[0] / "report.html")
    assert page.locator("#sample option").count() == 13
    text = page.inner_text("body")
    assert all(part in text for part in ("2 samples to check", "Shares by Group", "Survival", HOSTILE))
    assert page.title() == "Tissue hierarchy: cohort"
