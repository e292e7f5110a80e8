"""The presets: two settings of one model."""

from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True)
class Settings:
    """Every part of the model that can be switched. `docs/method.md` explains each."""

    objective: Literal["likelihood", "mincut"] = "likelihood"
    inputs: Literal["multiscale", "neighbors", "own"] = "multiscale"
    warm_start: bool = True
    message_passing: bool = True
    tree_search: bool = True
    pruning: bool = True
    alpha_start: float = 0.9
    alpha_end: float = 0.9
    dropnode: float = 0.0
    consistency: float = 0.0
    balance: float = 0.0
    steps: int = 200
    learning_rate: float = 0.01
    batch_edges: int = 512
    hidden: int = 128


PRESETS = {
    "default": Settings(),
    "paper": Settings(
        objective="mincut",
        inputs="neighbors",
        warm_start=False,
        message_passing=False,
        alpha_end=0.1,
        dropnode=0.5,
        consistency=1.0,
        balance=1.0,
        steps=300,
    ),
}
