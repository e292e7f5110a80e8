"""The cohort's tables, and one self-contained page about the run."""

import base64
from collections.abc import Iterator, Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import jinja2
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hrchy_sc import pl
from hrchy_sc._input.container import read_slots
from hrchy_sc._result.markers import best_names, markers_of_levels
from hrchy_sc._result.result import KEY, Result, stored_colors
from hrchy_sc._result.saved_model import plain
from hrchy_sc._stats.markers import Sums

from ._outputs import Summary, save_png, write_csv

_MOST_MAPS = 6
_MOST_BARS = 300


def write_cohort_outputs(summaries: Sequence[Summary], folder: Path, predicted: bool) -> pd.DataFrame:
    """Write the tables and the report. Return the composition table."""
    composition = pd.concat([summary.composition for summary in summaries], ignore_index=True)
    files = list(composition["file"].unique())
    first = _labelled(folder, files[0])
    record, levels = first.uns[KEY], list(first.uns[KEY]["tree"].columns)
    structures = _structures(record, composition)
    composition = _with_absent(composition, structures)
    write_csv(composition, folder / "composition.csv")
    enrichment = _enrichment(summaries)
    if enrichment is not None:
        write_csv(enrichment, folder / "enrichment.csv")
    markers = _markers(summaries, record)
    if markers is not None:
        write_csv(markers, folder / "markers.csv")

    shown = composition[["file", "sample"]].drop_duplicates()
    bars = composition[composition["level"] == levels[0]].merge(structures[["level", "structure", "color"]])
    environment = jinja2.Environment(loader=jinja2.PackageLoader("hrchy_sc", "batch"), autoescape=True)
    page = environment.get_template("report.html.j2").render(
        version=record["version"],
        predicted=predicted,
        files=files,
        levels=levels,
        n_samples=len(shown),
        n_cells=int(bars["n_cells"].sum()),
        counts={level: int((structures["level"] == level).sum()) for level in levels},
        structures=structures.to_dict("records"),
        maps=list(_maps(folder, shown.head(_MOST_MAPS))),
        bars=[(key, rows.to_dict("records")) for key, rows in bars.groupby(["file", "sample"], sort=False)][
            :_MOST_BARS
        ],
        main_types={} if enrichment is None else _main_types(enrichment),
        main_markers={} if markers is None else best_names(markers, 5),
        enrichment=None if enrichment is None else _enrichment_plot(enrichment, record["tree"][levels[0]]),
        markers=None if markers is None else _marker_plot(markers, record["tree"][levels[0]]),
        programs=record.get("programs"),
        loss=None if record["loss"].empty else _png(pl.loss(first, key=KEY)),
        params=plain(record["params"]),
        format=record["format"],
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return composition


def _labelled(folder: Path, name: str) -> AnnData:
    return AnnData(**read_slots(folder / f"{name}.h5ad", ("obs", "obsm", "uns")))


def _structures(record: Mapping[str, Any], composition: pd.DataFrame) -> pd.DataFrame:
    """Return a row for each structure of the cohort, from the top down."""
    keys, levels = ["level", "structure"], record["tree"].columns[::-1]
    table = pd.concat({level: stored_colors(record, level) for level in levels}, names=keys).to_frame("color")
    sizes = composition.astype({"structure": str}).groupby(keys).agg({"parent": "first", "n_cells": "sum"})
    table = table.reset_index().astype({"structure": str}).merge(sizes.reset_index())
    table["fraction"] = table["n_cells"] / table.groupby("level")["n_cells"].transform("sum")
    return table


def _enrichment(summaries: Sequence[Summary]) -> pd.DataFrame | None:
    tables = [summary.enrichment for summary in summaries if summary.enrichment is not None]
    return pd.concat(tables, ignore_index=True) if tables else None


def _markers(summaries: Sequence[Summary], record: Mapping[str, Any]) -> pd.DataFrame | None:
    sums = [summary.gene_sums for summary in summaries if summary.gene_sums]
    if not sums:
        return None
    components = record["programs"]["components"]
    tree = record["tree"].dropna().drop_duplicates().sort_values(record["tree"].columns[0])
    return markers_of_levels(Sums.join(sums), tree, pd.Index(components["genes"]), components["kind"])


def _main_types(enrichment: pd.DataFrame) -> dict[tuple[str, str], list[str]]:
    keys = ["level", "structure"]
    counts = enrichment.astype({"structure": str, "cell_type": str}).groupby([*keys, "cell_type"])["n_cells"].sum()
    shares = counts / counts.groupby(keys).transform("sum")
    return {
        key: [f"{name} ({share:.0%})" for name, share in part.droplevel(keys).nlargest(3).items()]
        for key, part in shares.groupby(keys)
    }


def _enrichment_plot(enrichment: pd.DataFrame, structures: pd.Series) -> str:
    finest = enrichment[enrichment["level"] == structures.name]
    finest = finest.assign(
        sample=finest["file"] + "/" + finest["sample"].astype(str),
        structure=pd.Categorical(finest["structure"].astype(str), structures.cat.categories),
    )
    return _png(pl.enrichment(finest))


def _marker_plot(markers: pd.DataFrame, structures: pd.Series) -> str | None:
    finest = markers[markers["level"] == structures.name].astype({"structure": object})
    return _png(pl.markers(finest.astype({"structure": structures.dtype}))) if len(finest) else None


def _with_absent(composition: pd.DataFrame, structures: pd.DataFrame) -> pd.DataFrame:
    """Add the rows of structures that a whole file lacks, since their zeros count in any comparison."""
    composition = composition.astype({"sample": str, "structure": str})
    samples = composition[["file", "sample"]].drop_duplicates()
    table = samples.merge(structures[["level", "structure", "parent"]], how="cross").merge(composition, how="left")
    table = (
        table.fillna({"n_cells": 0, "fraction": 0}).astype({"n_cells": int}).assign(present=table["present"].eq(True))
    )
    of_parent = table.groupby(["file", "sample", "level", "parent"])["n_cells"].transform("sum")
    return table.assign(fraction_of_parent=table["n_cells"] / of_parent)


def _maps(folder: Path, samples: pd.DataFrame) -> Iterator[tuple[str, str]]:
    for name, of_file in samples.groupby("file", sort=False):
        adata = _labelled(folder, name)
        chosen = list(of_file["sample"]) if Result.find(adata, None, key=KEY).param("library_key") else None
        yield name, _png(pl.hierarchy(adata, samples=chosen, key=KEY))


def _png(drawn: Axes | Figure) -> str:
    save_png(drawn, image := BytesIO(), dpi=130)
    return base64.b64encode(image.getvalue()).decode()
