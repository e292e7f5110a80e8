"""The table of each structure's markers."""

import numpy as np
import pandas as pd
from scipy import sparse

from hrchy_sc._input.expression import Expression
from hrchy_sc._model.data.products import row_means
from hrchy_sc._model.expression.components import Kind
from hrchy_sc._stats.fdr import benjamini_hochberg
from hrchy_sc._stats.markers import Sums, compare

from .patients import patient_codes
from .result import Result

_COLUMNS = [
    "structure",
    "parent",
    "against",
    "gene",
    "score",
    "log2_fold_change",
    "mean",
    "mean_other",
    "fraction",
    "fraction_other",
    "p_value",
    "fdr",
    "n_patients",
]


def expression_of(result: Result, layer: str | None) -> Expression:
    """Return the genes of this layer, or else those that the fit used, or else those of `X`."""
    if layer is None:
        layer = _fitted_layer(result)
    return Expression.read(result.adata, "X", layer)


def has_expression(result: Result) -> bool:
    """Say whether `expression_of` finds any genes without a layer."""
    adata = result.adata
    has_values = adata.X is not None or _fitted_layer(result) is not None
    return has_values and adata.n_vars > 0


def _fitted_layer(result: Result) -> str | None:
    """Return the layer that the fit used, if it is still there."""
    layer = result.param("layer")
    return layer if layer and layer in result.adata.layers else None


def gene_sums(
    expression: Expression, labels: pd.Categorical, patients: np.ndarray, genes: pd.Index | None = None
) -> Sums:
    """Sum these genes, or all, by patient and structure. Counts are log-normalised, to the median total."""
    n_structures = len(labels.categories)
    n_patients = int(patients.max()) + 1
    n_groups = n_patients * n_structures
    group = patients.astype(np.int64) * n_structures + labels.codes
    columns = np.arange(len(expression.genes)) if genes is None else expression.genes.get_indexer(genes)
    if expression.kind == "counts":
        cell_totals = expression.excerpt(patients).values.sum(axis=1)
        median_total = np.median(cell_totals)

    n_cells = np.zeros(n_groups)
    values = np.zeros((n_groups, len(columns)))
    squares = np.zeros_like(values)
    detected = np.zeros_like(values)
    for rows, chunk in expression.chunks():
        has_values = np.diff(chunk.indptr) > 0
        if expression.kind == "counts":
            chunk = (row_means(chunk) * median_total).log1p()
        chunk = chunk[:, columns].astype(np.float64)
        present, codes = np.unique(group[rows], return_inverse=True)
        membership = sparse.csr_array((has_values.astype(float), (codes, np.arange(len(codes)))))
        n_cells[present] += membership.sum(axis=1)
        values[present] += (membership @ chunk).toarray()
        squares[present] += (membership @ chunk.power(2)).toarray()
        detected[present] += (membership @ (chunk > 0)).toarray()

    missing_genes = columns < 0
    for sums in (values, squares, detected):
        sums[:, missing_genes] = np.nan
    shape = (n_patients, n_structures, -1)
    return Sums(n_cells.reshape(shape), values.reshape(shape), squares.reshape(shape), detected.reshape(shape))


def marker_table(sums: Sums, parents: pd.Series, genes: pd.Index, kind: Kind) -> pd.DataFrame:
    """Return a row for each structure, comparison and gene, with the best markers first."""
    parts = []
    for code, (structure, parent) in enumerate(parents.items()):
        rest = parents.index != structure
        comparisons = {"rest": rest}
        if parent:
            comparisons["siblings"] = rest & (parents == parent).to_numpy()
        for against, others in comparisons.items():
            compared = compare(sums, code, others)
            if compared is None:
                continue
            table = pd.DataFrame({"structure": structure, "parent": parent, "against": against, "gene": genes})
            table = table.assign(**compared, fdr=benjamini_hochberg(compared["p_value"]))
            table["log2_fold_change"] = _log2_fold_change(compared["mean"], compared["mean_other"], kind)
            parts.append(table.sort_values("score", ascending=False, kind="stable")[_COLUMNS])
    table = pd.concat(parts, ignore_index=True) if parts else pd.DataFrame({name: [] for name in _COLUMNS})
    text = dict.fromkeys(["parent", "against", "gene"], "category")
    return table.astype(text | {"structure": pd.CategoricalDtype(parents.index)})


def top_markers(table: pd.DataFrame, count: int, against: str = "rest") -> pd.DataFrame:
    """Return the rows of each structure's best markers."""
    higher = table[(table["against"] == against) & (table["score"] > 0)]
    return higher.groupby("structure", observed=True).head(count)


def markers_of_levels(sums: Sums, tree: pd.DataFrame, genes: pd.Index, kind: Kind) -> pd.DataFrame:
    """Return the tables of all levels, from the top down. `tree` has the ancestors of each structure in `sums`."""
    tables = {}
    for depth in reversed(range(tree.shape[1])):
        level = tree.columns[depth]
        codes, structures = pd.factorize(tree[level].astype(object))
        parents = pd.Series("", structures)
        if depth + 1 < tree.shape[1]:
            parent_of_finest = tree.iloc[:, depth + 1].astype(object)
            parents = pd.Series(parent_of_finest.groupby(codes).first().to_numpy(), structures)
        membership = np.eye(len(structures))[codes].T
        tables[level] = marker_table(sums.grouped(membership), parents, genes, kind)
    filled = {level: table for level, table in tables.items() if len(table)}
    joined = pd.concat(filled or tables, names=["level"])
    return joined.reset_index("level").reset_index(drop=True)


def best_names(table: pd.DataFrame, count: int) -> dict[tuple[str, str], list[str]]:
    """Return the best markers of each (level, structure) in the tables of all levels."""
    names = {}
    for level, of_level in table.groupby("level"):
        for structure, rows in top_markers(of_level, count).groupby("structure", observed=True):
            names[level, structure] = list(rows["gene"])
    return names


def marker_names(result: Result, count: int) -> dict[tuple[str, str], list[str]]:
    """Return the best markers of each (level, structure) of a result. Without genes there are none."""
    if not has_expression(result):
        return {}
    expression = expression_of(result, None)
    sums = gene_sums(expression, result.labels(result.levels[0]), patient_codes(result, None))
    table = markers_of_levels(sums, result.ancestors(), expression.genes, expression.kind)
    return best_names(table, count)


def _log2_fold_change(mean: np.ndarray, other: np.ndarray, kind: Kind) -> np.ndarray:
    if kind == "scaled values":
        return np.full(len(mean), np.nan)
    if kind == "counts":
        mean = np.expm1(mean)
        other = np.expm1(other)
    return np.log2((mean + 1e-9) / (other + 1e-9))
