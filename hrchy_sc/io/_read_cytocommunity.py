"""`io.read_cytocommunity`."""

import os
from collections.abc import Sequence
from pathlib import Path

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
    folder = folder / "raw" if (folder / "raw").is_dir() else folder
    if samples is None and (listed := folder / "ImageNameList.txt").exists():
        samples = [name for name in _lines(listed, encoding) if name]
    elif samples is None:
        samples = sorted(path.name.removesuffix("_Coordinates.txt") for path in folder.glob("*_Coordinates.txt"))
    if not samples:
        raise InputError(f"{folder} has no file that ends in _Coordinates.txt.")
    obs, xy, fractions = zip(*(_sample(folder, name, encoding) for name in samples), strict=True)
    if len({(part is None, points.shape[1]) for part, points in zip(fractions, xy, strict=True)}) > 1:
        raise InputError(f"{folder} mixes cells and spots, or 2 and 3 coordinates. Choose with `samples=`.")
    return from_table(
        pd.concat(obs), np.concatenate(xy), None if fractions[0] is None else pd.concat(fractions).fillna(0)
    )


def _sample(folder: Path, name: str, encoding: str) -> tuple[pd.DataFrame, np.ndarray, pd.DataFrame | None]:
    def file(part: str) -> Path:
        return folder / f"{name}_{part}.txt"

    def matching(part: str, rows: int) -> None:
        if rows != len(xy):
            raise InputError(f"{file(part).name} has {rows:,} rows, and {file('Coordinates').name} has {len(xy):,}.")

    xy = _numbers(file("Coordinates"), encoding)
    obs, fractions = pd.DataFrame({"sample": [name] * len(xy)}), None
    for part, column in _LABELS.items():
        if file(part).exists():
            lines = _lines(file(part), encoding)
            labels = pd.Series(lines if any(lines[len(xy) :]) else lines[: len(xy)], dtype=object)
            matching(part, len(labels))
            obs[column] = labels.mask(labels.isin(MISSING))
    if file("GraphLabel").exists():
        obs["graph_label"] = "".join(_lines(file("GraphLabel"), encoding))
    if "cell_type" not in obs:
        if not file("NodeAttr").exists():
            raise InputError(f"{folder} has neither {file('CellTypeLabel').name} nor {file('NodeAttr').name}.")
        fractions = pd.DataFrame(_numbers(file("NodeAttr"), encoding))
        matching("NodeAttr", len(fractions))
        if file("NodeName").exists():
            if len(names := [line for line in _lines(file("NodeName"), encoding) if line]) != fractions.shape[1]:
                raise InputError(f"{file('NodeName').name} has {len(names)} names for {fractions.shape[1]} columns.")
            fractions.columns = pd.Index(names)
    return obs, xy, fractions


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
