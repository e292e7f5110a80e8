"""The output folders of Space Ranger and Xenium."""

from pathlib import Path

from hrchy_sc._messages import InputError

# Visium HD has several bin sizes, and 10x Genomics recommends this one for analysis.
_SUBFOLDERS = ("", "outs", "binned_outputs/square_008um", "outs/binned_outputs/square_008um")
_POSITIONS = (
    "spatial/tissue_positions.parquet",
    "spatial/tissue_positions.csv",
    "spatial/tissue_positions_list.csv",
    "cells.parquet",
    "cells.csv.gz",
    "cells.csv",
)
_COUNTS = (
    "*filtered_feature_bc_matrix.h5",
    "filtered_feature_bc_matrix",
    "cell_feature_matrix.h5",
    "cell_feature_matrix",
    "*raw_feature_bc_matrix.h5",
)


def is_zarr(folder: Path) -> bool:
    """Say whether a folder is a zarr store."""
    return any((folder / name).exists() for name in (".zgroup", "zarr.json"))


def sample_name(folder: Path) -> str:
    """Return the name of the folder, or of the one above where that is the pipeline's own."""
    folder = folder.resolve()
    if folder.parent.name == "binned_outputs":
        return f"{sample_name(folder.parent.parent)}_{folder.name}"
    return folder.parent.name if folder.name == "outs" else folder.name


def files_in(folder: Path) -> tuple[Path, Path]:
    """Return the table of positions and the count matrix."""
    for subfolder in _SUBFOLDERS:
        positions = _first_match(folder / subfolder, _POSITIONS)
        counts = _first_match(folder / subfolder, _COUNTS)
        if positions and counts:
            return positions, counts
    raise InputError(
        f"{folder} is no output of Space Ranger (filtered_feature_bc_matrix.h5 and spatial/tissue_positions.csv) or of "
        "Xenium (cell_feature_matrix.h5 and cells.parquet)."
    )


def _first_match(folder: Path, patterns: tuple[str, ...]) -> Path | None:
    for pattern in patterns:
        found = [path for path in folder.glob(pattern) if not path.name.startswith(".")]
        if len(found) > 1:
            raise InputError(f"{folder} has several files like {pattern}. Keep each sample in a folder of its own.")
        if found:
            return found[0]
    return None
