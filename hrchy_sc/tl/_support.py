"""`tl.support`."""

from dataclasses import replace

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed

from hrchy_sc._input.container import Data, require_writable
from hrchy_sc._input.limits import MAX_FITS
from hrchy_sc._input.options import seed_of, whole_number
from hrchy_sc._input.request import check_device
from hrchy_sc._messages import logger, progress_bar
from hrchy_sc._model.resampling import Resampler
from hrchy_sc._model.settings import DefaultSettings, Options
from hrchy_sc._result.reference import inputs_of
from hrchy_sc._result.result import Result
from hrchy_sc._result.saved_model import unpack_vocabulary
from hrchy_sc._result.support import support_table, verdicts
from hrchy_sc._result.write import check_derived, keep_table


def support(
    adata: Data,
    *,
    n_runs: int = 8,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device = "cpu",
    n_jobs: int | None = None,
    show_progress_bar: bool = True,
    key: str | None = None,
    table_key: str | None = None,
    key_added: str = "support",
    copy: bool = False,
) -> pd.DataFrame:
    """Say how firm each structure and each grouping is, and whether the nesting is more than chance.

    The default preset is fitted again several times, without any guide. Each fit lacks another 30% of the cells' types,
    and has random weights on the patients or, for fewer than five, on small tiles. :func:`~hrchy_sc.pl.tree` then draws
    the result. The page on statistics has the test of the nesting, which needs about six CNs to find one.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy` or :func:`~hrchy_sc.tl.align`.
    n_runs
        The number of fits.
    rng
        The seed of the resampling.
    device, show_progress_bar
        As in :func:`~hrchy_sc.tl.hierarchy`.
    n_jobs
        Fits to run at once, through joblib.
    key
        The result in `uns`, if there are several.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns` for the table.
    copy
        Only return the table.

    Returns
    -------
    A row for each `level` and `structure`, from the top down, with its `parent`. `support` is the mean Jaccard index
    with its best match in a fit: above 0.75 it is firm, and below 0.5 it dissolves. `parent_support` is the share of
    the fits that give it the same parent. Rows above the finest level say how their level groups the one below:
    `nesting_p` against unrelated structures, whether those are bands of one `gradient`, and the verdict `nested`,
    which is p ≤ 0.05 and no gradient. Also sets `uns[key_added]`.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=3000)
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> bool(hs.tl.support(adata, n_runs=2)["nested"].iloc[0])
    True
    """
    result = Result.find(adata, table_key, key=key)
    result.require_shared()
    n_runs = whole_number(n_runs, "n_runs", most=MAX_FITS)
    seed = seed_of(rng)
    device = check_device(device)
    if not copy:
        require_writable(result.adata, copy)
        check_derived(result, "uns", key_added)
    inputs = inputs_of(result, adata)
    vocabulary = replace(unpack_vocabulary(result.record), cell_types=inputs.type_names)
    resampler, rows = Resampler.of(inputs.tissue(vocabulary))
    options = Options(
        counts=tuple(len(result.labels(level).categories) for level in result.levels),
        settings=DefaultSettings(),
        smoothing=result.param("smoothing") or 1.0,
        adapts=inputs.params.get("batch_key") is not False and inputs.types is not None,
        seed=seed,
        continuous=inputs.expression is not None,
    )
    refits = []
    with progress_bar(n_runs, "Resampling", show_progress_bar) as bar:
        runs = (delayed(resampler.refit)(options, seed + run, device) for run in range(n_runs))
        for refit in Parallel(n_jobs=n_jobs, return_as="generator")(runs):
            refits.append(refit)
            bar.update()

    finest = result.labels(result.levels[0]).codes[rows]
    table = support_table(result.ancestors(), finest, resampler, refits, options.continuous)
    for level, verdict in verdicts(table).items():
        logger.info(f"The grouping at level {level}: {verdict}.")
    keep_table(result, key_added, table, copy)
    return table
