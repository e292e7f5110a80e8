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

_COLUMNS = ["structure", "parent", "against", "gene", "score", "log2_fold_change", "mean", "mean_other"]
_COLUMNS += ["fraction", "fraction_other", "p_value", "fdr", "n_patients"]


def expression_of(result: Result, layer: str | None) -> Expression:
    """Return the genes of this layer, or else those that the fit used, or else those of `X`."""
    if layer is None and (result.param("layer") or "") in result.adata.layers:
        layer = result.param("layer")
    return Expression.read(result.adata, "X", layer)


def has_expression(result: Result) -> bool:
    """Say whether `expression_of` finds any genes without a layer."""
    adata = result.adata
    return bool(adata.n_vars) and (adata.X is not None or (result.param("layer") or "") in adata.layers)


def gene_sums(
    expression: Expression, labels: pd.Categorical, patients: np.ndarray, genes: pd.Index | None = None
) -> Sums:
    """Sum these genes, or all, by patient and structure. Counts are log-normalised, to the median total."""
    n_structures = len(labels.categories)
    n_groups = (int(patients.max()) + 1) * n_structures
    group = patients.astype(np.int64) * n_structures + labels.codes
    columns = np.arange(len(expression.genes)) if genes is None else expression.genes.get_indexer(genes)
    if expression.kind == "counts":
        target = np.median(expression.excerpt(patients).values.sum(axis=1))

    n_cells = np.zeros(n_groups)
    sums = np.zeros((3, n_groups, len(columns)))
    for rows, chunk in expression.chunks():
        measured = np.diff(chunk.indptr) > 0
        if expression.kind == "counts":
            chunk = (row_means(chunk) * target).log1p()
        chunk = chunk[:, columns].astype(np.float64)
        present, codes = np.unique(group[rows], return_inverse=True)
        member = sparse.csr_array((measured.astype(float), (codes, np.arange(len(codes)))))
        n_cells[present] += member.sum(axis=1)
        for total, values in zip(sums, (chunk, chunk.power(2), chunk > 0), strict=True):
            total[present] += (member @ values).toarray()
    sums[:, :, columns < 0] = np.nan
    return Sums(*(array.reshape(n_groups // n_structures, n_structures, -1) for array in (n_cells, *sums)))


def marker_table(sums: Sums, parents: pd.Series, genes: pd.Index, kind: Kind) -> pd.DataFrame:
    """Return a row for each structure, comparison and gene, with the best markers first."""
    parts = []
    for code, (structure, parent) in enumerate(parents.items()):
        rest = parents.index != structure
        comparisons = {"rest": rest, "siblings": rest & (parents == parent).to_numpy() & bool(parent)}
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
    for level, above in reversed(list(zip(tree, [*tree.columns[1:], None], strict=True))):
        codes, structures = pd.factorize(tree[level].astype(object))
        parents = tree[above].astype(object).groupby(codes).first().to_numpy() if above else ""
        grouped = sums.grouped(np.eye(len(structures))[codes].T)
        tables[level] = marker_table(grouped, pd.Series(parents, structures), genes, kind)
    filled = {level: table for level, table in tables.items() if len(table)}
    return pd.concat(filled or tables, names=["level"]).reset_index("level").reset_index(drop=True)


def best_names(table: pd.DataFrame, count: int) -> dict[tuple[str, str], list[str]]:
    """Return the best markers of each (level, structure) in the tables of all levels."""
    return {
        (level, structure): list(rows["gene"])
        for level, of_level in table.groupby("level")
        for structure, rows in top_markers(of_level, count).groupby("structure", observed=True)
    }


def marker_names(result: Result, count: int) -> dict[tuple[str, str], list[str]]:
    """Do the same for a result. Without genes there are none."""
    if not has_expression(result):
        return {}
    expression = expression_of(result, None)
    sums = gene_sums(expression, result.labels(result.levels[0]), patient_codes(result, None))
    return best_names(markers_of_levels(sums, result.ancestors(), expression.genes, expression.kind), count)


def _log2_fold_change(mean: np.ndarray, other: np.ndarray, kind: Kind) -> np.ndarray:
    if kind == "scaled values":
        return np.full(len(mean), np.nan)
    if kind == "counts":
        mean, other = np.expm1(mean), np.expm1(other)
    return np.log2((mean + 1e-9) / (other + 1e-9))
