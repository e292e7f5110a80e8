"""`tl.evaluate`."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from sklearn.metrics import adjusted_mutual_info_score

from hrchy_sc._input.container import Data
from hrchy_sc._input.layout import WHOLE
from hrchy_sc._input.names import as_labels, column
from hrchy_sc._input.options import one_of
from hrchy_sc._result.result import Result
from hrchy_sc._result.write import keep_table
from hrchy_sc._stats.scores import edges_within, macro_f1


def evaluate(
    adata: Data,
    *,
    truth: str | Mapping[str, str] | None = None,
    per_sample: bool = False,
    key: str | None = None,
    table_key: str | None = None,
    key_added: str = "evaluation",
    copy: bool = False,
) -> pd.DataFrame:
    """Score each level against an annotation, and by its coherence in space.

    Parameters
    ----------
    adata
        A result of :func:`~hrchy_sc.tl.hierarchy`.
    truth
        The column of `obs` with the annotation, or one for each level, as in `{"CN": "zone", "TC": "pulp"}`. Cells
        without an annotation are left out.
    per_sample
        Score each sample alone.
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
    A row for each `sample` and `level`, with `n_structures`; `coherence`, the share of the edges that stay inside a
    structure; `ami`, the adjusted mutual information; `macro_f1`, after matching classes to structures one to one;
    and `n_annotated`. Also sets `uns[key_added]`.

    Examples
    --------
    >>> adata = hs.datasets.simulate()
    >>> hs.tl.hierarchy(adata, n_cn=6, n_tc=2)
    >>> scores = hs.tl.evaluate(adata, truth={"CN": "truth_CN", "TC": "truth_TC"})
    >>> bool(scores["macro_f1"].min() > 0.8)
    True
    """
    named_level = None
    if key is None and isinstance(truth, Mapping):
        named_level = next(iter(truth), None)
    result = Result.find(adata, table_key, key=key, level=named_level)
    if isinstance(truth, str):
        truth = dict.fromkeys(result.levels, truth)
    columns = truth or {}
    for level in columns:
        one_of(level, result.levels, "truth")
    annotations = {level: as_labels(column(result.adata, name, "truth")).codes for level, name in columns.items()}
    graph = result.graph(adata)
    groups = graph.layout.rows() if per_sample else {WHOLE: np.arange(result.adata.n_obs)}

    degree = np.diff(graph.adjacency.indptr)
    scores = []
    for level in result.levels:
        labels = result.labels(level).codes
        within = edges_within(graph.adjacency, labels)
        annotation = annotations.get(level, np.full(len(labels), -1, np.int8))
        for sample, rows in groups.items():
            n_edges = degree[rows].sum()
            scores.append(
                {
                    "sample": sample,
                    "level": level,
                    "n_structures": np.count_nonzero(np.bincount(labels[rows])),
                    "coherence": within[rows].sum() / n_edges if n_edges else np.nan,
                    **_agreement(annotation[rows], labels[rows]),
                }
            )
    table = pd.DataFrame(scores)
    keep_table(result, key_added, table, copy)
    return table


def _agreement(annotation: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """Score the labels of the cells that have an annotation. The others have the code -1."""
    annotated = annotation >= 0
    if not annotated.any():
        return {"ami": np.nan, "macro_f1": np.nan, "n_annotated": 0}
    annotation = annotation[annotated]
    labels = labels[annotated]
    return {
        "ami": adjusted_mutual_info_score(annotation, labels),
        "macro_f1": macro_f1(annotation, labels),
        "n_annotated": len(labels),
    }
