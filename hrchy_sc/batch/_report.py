"""The cohort's tables, and one self-contained page about the run."""

import base64
from collections.abc import Mapping, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc import get, pl
from hrchy_sc._result.markers import best_names
from hrchy_sc._result.saved_model import plain
from hrchy_sc._result.support import verdicts, with_support
from hrchy_sc.io._write_csv import write_csv
from hrchy_sc.pl._page.data import map_data
from hrchy_sc.pl._page.page import render

from ._clinical import Clinical
from ._cohort import CohortTables
from ._outputs import Summary

_MOST_BARS = 300
_MOST_TYPES = 40
_MARKERS = 6
_STRONGEST = 10


def write_cohort_outputs(
    summaries: Sequence[Summary],
    record: Mapping[str, Any],
    folder: Path,
    clinical: Clinical | None,
    *,
    support: pd.DataFrame | None = None,
    support_runs: int = 0,
    predicted: bool = False,
) -> pd.DataFrame:
    """Write the tables and the report. Return the composition table."""
    cohort = CohortTables(summaries, record)
    result = cohort.as_result()
    tests = clinical.test(result) if clinical else {}
    nodes = with_support(get.tree(result, patient_key="patient"), support)
    if cohort.markers is not None:
        names = best_names(cohort.markers, _MARKERS)
        nodes["markers"] = [names.get(node, []) for node in zip(nodes["level"], nodes["structure"], strict=True)]
    tables = {
        "composition": cohort.composition,
        "enrichment": cohort.enrichment,
        "markers": cohort.markers,
        "samples": cohort.samples,
        "support": support,
    }
    for name, table in (tables | tests).items():
        if table is not None:
            write_csv(table, folder / f"{name}.csv")

    colors = pd.concat([summary.type_colors for summary in summaries])
    colors = colors[~colors.index.duplicated()]
    first = summaries[0]
    finest = nodes[nodes["level"] == cohort.levels[0]]
    shares = cohort.counts / cohort.counts.sum(axis=1, keepdims=True)
    page = render(
        "batch/report.html.j2",
        map_data(cohort.map_samples, nodes, cohort.ancestors, cohort.type_counts, colors, first.unit),
        record=record,
        params=plain({**record["params"], **first.params}),
        adapted=record["model"].get("adaptation") == "always",
        predicted=predicted,
        levels=cohort.levels,
        counts=cohort.ancestors.nunique().to_dict(),
        samples=cohort.samples,
        n_patients=result.obs["patient"].nunique(),
        nodes=_described(nodes, cohort),
        nesting={} if support is None else verdicts(support),
        support_runs=support_runs,
        has_markers=cohort.markers is not None,
        dots=_dots(cohort.type_counts),
        finest=finest.to_dict("records"),
        bars=list(zip(cohort.samples["name"], shares[:_MOST_BARS].tolist(), strict=False)),
        clinical=clinical,
        tests={name: _strongest(table) for name, table in tests.items()},
        figures=_figures(result, tests),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return cohort.composition


def _described(nodes: pd.DataFrame, cohort: CohortTables) -> list[dict[str, Any]]:
    """Return each structure with its main cell types, under its parent."""
    by_key = {(node["level"], node["structure"]): node for node in nodes.to_dict("records")}
    top_down = list(enumerate(cohort.levels[::-1]))
    described = {}
    for lineage in cohort.ancestors.to_dict("records"):
        for depth, level in top_down:
            key = level, lineage[level]
            if key not in described:
                counts = cohort.type_counts[(cohort.ancestors[level] == lineage[level]).to_numpy()].sum()
                main = (counts[counts > 0] / counts.sum()).astype(float).nlargest(3)
                described[key] = by_key[key] | {"depth": depth, "types": list(main.items())}
    return list(described.values())


def _dots(counts: pd.DataFrame) -> dict[str, Any] | None:
    """Return the share and the log fold change of each main cell type in each structure."""
    counts = counts.loc[:, counts.sum() > 0]
    if counts.empty:
        return None
    shares = counts.div(counts.sum(axis=1).clip(lower=1e-12), axis=0)
    expected = np.outer(counts.sum(axis=1), counts.sum() / counts.to_numpy().sum())
    change = np.log2((counts + 0.5) / (expected + 0.5))
    names = shares.max().nlargest(_MOST_TYPES).index
    names = names[np.argsort((shares * change)[names].to_numpy().argmax(axis=0), kind="stable")]
    cells = np.stack([shares[names], change[names]], axis=2)
    return {"types": list(names), "rows": cells.tolist()}


def _strongest(table: pd.DataFrame) -> dict[str, Any]:
    tested = table[~table["covariate"]] if "covariate" in table else table
    rows = tested.dropna(subset="p_value").nsmallest(_STRONGEST, "p_value")
    return {"rows": rows.to_dict("records"), "total": len(tested), "hits": int((tested["fdr"] < 0.05).sum())}


def _figures(result: AnnData, tests: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """Draw the tests across patients. Only these figures need matplotlib, which takes a second to import."""
    plots = {"differential_abundance": ["differential_abundance"], "survival": ["survival", "forest"]}
    figures = {}
    for name in (name for test in tests for name in plots[test]):
        import matplotlib.pyplot as plt

        figure = getattr(pl, name)(result).figure.figure
        image = BytesIO()
        figure.savefig(image, format="png", dpi=130)
        plt.close(figure)
        figures[name] = base64.b64encode(image.getvalue()).decode()
    return figures
