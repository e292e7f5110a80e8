"""`tl.select_k`."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed

from hrchy_sc._geometry.neighbors import rows_by_group
from hrchy_sc._input.container import Data, table_of, target
from hrchy_sc._input.graph import search_on
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.keys import Keys
from hrchy_sc._input.layout import BatchKey, LibraryKey
from hrchy_sc._input.limits import MAX_FITS, MAX_STRUCTURES
from hrchy_sc._input.options import one_of, seed_of, whole_number
from hrchy_sc._input.request import Request, check_device
from hrchy_sc._messages import InputError, logger, progress_bar
from hrchy_sc._model.stability import one_run
from hrchy_sc._result.write import check_stability_key
from hrchy_sc._stats.scores import pair_agreement


def select_k(
    adata: Data,
    *,
    n_cn: int | Iterable[int] = range(4, 13),
    n_tc: int | Iterable[int] = range(2, 5),
    n_runs: int = 5,
    score: Literal["detail", "ari", "fmi"] = "detail",
    cell_type_key: str | None = None,
    proportions_key: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    library_key: LibraryKey = None,
    batch_key: BatchKey = None,
    spatial_key: str | None = None,
    preset: Literal["default", "paper"] = "default",
    smoothing: float | None = None,
    settings: Mapping[str, Any] | None = None,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device = "cpu",
    n_jobs: int | None = None,
    show_progress_bar: bool = True,
    table_key: str | None = None,
    key_added: str = "stability",
    copy: bool = False,
) -> pd.DataFrame:
    """Rank pairs of numbers by how well repeated fits agree, as the paper does.

    For each level the median index over pairs of runs is taken, then the mean over the levels and the samples. Runs
    of the paper preset differ in their seed. Those of the default preset, which does not depend on its seed, each
    hide another 30% of the cell types.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData.
    n_cn, n_tc
        The numbers to try. A single number fixes that level. Pairs with more TCs than CNs are skipped.
    n_runs
        Fits for each pair.
    score
        What to rank by. `"fmi"` is the paper's Fowlkes-Mallows index, and `"ari"` the adjusted Rand index. Both favour
        few CNs, because merging true CNs is as repeatable as finding them. `"detail"` is `ari` + 0.1 ln `n_cn`, which
        prefers the finest numbers that are still stable.
    cell_type_key, proportions_key, use_rep, layer, library_key, batch_key, spatial_key
        As in :func:`~hrchy_sc.tl.hierarchy`.
    preset, smoothing, settings, rng, device
        As in :func:`~hrchy_sc.tl.hierarchy`.
    n_jobs
        Fits to run at once, through joblib. Under `joblib.parallel_config(backend="dask")` they run on a cluster.
    show_progress_bar
        Show progress.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns` for the table.
    copy
        Only return the table.

    Returns
    -------
    A row for each `n_cn` and `n_tc`, best first, with `rank`, the three scores, the two indices for each level
    (`ari_CN` and so on), `complete` (whether most runs found as many structures as asked for; other pairs rank last),
    and `rng`, the seed of the run with the lowest loss, which matters for the paper preset.
    Also sets `uns[key_added]`.

    Examples
    --------
    >>> adata = hs.datasets.simulate(n_cells=3000, n_cn=4)
    >>> best = hs.tl.select_k(adata, n_cn=[4, 5], n_tc=2, n_runs=2).iloc[0]
    >>> hs.tl.hierarchy(adata, n_cn=best["n_cn"], n_tc=best["n_tc"])
    """
    table = table_of(adata, table_key)
    seed = seed_of(rng)
    device = check_device(device)
    one_of(score, ("detail", "ari", "fmi"), "score")
    check_stability_key(table, key_added, copy)
    all_pairs = product(_numbers(n_cn, "n_cn"), _numbers(n_tc, "n_tc"))
    grid = [(fine, coarse) for fine, coarse in all_pairs if fine >= coarse]
    n_fits = len(grid) * whole_number(n_runs, "n_runs", least=2)
    if not 0 < n_fits <= MAX_FITS:
        raise InputError(f"The grid has {n_fits:,} fits with `n_tc` ≤ `n_cn`. It needs 1 to {MAX_FITS:,}.")
    most_cn, most_tc = max(grid)
    request = Request.check(most_cn, most_tc, None, preset, settings, smoothing, seed)
    request.check_room(table.n_obs)
    keys = Keys(
        cell_type_key=cell_type_key,
        proportions_key=proportions_key,
        use_rep=use_rep,
        layer=layer,
        spatial_key=spatial_key,
        library_key=library_key,
        batch_key=batch_key,
        table_key=table_key,
    )
    options = request.options(keys)
    _, tissue = Inputs.read(adata, keys, search=search_on(device)).learn()
    samples = [rows for rows in rows_by_group(tissue.sample) if len(rows) > 1]

    rows = []
    with Parallel(n_jobs=n_jobs) as parallel, progress_bar(len(grid), "Trying numbers", show_progress_bar) as bar:
        for counts in grid:
            run_options = [replace(options, counts=counts, seed=seed + run) for run in range(n_runs)]
            runs = parallel(delayed(one_run)(tissue, each, device) for each in run_options)
            scores = _scores([labels for labels, _ in runs], counts, samples)
            best_run = int(np.argmin([loss for _, loss in runs]))
            rows.append({"n_cn": counts[0], "n_tc": counts[1], **scores, "rng": seed + best_run})
            bar.update()
    ranked = pd.DataFrame(rows).sort_values(["complete", score], ascending=False, kind="stable", ignore_index=True)
    ranked.insert(2, "rank", np.arange(len(ranked)) + 1)
    leaders = [f"{row['n_cn']} CNs in {row['n_tc']} TCs ({row[score]:.3f})" for _, row in ranked.head(3).iterrows()]
    logger.info(f"Best by {score}: {'; then '.join(leaders)}.")
    if not copy:
        target(table, copy).uns[key_added] = ranked.copy()
    return ranked


def _numbers(numbers: int | Iterable[int], option: str) -> list[int]:
    each = numbers if isinstance(numbers, Iterable) else [numbers]
    return sorted({whole_number(number, option, most=MAX_STRUCTURES) for number in each})


def _scores(runs: list[np.ndarray], counts: tuple[int, int], samples: list[np.ndarray]) -> dict[str, Any]:
    """Score the runs of one pair of numbers. Each run is cells × levels."""
    fmi_cn, ari_cn = _agreement([labels[:, 0] for labels in runs], samples)
    fmi_tc, ari_tc = _agreement([labels[:, 1] for labels in runs], samples)
    ari = (ari_cn + ari_tc) / 2
    found_all = [_structures_found(labels) == counts for labels in runs]
    return {
        "detail": ari + 0.1 * np.log(counts[0]),
        "ari": ari,
        "fmi": (fmi_cn + fmi_tc) / 2,
        "ari_CN": ari_cn,
        "ari_TC": ari_tc,
        "fmi_CN": fmi_cn,
        "fmi_TC": fmi_tc,
        "complete": bool(np.mean(found_all) > 0.5),
    }


def _agreement(runs: list[np.ndarray], samples: list[np.ndarray]) -> np.ndarray:
    """Return the FMI and the ARI at one level: the median over pairs of runs, then the mean over the samples."""
    medians = []
    for rows in samples:
        indices = [pair_agreement(first[rows], second[rows]) for first, second in combinations(runs, 2)]
        medians.append(np.median(indices, axis=0))
    return np.mean(medians, axis=0)


def _structures_found(labels: np.ndarray) -> tuple[int, ...]:
    return tuple(int(np.count_nonzero(np.bincount(of_level))) for of_level in labels.T)
