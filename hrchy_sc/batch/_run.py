"""`batch.run`."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch

from hrchy_sc._geometry.threads import in_background
from hrchy_sc._input.graph import N_NEIGHS, Recipe
from hrchy_sc._input.guide import Guide, guide_params, guided, with_lineages
from hrchy_sc._input.layout import BatchKey, LibraryKey
from hrchy_sc._input.limits import MAX_FITS
from hrchy_sc._input.options import whole_number
from hrchy_sc._input.request import Request, check_device
from hrchy_sc._input.vocabulary import Vocabulary
from hrchy_sc._messages import InputError
from hrchy_sc._model import driver
from hrchy_sc._model.model import Model
from hrchy_sc._model.resampling import Refit, Resampler
from hrchy_sc._result.reference import Reference
from hrchy_sc._result.result import KEY
from hrchy_sc._result.support import support_table
from hrchy_sc._result.tree import ancestors_in, tree_of
from hrchy_sc._result.write import level_keys, new_record
from hrchy_sc.pl._page.data import MOST_CELLS

from ._clinical import Clinical
from ._folder import staged
from ._guide import RunGuide
from ._jobs import Contents, Job, Part
from ._output_names import output_names
from ._report import write_cohort_outputs
from ._sources import FileKeys, Files, input_paths, sources_of
from ._vocabulary import shared_vocabulary
from ._workers import workers


def run(
    files: Files,
    out: str | os.PathLike[str],
    *,
    n_cn: int | None = None,
    n_tc: int | None = None,
    levels: Mapping[str, int | None] | None = None,
    guide: Guide | os.PathLike[str] = None,
    pixel_size: float = 1.0,
    outside: str | None = None,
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
    clinical: str | os.PathLike[str] | None = None,
    condition_key: str | None = None,
    time_key: str | None = None,
    event_key: str | None = None,
    covariates: Sequence[str] = (),
    support_runs: int = 3,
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
        each sample, the cohort's tables and `report.html`.
        If the run fails it gets nothing.
    n_cn, n_tc, levels, cell_type_key, proportions_key, library_key, spatial_key, table_key
        As in :func:`~hrchy_sc.tl.hierarchy`.
    use_rep, layer
        As in :func:`~hrchy_sc.tl.hierarchy`. Files that have genes and nothing like cell types are fitted on `X`.
    batch_key
        As in :func:`~hrchy_sc.tl.hierarchy`. A batch lies in one file: the same name in another file is another batch.
    guide
        As in :func:`~hrchy_sc.tl.hierarchy`; only some files need the column. Or the path of lineages, as a table of
        cell types and their lineages or as JSON. Or that of regions from QuPath: a GeoJSON file, or a folder of them,
        each named after its sample.
    pixel_size, outside
        For regions from QuPath, as in :func:`~hrchy_sc.io.read_regions`.
    clinical
        A table of patients or samples. The report then compares the structures' shares and screens them for survival.
    condition_key, time_key, event_key, covariates
        Its columns. The first three are found without this where they have usual names, such as "group", "os_months"
        and "event".
    support_runs
        The fits behind the report's :func:`~hrchy_sc.tl.support`. 0 leaves it out.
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
    request = Request.check(n_cn, n_tc, levels, preset, None, smoothing, rng)
    device = check_device(device)
    read_options = read_options or {}
    recipe = _graph_recipe(n_neighs, max_distance)
    whole_number(support_runs, "support_runs", least=0, most=MAX_FITS)
    run_guide = RunGuide.read(guide, pixel_size, outside, read_options)
    clinical_table = Clinical.read(clinical, condition_key, time_key, event_key, covariates, read_options)
    keys = FileKeys(
        cell_type_key=cell_type_key,
        proportions_key=proportions_key,
        use_rep=use_rep,
        layer=layer,
        guide_key=run_guide.column,
        spatial_key=spatial_key,
        library_key=library_key,
        batch_key=batch_key,
        table_key=table_key,
        read_options=read_options,
    )
    request.options(keys, guided=guide is not None)  # refuses what the preset cannot do
    sources = sources_of(files, keys)
    protected_paths = input_paths(sources)
    if run_guide.path:
        protected_paths.append(run_guide.path)
    if clinical_table:
        protected_paths.append(clinical_table.path)

    with (
        staged(Path(out), output_names(sources), protected_paths, overwrite) as (folder, scratch),
        workers(scheduler, show_progress_bar) as map_files,
    ):
        # Read and check each file.
        jobs = [Job(source, scratch / str(i)) for i, source in enumerate(sources)]
        contents = map_files("Reading", Job.read, [(job, request, recipe, run_guide, len(jobs)) for job in jobs])
        n_cells = sum(content.n_cells for content in contents)
        request.check_room(n_cells)
        vocabulary = _guided_vocabulary(jobs, contents, run_guide, map_files)

        # Fit one model, and label the cells of all files.
        options = request.options(contents[0].keys)
        options = guided(options, vocabulary, run_guide.guide)
        parts = [Part(job.path, job.scratch, vocabulary) for job in jobs]
        fitted, cluster_sizes, training = driver.run(parts, options, device, map_files, show_progress_bar)

        # Name the structures.
        level_names = list(request.levels)
        tree = tree_of(fitted.model, cluster_sizes, level_keys(level_names, KEY), vocabulary.regions)
        request.report(fitted.model, tree.nunique().tolist())
        params = request.params() | guide_params(run_guide.guide)
        reference = Reference(new_record(tree, level_names, params, vocabulary, fitted))

        # Write each file's outputs. That keeps about one core busy, so the refits for the support run beside it.
        map_share = min(MOST_CELLS / n_cells, 1)
        resampler = Resampler(training)
        structures_per_level = tuple(ancestors_in(tree).nunique())
        refit_options = replace(options, counts=structures_per_level)
        seeds = range(options.seed, options.seed + support_runs)
        with in_background(lambda seed: resampler.refit(refit_options, seed, device), seeds) as pending_refits:
            summaries = map_files("Writing", Job.write, [(job, reference, folder, map_share) for job in jobs])
            refits = list(pending_refits)

        # Write the cohort's tables and the report.
        support = _support(resampler, refits, fitted.model, tree, device) if refits else None
        return write_cohort_outputs(
            summaries, reference.record, folder, clinical_table, support=support, support_runs=support_runs
        )


def _graph_recipe(n_neighs: int | None, max_distance: float | None) -> Recipe | None:
    """Return the graph that was asked for, or None if the files' own graphs are to be used."""
    if n_neighs is None and max_distance is None:
        return None
    if n_neighs is None:
        n_neighs = N_NEIGHS
    return Recipe.check(n_neighs, max_distance)


def _guided_vocabulary(
    jobs: Sequence[Job], contents: Sequence[Contents], run_guide: RunGuide, map_files: driver.Map
) -> Vocabulary:
    """Return the vocabulary of all files with the guide's lineages. Refuse a guide that does not match the files."""
    used_drawings = [path for content in contents for path in content.drawings]
    run_guide.check_used(used_drawings)
    vocabulary = shared_vocabulary(jobs, contents, map_files)
    vocabulary = with_lineages(vocabulary, run_guide.guide)
    if run_guide.column and not vocabulary.regions:
        raise InputError(f"No file has values in a column {run_guide.column!r} for `guide`.")
    return vocabulary


def _support(
    resampler: Resampler, refits: Sequence[Refit], model: Model, tree: pd.DataFrame, device: torch.device
) -> pd.DataFrame:
    """Return the table of `tl.support`, from the run's own training set."""
    cn_of_cluster = tree.iloc[:, 0].cat.codes.to_numpy()  # -1 for a cluster that was dropped
    probabilities = model.label(resampler.training.tissue, device)
    cluster_of_cell = np.where(cn_of_cluster >= 0, probabilities, -1).argmax(axis=1)
    cn_of_cell = cn_of_cluster[cluster_of_cell]
    return support_table(ancestors_in(tree), cn_of_cell, resampler, refits, model.scale.continuous)
