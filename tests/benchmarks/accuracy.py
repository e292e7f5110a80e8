"""Accuracy on annotated tissues, and ablations: `python -m benchmarks.accuracy [ablations [paper]]`."""

import sys

import pandas as pd

from .measure import show
from .suites import SET_ASIDE, measure

ABLATIONS = {
    "default": {
        "All": {},
        'No training, `settings={"steps": 0}`': {"settings": {"steps": 0}},
        "No batches, `batch_key=False`": {"batch_key": False},
    },
    "paper": {
        f"`settings={change}`".replace("'", '"'): {"preset": "paper", "settings": change}
        for change in ({}, {"tree_search": False}, {"pruning": False}, {"dropnode": 0, "consistency": 0})
    },
}


def with_means(table):
    """Add the mean of each level over all tissues, and over those that were set aside."""
    aside = table[table.index.get_level_values("tissue").isin(SET_ASIDE)]
    means = [
        part.groupby("level").mean().assign(tissue=name).set_index("tissue", append=True)
        for name, part in {"**mean**": table, "**set aside**": aside}.items()
    ]
    return pd.concat([table, *means]).sort_index(level=0, sort_remaining=False, kind="stable")


def means(suites, **options):
    return pd.concat({suite: measure(suite, **options)["ami"].groupby("level").mean() for suite in suites})


def show_means(title, rows):
    table = pd.DataFrame(rows).T
    show(title, table.set_axis([f"{suite}, {level}" for suite, level in table.columns], axis=1).rename_axis("Fit"))


if __name__ == "__main__":
    if sys.argv[1:2] == ["ablations"]:
        preset = sys.argv[2] if sys.argv[2:] else "default"
        suites = ["sections", "cohorts"] if preset == "default" else ["sections"]
        show_means(preset, {name: means(suites, **options) for name, options in ABLATIONS[preset].items()})
    else:
        for suite in ("sections", "bare", "cohorts"):
            show(suite, with_means(measure(suite)))
        show("sections, paper preset", with_means(measure("sections", preset="paper")))
