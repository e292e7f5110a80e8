"""From a training set to a model: measure the scale, search the structures and their tree, and train."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from .content.composition import Composition, noise_level
from .content.guide import Guide
from .content.novelty import usual_misfit
from .content.profiles import Profiles
from .data.neighborhoods import Neighborhoods
from .data.products import all_threads, one_thread
from .data.sheets import sheet_types
from .data.tiles import TrainingSet
from .data.tissue import Tissue
from .model import Model
from .networks import mean_field_training
from .networks.history import History
from .search.numbers import supported_count
from .search.partition import find_in_batches
from .search.patches import Patches
from .search.scale import Scale
from .search.tree import find_tree
from .settings import Adaptation, Options, PaperSettings


@dataclass(frozen=True)
class Fit:
    """A model and the history of its loss."""

    model: Model
    history: History


@one_thread()
@torch.enable_grad()
def fit(training: TrainingSet, options: Options, device: torch.device, advance: Callable[[], object]) -> Fit:
    """Fit a model. `advance` is called at each training step."""
    fitter = _Fitter(training, options, device, advance)
    if not fitter.scale.information or options.counts[0] == 1:
        return fitter.single_structure()
    if isinstance(options.settings, PaperSettings):
        return fitter.paper(options.settings)
    return fitter.default()


def _in_one_batch(training: TrainingSet) -> TrainingSet:
    tissue = replace(training.tissue, batch=np.zeros_like(training.tissue.batch))
    return replace(training, tissue=tissue)


def _guide(tissue: Tissue, neighborhoods: Neighborhoods, options: Options) -> Guide | None:
    if options.lineages is not None:
        return Guide.of_lineages(options.lineages)
    if options.guided:
        n_regions = options.counts[-1] or 0
        return Guide.learn(tissue, neighborhoods, n_regions)
    return None


class _Fitter:
    """The steps of a fit, and what they share."""

    def __init__(
        self, training: TrainingSet, options: Options, device: torch.device, advance: Callable[[], object]
    ) -> None:
        self.training = training
        self.options = options
        self.device = device
        self.advance = advance
        tissue = training.tissue
        self.adaptation: Adaptation = "where needed" if options.adapts else "never"
        if not options.adapts:
            self.training = _in_one_batch(training)
        self.cells = self._cells_of(self.training, noise_level(tissue.types))
        uncut = Neighborhoods.of(tissue, device)
        self.sheet_types = sheet_types(tissue.types, uncut.near.matrix, uncut.wide.matrix)
        self.guide = _guide(tissue, uncut, options)
        region = self.guide.assign(tissue, uncut) if self.guide else None
        self.neighborhoods = replace(uncut.with_sheets(tissue, self.sheet_types), region=region)
        sample_size = float(np.median(training.sample_size))
        self.scale = Scale.measure(self.cells, self.neighborhoods, sample_size, options)
        self.cells.noise = self.scale.noise

    def single_structure(self) -> Fit:
        """Return a model without a network, which gives all cells one label."""
        average = self.cells.average
        profiles = Profiles(np.ones((1, len(average))), average)
        groups = np.zeros((1, len(self.options.counts)), int)
        soft = self.cells.weight.new_ones((len(self.training.tissue), 1))
        return self._assemble(state={}, profiles=profiles, groups=groups, soft=soft, history={})

    def default(self) -> Fit:
        """Search for the CNs, and train the default network from there."""
        start = self._search()
        cells = self.cells
        if self.adaptation != "always":
            cells = self._cells_of(_in_one_batch(self.training), self.scale.noise)
        network, profiles, soft, history = mean_field_training.train(
            cells, self.neighborhoods, start, self.scale, self.options, self.advance
        )
        return self._assemble(network.state_dict(), profiles, network.groups, soft, history)

    def paper(self, settings: PaperSettings) -> Fit:
        """Train the published network."""
        from .networks.paper.training import train  # PyG takes seconds to import

        counts = self._level_sizes()
        # The paper's neighbourhood has a fixed size, whatever the tissue's scale.
        self.scale = replace(self.scale, smoothing=self.options.smoothing)
        trained = train(self.training, counts, self.scale, settings, self.options.seed, self.device, self.advance)
        type_counts, _ = self.cells.count(trained.soft)
        profiles = Profiles.of(type_counts, self.cells.average)
        return self._assemble(trained.weights, profiles, trained.groups, trained.soft, trained.history)

    def _cells_of(self, training: TrainingSet, noise: float) -> Composition:
        return Composition(training.tissue.types, training.weight, training.tissue.batch, noise, self.device)

    def _search(self) -> torch.Tensor:
        """Return cells × CNs, and set `adaptation` to "always" if the batches need their own versions of them."""
        n_cn, *upper_levels = self.options.counts
        if n_cn is None:
            n_supported = supported_count(self.training, self.neighborhoods, self.scale)
            given_above = [size for size in upper_levels if size]
            n_cn = max([n_supported, *given_above])
        patches = Patches(self.training, self.cells, self.neighborhoods, self.scale)
        partition, versions_needed = find_in_batches(patches, n_cn)
        if versions_needed:
            self.adaptation = "always"
        return partition[patches.of_cell].to(self.device)

    def _level_sizes(self) -> list[int]:
        """Return the size of each level, with those that were left open as the default preset's search finds them."""
        given = self.options.counts
        if all(given):
            return [count for count in given if count]
        pooled = mean_field_training.pool(self.cells, self.neighborhoods, self._search(), self.scale)
        groups = find_tree(pooled, given[1:])
        found = groups.max(axis=0) + 1
        return [n_given or int(n_found) for n_given, n_found in zip(given, found, strict=True)]

    def _assemble(
        self, state: dict[str, Tensor], profiles: Profiles, groups: np.ndarray, soft: Tensor, history: History
    ) -> Fit:
        """Put the model together. `soft` is the training cells × clusters, from which the usual misfit is measured."""
        weights = {name: value.cpu().numpy() for name, value in state.items()}
        guide = self.guide if weights else None
        model = Model(
            self.options.settings, self.scale, self.adaptation, weights, profiles, groups, self.sheet_types, guide=guide
        )
        tissue = self.training.tissue
        with all_threads():
            misfits = model.misfit(tissue, np.zeros(len(tissue)), soft.detach().cpu().numpy(), self.neighborhoods)
        threshold = usual_misfit(misfits, self.training, self.neighborhoods)
        return Fit(replace(model, usual_misfit=threshold), history)
