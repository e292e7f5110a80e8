"""The files that a run writes."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import h5py
import numpy as np
import pandas as pd
from anndata import AnnData
from anndata.io import write_elem

from hrchy_sc import get, io, tl
from hrchy_sc._input.build import UNIT
from hrchy_sc._input.layout import PATIENTS
from hrchy_sc._input.names import as_labels, is_called
from hrchy_sc._result.instances import pieces_by_sample
from hrchy_sc._result.markers import expression_of, gene_sums
from hrchy_sc._result.patients import patient_codes
from hrchy_sc._result.result import KEY, Result
from hrchy_sc._stats.markers import Sums
from hrchy_sc.io._write_csv import FORMULA, write_csv
from hrchy_sc.io._write_geojson import geojson_of_samples
from hrchy_sc.io._write_xenium_groups import cell_ids
from hrchy_sc.pl._page.data import MapSample, map_samples, type_counts
from hrchy_sc.pl._types import type_colors

from ._quality import measure_samples
from ._sources import Source

_TABLES = ("composition", "enrichment", "markers", "samples", "support", "differential_abundance", "survival")
_XENIUM = "xenium_explorer"
_XENIUM_ID = r"[a-p]{8}-\d+"


@dataclass(frozen=True)
class Summary:
    """What a worker sends back about its file."""

    params: Mapping[str, Any]
    unit: str
    samples: pd.DataFrame
    composition: pd.DataFrame
    enrichment: pd.DataFrame | None
    gene_sums: Sums | None
    """Of the model's genes, in the structures of its tree."""
    type_counts: pd.DataFrame
    type_colors: pd.Series
    map_samples: list[MapSample]


def output_names(sources: Sequence[Source]) -> list[str]:
    """Return what a run may put in its folder."""
    own = [f"{source.name}{ending}" for source in sources for ending in (".h5ad", "_labels.csv")]
    return ["report.html", *(f"{name}.csv" for name in _TABLES), "outlines", _XENIUM, *own]


def earlier_outputs(out: Path) -> list[Path]:
    """Return the files that an earlier run left in this folder. Its table of shares lists its inputs."""
    try:
        columns = ["file", "sample", "level"]
        listed = pd.read_csv(out / "composition.csv", usecols=columns, dtype=str, keep_default_na=False)
    except (OSError, ValueError):
        return []
    names = {f"{name}.csv" for name in _TABLES}
    for file, rows in listed.replace(f"^'(?={FORMULA})", "", regex=True).groupby("file"):
        names |= {f"{file}.h5ad", f"{file}_labels.csv"}
        names |= {f"{_XENIUM}/{file}_{level}.csv" for level in rows["level"].unique()}
        for own_folder in (False, True):
            names |= set(_outline_names(file, rows["sample"].unique(), own_folder))
    present = [*out.iterdir(), *(out / "outlines").rglob("*.geojson"), *(out / _XENIUM).glob("*.csv")]
    return [path for path in present if path.relative_to(out).as_posix() in names]


def _outline_names(file: str, samples: Sequence[str], own_folder: bool) -> list[str]:
    if len(samples) == 1:
        return [f"outlines/{file}.geojson"]
    safe = pd.Series([re.sub(r"[^\w.-]+", "_", sample)[-80:] for sample in samples])
    safe = safe.mask(safe.str.casefold().duplicated(keep=False), safe + "_" + (safe.index + 1).astype(str))
    return [f"outlines/{file}{'/' if own_folder else '_'}{ending}.geojson" for ending in safe]


def write_file_outputs(adata: AnnData, source: Source, folder: Path, map_share: float) -> Summary:
    """Write one file's h5ad, labels and outlines. The map gets this share of its cells."""
    result = Result.find(adata, None, key=KEY)
    name, levels = source.name, result.levels
    _write_h5ad(adata, folder / f"{name}.h5ad")

    def named(table: pd.DataFrame) -> pd.DataFrame:
        """Call the only sample of a file after the file."""
        return table if result.param("library_key") else table.assign(sample=name)

    def stacked(tool: Any, **options: Any) -> pd.DataFrame:
        tables = {(name, level): named(tool(adata, level=level, **options)) for level in reversed(levels)}
        return pd.concat(tables, names=["file", "level"]).reset_index(["file", "level"])

    write_csv(named(_labels(result)), folder / f"{name}_labels.csv")
    pieces = pieces_by_sample(result, levels)
    paths = _outline_names(name, list(result.samples().categories), source.own_folder)
    for path, text in zip(paths, geojson_of_samples(result, pieces), strict=True):
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_text(text, encoding="utf-8")
    if _is_xenium(result):
        (folder / _XENIUM).mkdir(exist_ok=True)
        for level in levels:
            io.write_xenium_groups(adata, folder / _XENIUM / f"{name}_{level}.csv", level=level)

    samples = named(measure_samples(result))
    samples.insert(0, "file", name)
    samples.insert(2, "patient", _patients_of_samples(result))
    return Summary(
        params=result.record["params"],
        unit=str(adata.uns.get(UNIT, "units")),
        samples=samples,
        composition=stacked(get.composition),
        enrichment=stacked(tl.enrichment, per_sample=True, copy=True) if result.types_key else None,
        gene_sums=_gene_sums(result),
        type_counts=type_counts(result),
        type_colors=type_colors(result, result.cell_types()) if result.types_key else pd.Series(dtype=object),
        map_samples=map_samples(result, pieces[levels[-1]], map_share),
    )


def _write_h5ad(adata: AnnData, path: Path) -> None:
    """Compress only the graphs. They are most of the file and pack quickly, which counts and coordinates do not."""
    graphs = dict(adata.obsp)
    del adata.obsp
    adata.write_h5ad(path)
    adata.obsp = graphs
    with h5py.File(path, "r+") as file:
        write_elem(file, "obsp", graphs, dataset_kwargs={"compression": "gzip", "compression_opts": 1, "shuffle": True})


def _labels(result: Result) -> pd.DataFrame:
    layout, obs, levels = result.layout(), result.adata.obs, result.levels
    table = pd.DataFrame({"cell": obs.index, "sample": layout.samples} | dict(zip("xyz", layout.xy.T, strict=False)))
    for key in [result.param("cell_type_key"), *levels, f"{levels[0]}_novelty"]:
        if key in obs:
            table[key] = obs[key].array
    for level in levels:
        table[f"{level}_confidence"] = result.confidence(level).round(4)
    return table


def _is_xenium(result: Result) -> bool:
    """Say whether the file is one Xenium sample, by its IDs or, for the first versions' numbers, by its columns."""
    ids = cell_ids(result)
    recognised = ids[:100].astype(str).str.fullmatch(_XENIUM_ID).all() or "control_codeword_counts" in result.adata.obs
    return bool(recognised and len(result.samples().categories) == 1 and ids.is_unique)


def _patients_of_samples(result: Result) -> np.ndarray | None:
    """Return each sample's patient, if the file has a column of them."""
    samples = result.samples()
    _, first = np.unique(samples.codes, return_index=True)
    for key, values in result.adata.obs.items():
        if is_called(key, PATIENTS):
            patients = as_labels(values)
            if (patients.codes == patients.codes[first][samples.codes]).all():
                return np.asarray(patients[first], object)
    return None


def _gene_sums(result: Result) -> Sums | None:
    if result.param("use_rep") != "X":
        return None
    finest = result.levels[0]
    labels = result.labels(finest).set_categories(result.record["tree"][finest].cat.categories)
    genes = pd.Index(result.record["programs"]["components"]["genes"])
    return gene_sums(expression_of(result, None), labels, patient_codes(result, None), genes)
