"""`tl.predict`."""

import os

import torch
from anndata import AnnData

from hrchy_sc._input.container import Data, table_of
from hrchy_sc._input.graph import search_on
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.keys import Keys
from hrchy_sc._input.layout import LibraryKey
from hrchy_sc._input.request import check_device
from hrchy_sc._result.reference import Reference
from hrchy_sc._result.result import KEY
from hrchy_sc._result.write import check_room


def predict(
    query: Data,
    reference: Data | str | os.PathLike[str],
    *,
    cell_type_key: str | None = None,
    proportions_key: str | None = None,
    use_rep: str | None = None,
    layer: str | None = None,
    library_key: LibraryKey = None,
    batch_key: str | None = None,
    spatial_key: str | None = None,
    key: str | None = None,
    device: str | torch.device = "cpu",
    table_key: str | None = None,
    key_added: str = KEY,
    copy: bool = False,
) -> AnnData | None:
    """Label new samples with a stored model. Structures keep their names and colours.

    Types and genes are matched by name, and half of the model's genes must be there. An embedding must be the
    reference's own, such as that of one scVI model. If the query has the column that guided the fit, its regions count.

    Each new batch gets its own version of the structures, as in the fit, unless that had `batch_key=False`.

    Parameters
    ----------
    query
        The cells to label. If they have no graph, one is built as the reference's was.
    reference
        A result of :func:`~hrchy_sc.tl.hierarchy`, or the path of its h5ad file or zarr store.
    cell_type_key, proportions_key, use_rep, layer, library_key, batch_key, spatial_key
        Where the query's inputs are, if not where the reference's were.
    key
        The result in the reference's `uns`, if it has several.
    device
        `"cpu"`, `"cuda"` or `"auto"`.
    table_key
        The table of a SpatialData.
    key_added
        As in :func:`~hrchy_sc.tl.hierarchy`.
    copy
        Return a copy, and leave `query` as it is.

    Returns
    -------
    Nothing, or the copy. Sets the slots of :func:`~hrchy_sc.tl.hierarchy`, and two columns of `obs`.
    `"CN_novelty"` is the distance between the types around a cell and those that its CN predicts, scaled so that 0.5%
    of the training cells exceed 1. `"CN_novel"` flags the cells that do: they fit no known CN.

    Examples
    --------
    >>> cohort = hs.datasets.simulate(n_samples=2)
    >>> old, new = (cohort[cohort.obs["sample"] == name].copy() for name in ("sample1", "sample2"))
    >>> hs.tl.hierarchy(old, n_cn=6, n_tc=2)
    >>> hs.tl.predict(new, old)
    >>> bool(new.obs["CN_novel"].mean() < 0.05)
    True
    """
    table = table_of(query, table_key)
    device = check_device(device)
    model = Reference.read(reference, key, table_key)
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
    inputs = Inputs.like(model.record["params"], query, keys, search_on(device))
    check_room(table, key_added, model.keys(key_added), inputs.params, copy)
    soft, novelty = model.apply(inputs, device)
    table = model.write(table, inputs, soft, novelty, key_added, copy)
    return table if copy else None
