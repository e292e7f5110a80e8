from itertools import combinations

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from anndata import AnnData
from helpers import fit, refused, small
from matplotlib.colors import to_hex, to_rgba_array
from matplotlib.text import Text
from scipy.spatial import KDTree
from scipy.spatial.distance import pdist
from skimage.color import rgb2lab

import hrchy_sc as hs
from hrchy_sc._result.colors import nested_colors


def drawn(ax, adata):
    """The rows of the cells in a panel, and their colours."""
    cells = ax.collections[0]
    distance, rows = KDTree(adata.obsm["spatial"]).query(cells.get_offsets())
    assert not distance.any()
    return rows, np.array([to_hex(color) for color in cells.get_facecolors()])


def test_each_cell_has_its_structures_colour(cohort):
    figure = hs.pl.hierarchy(cohort, samples=["sample2", "sample5"])
    assert [ax.get_title() for ax in figure.axes][3:] == ["sample5: Cell type", "sample5: TC", "sample5: CN"]
    for ax, level in zip(figure.axes[4:], ["TC", "CN"], strict=True):
        rows, colors = drawn(ax, cohort)
        assert sorted(rows) == list(range(2400, 3000))
        assert list(colors) == list(cohort.uns[f"{level}_colors"][cohort.obs[level].cat.codes.iloc[rows]])
        assert ax.yaxis_inverted()
        assert ax.get_aspect() == 1
    assert [text.get_text().strip() for text in figure.legends[1].texts] == ["TC1", "CN1", "CN2", "TC2", "CN3", "CN4"]
    assert len(hs.pl.hierarchy(cohort).axes) == 12


def test_type_colours_survive_a_subset(fitted):
    part = fitted[fitted.obs["cell_type"] != "type 1"].copy()
    colors = [dict(zip(*drawn(hs.pl.hierarchy(adata).axes[0], fitted), strict=True)) for adata in (fitted, part)]
    assert colors[1].items() < colors[0].items()


def test_highlight_crop_and_scale_bar(fitted):
    ax = plt.subplots()[1]
    assert hs.pl.hierarchy(fitted, highlight="CN2", crop=(0, 100, 250, 300), invert_y=False, ax=ax) is ax
    rows, colors = drawn(ax, fitted)
    assert list(colors != "#dddddd") == list(fitted.obs["CN"].iloc[rows] == "CN2")
    assert (ax.get_xlim(), ax.get_ylim()) == ((0, 250), (100, 300))
    assert ax.artists[0].txt_label.get_text() == "50 µm"
    assert ax.artists[0].size_bar.get_children()[0].get_width() == 50
    with refused(fitted, "one panel"):
        hs.pl.hierarchy(fitted, color=["CN", "TC"], ax=ax)


def test_spots_tile_without_gaps_over_their_image():
    adata = fit(small(n_cells=400, cells_per_spot=4), proportions_key="proportions")
    adata.uns["spatial"] = {
        "v": {"images": {"hires": np.ones((40, 50, 3))}, "scalefactors": {"tissue_hires_scalef": 0.1}}
    }
    ax = hs.pl.hierarchy(adata, color="CN").axes[0]
    x, y = ax.collections[0].get_paths()[0].vertices.T
    assert 1 < abs(x[:-1] @ y[1:] - x[1:] @ y[:-1]) / 2 / (20**2 * np.sqrt(3) / 2) < 1.1
    assert list(ax.images[0].get_extent()) == [0, 500, 400, 0]


def test_thirty_cns_have_distinct_shades_of_their_tcs_hue():
    tree = pd.DataFrame({"CN": pd.Categorical(range(30)), "TC": pd.Categorical(np.arange(30) // 10)})
    fine, coarse = (rgb2lab(to_rgba_array(list(column))[:, :3]) for _, column in nested_colors(tree).items())
    assert pdist(fine).min() > 12
    turn = np.angle((fine[:, 1] + 1j * fine[:, 2])[:, None] / (coarse[::10, 1] + 1j * coarse[::10, 2]))
    assert list(np.abs(turn).argmin(axis=1)) == list(tree["TC"])


@pytest.mark.parametrize("name", ["hierarchy", "tree", "enrichment", "composition", "loss", "confidence"])
def test_text_is_inside_the_figure_and_does_not_overlap(cohort, name):
    cohort.obs["cell_type"] = cohort.obs["cell_type"].cat.rename_categories("$a rather long^ {}$".format)
    figure = getattr(hs.pl, name)(cohort).figure
    figure.draw_without_rendering()
    shown = [text for legend in figure.legends for text in legend.texts]
    shown += [text for ax in figure.axes for text in (*ax.texts, ax.title)]
    boxes = [text.get_window_extent() for text in shown if text.get_text()]
    assert all(figure.bbox.padded(1).contains(*corner) for box in boxes for corner in box.corners())
    assert not any(a.padded(-0.5).overlaps(b.padded(-0.5)) for a, b in combinations(boxes, 2))
    assert not any(text.get_parse_math() for text in figure.findobj(Text) if "$" in text.get_text())


def test_pdf_has_raster_cells_and_vector_text(fitted, tmp_path):
    hs.pl.hierarchy(fitted).savefig(tmp_path / "map.pdf")
    content = (tmp_path / "map.pdf").read_bytes()
    assert b"/Subtype /Image" in content
    assert b"/Font" in content


def widths(ax):
    return np.array([[np.ptp(path.vertices[:, 0]) for path in bars.get_paths()] for bars in ax.collections]).T


def test_bars_are_the_shares(cohort):
    ax = hs.pl.composition(cohort)
    expected = pd.crosstab(cohort.obs["sample"], cohort.obs["CN"], normalize="index")
    np.testing.assert_allclose(widths(ax), expected.loc[[label.get_text() for label in ax.get_yticklabels()]])
    _, sizes, makeup = hs.pl.tree(cohort).axes
    assert sizes.patches[1].get_width() == pytest.approx((cohort.obs["CN"] == "CN1").mean())
    np.testing.assert_allclose(
        widths(makeup)[1:3], pd.crosstab(cohort.obs["CN"], cohort.obs["cell_type"], normalize="index")[:2]
    )


def test_dots_are_the_enrichment(cohort):
    table = hs.tl.enrichment(cohort).set_index(["structure", "cell_type"])
    ax = hs.pl.enrichment(cohort)
    dots, (x, y) = (
        ax.collections[0],
        ([label.get_text() for label in labels] for labels in (ax.get_xticklabels(), ax.get_yticklabels())),
    )
    expected = table.loc[[(y[int(row)], x[int(column)]) for column, row in dots.get_offsets()]]
    np.testing.assert_allclose(dots.get_array(), expected["log2_fold_change"])
    np.testing.assert_allclose(
        dots.get_sizes() / dots.get_sizes().max(), expected["fraction"] / expected["fraction"].max()
    )


def test_confidence_loss_components_and_heat_map(cohort):
    rows, colors = drawn(hs.pl.confidence(cohort, samples="sample1").axes[0], cohort[:600])
    expected = plt.get_cmap("cividis")(2 * cohort.obsm["CN_soft"].to_numpy()[rows].max(axis=1) - 1)
    assert sorted(rows) == list(range(600))
    np.testing.assert_allclose(to_rgba_array(colors), expected, atol=0.05)
    line = hs.pl.loss(cohort).axes[1].lines[0]
    history = cohort.uns["hierarchy"]["loss"]
    np.testing.assert_allclose(
        line.get_ydata(), history[(history["level"] == "TC") & (history["term"] == line.get_label())]["value"]
    )
    areas = hs.tl.components(cohort)["area"]
    np.testing.assert_allclose(hs.pl.components(cohort, measure="area").collections[0].get_offsets()[:, 0], areas)
    hs.tl.stratify(cohort)
    heat = hs.pl.stratify(cohort).axes[2]
    shares = pd.crosstab(cohort.obs["sample"], cohort.obs["TC"], normalize="index")
    np.testing.assert_allclose(
        heat.images[0].get_array(), shares.loc[[label.get_text() for label in heat.get_yticklabels()]]
    )


def test_profile_of_types_and_genes(fitted):
    hs.tl.border_distance(fitted, "TC2")
    distance = fitted.obs["border_distance"]
    fitted.obs["cell_type"] = np.where(distance < 0, "in", "out")
    x, y = hs.pl.border_distance(fitted, cell_types="in").lines[1].get_data()
    assert list(y) == list(x < 0)
    adata = AnnData(distance.to_frame("gene"), obs=fitted.obs, obsm=dict(fitted.obsm), uns=fitted.uns)
    x, y = hs.pl.border_distance(adata, genes="gene").lines[1].get_data()
    np.testing.assert_allclose(x, y, atol=(x[1] - x[0]) / 2)


def test_panels_of_a_large_cohort_show_each_cell_in_its_place(cohort, monkeypatch):
    monkeypatch.setattr("hrchy_sc.pl._map.panels._MOST_IN_DOTS", 1)
    image, cells = hs.pl.hierarchy(cohort, color="CN").axes[0].images[0], cohort[cohort.obs["sample"] == "sample1"]
    (left, right, bottom, top), (x, y) = image.get_extent(), cells.obsm["spatial"].T
    pixels = image.get_array()
    row, column = (top - y) / (top - bottom) * pixels.shape[0], (x - left) / (right - left) * pixels.shape[1]
    drawn = [to_hex(color / 255) for color in pixels[row.astype(int), column.astype(int)]]
    assert np.mean(drawn == cohort.uns["CN_colors"][cells.obs["CN"].cat.codes]) > 0.95


def test_legends_stay_whole_when_a_notebook_crops_the_figure(fitted, tmp_path):
    fitted.obsm["spatial"][:, 0] /= 4  # narrow panels leave a margin on the left, which is cropped
    widths = []
    for bbox in (None, "tight"):
        hs.pl.hierarchy(fitted).savefig(tmp_path / "map.png", bbox_inches=bbox, dpi=100)
        has_ink = (plt.imread(tmp_path / "map.png")[..., :3] < 1).any(axis=(0, 2))
        widths.append(np.ptp(np.flatnonzero(has_ink)))
    assert widths[1] == pytest.approx(widths[0], abs=3)


def test_a_condition_keeps_its_colour_whatever_the_reference(cohort):
    colors = []
    for reference in cohort.obs["arm"].unique():
        hs.tl.differential_abundance(cohort, condition_key="arm", reference=reference)
        dots = hs.pl.differential_abundance(cohort).axes[0].collections[0]
        colors.append(dots.get_facecolors()[np.argsort(dots.get_offsets()[:, 1])])
    np.testing.assert_array_equal(*colors)
