"""From a training set to a model: start, train, finish, and settle the tree."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import torch
from threadpoolctl import threadpool_limits
from torch import Tensor

from .diffusion import Diffusion
from .field import FINISH, Field, Scale, one_hot
from .information import sample_frequencies, spatial_information
from .inputs import composition, dense_types
from .model import ROUNDS, Model, forward, misfit
from .network import UPPER, Weights
from .patches import Patches
from .plan import Plan
from .settings import Settings
from .start import supported_count, warm_start
from .train import History, train
from .training_set import TrainingSet
from .tree import chain, search_tree


@dataclass(frozen=True)
class Fit:
    """A model and the history of its loss."""

    model: Model
    history: History


@contextmanager
def _one_thread() -> Iterator[None]:
    """Sum in one order, so that the labels do not depend on the number of threads. The arrays here are small."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        with threadpool_limits(1):
            yield
    finally:
        torch.set_num_threads(threads)


@_one_thread()
@torch.enable_grad()
def fit(
    training: TrainingSet,
    plan: Plan,
    counts: Sequence[int | None],
    settings: Settings,
    seed: int,
    device: torch.device,
    advance: Callable[[], object] = lambda: None,
) -> Fit:
    """Fit levels of at most these sizes, finest first. A size of None is chosen. `advance` is called at each step."""
    types, diffuse = dense_types(training.tissue, device), Diffusion.on(training.tissue.graph, device)
    weight = torch.as_tensor(training.weight, device=device)
    baseline = sample_frequencies(types, torch.as_tensor(training.tissue.sample, device=device))
    scale = Scale(spatial_information(types, weight, baseline, diffuse, plan.smoothing), plan.smoothing, plan.noise)
    weights: Weights = {}
    history: History = {}
    soft = types.new_ones((len(types), 1))
    frequencies, groups = composition(weight @ types)[None], np.zeros((1, len(counts)), int)

    if scale.information and counts[0] != 1:
        field = Field(types, weight, diffuse, scale, FINISH)
        sizes, start = _start(training, field, baseline, counts, settings)
        weights, upper, history = train(training, types, sizes, start, settings, scale, seed, advance)
        inputs = torch.as_tensor(training.inputs, device=device)
        soft = forward(weights, inputs[0] if len(inputs) == 1 else inputs.mean(dim=0), settings)
        if settings.message_passing:
            soft = field.pass_messages(soft, ROUNDS)
        frequencies = field.frequencies(soft)
        if settings.tree_search:
            groups = search_tree(field, baseline, one_hot(soft.argmax(dim=1), soft, soft.shape[1]), sizes[1:])
        else:
            groups = chain(sizes[0], [logits.argmax(dim=1).cpu().numpy() for logits in upper])

    usual = float(misfit(types, soft @ frequencies, diffuse, scale).quantile(0.995).clamp_min(1e-4))
    kept = {name: value.cpu().numpy() for name, value in weights.items() if not name.startswith(UPPER)}
    return Fit(Model(settings, scale, kept, frequencies.cpu().numpy(), groups, usual), history)


def _start(
    training: TrainingSet, field: Field, baseline: Tensor, counts: Sequence[int | None], settings: Settings
) -> tuple[list[int], list[np.ndarray]]:
    """Return the size of each level and, for a warm start, each cell's label at each level."""
    if not settings.warm_start and None not in counts:
        return [count for count in counts if count], []
    patches = Patches(training, field.scale)
    labels = warm_start(patches, counts[0] or max([supported_count(patches), *filter(None, counts)]))
    tree = search_tree(field, baseline, one_hot(labels, field.types), counts[1:])
    found = [int(last) + 1 for last in tree.max(axis=0)]
    if settings.warm_start:
        return found, list(tree[labels].T)
    return [given or chosen for given, chosen in zip(counts, found, strict=True)], []
