"""The cell types of structures, of which each batch has its own version.

In batch b, structure k has type t with the probability `baseline[b, t] * enrichment[k, t] / normaliser[b, k]`. The
baseline takes up whatever sets a batch apart as a whole, such as private tumour subtypes or staining. So the
enrichment is learned from contrasts within batches, and a structure gains nothing by standing for one patient.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy.special import xlogy

from .. import constants

# Jeffreys' prior on the rate of a type in a batch.
_RATE_PRIOR = 0.5


@dataclass(frozen=True)
class Counts:
    """The types in some structures. Counts of merged structures add up."""

    observed: np.ndarray
    """Structures × types."""
    expected: np.ndarray
    """Structures × types: the counts that the baselines of each structure's batches predict."""
    prior: float
    """The count of one cell, which is added to both."""

    def enrichment(self) -> np.ndarray:
        """Return structures × types: how many times as frequent a type is as in the baseline."""
        return (self.observed + self.prior) / (self.expected + self.prior)

    def gain(self) -> np.ndarray:
        """Return each structure's log-likelihood, less that of the baselines alone."""
        return xlogy(self.observed, self.enrichment()).sum(axis=-1)

    def grouped(self, member: np.ndarray) -> Self:
        """Add the structures up by group. `member` is structures × groups."""
        return type(self)(member.T @ self.observed, member.T @ self.expected, self.prior)

    def joined_with(self, structure: int) -> Self:
        """Add one structure to each."""
        observed = self.observed + self.observed[structure]
        expected = self.expected + self.expected[structure]
        return type(self)(observed, expected, self.prior)


@dataclass(frozen=True)
class Profiles:
    """What labelling needs to know about some structures."""

    enrichment: np.ndarray
    """Structures × types, scaled so that `enrichment @ average` is 1."""
    average: np.ndarray
    """The frequencies of the types in the whole tissue."""

    @classmethod
    def of(cls, counts: Counts, average: np.ndarray) -> Self:
        """Estimate them from counts."""
        enrichment = counts.enrichment()
        return cls(enrichment / (enrichment @ average)[:, None], average)

    def first(self, n_structures: int) -> Self:
        """Keep the first structures, which are the finest where there are several levels."""
        return type(self)(self.enrichment[:n_structures], self.average)

    def overlap(self) -> np.ndarray:
        """Return the Bhattacharyya coefficient of each pair: 1 for the same types, and 0 for none in common."""
        roots = np.sqrt(self.enrichment * self.average)
        return roots @ roots.T

    def divergence(self) -> np.ndarray:
        """Return the Kullback-Leibler divergence of each structure's types from those of each other one."""
        logs = np.log(self.shrunk())
        cross = (self.shrunk() * self.average) @ logs.T
        return cross.diagonal()[:, None] - cross

    def shrunk(self) -> np.ndarray:
        """Return the enrichment, drawn towards 1."""
        return (1 - constants.SHRINKAGE) * self.enrichment + constants.SHRINKAGE

    def offsets(self, baseline: np.ndarray, share: float, groups: np.ndarray | None = None) -> np.ndarray:
        """Return batches × structures: the part of each cell's evidence that is put down to its batch.

        With `groups` (CNs × levels), the structures are those of all levels, finest first. The top level discounts this
        share of what the batch explains, and each level below this share of the rest: a batch says least about which
        compartment a cell is in, and most about which version of it.
        """
        explained = np.log(baseline @ self.shrunk().T)
        if groups is None:
            return share * explained
        level_sizes = groups.max(axis=0) + 1
        by_level = np.split(explained, np.cumsum(level_sizes)[:-1], axis=1)
        n_levels = len(by_level)
        top_down = [share * by_level[-1]]
        for level in reversed(range(n_levels - 1)):
            parent = np.zeros(level_sizes[level], int)
            parent[groups[:, level]] = groups[:, level + 1]
            share_here = 1 - (1 - share) ** (n_levels - level)
            within_parent = by_level[level] - by_level[level + 1][:, parent]
            of_parent = top_down[-1][:, parent]
            top_down.append(of_parent + share_here * within_parent)
        return np.hstack(top_down[::-1])

    def baseline_gain(self, totals: np.ndarray, sizes: np.ndarray, baseline: np.ndarray) -> np.ndarray:
        """Return what each batch's baseline adds to the log-likelihood of its cells."""
        normaliser = baseline @ self.shrunk().T
        return xlogy(totals, baseline / self.average).sum(axis=1) - xlogy(sizes, normaliser).sum(axis=1)

    def baseline(self, totals: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        """Fit the baselines of new batches, from their counts of each type and of each structure."""
        baseline = np.tile(self.average, (len(totals), 1))
        for _ in range(constants.ROUNDS):
            rates = _rates(totals, sizes, self.enrichment, baseline, self.average)
            baseline = normalised(rates * self.average)
        return baseline


def fit_counts(observed: np.ndarray, totals: np.ndarray, sizes: np.ndarray, prior: float) -> tuple[Counts, np.ndarray]:
    """Fit the baselines and the enrichments in turn, by iterative scaling. Return the counts and the baselines.

    `observed` is structures × types, `totals` is batches × types, and `sizes` is batches × structures.
    """
    average = average_of(totals)
    if len(totals) == 1:
        return Counts(observed, sizes.T * average, prior), average[None]
    baseline = first_baseline(totals)
    exposure = sizes
    for _ in range(3 * constants.ROUNDS):
        expected = normalised(exposure.T @ baseline) * observed.sum(axis=1, keepdims=True)
        counts = Counts(observed, expected, prior)
        enrichment = counts.enrichment()
        rates = _rates(totals, sizes, enrichment, baseline, average)
        baseline = normalised(rates / rates.mean(axis=0) * average)
        exposure = sizes / (baseline @ enrichment.T)
    return counts, baseline


def log_likelihood(counts: Counts, baseline: np.ndarray, totals: np.ndarray, sizes: np.ndarray) -> float:
    """Return the log-probability of all types, given the structures and the batches."""
    normaliser = baseline @ counts.enrichment().T
    return float(counts.gain().sum() + xlogy(totals, baseline).sum() - xlogy(sizes, normaliser).sum())


def first_baseline(totals: np.ndarray) -> np.ndarray:
    """Return each batch's composition, which is its baseline if it has the usual mix of structures."""
    return normalised(totals + _RATE_PRIOR * average_of(totals))


def average_of(totals: np.ndarray) -> np.ndarray:
    """Return the frequencies of the types in all batches together. None is zero."""
    return normalised(totals.sum(axis=0) + 1e-6)


def normalised(mass: np.ndarray) -> np.ndarray:
    """Scale rows to sum to 1. Empty rows stay empty."""
    return mass / np.maximum(mass.sum(axis=-1, keepdims=True), 1e-300)


def _rates(
    totals: np.ndarray, sizes: np.ndarray, enrichment: np.ndarray, baseline: np.ndarray, average: np.ndarray
) -> np.ndarray:
    """Return batches × types: how many times as frequent each type is as the batch's structures would have it."""
    exposure = sizes / (baseline @ enrichment.T)
    expected = exposure @ enrichment * average
    return (totals + _RATE_PRIOR) / (expected + _RATE_PRIOR)
