"""`io.read_cytocommunity`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.build import from_table
from hrchy_sc._messages import InputError

from ._table import MISSING

_LABELS = {"CellTypeLabel": "cell_type", "fineGT": "truth_CN", "coarseGT": "truth_TC"}


def read_cytocommunity(
    folder: str | os.PathLike[str], *, samples: Sequence[str] | None = None, encoding: str = "utf-8-sig"
) -> AnnData:
    """Read an input folder of CytoCommunity or HRCHY-CytoCommunity.

    Each sample has `<name>_Coordinates.txt`, and either `<name>_CellTypeLabel.txt` or, for spots,
    `<name>_NodeAttr.txt` with the types' names in `<name>_NodeName.txt`. The stored graphs are not read.

    Parameters
    ----------
    folder
        The folder with those files, or the one that has them in `raw`.
    samples
        The samples to read. By default those in `ImageNameList.txt` or, without that file, all.
    encoding
        The encoding of the text.

    Returns
    -------
    An AnnData without `X`, with `obsm["spatial"]`, `obs["sample"]`, and `obs["cell_type"]` or `obsm["proportions"]`.
    The files `fineGT`, `coarseGT` and `GraphLabel` become `obs["truth_CN"]`, `obs["truth_TC"]` and
    `obs["graph_label"]`.

    Examples
    --------
    >>> adata = hs.io.read_cytocommunity("MIBI-TNBC_Input")  # doctest: +SKIP
    """
    folder = Path(folder)
    if (folder / "raw").is_dir():
        folder = folder / "raw"
    if samples is None:
        samples = _sample_names(folder, encoding)
    if not samples:
        raise InputError(f"{folder} has no file that ends in _Coordinates.txt.")

    parts = [_read_sample(folder, name, encoding) for name in samples]
    has_fractions = {part.fractions is not None for part in parts}
    dimensions = {part.xy.shape[1] for part in parts}
    if len(has_fractions) > 1 or len(dimensions) > 1:
        raise InputError(f"{folder} mixes cells and spots, or 2 and 3 coordinates. Choose with `samples=`.")
    obs = pd.concat([part.obs for part in parts])
    xy = np.concatenate([part.xy for part in parts])
    if parts[0].fractions is None:
        return from_table(obs, xy)
    fractions = pd.concat([part.fractions for part in parts])
    return from_table(obs, xy, fractions.fillna(0))


class _Sample(NamedTuple):
    obs: pd.DataFrame
    xy: np.ndarray
    fractions: pd.DataFrame | None


def _sample_names(folder: Path, encoding: str) -> list[str]:
    name_list = folder / "ImageNameList.txt"
    if name_list.exists():
        return [name for name in _lines(name_list, encoding) if name]
    return sorted(path.name.removesuffix("_Coordinates.txt") for path in folder.glob("*_Coordinates.txt"))


def _read_sample(folder: Path, name: str, encoding: str) -> _Sample:
    def file(part: str) -> Path:
        return folder / f"{name}_{part}.txt"

    xy = _numbers(file("Coordinates"), encoding)
    n_cells = len(xy)

    def check_length(part: str, n_rows: int) -> None:
        if n_rows != n_cells:
            raise InputError(f"{file(part).name} has {n_rows:,} rows, and {file('Coordinates').name} has {n_cells:,}.")

    obs = pd.DataFrame({"sample": [name] * n_cells})
    for part, column in _LABELS.items():
        if file(part).exists():
            lines = _lines(file(part), encoding)
            if not any(lines[n_cells:]):  # blank lines at the end
                lines = lines[:n_cells]
            check_length(part, len(lines))
            labels = pd.Series(lines, dtype=object)
            obs[column] = labels.mask(labels.isin(MISSING))
    if file("GraphLabel").exists():
        obs["graph_label"] = "".join(_lines(file("GraphLabel"), encoding))
    if "cell_type" in obs:
        return _Sample(obs, xy, None)

    if not file("NodeAttr").exists():
        raise InputError(f"{folder} has neither {file('CellTypeLabel').name} nor {file('NodeAttr').name}.")
    fractions = pd.DataFrame(_numbers(file("NodeAttr"), encoding))
    check_length("NodeAttr", len(fractions))
    if file("NodeName").exists():
        names = [line for line in _lines(file("NodeName"), encoding) if line]
        if len(names) != fractions.shape[1]:
            raise InputError(f"{file('NodeName').name} has {len(names)} names for {fractions.shape[1]} columns.")
        fractions.columns = pd.Index(names)
    return _Sample(obs, xy, fractions)


def _lines(path: Path, encoding: str) -> list[str]:
    try:
        return [line.strip().strip('"') for line in path.read_text(encoding=encoding).splitlines()]
    except UnicodeError as error:
        raise InputError(f"{path.name} is not {encoding} text. Save it as UTF-8, or give its `encoding`.") from error


def _numbers(path: Path, encoding: str) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"{path} is missing.")
    try:
        return pd.read_csv(path, sep=r"\s+", header=None, dtype=float, encoding=encoding).to_numpy()
    except ValueError as error:
        raise InputError(f"{path.name} must hold only numbers, separated by tabs, without a header: {error}") from error
