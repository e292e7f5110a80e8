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
from hrchy_sc.pl._page.data import map_data, with_markers
from hrchy_sc.pl._page.page import render

from ._clinical import Clinical
from ._cohort import CohortTables
from ._outputs import Summary

_MAX_SAMPLE_BARS = 300
_MAX_DOT_PLOT_TYPES = 40
_N_MARKERS = 6
_N_STRONGEST_TESTS = 10
_PLOTS_OF_TEST = {"differential_abundance": ["differential_abundance"], "survival": ["survival", "forest"]}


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
    nodes = get.tree(result, patient_key="patient")
    nodes = with_support(nodes, support)
    if cohort.markers is not None:
        nodes = with_markers(nodes, best_names(cohort.markers, _N_MARKERS))
    # The clinical table may have named the samples' patients.
    patient_of_sample = result.obs.groupby("sample", observed=True)["patient"].first()
    samples = cohort.samples.assign(patient=cohort.samples["name"].map(patient_of_sample))
    tables = {
        "composition": cohort.composition,
        "enrichment": cohort.enrichment,
        "markers": cohort.markers,
        "samples": samples,
        "support": support,
        **tests,
    }
    for name, table in tables.items():
        if table is not None:
            write_csv(table, folder / f"{name}.csv")

    # A cell type has the colour that it has in the first file with it.
    type_colors = pd.concat([summary.type_colors for summary in summaries])
    type_colors = type_colors[~type_colors.index.duplicated()]
    first_file = summaries[0]
    finest = nodes[nodes["level"] == cohort.levels[0]]
    bar_shares = cohort.shares[:_MAX_SAMPLE_BARS].tolist()
    page = render(
        "batch/report.html.j2",
        map_data(cohort.map_samples, nodes, cohort.ancestors, cohort.type_counts, type_colors, first_file.unit),
        record=record,
        params=plain({**record["params"], **first_file.params}),
        adapted=record["model"].get("adaptation") == "always",
        predicted=predicted,
        levels=cohort.levels,
        counts=cohort.ancestors.nunique().to_dict(),
        samples=samples,
        n_patients=result.obs["patient"].nunique(),
        nodes=_structure_rows(nodes, cohort),
        nesting={} if support is None else verdicts(support),
        support_runs=support_runs,
        has_markers=cohort.markers is not None,
        dots=_dot_plot(cohort.type_counts),
        finest=finest.to_dict("records"),
        bars=list(zip(cohort.samples["name"], bar_shares, strict=False)),
        clinical=clinical,
        tests={name: _summarize_test(table) for name, table in tests.items()},
        figures=_figures(result, tests),
    )
    (folder / "report.html").write_text(page, encoding="utf-8")
    return cohort.composition


def _structure_rows(nodes: pd.DataFrame, cohort: CohortTables) -> list[dict[str, Any]]:
    """Return the rows of the report's table of structures, each parent before its children."""
    node_of = {(node["level"], node["structure"]): node for node in nodes.to_dict("records")}
    rows = {}
    for ancestors in cohort.ancestors.to_dict("records"):
        for depth, level in enumerate(reversed(cohort.levels)):
            structure = ancestors[level]
            if (level, structure) not in rows:
                main_types = _main_types(cohort, level, structure)
                rows[level, structure] = node_of[level, structure] | {"depth": depth, "types": main_types}
    return list(rows.values())


def _main_types(cohort: CohortTables, level: str, structure: str) -> list[tuple[str, float]]:
    """Return a structure's three most frequent cell types, with their shares."""
    is_member = (cohort.ancestors[level] == structure).to_numpy()
    counts = cohort.type_counts[is_member].sum()
    shares = counts[counts > 0] / counts.sum()
    return list(shares.astype(float).nlargest(3).items())


def _dot_plot(counts: pd.DataFrame) -> dict[str, Any] | None:
    """Return the share and the log fold change of each main cell type in each structure."""
    counts = counts.loc[:, counts.sum() > 0]
    if counts.empty:
        return None
    structure_sizes = counts.sum(axis=1)
    shares = counts.div(structure_sizes.clip(lower=1e-12), axis=0)
    overall_shares = counts.sum() / counts.to_numpy().sum()
    expected = np.outer(structure_sizes, overall_shares)
    log_fold_change = np.log2((counts + 0.5) / (expected + 0.5))

    # Sort the types by the structure that each is most typical of, which puts the large dots on a diagonal.
    types = shares.max().nlargest(_MAX_DOT_PLOT_TYPES).index
    typical_structure = (shares * log_fold_change)[types].to_numpy().argmax(axis=0)
    types = types[np.argsort(typical_structure, kind="stable")]
    dots = np.stack([shares[types], log_fold_change[types]], axis=2)
    return {"types": list(types), "rows": dots.tolist()}


def _summarize_test(table: pd.DataFrame) -> dict[str, Any]:
    """Return the rows with the smallest p-values, and count all and the significant ones. Covariates do not count."""
    tested = table[~table["covariate"]] if "covariate" in table else table
    strongest = tested.dropna(subset="p_value").nsmallest(_N_STRONGEST_TESTS, "p_value")
    n_significant = int((tested["fdr"] < 0.05).sum())
    return {"rows": strongest.to_dict("records"), "total": len(tested), "hits": n_significant}


def _figures(result: AnnData, tests: Mapping[str, pd.DataFrame]) -> dict[str, str]:
    """Draw the tests across patients. Return each figure as a base64 PNG, by the name of its function in `pl`."""
    if not tests:
        return {}
    import matplotlib.pyplot as plt  # takes a second, and only these figures need it

    figures = {}
    for test in tests:
        for name in _PLOTS_OF_TEST[test]:
            axes = getattr(pl, name)(result)
            figure = axes.figure.figure  # the axes may be in a subfigure
            image = BytesIO()
            figure.savefig(image, format="png", dpi=130)
            plt.close(figure)
            figures[name] = base64.b64encode(image.getvalue()).decode()
    return figures
