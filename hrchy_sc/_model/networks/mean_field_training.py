"""Training the default network, by predicting hidden cells through every level."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .. import constants
from ..content.composition import Composition
from ..content.profiles import Profiles
from ..data.neighborhoods import Neighborhoods
from ..data.products import all_threads, shares, to_numpy
from ..search.merging import Pooled
from ..search.scale import Scale
from ..search.tree import find_tree
from ..settings import Options
from .history import History, Terms, history_of
from .mean_field import Evidence, MeanFieldNetwork
from .optimizer import Adam

# An epoch takes this many steps, and ends with new profiles.
_EPOCH = 3
# Cells that are enough to tell the gradient of a few weights.
_MINIBATCH = 16_000


@dataclass(frozen=True)
class Estimate:
    """The profiles of the structures at all levels, and the evidence that they give each cell."""

    profiles: Profiles
    own: Tensor
    """Cells × columns: the evidence of each cell's own types."""
    offsets: Tensor
    """Cells × columns: the part of that evidence that is put down to the cell's batch."""
    weight: Tensor
    """Each cell's weight in the loss. A CN counts by the root of its size, or small ones would be lost."""

    @classmethod
    def of(cls, cells: Composition, soft: Tensor, network: MeanFieldNetwork) -> Self:
        """Estimate them from cells × CNs."""
        counts, baseline = cells.count(soft)
        profiles = Profiles.of(counts.grouped(to_numpy(network.ancestors)), cells.average)
        offsets = cells.offsets(profiles, baseline, constants.ADAPTATION, network.groups)
        sizes = cells.weight @ soft
        weight = cells.weight * (soft @ (sizes + constants.WIDE).rsqrt())
        return cls(profiles, cells.evidence(profiles), offsets, weight)


@dataclass(frozen=True)
class _Minibatch:
    """Some tiles, with a part of their cells hidden."""

    neighborhoods: Neighborhoods
    evidence: Evidence
    offsets: Tensor
    weight: Tensor
    hidden: Tensor
    """The hidden cells that have a type."""
    likelihood: Tensor
    """Those cells × columns: how much likelier each structure makes their types than the average tissue does."""


def train(
    cells: Composition,
    neighborhoods: Neighborhoods,
    start: Tensor,
    scale: Scale,
    options: Options,
    advance: Callable[[], object],
) -> tuple[MeanFieldNetwork, Profiles, Tensor, History]:
    """Learn the network's weights by Adam and the profiles by EM, in turn. `start` is the search's cells × CNs.

    Training sharpens the CNs, which can change how they belong together. So the tree is searched anew after each
    epoch of the first half. The third result is the cells × CNs at the end.
    """
    settings = options.settings
    # The same cells are always hidden, so that the default preset has one answer for a tissue.
    rng = np.random.default_rng(0)

    # Each CN of a guided search lies in one compartment, so any of its cells tells which.
    cn_region = None
    if neighborhoods.region is not None:
        cell_of_cn = start.argmax(dim=0).cpu().numpy()
        cn_region = neighborhoods.region[cell_of_cn]

    def tree_of(soft: Tensor) -> np.ndarray:
        pooled = pool(cells, neighborhoods, soft, scale)
        return find_tree(pooled, options.counts[1:], cn_region)

    network = MeanFieldNetwork(tree_of(start), scale).to(start.device)
    optimizer = Adam(network, settings.learning_rate, betas=(0.7, 0.9), n_steps=settings.steps)
    soft = start
    estimate = Estimate.of(cells, soft, network)
    steps: list[dict[tuple[int, str], float]] = []
    while len(steps) < settings.steps:
        n_epoch_steps = min(_EPOCH, settings.steps - len(steps))
        for step in range(n_epoch_steps):
            # A small tissue has few cells to hide, so each step hides others.
            if step == 0 or len(start) < _MINIBATCH:
                minibatch = _draw_minibatch(cells, neighborhoods, estimate, scale, rng)
            terms = loss_terms(network, minibatch, scale)
            loss = torch.stack(list(terms.values())).sum()
            optimizer.step(loss, len(steps))
            steps.append({key: term.item() for key, term in terms.items()})
            advance()
        with torch.no_grad(), all_threads():
            evidence = Evidence.gather(estimate.own, cells.typed, neighborhoods, scale)
            soft = network(evidence, estimate.offsets, neighborhoods, constants.LAYERS)
        if len(steps) <= settings.steps / 2:
            network.set_tree(tree_of(soft))
        estimate = Estimate.of(cells, soft, network)
    return network, estimate.profiles, soft, history_of(steps)


def pool(cells: Composition, neighborhoods: Neighborhoods, soft: Tensor, scale: Scale) -> Pooled:
    """Sum types and edges by CN."""
    return Pooled.of(cells, soft, neighborhoods.blend(soft, scale.wide_share))


def loss_terms(network: MeanFieldNetwork, minibatch: _Minibatch, scale: Scale) -> Terms:
    """Return the two terms of the search's objective at each level, with the likelihood taken on hidden cells."""
    neighborhoods = minibatch.neighborhoods
    soft = network(minibatch.evidence, minibatch.offsets, neighborhoods, constants.LAYERS)
    around = neighborhoods.blend(soft, scale.wide_share)
    # From CNs to the structures of all levels.
    soft = soft @ network.ancestors
    around = around @ network.ancestors
    predicted = soft[minibatch.hidden] * minibatch.likelihood
    agreement = minibatch.weight @ (soft * around)
    hidden_weight = shares(minibatch.weight[minibatch.hidden])

    terms = {}
    for level in network.level.unique().tolist():
        columns = network.level == level
        likelihood = predicted[:, columns].sum(dim=1)
        gain = hidden_weight @ (likelihood + 1e-30).log() * scale.noise
        border = 1 - agreement[columns].sum()
        terms[level, "likelihood"] = -gain / scale.information
        terms[level, "border"] = border * scale.border_price / scale.information
    return terms


def _draw_minibatch(
    cells: Composition, neighborhoods: Neighborhoods, estimate: Estimate, scale: Scale, rng: np.random.Generator
) -> _Minibatch:
    """Draw some tiles, hide a part of their cells, and gather the evidence of the rest."""
    tile = np.arange(len(cells.weight)) // constants.TILE
    n_tiles = tile[-1] + 1
    chosen = rng.permutation(n_tiles)[: _MINIBATCH // constants.TILE]
    rows = np.flatnonzero(np.isin(tile, chosen))
    if len(rows) < len(tile):
        neighborhoods = neighborhoods.take(rows)

    own = estimate.own[rows]
    typed = cells.typed[rows]
    offsets = estimate.offsets[rows]
    run = np.arange(len(rows)) // scale.hidden_run
    uniform = rng.random((len(rows), 1))[run]  # the cells of a run share one number
    shown = own.new_tensor(uniform >= constants.HIDDEN)
    evidence = Evidence.gather(own * shown, typed * shown, neighborhoods, scale)
    # As in dropout, the averages over neighbours are scaled up to make up for the hidden cells.
    evidence.shared[1:] /= 1 - constants.HIDDEN
    evidence.typed[1:] /= 1 - constants.HIDDEN
    hidden = torch.nonzero(typed * (1 - shown))[:, 0]
    log_likelihood = (own - typed * offsets)[hidden] / scale.noise
    likelihood = log_likelihood.clamp(max=60).exp()  # finite in single precision
    return _Minibatch(neighborhoods, evidence, offsets, shares(estimate.weight[rows]), hidden, likelihood)
