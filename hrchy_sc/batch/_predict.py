"""`batch.predict`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
import torch

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.layout import LibraryKey
from hrchy_sc._input.request import check_device
from hrchy_sc._result.reference import Reference
from hrchy_sc._result.result import KEY
from hrchy_sc._result.write import check_room
from hrchy_sc.pl._page.data import MOST_CELLS

from ._clinical import Clinical
from ._folder import staged
from ._output_names import output_names
from ._outputs import Summary, write_file_outputs
from ._report import write_cohort_outputs
from ._sources import FileKeys, Files, Source, input_paths, sources_of
from ._workers import workers


def predict(
    files: Files,
    out: str | os.PathLike[str],
    *,
    reference: Data | str | os.PathLike[str],
    cell_type_key: str | None = None,
    proportions_key: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    library_key: LibraryKey = None,
    batch_key: str | None = None,
    spatial_key: str | None = None,
    table_key: str | None = None,
    read_options: Mapping[str, Any] | None = None,
    clinical: str | os.PathLike[str] | None = None,
    condition_key: str | None = None,
    time_key: str | None = None,
    event_key: str | None = None,
    covariates: Sequence[str] = (),
    device: str | torch.device = "cpu",
    scheduler: str | None = None,
    overwrite: bool = False,
    show_progress_bar: bool = True,
) -> pd.DataFrame:
    """Label the samples in many files with a stored model. This is `hrchy-sc predict`.

    Parameters
    ----------
    files, out
        As in :func:`~hrchy_sc.batch.run`.
    reference
        A result of :func:`~hrchy_sc.tl.hierarchy`, or the path of any h5ad file that a run has written.
    cell_type_key, proportions_key, use_rep, layer, library_key, batch_key, spatial_key, table_key
        As in :func:`~hrchy_sc.tl.predict`.
    clinical, condition_key, time_key, event_key, covariates
        As in :func:`~hrchy_sc.batch.run`.
    read_options, device, scheduler, overwrite, show_progress_bar
        As in :func:`~hrchy_sc.batch.run`.

    Returns
    -------
    The table of `composition.csv`.

    Examples
    --------
    >>> cohort = hs.datasets.simulate(n_cells=3000, n_samples=2)
    >>> cohort[3000:].copy().write_h5ad("new.h5ad")
    >>> reference = hs.tl.hierarchy(cohort[:3000], n_cn=6, n_tc=2, copy=True)
    >>> len(hs.batch.predict(["new.h5ad"], "predicted", reference=reference))
    8
    """
    model = Reference.read(reference, None, table_key)
    device = check_device(device)
    read_options = read_options or {}
    keys = FileKeys(
        cell_type_key=cell_type_key,
        proportions_key=proportions_key,
        use_rep=use_rep,
        layer=layer,
        spatial_key=spatial_key,
        library_key=library_key,
        batch_key=batch_key,
        table_key=table_key,
        read_options=read_options,
    )
    sources = sources_of(files, keys)
    clinical_table = Clinical.read(clinical, condition_key, time_key, event_key, covariates, read_options)
    protected_paths = input_paths(sources)
    if isinstance(reference, str | os.PathLike):
        protected_paths.append(Path(reference))
    if clinical_table:
        protected_paths.append(clinical_table.path)

    with (
        staged(Path(out), output_names(sources), protected_paths, overwrite) as (folder, _),
        workers(scheduler, show_progress_bar) as map_files,
    ):
        calls = [(source, model, device, folder, len(sources)) for source in sources]
        summaries = map_files("Labelling", _label_file, calls)
        return write_cohort_outputs(summaries, model.record_for(KEY), folder, clinical_table, predicted=True)


def _label_file(source: Source, model: Reference, device: torch.device, folder: Path, n_files: int) -> Summary:
    """Label one file, and write its outputs."""
    with source.named_in_errors():
        data = source.read(whole=True)
        adata = table_of(data, source.keys.table_key)
        inputs = source.inputs(data, fitted=model.record["params"])
        check_room(adata, KEY, model.keys(KEY), inputs.params, copy=False)
        probabilities, novelty = model.apply(inputs, device)
    adata = model.write(adata, inputs, probabilities, novelty, KEY, copy=False, part=source.name)
    # The sizes of the other files are not known yet, so each gets an equal part of the report's map.
    map_share = min(MOST_CELLS / n_files / adata.n_obs, 1)
    return write_file_outputs(adata, source, folder, map_share)
