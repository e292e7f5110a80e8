"""Whether a tissue has structure, and at which scale. Both come from predicting cells from their neighbours."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import torch
from torch import Tensor

from .. import constants
from ..content.composition import Composition
from ..data.neighborhoods import Neighborhoods
from ..data.products import SparseMatrix, shares
from ..settings import Options

# The reaches, in hops, that are tried beside the near neighbourhood.
_HOPS = (1, 4, 16)
# Hidden cells that are enough to tell two predictions apart.
_ENOUGH = 20_000


@dataclass(frozen=True)
class Scale:
    """What the data say about how much to smooth."""

    information: float
    """The nats that neighbours tell about a cell's type, beyond what its batch tells. It is 0 without structure."""
    smoothing: float
    """1 where the neighbours that predict best lie far away, and less where they lie near, times the user's factor."""
    noise: float
    """The variance of a row relative to that of a single cell: 1/m for a spot of m cells."""
    typed: float
    """The share of the cells that have a type."""
    repeats: float = 0.0
    """For bins smaller than cells, the share of a bin's near neighbours that lie in the same cell."""
    continuous: bool = False
    """Whether the columns include expression programs."""

    @classmethod
    def measure(cls, cells: Composition, neighborhoods: Neighborhoods, sample_size: float, options: Options) -> Self:
        """Measure the scale of the training set. `sample_size` is the size of a typical sample."""
        user_factor = options.smoothing
        least_smoothing = _near_reach() / 2
        typed = float(cells.typed.mean())
        if not _has_structure(cells, neighborhoods):
            return cls(0.0, user_factor, cells.noise, typed)
        information, reach = _best_mixture(cells, neighborhoods)
        smoothing = min(reach / constants.SMOOTH_REACH, 1)
        if options.continuous:
            smoothing = max(smoothing, constants.EXPRESSION_SMOOTHING)
            noise = float(np.clip(information / constants.CELL_EVIDENCE, cells.noise, 1))
            smoothing = max(user_factor * smoothing, least_smoothing)
            return cls(information, smoothing, noise, typed, continuous=True)
        repeats = _repeats(cells, neighborhoods)
        if repeats > constants.REPEATS:
            # What near neighbours predict is their own cell, so the reach says nothing about the tissue.
            return cls(information, user_factor, cells.noise, typed, repeats)
        if cells.noise < 0.5:
            # Spots have so little noise that the nearest ones always predict best. The sample's size says how much
            # room there is for regions.
            smoothing = max(smoothing, min(sample_size / constants.ROOMY_SECTION, 2))
        smoothing = max(user_factor * smoothing, least_smoothing)
        return cls(information, smoothing, cells.noise, typed)

    @property
    def border_price(self) -> float:
        """Nats for a cell whose neighbours all lie in other structures.

        It grows with the information, so that the smallest structure that pays for its border has about the same
        number of cells in a tissue of strong contrasts and in one of weak.
        """
        return constants.BORDER_PRICE * self.information * self.smoothing**0.5

    @property
    def reach(self) -> float:
        """The hops over which types are averaged for a first guess of the labels."""
        return constants.SMOOTH_REACH * self.smoothing / (self.typed * (1 - self.repeats))

    @property
    def wide_share(self) -> float:
        """The share of the wide neighbourhood, against the near one, in a cell's border."""
        return min(self.smoothing, 1) ** 2

    @property
    def hidden_run(self) -> int:
        """The rows that are hidden together, since bins of one cell, or spilled transcripts, reveal a hidden row."""
        if self.continuous:
            return constants.NEAR + 1
        return constants.TILE // 8 if self.repeats else 1

    @property
    def least_rows(self) -> float:
        """The fewest rows of a structure: enough for `WIDE` cells or, with expression, `NEAR` rows."""
        return constants.NEAR if self.continuous else constants.WIDE * self.noise

    @property
    def own_weight(self) -> float:
        """The weight of a row's own types: 1 for a cell. The broader the regions, the less one spot decides."""
        if self.continuous:
            return constants.OWN_EXPRESSION / self.noise
        power = constants.SPOT_POWER * (1 - self.wide_share / 2)
        return self.noise**-power


def hidden_folds(n_cells: int, typed: float, run: int = 1) -> list[np.ndarray]:
    """Return masks of evenly spread cells to hide in turn: one for a large tissue, and all for a small one.

    Cells are hidden in runs of this many, which are compact in space.
    """
    n_folds = round(1 / constants.HIDDEN)
    n_needed = int(np.ceil(_ENOUGH * n_folds / (n_cells * typed)))
    fold_of_cell = np.arange(n_cells) // run % n_folds
    return [fold_of_cell == fold for fold in range(min(n_folds, n_needed))]


def _near_reach() -> float:
    """Return the reach of the near neighbourhood, in hops."""
    return constants.NEAR / constants.WIDE


def _has_structure(cells: Composition, neighborhoods: Neighborhoods) -> bool:
    """Test whether cells are like their wide neighbours, beyond the near ones.

    Near neighbours do not count, since the halves of a cell that was split in two are alike in any tissue.
    """
    average = cells.typed.new_tensor(cells.average)
    # Rare types count for more, but not so much that one pair of cells could decide.
    deviation = (cells.rows() - cells.typed * cells.batch_rows()) / (average + average.mean()).sqrt()
    near = _neighbor_sums(neighborhoods.near, deviation)
    wide = _neighbor_sums(neighborhoods.wide, deviation)
    covariance = (deviation * (wide - near)).sum(dim=1).double()
    # Each pair is counted from both ends, which doubles the variance.
    standard_error = (2 * covariance.square().sum()).sqrt()
    return bool(covariance.sum() > constants.SIGNIFICANT * standard_error + 1e-6)


def _neighbor_sums(walk: SparseMatrix, values: Tensor) -> Tensor:
    degree = values.new_tensor(np.diff(walk.matrix.indptr))
    return (walk @ values) * degree[:, None]


def _repeats(cells: Composition, neighborhoods: Neighborhoods) -> float:
    """Return the least excess, over the types, of like cells among the near neighbours over those further away.

    Any tissue has types that are strewn singly. If all come in clumps, the clumps are cells that were cut into bins.
    """
    rows = cells.rows()
    common = rows.sum(dim=0) >= constants.TILE / 4
    if common.sum() < constants.NEAR / 2:
        return 0.0

    def own_type_share(around: Tensor) -> Tensor:
        """Return, for each type, its share of the typed cells around its own cells."""
        of_own_type = (rows * around).sum(dim=0)
        of_any_type = (rows * around.sum(dim=1, keepdim=True)).sum(dim=0)
        return of_own_type / of_any_type.clamp_min(1e-9)

    near = own_type_share(neighborhoods.near @ rows)
    far = own_type_share(neighborhoods.wide.repeat(rows, _HOPS[1]))
    excess = (near - far) / (1 - far).clamp_min(1e-6)
    return float(excess[common].min().clamp(max=0.9))


def _best_mixture(cells: Composition, neighborhoods: Neighborhoods) -> tuple[float, float]:
    """Predict hidden types by a mixture of the compositions at several reaches, fitted by EM.

    Returns
    -------
    The nats gained for each cell, and the geometric mean of the reaches under the mixture's weights.
    """
    folds = hidden_folds(len(cells.typed), float(cells.typed.mean()))
    by_fold = [_predictions(cells, neighborhoods, hidden) for hidden in folds]
    ratios = torch.cat([ratio for ratio, _ in by_fold])
    weight = shares(torch.cat([weight for _, weight in by_fold]))

    mixture = shares(ratios.new_ones(ratios.shape[1]))
    for _ in range(constants.ROUNDS**2):
        mixed_ratio = ratios @ mixture
        mixture = mixture * ((weight / mixed_ratio) @ ratios)
    information = float(weight @ (ratios @ mixture).log())

    log_reaches = ratios.new_tensor([_near_reach(), *_HOPS]).log()
    reach_weights = shares(mixture[:-1])  # the last component is the batch
    mean_reach = (reach_weights @ log_reaches).exp()
    return max(information, 1e-4), float(mean_reach)


def _predictions(cells: Composition, neighborhoods: Neighborhoods, hidden: np.ndarray) -> tuple[Tensor, Tensor]:
    """Return likelihood ratios and weights, with a row for each type that a hidden cell has.

    The ratios have a column for each reach: the type's probability there, over that in the cell's batch. A last
    column of ones stands for the batch itself.
    """
    seen = cells.rows()
    truth = seen[hidden] * cells.weight[hidden, None]
    seen[hidden] = 0
    in_batch = cells.batch_rows()[hidden]
    present = truth > 0
    averages = neighborhoods.averages(seen, _HOPS)
    columns = [shares(around[hidden] + 1e-9 * in_batch)[present] for around in averages]
    ratios = torch.stack([*columns, in_batch[present]], dim=1) / in_batch[present][:, None]
    return ratios, truth[present]
