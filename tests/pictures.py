"""Draw the pictures of the README and the manual: `python tests/pictures.py`. It needs Chromium."""

import os
import shutil
import tempfile
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from helpers import DATA, QUIET
from playwright.sync_api import sync_playwright

import hrchy_sc as hs

DOCS = Path(__file__).parents[1] / "docs"


def cohort_map(adata):
    """The README's example, for the first twelve patients."""
    hs.tl.hierarchy(adata, n_cn=10, n_tc=2, library_key="sample", **QUIET)
    figure = hs.pl.hierarchy(adata, samples=adata.obs["sample"].cat.categories[:12], ncols=6)
    figure.savefig(DOCS / "cohort.png", dpi=95)


def report(adata, folder):
    adata.write_h5ad(folder / "tnbc.h5ad")
    hs.batch.run(folder / "tnbc.h5ad", folder / "out", n_cn=10, n_tc=2, library_key="sample", **QUIET)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=["--disable-quic"])
        page = browser.new_context(offline=True, viewport={"width": 1280, "height": 800}).new_page()
        page.goto((folder / "out" / "report.html").as_uri())
        page.wait_for_selector("[data-ready]")
        page.locator("select").first.select_option(label=page.locator("option", has_text="patient4").first.inner_text())
        page.wait_for_timeout(1000)
        page.screenshot(path=DOCS / "report.png")


def method():
    """From cell types to CNs to TCs, around one follicle of the spleen."""
    adata = hs.datasets.spleen()
    adata = adata[adata.obs["sample"] == "BALBc-1"].copy()
    hs.tl.hierarchy(adata, n_cn=7, n_tc=2, **QUIET)
    xy = adata.obsm["spatial"]
    low = xy.min(axis=0) + 0.3 * np.ptp(xy, axis=0)
    high = low + 0.4 * np.ptp(xy, axis=0).min()
    steps = {
        "cell_type": "1. Each cell has a type",
        "CN": "2. A CN has one mix of types",
        "TC": "3. A TC groups related CNs",
    }
    figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.9), layout="constrained")
    for ax, (color, title) in zip(axes, steps.items(), strict=True):
        hs.pl.hierarchy(adata, color=color, crop=(*low, *high), size=0.75, outline=color == "TC", legend=False, ax=ax)
        ax.set_title(title, fontsize=11)
    figure.savefig(DOCS / "method.png", dpi=110)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        os.environ["HRCHY_SC_DATA"] = str(shutil.copytree(DATA / "upstream", folder / "cache"))
        cohort_map(hs.datasets.tnbc())
        report(hs.datasets.tnbc(), folder)
        method()
