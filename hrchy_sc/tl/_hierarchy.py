"""`tl.hierarchy`."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal

import numpy as np
import pandas as pd
import torch
from anndata import AnnData
from joblib import Parallel, delayed

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.graph import search_on
from hrchy_sc._input.guide import Guide, guide_key, guide_params, guided, with_lineages
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.keys import Keys
from hrchy_sc._input.layout import BatchKey, Layout, LibraryKey
from hrchy_sc._input.request import Request, check_device
from hrchy_sc._messages import InputError, listing, logger, progress_bar
from hrchy_sc._model.data.tissue import Tissue
from hrchy_sc._model.driver import run_here
from hrchy_sc._model.fit import Fit
from hrchy_sc._model.settings import Options
from hrchy_sc._result.origin import digest, write_origin
from hrchy_sc._result.per_sample import combine
from hrchy_sc._result.result import KEY
from hrchy_sc._result.saved_model import loss_table
from hrchy_sc._result.tree import Labels, labels_from, tree_of
from hrchy_sc._result.write import check_room, level_keys, new_record, write_result


def hierarchy(
    adata: Data,
    *,
    cell_type_key: str | None = None,
    proportions_key: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    n_cn: int | None = None,
    n_tc: int | None = None,
    levels: Mapping[str, int | None] | None = None,
    guide: Guide = None,
    library_key: LibraryKey = None,
    batch_key: BatchKey = None,
    spatial_key: str | None = None,
    preset: Literal["default", "paper"] = "default",
    smoothing: float | None = None,
    settings: Mapping[str, Any] | None = None,
    per_sample: bool = False,
    rng: int | np.random.Generator | None = 0,
    device: str | torch.device = "cpu",
    n_jobs: int | None = None,
    show_progress_bar: bool = True,
    table_key: str | None = None,
    key_added: str = KEY,
    copy: bool = False,
) -> AnnData | None:
    """Find cellular neighborhoods (CNs) inside tissue compartments (TCs), with one model for all samples.

    The graph in `obsp["spatial_connectivities"]` is used. If there is none, one is built.

    Parameters
    ----------
    adata
        An AnnData or a SpatialData. `X` is read only with `use_rep="X"`, and never changed.
    cell_type_key
        The column of `obs` with the cell types, by default `"cell_type"` unless `use_rep` is given. Cells without one
        are labelled from their neighbours.
    proportions_key
        For spots: the table in `obsm` with each type's fractions, weights or counts. It replaces `cell_type_key`.
    use_rep
        Fit on expression: `"X"` for counts, log-normalised values or intensities, which are told apart by their values,
        or an embedding in `obsm` such as `"X_pca"`. With `cell_type_key` or `proportions_key` too, both are used.
    layer
        The layer with the expression, in place of `X`.
    n_cn, n_tc
        The most CNs and TCs to find. A number left at `None` is chosen from the data.
    levels
        Any depth instead of `n_cn` and `n_tc`, finest first, such as `{"CN": 14, "zone": 5, "TC": 2}`.
    guide
        Your own top level, inside which the CNs are found. Either lineages that together name every cell type, as in
        `{"tumour": [...], "stroma": [...]}`, of which the most frequent around a cell wins. Or a column of `obs` with
        regions on some of the cells or samples, as from :func:`~hrchy_sc.io.read_regions`. Those cells keep their
        region, and the others get the one that their surroundings resemble.
    library_key
        The column of `obs` that names the samples, by default the graph's. `False` means one tissue.
    batch_key
        The column of `obs` whose groups may each have their own version of a structure: patients, slides or runs. By
        default the samples; `False` for none.
    spatial_key
        The coordinates in `obsm`, by default the graph's or `"spatial"`.
    preset
        `"default"` finds structures at their true sizes. `"paper"` is the published model.
    smoothing
        A factor on the area over which evidence is pooled, which the default preset measures in the data. Larger
        values give smoother and fewer pieces.
    settings
        Parts of the model to change, such as `{"steps": 30}`. See the method's page.
    per_sample
        Fit each sample alone, as the paper does. :func:`~hrchy_sc.tl.align` then unifies the labels.
    rng
        The seed of the paper preset; the default preset is deterministic.
        On a CPU the same call gives the same labels.
    device
        `"cpu"`, `"cuda"`, or `"auto"` for a GPU if there is one.
    n_jobs
        Samples to fit at once with `per_sample`, through joblib.
    show_progress_bar
        Show progress.
    table_key
        The table of a SpatialData.
    key_added
        The key in `uns`. Any other than `"hierarchy"` also goes in front of the columns, as in `"other_CN"`.
    copy
        Return a copy, and leave `adata` as it is.

    Returns
    -------
    Nothing, or the copy. Sets `obs["CN"]`, `obsm["CN_soft"]` and `uns["CN_colors"]`, the same for each further
    level, and `uns["hierarchy"]` with the parameters and the model. An earlier result and all that was derived
    from it are replaced.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> list(adata.obs["TC"].cat.categories)
    ['TC1', 'TC2']
    """
    table = table_of(adata, table_key)
    request = Request.check(n_cn, n_tc, levels, preset, settings, smoothing, rng)
    request.check_room(table.n_obs)
    keys = Keys(
        cell_type_key=cell_type_key,
        proportions_key=proportions_key,
        use_rep=use_rep,
        layer=layer,
        guide_key=guide_key(guide),
        spatial_key=spatial_key,
        library_key=library_key,
        batch_key=batch_key,
        table_key=table_key,
    )
    options = request.options(keys, guided=guide is not None)
    if per_sample and guide is not None:
        raise InputError("A guide gives all samples the same compartments. Leave `per_sample` out.")
    device = check_device(device)
    columns = level_keys(list(request.levels), key_added)
    inputs = Inputs.read(adata, keys, search=search_on(device))
    check_room(table, key_added, list(columns), inputs.params, copy)
    vocabulary, tissue = inputs.learn()
    vocabulary = with_lineages(vocabulary, guide)
    options = guided(options, vocabulary, guide)
    params = inputs.params | request.params() | guide_params(guide) | {"per_sample": per_sample}
    layout = inputs.graph.layout

    if per_sample:
        tree, labels, entries = _fit_each(tissue, layout, options, columns, device, n_jobs, show_progress_bar)
        record = new_record(tree, list(request.levels), params, vocabulary, None) | entries
    else:
        fit, tree, labels = _fit(tissue, options, columns, device, vocabulary.regions, show_progress_bar)
        request.report(fit.model, tree.nunique().tolist())
        record = new_record(tree, list(request.levels), params, vocabulary, fit)
    table = write_result(table, key_added, record, labels, copy)
    write_origin(table, key_added, layout.xy, None)
    inputs.graph.write(table)
    return table if copy else None


def _fit(
    tissue: Tissue,
    options: Options,
    keys: Mapping[str, str],
    device: torch.device,
    regions: Sequence[str] = (),
    shown: bool = False,
) -> tuple[Fit, pd.DataFrame, Labels]:
    fit, sizes, soft = run_here(tissue, options, device, shown)
    tree = tree_of(fit.model, sizes, keys, regions)
    return fit, tree, labels_from(soft, tree)


def _fit_each(
    tissue: Tissue,
    layout: Layout,
    options: Options,
    keys: Mapping[str, str],
    device: torch.device,
    n_jobs: int | None,
    shown: bool,
) -> tuple[pd.DataFrame, Labels, dict[str, Any]]:
    """Fit each sample alone. Return the joined tree and labels, and the record's entries that one fit would give."""
    if layout.library_key is None:
        raise InputError("`per_sample=True` needs samples. Pass `library_key=`.")
    rows = layout.rows()
    with progress_bar(len(rows), "Fitting samples", shown) as bar:

        def task(of_sample: np.ndarray) -> Any:
            bar.update()
            return delayed(_fit)(tissue.take(of_sample), options, keys, device)

        done = Parallel(n_jobs=n_jobs)(map(task, rows.values()))
    fits = {}
    trees = {}
    labels = {}
    for sample, outcome in zip(rows, done, strict=True):
        fits[sample], trees[sample], labels[sample] = outcome

    unstructured = [sample for sample, fit in fits.items() if not fit.model.scale.information]
    if unstructured:
        logger.warning(
            f"{len(unstructured)} samples show no spatial structure and have one at each level: "
            f"{listing(unstructured)}."
        )
    tree, colors, combined = combine(trees, labels, rows)
    codes = [hard.codes for hard, _ in combined.values()]
    entries = {"colors": colors, "loss": _joined_losses(fits, list(keys)), "fit": digest(*codes)}
    return tree, combined, entries


def _joined_losses(fits: Mapping[str, Fit], levels: Sequence[str]) -> pd.DataFrame:
    tables = [loss_table(fit.history, levels).assign(sample=sample) for sample, fit in fits.items()]
    filled = [table for table in tables if len(table)]
    joined = pd.concat(filled or tables, ignore_index=True)
    return joined.astype({"term": "category", "sample": "category"})
