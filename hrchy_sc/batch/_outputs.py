"""The outputs of one input file, and its summary for the cohort's tables and report."""

from collections.abc import Callable, Mapping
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
from hrchy_sc._result.instances import Pieces, pieces_by_sample
from hrchy_sc._result.markers import expression_of, gene_sums
from hrchy_sc._result.patients import patient_codes
from hrchy_sc._result.result import KEY, Result
from hrchy_sc._stats.markers import Sums
from hrchy_sc.io._write_csv import write_csv
from hrchy_sc.io._write_geojson import geojson_of_samples
from hrchy_sc.io._write_xenium_groups import cell_ids
from hrchy_sc.pl._page.data import MapSample, map_samples, type_counts
from hrchy_sc.pl._types import type_colors

from ._output_names import XENIUM_FOLDER, outline_names
from ._quality import measure_samples
from ._sources import Source

_XENIUM_ID = r"[a-p]{8}-\d+"


@dataclass(frozen=True)
class Summary:
    """What a worker sends back about its file."""

    params: Mapping[str, Any]
    unit: str
    """The unit of the coordinates."""
    samples: pd.DataFrame
    composition: pd.DataFrame
    enrichment: pd.DataFrame | None
    gene_sums: Sums | None
    """The sums from which markers are computed. None unless the fit was on `X`."""
    type_counts: pd.DataFrame
    type_colors: pd.Series
    map_samples: list[MapSample]


def write_file_outputs(adata: AnnData, source: Source, folder: Path, map_share: float) -> Summary:
    """Write one file's h5ad, labels and outlines. `map_share` is the share of its cells that the report's map holds."""
    result = Result.find(adata, None, key=KEY)
    name, levels = source.name, result.levels

    def with_sample_name(table: pd.DataFrame) -> pd.DataFrame:
        """Name the sample after the file, if the file has no column of samples."""
        return table if result.param("library_key") else table.assign(sample=name)

    def for_all_levels(tool: Callable[..., Any], **options: Any) -> pd.DataFrame:
        """Stack a tool's tables of all levels, coarsest first, with the columns "file" and "level" in front."""
        tables = {}
        for level in reversed(levels):
            tables[name, level] = with_sample_name(tool(adata, level=level, **options))
        return pd.concat(tables, names=["file", "level"]).reset_index(["file", "level"])

    _write_h5ad(adata, folder / f"{name}.h5ad")
    write_csv(with_sample_name(_label_table(result)), folder / f"{name}_labels.csv")
    pieces = pieces_by_sample(result, levels)
    _write_outlines(result, pieces, source, folder)
    if _is_xenium(result):
        (folder / XENIUM_FOLDER).mkdir(exist_ok=True)
        for level in levels:
            io.write_xenium_groups(adata, folder / XENIUM_FOLDER / f"{name}_{level}.csv", level=level)

    samples = with_sample_name(measure_samples(result))
    samples.insert(0, "file", name)
    samples.insert(2, "patient", _patients_of_samples(result))
    return Summary(
        params=result.record["params"],
        unit=str(adata.uns.get(UNIT, "units")),
        samples=samples,
        composition=for_all_levels(get.composition),
        enrichment=for_all_levels(tl.enrichment, per_sample=True, copy=True) if result.types_key else None,
        gene_sums=_gene_sums(result),
        type_counts=type_counts(result),
        type_colors=type_colors(result, result.cell_types()) if result.types_key else pd.Series(dtype=object),
        map_samples=map_samples(result, pieces[levels[-1]], map_share),
    )


def _write_outlines(result: Result, pieces: Mapping[str, Pieces], source: Source, folder: Path) -> None:
    """Write a GeoJSON file for each sample."""
    names = outline_names(source.name, list(result.samples().categories), source.own_folder)
    for name, text in zip(names, geojson_of_samples(result, pieces), strict=True):
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text, encoding="utf-8")


def _write_h5ad(adata: AnnData, path: Path) -> None:
    """Write the file with only its graphs compressed: they are most of it, and unlike counts they compress quickly."""
    graphs = dict(adata.obsp)
    del adata.obsp
    adata.write_h5ad(path)
    adata.obsp = graphs
    with h5py.File(path, "r+") as file:
        write_elem(file, "obsp", graphs, dataset_kwargs={"compression": "gzip", "compression_opts": 1, "shuffle": True})


def _label_table(result: Result) -> pd.DataFrame:
    """Return each cell's sample, coordinates, type, structures and confidence."""
    layout = result.layout()
    obs, levels = result.adata.obs, result.levels
    coordinates = dict(zip("xyz", layout.xy.T, strict=False))
    table = pd.DataFrame({"cell": obs.index, "sample": layout.samples, **coordinates})
    for key in [result.param("cell_type_key"), *levels, f"{levels[0]}_novelty"]:
        if key in obs:
            table[key] = obs[key].array
    for level in levels:
        table[f"{level}_confidence"] = result.confidence(level).round(4)
    return table


def _is_xenium(result: Result) -> bool:
    """Say whether the file is one Xenium sample."""
    ids = cell_ids(result)
    has_xenium_ids = ids[:100].astype(str).str.fullmatch(_XENIUM_ID).all()
    # The first versions of Xenium used plain numbers as IDs.
    has_xenium_column = "control_codeword_counts" in result.adata.obs
    is_one_sample = len(result.samples().categories) == 1
    return bool((has_xenium_ids or has_xenium_column) and is_one_sample and ids.is_unique)


def _patients_of_samples(result: Result) -> np.ndarray | None:
    """Return each sample's patient, if the file has a column of patients that is constant within samples."""
    samples = result.samples()
    _, first_rows = np.unique(samples.codes, return_index=True)
    for key, values in result.adata.obs.items():
        if not is_called(key, PATIENTS):
            continue
        patients = as_labels(values)
        patient_of_sample = patients[first_rows]
        if (patients.codes == patient_of_sample.codes[samples.codes]).all():
            return np.asarray(patient_of_sample, object)
    return None


def _gene_sums(result: Result) -> Sums | None:
    """Sum the model's genes over all structures of its tree, so that the sums of different files line up."""
    if result.param("use_rep") != "X":
        return None
    finest = result.levels[0]
    labels = result.labels(finest).set_categories(result.record["tree"][finest].cat.categories)
    genes = pd.Index(result.record["programs"]["components"]["genes"])
    return gene_sums(expression_of(result, None), labels, patient_codes(result, None), genes)
