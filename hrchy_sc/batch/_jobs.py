"""The steps of a run that work on one file.

Arrays pass from step to step through scratch files, so any worker can redo any step. For the scratch path `0`:

- `0` holds the validated inputs, and `0.table` the parsed cells if the file is a table.
- `0.blocks` holds the cells in the order in which the model reads them.
- `0.npy` holds the cells' cluster probabilities.
"""

from dataclasses import dataclass, replace
from pathlib import Path

import joblib
import numpy as np

from hrchy_sc._input.container import table_of
from hrchy_sc._input.graph import Recipe
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.keys import Keys
from hrchy_sc._input.request import Request
from hrchy_sc._input.vocabulary import Vocabulary
from hrchy_sc._model import constants
from hrchy_sc._model.data.blocks import Blocks
from hrchy_sc._model.data.tissue import Tissue
from hrchy_sc._model.expression.components import Components, Excerpt
from hrchy_sc._model.expression.programs import Moments
from hrchy_sc._result.reference import Reference
from hrchy_sc._result.result import KEY
from hrchy_sc._result.write import check_room

from ._guide import RunGuide
from ._outputs import Summary, write_file_outputs
from ._sources import Source

_MIN_EXCERPT_CELLS = 50


@dataclass(frozen=True)
class Contents:
    """What a file holds."""

    n_cells: int
    kind: str
    """Such as "cells" or "spots with counts". Files of different kinds cannot share a fit."""
    keys: Keys
    """The keys that were used, with the defaults filled in for this file."""
    types: list[str]
    excerpt: Excerpt | None
    """The expression of a subsample of cells, from which the principal components are learned."""
    regions: list[str]
    drawings: list[Path]
    """The GeoJSON files that the regions came from."""


@dataclass(frozen=True)
class Job:
    """One file's steps before and after the fit."""

    source: Source
    scratch: Path

    @property
    def path(self) -> Path:
        """Return the file."""
        return self.source.path

    def read(self, request: Request, recipe: Recipe | None, guide: RunGuide, n_files: int) -> Contents:
        """Read and check the file, and save its inputs for the later steps."""
        with self.source.named_in_errors():
            data = self.source.read(whole=False)
            inputs = self.source.inputs(data, recipe)
            table = table_of(data, self.source.keys.table_key)
            check_room(table, KEY, list(request.levels), inputs.params, copy=False)
            excerpt = inputs.excerpt()
            regions, drawings = guide.drawn_regions(inputs.graph.layout, self.source.name, is_only_file=n_files == 1)
        if regions is not None:
            inputs = replace(inputs, annotation=regions)
        joblib.dump(inputs, self.scratch)
        if self.source.is_table:  # text is slow to parse again
            joblib.dump(table, self.scratch.with_suffix(".table"))

        kinds = []
        if inputs.types:
            kinds.append("spots" if inputs.types.fractions else "cells")
        if excerpt:
            kinds.append(excerpt.kind)
            cells_per_file = max(constants.EXCERPT_CELLS // n_files, _MIN_EXCERPT_CELLS)
            excerpt = excerpt.thinned(cells_per_file)
        used_keys = replace(
            self.source.keys,
            cell_type_key=inputs.params.get("cell_type_key"),
            proportions_key=inputs.params.get("proportions_key"),
            use_rep=inputs.params.get("use_rep"),
        )
        return Contents(
            n_cells=table.n_obs,
            kind=" with ".join(kinds),
            keys=used_keys,
            types=inputs.type_names,
            excerpt=excerpt,
            regions=inputs.region_names,
            drawings=drawings,
        )

    def moments(self, components: Components) -> Moments:
        """Return the file's sums of component scores, from which the programs are learned."""
        inputs: Inputs = joblib.load(self.scratch, mmap_mode="c")
        return inputs.moments(inputs.scores(components))

    def write(self, reference: Reference, folder: Path, map_share: float) -> Summary:
        """Write the file's outputs."""
        if self.source.is_table:
            adata = joblib.load(self.scratch.with_suffix(".table"))
        else:
            adata = table_of(self.source.read(whole=True), self.source.keys.table_key)
        inputs = joblib.load(self.scratch)
        probabilities = np.load(self.scratch.with_suffix(".npy"))
        adata = reference.write(adata, inputs, probabilities, None, KEY, copy=False, part=self.source.name)
        return write_file_outputs(adata, self.source, folder, map_share)


@dataclass(frozen=True)
class Part:
    """One file, as the driver of the fit sees it."""

    path: Path
    scratch: Path
    vocabulary: Vocabulary

    def load(self) -> Blocks:
        """Return the cells in blocks. The driver calls this three times, so the first call's result is cached."""
        cache = self.scratch.with_suffix(".blocks")
        if cache.exists():
            return joblib.load(cache, mmap_mode="c")
        blocks = Blocks(self._tissue())
        # Write and then rename, so that a worker that dies leaves no half-written cache.
        partial = self.scratch.with_suffix(".partial")
        joblib.dump(blocks, partial)
        partial.replace(cache)
        return blocks

    def keep(self, soft: np.ndarray) -> None:
        """Save the cells' cluster probabilities for `Job.write`."""
        np.save(self.scratch.with_suffix(".npy"), soft)

    def _tissue(self) -> Tissue:
        inputs: Inputs = joblib.load(self.scratch, mmap_mode="c")
        return inputs.tissue(self.vocabulary)
