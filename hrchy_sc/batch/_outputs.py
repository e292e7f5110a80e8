"""The files that a run writes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from anndata import AnnData
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from hrchy_sc import get, io, tl
from hrchy_sc._result.markers import expression_of, gene_sums
from hrchy_sc._result.patients import patient_codes
from hrchy_sc._result.result import KEY, Result
from hrchy_sc._stats.markers import Sums

from ._sources import Source


@dataclass(frozen=True)
class Summary:
    """What a worker sends back about its file."""

    composition: pd.DataFrame
    enrichment: pd.DataFrame | None
    gene_sums: Sums | None
    """Of the model's genes, in the structures of its tree."""


def output_names(sources: Sequence[Source]) -> list[str]:
    """Return what a run puts in its folder."""
    own = [f"{source.name}{ending}" for source in sources for ending in (".h5ad", "_labels.csv")]
    return ["report.html", "enrichment.csv", "markers.csv", "composition.csv", "outlines", *own]


def earlier_outputs(out: Path) -> list[Path]:
    """Return the files of single inputs that an earlier run left in this folder. Its table lists them."""
    try:
        listed = pd.read_csv(out / "composition.csv", usecols=["file", "sample"], dtype=str, keep_default_na=False)
    except (OSError, ValueError):
        return []
    names = {"enrichment.csv", "markers.csv"}
    for file, samples in listed.replace(r"^'(?=\s*[-=+@])", "", regex=True).groupby("file")["sample"]:
        names |= {f"{file}.h5ad", f"{file}_labels.csv"}
        for own_folder in (False, True):
            names |= set(_outline_names(file, samples.unique(), own_folder))
    present = [*out.iterdir(), *(out / "outlines").rglob("*.geojson")]
    return [path for path in present if path.relative_to(out).as_posix() in names]


def _outline_names(file: str, samples: Sequence[str], own_folder: bool) -> list[str]:
    if len(samples) == 1:
        return [f"outlines/{file}.geojson"]
    safe = pd.Series([re.sub(r"[^\w.-]+", "_", sample)[-80:] for sample in samples])
    safe = safe.mask(safe.str.casefold().duplicated(keep=False), safe + "_" + (safe.index + 1).astype(str))
    return [f"outlines/{file}{'/' if own_folder else '_'}{ending}.geojson" for ending in safe]


def write_file_outputs(adata: AnnData, source: Source, folder: Path) -> Summary:
    """Write one file's h5ad, labels and outlines."""
    result = Result.find(adata, None, key=KEY)
    layout, levels, name = result.layout(), result.levels, source.name
    adata.write_h5ad(folder / f"{name}.h5ad")

    def named(table: pd.DataFrame) -> pd.DataFrame:
        return table if layout.library_key else table.assign(sample=name)

    labels = pd.DataFrame(
        {"cell": adata.obs_names, "sample": layout.samples} | dict(zip("xyz", layout.xy.T, strict=False))
    )
    for key in filter(adata.obs.__contains__, [result.param("cell_type_key"), *levels, f"{levels[0]}_novelty"]):
        labels[key] = adata.obs[key].array
    for level in levels:
        labels[f"{level}_confidence"] = result.soft(level).to_numpy().max(axis=1).round(4)
    write_csv(named(labels), folder / f"{name}_labels.csv")

    samples = layout.rows()
    outlines = _outline_names(name, list(samples), source.own_folder)
    for outline, part in zip(outlines, result.split(list(samples.values())), strict=True):
        path = folder / outline
        path.parent.mkdir(parents=True, exist_ok=True)
        io.write_geojson(part.adata, path)

    def stacked(tool: Any, **options: Any) -> pd.DataFrame:
        tables = {(name, level): named(tool(adata, level=level, **options)) for level in reversed(levels)}
        return pd.concat(tables, names=["file", "level"]).reset_index(["file", "level"])

    enrichment = stacked(tl.enrichment, per_sample=True, copy=True) if result.types_key else None
    return Summary(stacked(get.composition), enrichment, _gene_sums(result))


def _gene_sums(result: Result) -> Sums | None:
    if result.param("use_rep") != "X":
        return None
    finest = result.levels[0]
    labels = result.labels(finest).set_categories(result.record["tree"][finest].cat.categories)
    genes = pd.Index(result.record["programs"]["components"]["genes"])
    return gene_sums(expression_of(result, None), labels, patient_codes(result, None), genes)


def save_png(drawn: Axes | Figure, target: Path | IO[bytes], dpi: int) -> None:
    """Save a plot, and free its figure."""
    figure = drawn.figure.figure
    figure.savefig(target, format="png", dpi=dpi)
    plt.close(figure)


def write_csv(table: pd.DataFrame, path: Path) -> None:
    """Write a table for spreadsheets: marked as UTF-8, with an apostrophe before text that would run as a formula."""

    def inert(values: pd.Series) -> pd.Series:
        if pd.api.types.is_numeric_dtype(values):
            return values
        codes, found = pd.factorize(values)
        text = [f"'{value}" if value.lstrip().startswith(("=", "+", "-", "@")) else value for value in map(str, found)]
        return pd.Series(np.array([*text, ""], object)[codes], index=values.index)

    table.apply(inert).to_csv(path, index=False, encoding="utf-8-sig")
