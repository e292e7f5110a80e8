"""The names of a run's outputs, and finding those that an earlier run left."""

import re
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from hrchy_sc.io._write_csv import FORMULA

from ._sources import Source

XENIUM_FOLDER = "xenium_explorer"
_COHORT_TABLES = (
    "composition.csv",
    "enrichment.csv",
    "markers.csv",
    "samples.csv",
    "support.csv",
    "differential_abundance.csv",
    "survival.csv",
)
_MAX_SAMPLE_NAME_LENGTH = 80


def output_names(sources: Sequence[Source]) -> list[str]:
    """Return the files and folders that a run may put in its output folder."""
    names = ["report.html", *_COHORT_TABLES, "outlines", XENIUM_FOLDER]
    for source in sources:
        names += [f"{source.name}.h5ad", f"{source.name}_labels.csv"]
    return names


def outline_names(file: str, samples: Sequence[str], own_folder: bool) -> list[str]:
    """Return the path of each sample's GeoJSON file, relative to the output folder."""
    if len(samples) == 1:
        return [f"outlines/{file}.geojson"]
    safe_names = pd.Series([re.sub(r"[^\w.-]+", "_", sample)[-_MAX_SAMPLE_NAME_LENGTH:] for sample in samples])
    # Names that have become equal, or that differ only in letter case, get their sample's number.
    numbers = (safe_names.index + 1).astype(str)
    unique_names = safe_names
    while not unique_names.str.casefold().is_unique:  # a numbered name may be that of yet another sample
        is_repeated = unique_names.str.casefold().duplicated(keep=False)
        unique_names = unique_names.mask(is_repeated, unique_names + "_" + numbers)
    separator = "/" if own_folder else "_"
    return [f"outlines/{file}{separator}{name}.geojson" for name in unique_names]


def earlier_outputs(out: Path) -> list[Path]:
    """Return the files that an earlier run left in this folder.

    Their names follow from the files, samples and levels in that run's `composition.csv`.
    """
    try:
        columns = ["file", "sample", "level"]
        composition = pd.read_csv(out / "composition.csv", usecols=columns, dtype=str, keep_default_na=False)
    except OSError, ValueError:
        return []
    # Remove the apostrophes that `write_csv` puts before formulas.
    composition = composition.replace(f"^'(?={FORMULA})", "", regex=True)

    names = set(_COHORT_TABLES)
    for file, rows in composition.groupby("file"):
        names.update([f"{file}.h5ad", f"{file}_labels.csv"])
        names.update(f"{XENIUM_FOLDER}/{file}_{level}.csv" for level in rows["level"].unique())
        for own_folder in (False, True):
            names.update(outline_names(file, rows["sample"].unique(), own_folder))
    present = [*out.iterdir(), *(out / "outlines").rglob("*.geojson"), *(out / XENIUM_FOLDER).glob("*.csv")]
    return [path for path in present if path.relative_to(out).as_posix() in names]
