"""The one driver of a fit, whether the cells are in an AnnData, in files or on dask workers."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Protocol

import numpy as np
import torch

from hrchy_sc._messages import progress_bar

from .data.blocks import Blocks
from .data.tiles import Survey, TrainingSet, choose_tiles
from .data.tissue import Tissue
from .fit import Fit, fit
from .model import Labeller
from .settings import Options

Map = Callable[[str, Callable[..., Any], Iterable[tuple[Any, ...]]], list[Any]]
"""From a description, a function and the arguments of each call, to the results in order."""


class Part(Protocol):
    """Some whole samples, which one process can hold."""

    def load(self) -> Blocks:
        """Return the cells."""

    def keep(self, soft: np.ndarray) -> None:
        """Take the result, which is cells × clusters."""


def run(
    parts: Sequence[Part], options: Options, device: torch.device, map_parts: Map, show_progress: bool
) -> tuple[Fit, np.ndarray, TrainingSet]:
    """Fit one model to all parts, and hand each its result.

    Return the fit, the cells that each cluster wins, and the training set.
    """
    surveys = map_parts("Surveying", _survey, [(part,) for part in parts])
    tile_weights = choose_tiles(surveys)
    draws = map_parts("Sampling", _draw, zip(parts, tile_weights, strict=True))
    training = TrainingSet.join([draw for draw in draws if draw is not None])
    del surveys, draws
    with progress_bar(options.settings.steps, "Finding structures", show_progress) as bar:
        fitted = fit(training, options, device, bar.update)
    sizes = map_parts("Labelling", _label, [(part, fitted.model, device) for part in parts])
    return fitted, np.sum(sizes, axis=0), training


def run_here(
    tissue: Tissue, options: Options, device: torch.device, show_progress: bool = False
) -> tuple[Fit, np.ndarray, np.ndarray]:
    """Run on cells that are in memory. Return the fit, the cells that each cluster wins, and cells × clusters."""
    part = _InMemory(Blocks(tissue, device))
    fitted, sizes, _ = run([part], options, device, _one_by_one, show_progress)
    return fitted, sizes, part.soft


def label(blocks: Blocks, model: Labeller, device: torch.device) -> np.ndarray:
    """Return cells × clusters, in the tissue's own order."""
    return _by_block(blocks, lambda rows, block: model.label(block, device))


def novelty(blocks: Blocks, model: Labeller, unseen: np.ndarray, soft: np.ndarray, device: torch.device) -> np.ndarray:
    """Return how badly each cell's surroundings fit the model. Above 1 is unusual."""
    return _by_block(blocks, lambda rows, block: model.novelty(block, unseen[rows], soft[rows], device))


def _by_block(blocks: Blocks, compute: Callable[[np.ndarray, Tissue], np.ndarray]) -> np.ndarray:
    result = np.empty(0, np.float32)
    for rows, block in blocks:
        values = compute(rows, block)
        if not len(result):
            result = np.empty((len(blocks.tissue), *values.shape[1:]), np.float32)
        result[rows] = values
    return result


def _survey(part: Part) -> Survey:
    return Survey.of(part.load())


def _draw(part: Part, tile_weights: np.ndarray) -> TrainingSet | None:
    return TrainingSet.draw(part.load(), tile_weights)


def _label(part: Part, model: Labeller, device: torch.device) -> np.ndarray:
    soft = label(part.load(), model, device)
    part.keep(soft)
    return np.bincount(soft.argmax(axis=1), minlength=soft.shape[1])


def _one_by_one(description: str, function: Callable[..., Any], calls: Iterable[tuple[Any, ...]]) -> list[Any]:
    return [function(*arguments) for arguments in calls]


class _InMemory:
    def __init__(self, blocks: Blocks) -> None:
        self._blocks = blocks
        self.soft = np.empty((0, 0), np.float32)

    def load(self) -> Blocks:
        return self._blocks

    def keep(self, soft: np.ndarray) -> None:
        self.soft = soft
