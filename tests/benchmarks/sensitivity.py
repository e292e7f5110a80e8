"""The constants of the default model, moved by 30%: `python -m benchmarks.sensitivity [NAME ...]`.

Named constants move one at a time, down and up. Without names, all move at once, each in a random direction and then
in the opposite one.
"""

import sys
from itertools import product

import numpy as np
import pandas as pd

from hrchy_sc._model import constants

from .accuracy import means, show_means


def all_means(changed):
    return pd.concat([means(["sections", "cohorts"], changed=changed), means(["bare"], changed=changed, repeat=False)])


def moved(name, direction):
    value = getattr(constants, name)
    return round(value * (1 + 0.3 * direction)) if isinstance(value, int) else value * (1 + 0.3 * direction)


def changes(names):
    for name, direction in product(names, (-1, 1)):
        yield f"{name} {30 * direction:+}%", {name: moved(name, direction)}
    every = [name for name in vars(constants) if name.isupper()]
    for seed, sign in product(range(0 if names else 1), (-1, 1)):
        directions = sign * np.random.default_rng(seed).choice([-1, 1], len(every))
        pairs = zip(every, directions.tolist(), strict=True)
        yield f"Draw {seed + 1}, {sign:+}", {name: moved(name, direction) for name, direction in pairs}


if __name__ == "__main__":
    usual = all_means({})
    show_means("Change in mean AMI", {label: all_means(changed) - usual for label, changed in changes(sys.argv[1:])})
