"""Each constant of the default model, moved by 30% either way: `python -m benchmarks.sensitivity [NAME ...]`."""

import sys

import pandas as pd

from hrchy_sc._model import constants

from .accuracy import means, show_means


def all_means(changed):
    return pd.concat([means(["sections", "cohorts"], changed=changed), means(["bare"], changed=changed, repeat=False)])


if __name__ == "__main__":
    usual, rows = all_means({}), {}
    for name in sys.argv[1:] or [name for name in vars(constants) if name.isupper()]:
        value = getattr(constants, name)
        for factor in (0.7, 1.3):
            moved = round(value * factor) if isinstance(value, int) else value * factor
            rows[f"{name} × {factor}"] = all_means({name: moved}) - usual
    show_means("Change in mean AMI", rows)
