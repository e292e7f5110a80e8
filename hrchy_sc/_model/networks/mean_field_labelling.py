"""Labelling with the default network, adapted to each batch."""

import numpy as np
import torch
from scipy.special import rel_entr
from torch import Tensor

from .. import constants
from ..content.composition import Composition
from ..content.profiles import Profiles
from ..data.neighborhoods import Neighborhoods
from ..search.scale import Scale
from ..settings import Adaptation
from .mean_field import Evidence, MeanFieldNetwork


@torch.no_grad()
def label_cells(
    network: MeanFieldNetwork,
    cells: Composition,
    neighborhoods: Neighborhoods,
    profiles: Profiles,
    scale: Scale,
    adaptation: Adaptation,
) -> Tensor:
    """Return cells × CNs. `profiles` has a row for each of the network's columns.

    To adapt, the cells are first labelled with each batch's composition as its baseline, and the baseline is then
    fitted to those labels. Where that is not always wanted, a batch keeps it only if it explains the batch better.
    """
    evidence = Evidence.gather(cells.evidence(profiles), cells.typed, neighborhoods, scale)
    cn_profiles = profiles.first(len(network.groups))
    least_gain_per_cell = constants.BATCH_EFFECT * scale.information

    def labels(
        baseline: np.ndarray | None, share: float = constants.ADAPTATION, layers: int = constants.LAYERS
    ) -> Tensor:
        offsets = None if baseline is None else cells.offsets(profiles, baseline, share, network.groups)
        return network(evidence, offsets, neighborhoods, layers)

    def objective(soft: Tensor) -> np.ndarray:
        own_evidence = evidence.shared[0, :, : soft.shape[1]]
        likelihood = (soft * own_evidence).sum(dim=1)
        agreement = (soft * neighborhoods.blend(soft, scale.wide_share)).sum(dim=1)
        return cells.sum_by_batch(likelihood + scale.border_price * agreement)

    guess = cells.first_baseline()
    divergence = rel_entr(guess, profiles.average).sum(axis=1)
    unusual = divergence > least_gain_per_cell
    if adaptation == "never" or (adaptation == "where needed" and not unusual.any()):
        return labels(None)
    baseline = cells.baseline(cn_profiles, labels(guess, layers=1))
    if adaptation == "always":
        return labels(baseline)

    # The comparison guards a pure sample, so the whole baseline can be discounted.
    adapted = labels(baseline, share=1)
    shared = labels(None)
    gain = objective(adapted) + cells.baseline_gain(cn_profiles, adapted, baseline) - objective(shared)
    improved = gain > least_gain_per_cell * cells.batch_sizes
    needed = torch.as_tensor(unusual & improved, device=shared.device)
    return torch.where(needed[cells.batch, None], adapted, shared)
