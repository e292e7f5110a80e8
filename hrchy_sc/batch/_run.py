"""`batch.run`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

import joblib
import numpy as np
import pandas as pd
import torch

from hrchy_sc._input.container import table_of
from hrchy_sc._input.graph import N_NEIGHS, Recipe
from hrchy_sc._input.layout import BatchKey, LibraryKey
from hrchy_sc._input.limits import check_types
from hrchy_sc._input.request import Request, check_device
from hrchy_sc._messages import InputError
from hrchy_sc._model import driver
from hrchy_sc._model.data.blocks import Blocks
from hrchy_sc._result.reference import Reference
from hrchy_sc._result.result import KEY
from hrchy_sc._result.tree import name_units
from hrchy_sc._result.write import check_room, level_keys, new_record

from ._folder import staged
from ._outputs import Summary, output_names, write_file_outputs
from ._report import write_cohort_outputs
from ._sources import Files, Keys, Source, input_paths, sources_of
from ._workers import workers


def run(
    files: Files,
    out: str | os.PathLike[str],
    *,
    n_cn: int | None = None,
    n_tc: int | None = None,
    levels: Mapping[str, int | None] | None = None,
    cell_type_key: str | None = None,
    proportions_key: str | None = None,
    library_key: LibraryKey = None,
    batch_key: BatchKey = None,
    spatial_key: str | None = None,
    table_key: str | None = None,
    read_options: Mapping[str, Any] | None = None,
    n_neighs: int | None = None,
    max_distance: float | None = None,
    preset: Literal["default", "paper"] = "default",
    smoothing: float | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device = "cpu",
    scheduler: str | None = None,
    overwrite: bool = False,
    show_progress_bar: bool = True,
) -> pd.DataFrame:
    """Fit one model to the samples in many files, and write the results to a folder. This is `hrchy-sc run`.

    Each file is read by itself and gives a bounded part of the training set, so a process holds one file at a time.

    Parameters
    ----------
    files
        h5ad files, zarr stores of AnnData or SpatialData, or tables for :func:`~hrchy_sc.io.read_cells`. A file holds
        one or more whole samples.
    out
        The folder. It gets `<file>.h5ad` and `<file>_labels.csv` for each file, `outlines/` with a GeoJSON file for
        each sample, `enrichment.csv`, `composition.csv` and `report.html`, or nothing if the run fails.
    n_cn, n_tc, levels, cell_type_key, proportions_key, library_key, spatial_key, table_key
        As in :func:`~hrchy_sc.tl.hierarchy`.
    batch_key
        As in :func:`~hrchy_sc.tl.hierarchy`. A batch lies in one file: the same name in another file is another batch.
    read_options
        Further options of :func:`~hrchy_sc.io.read_cells`.
    n_neighs, max_distance
        Build the graph with these, even where a file has one.
    preset, smoothing, rng, device
        As in :func:`~hrchy_sc.tl.hierarchy`.
    scheduler
        The address of a dask scheduler. Its workers must see the files and `out` under the same paths.
    overwrite
        Replace the outputs of an earlier run. An input is never replaced.
    show_progress_bar
        Show progress.

    Returns
    -------
    The table of `composition.csv`: a row for each `file`, `sample`, `level` and `structure`.

    Examples
    --------
    >>> hs.datasets.simulate(n_cells=3000).write_h5ad("section.h5ad")
    >>> len(hs.batch.run(["section.h5ad"], "results", n_cn=6, n_tc=2))
    8
    """
    request, device = Request.check(n_cn, n_tc, levels, preset, None, smoothing, rng), check_device(device)
    options = request.options(batch_key)
    given = n_neighs is not None or max_distance is not None
    recipe = Recipe.check(N_NEIGHS if n_neighs is None else n_neighs, max_distance) if given else None
    keys = Keys(cell_type_key, proportions_key, library_key, batch_key, spatial_key, table_key, read_options or {})
    sources = sources_of(files, keys)
    with (
        staged(Path(out), output_names(sources), input_paths(sources), overwrite) as (folder, scratch),
        workers(scheduler, show_progress_bar) as each,
    ):
        jobs = [_Job(source, scratch / str(i)) for i, source in enumerate(sources)]
        contents = each("Reading", _Job.read, [(job, request, recipe) for job in jobs])
        names = _type_names(contents, request)
        parts = [_Part(job.path, job.scratch, names) for job in jobs]
        fitted, sizes = driver.run(parts, options, device, each, show_progress_bar)
        tree = name_units(fitted.model.groups, sizes, level_keys(list(request.levels), KEY))
        request.report(fitted.model, tree.nunique().tolist())
        model = Reference(new_record(tree, list(request.levels), request.params(), names, fitted))
        summaries = each("Writing", _Job.write, [(job, model, folder) for job in jobs])
        return write_cohort_outputs(summaries, folder, predicted=False)


@dataclass(frozen=True)
class _Contents:
    """What a file holds."""

    n_cells: int
    types: list[str]
    fractions: bool


def _type_names(contents: Sequence[_Contents], request: Request) -> list[str]:
    """Check that the files can share a fit, and return all their types."""
    if len({of_file.fractions for of_file in contents}) > 1:
        raise InputError("Some files have cells and others spots. Fit them separately.")
    names = list(dict.fromkeys(name for of_file in contents for name in of_file.types))
    check_types(len(names))
    request.check_room(sum(of_file.n_cells for of_file in contents))
    return names


@dataclass(frozen=True)
class _Part:
    """One file, as the driver of the fit sees it."""

    path: Path
    scratch: Path
    names: list[str]

    def load(self) -> Blocks:
        return Blocks(joblib.load(self.scratch).tissue(self.names))

    def keep(self, soft: np.ndarray) -> None:
        np.save(self.scratch.with_suffix(".npy"), soft)


@dataclass(frozen=True)
class _Job:
    """The steps before and after the fit. Arrays pass through scratch files, so any worker can redo any step."""

    source: Source
    scratch: Path

    @property
    def path(self) -> Path:
        return self.source.path

    def read(self, request: Request, recipe: Recipe | None) -> _Contents:
        with self.source.named_in_errors():
            data = self.source.read(whole=False)
            inputs = self.source.inputs(data, recipe)
            table = table_of(data, self.source.keys.table_key)
            check_room(table, KEY, list(request.levels), inputs.params, copy=False)
        joblib.dump(inputs, self.scratch)
        return _Contents(table.n_obs, inputs.types.names, inputs.types.fractions)

    def write(self, model: Reference, folder: Path) -> Summary:
        adata = table_of(self.source.read(whole=True), self.source.keys.table_key)
        inputs, soft = joblib.load(self.scratch), np.load(self.scratch.with_suffix(".npy"))
        adata = model.write(adata, inputs, soft, None, KEY, copy=False, part=self.source.name)
        return write_file_outputs(adata, self.source, folder)
