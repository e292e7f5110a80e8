"""`batch.run`."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from hrchy_sc._input.graph import N_NEIGHS, Recipe
from hrchy_sc._input.layout import BatchKey, LibraryKey
from hrchy_sc._input.request import Request, check_device
from hrchy_sc._model import driver
from hrchy_sc._result.reference import Reference
from hrchy_sc._result.result import KEY
from hrchy_sc._result.tree import name_units
from hrchy_sc._result.write import level_keys, new_record

from ._folder import staged
from ._jobs import Job, Part, shared_vocabulary
from ._outputs import output_names
from ._report import write_cohort_outputs
from ._sources import FileKeys, Files, input_paths, sources_of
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
    use_rep: str | None = None,
    layer: str | None = None,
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
        h5ad files, zarr stores of AnnData or SpatialData, or tables and output folders for
        :func:`~hrchy_sc.io.read_cells`. A file holds one or more whole samples.
    out
        The folder. It gets `<file>.h5ad` and `<file>_labels.csv` for each file, `outlines/` with a GeoJSON file for
        each sample, `composition.csv`, `enrichment.csv` or `markers.csv`, and `report.html`.
        If the run fails it gets nothing.
    n_cn, n_tc, levels, cell_type_key, proportions_key, library_key, spatial_key, table_key
        As in :func:`~hrchy_sc.tl.hierarchy`.
    use_rep, layer
        As in :func:`~hrchy_sc.tl.hierarchy`. Files that have genes and nothing like cell types are fitted on `X`.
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
    given = n_neighs is not None or max_distance is not None
    recipe = Recipe.check(N_NEIGHS if n_neighs is None else n_neighs, max_distance) if given else None
    keys = FileKeys(
        cell_type_key=cell_type_key,
        proportions_key=proportions_key,
        use_rep=use_rep,
        layer=layer,
        spatial_key=spatial_key,
        library_key=library_key,
        batch_key=batch_key,
        table_key=table_key,
        read_options=read_options or {},
    )
    request.options(keys)  # refuses what the preset cannot do
    sources = sources_of(files, keys)
    with (
        staged(Path(out), output_names(sources), input_paths(sources), overwrite) as (folder, scratch),
        workers(scheduler, show_progress_bar) as each,
    ):
        jobs = [Job(source, scratch / str(i)) for i, source in enumerate(sources)]
        contents = each("Reading", Job.read, [(job, request, recipe, len(jobs)) for job in jobs])
        request.check_room(sum(of_file.n_cells for of_file in contents))
        vocabulary = shared_vocabulary(jobs, contents, each)
        options = request.options(contents[0].keys)
        parts = [Part(job.path, job.scratch, vocabulary) for job in jobs]
        fitted, sizes = driver.run(parts, options, device, each, show_progress_bar)
        tree = name_units(fitted.model.groups, sizes, level_keys(list(request.levels), KEY))
        request.report(fitted.model, tree.nunique().tolist())
        model = Reference(new_record(tree, list(request.levels), request.params(), vocabulary, fitted))
        summaries = each("Writing", Job.write, [(job, model, folder) for job in jobs])
        return write_cohort_outputs(summaries, folder, predicted=False)
