"""What is done to each file of a run. Arrays pass through scratch files, so any worker can redo any step."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from hrchy_sc._input.container import table_of
from hrchy_sc._input.graph import Recipe
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.keys import Keys
from hrchy_sc._input.limits import check_types
from hrchy_sc._input.request import Request
from hrchy_sc._input.vocabulary import Vocabulary
from hrchy_sc._messages import InputError, listing, logger
from hrchy_sc._model import constants
from hrchy_sc._model.data.blocks import Blocks
from hrchy_sc._model.driver import Map
from hrchy_sc._model.expression.components import Components, Excerpt
from hrchy_sc._model.expression.programs import Moments, Programs
from hrchy_sc._result.reference import Reference
from hrchy_sc._result.result import KEY
from hrchy_sc._result.write import check_room

from ._guide import RunGuide
from ._outputs import Summary, write_file_outputs
from ._sources import Source

_LEAST_EXCERPT = 50


@dataclass(frozen=True)
class Contents:
    """What a file holds."""

    n_cells: int
    kind: str
    """In words. Files of different kinds cannot share a fit."""
    keys: Keys
    """What was read, which the file may have decided."""
    types: list[str]
    excerpt: Excerpt | None
    regions: list[str]
    drawings: list[Path]
    """The GeoJSON files that those came from."""


@dataclass(frozen=True)
class Job:
    """The steps before and after the fit."""

    source: Source
    scratch: Path

    @property
    def path(self) -> Path:
        """Return the file."""
        return self.source.path

    def read(self, request: Request, recipe: Recipe | None, guide: RunGuide, n_files: int) -> Contents:
        """Check the file, and keep its inputs."""
        with self.source.named_in_errors():
            data = self.source.read(whole=False)
            inputs = self.source.inputs(data, recipe)
            table = table_of(data, self.source.keys.table_key)
            check_room(table, KEY, list(request.levels), inputs.params, copy=False)
            excerpt = inputs.excerpt()
            drawn, drawings = guide.draw(inputs.graph.layout, self.source.name, alone=n_files == 1)
        if drawn is not None:
            inputs = replace(inputs, annotation=drawn)
        joblib.dump(inputs, self.scratch)
        if self.source.is_table:  # text is slow to parse again
            joblib.dump(table, self.scratch.with_suffix(".table"))
        kinds = []
        if inputs.types:
            kinds.append("spots" if inputs.types.fractions else "cells")
        if excerpt:
            kinds.append(excerpt.kind)
            excerpt = excerpt.thinned(max(constants.EXCERPT_CELLS // n_files, _LEAST_EXCERPT))
        found: dict[str, Any] = {
            name: inputs.params.get(name) for name in ("cell_type_key", "proportions_key", "use_rep")
        }
        keys = replace(self.source.keys, **found)
        return Contents(
            table.n_obs, " with ".join(kinds), keys, inputs.type_names, excerpt, inputs.region_names, drawings
        )

    def moments(self, components: Components) -> Moments:
        """Return the file's part in learning the programs."""
        inputs: Inputs = joblib.load(self.scratch, mmap_mode="c")
        return inputs.moments(inputs.scores(components))

    def write(self, model: Reference, folder: Path, map_share: float) -> Summary:
        """Write the file's outputs."""
        if self.source.is_table:
            adata = joblib.load(self.scratch.with_suffix(".table"))
        else:
            adata = table_of(self.source.read(whole=True), self.source.keys.table_key)
        inputs = joblib.load(self.scratch)
        soft = np.load(self.scratch.with_suffix(".npy"))
        adata = model.write(adata, inputs, soft, None, KEY, copy=False, part=self.source.name)
        return write_file_outputs(adata, self.source, folder, map_share)


@dataclass(frozen=True)
class Part:
    """One file, as the driver of the fit sees it."""

    path: Path
    scratch: Path
    vocabulary: Vocabulary

    def load(self) -> Blocks:
        """Return the cells. The driver asks three times, and they are put in order once."""
        kept = self.scratch.with_suffix(".blocks")
        if kept.exists():
            return joblib.load(kept, mmap_mode="c")
        blocks = Blocks(joblib.load(self.scratch, mmap_mode="c").tissue(self.vocabulary))
        partial = self.scratch.with_suffix(".partial")
        joblib.dump(blocks, partial)
        partial.replace(kept)
        return blocks

    def keep(self, soft: np.ndarray) -> None:
        """Take the result."""
        np.save(self.scratch.with_suffix(".npy"), soft)


def shared_vocabulary(jobs: Sequence[Job], contents: Sequence[Contents], each: Map) -> Vocabulary:
    """Check that the files can share a fit. Return all their types, and the programs of the genes that all have."""
    kinds = {of_file.kind: job.path.name for job, of_file in zip(jobs, contents, strict=True)}
    if len(kinds) > 1:
        (first, one), (second, other), *_ = kinds.items()
        raise InputError(f"Some files have {first} and others {second} ({one}, {other}). Fit them separately.")
    names = list(dict.fromkeys(name for of_file in contents for name in of_file.types))
    check_types(len(names))
    regions = list(dict.fromkeys(name for of_file in contents for name in of_file.regions))
    excerpts = [of_file.excerpt for of_file in contents if of_file.excerpt]
    if not excerpts:
        return Vocabulary(names, regions=regions)

    excerpt = Excerpt.join(excerpts)
    fewest = min(excerpts, key=lambda part: len(part.genes)).genes
    if len(excerpt.genes) < len(fewest) / 2:
        lacking = listing(fewest.difference(excerpt.genes), 3)
        raise InputError(
            f"Only {len(excerpt.genes):,} genes are in all files, unlike {lacking}. Genes are matched by name."
        )
    if any(len(part.genes) > len(excerpt.genes) for part in excerpts):
        logger.info(f"The fit uses the {len(excerpt.genes):,} genes that all files have.")
    components = Components.learn(excerpt)
    moments = each("Projecting", Job.moments, [(job, components) for job in jobs])
    return Vocabulary(names, Programs.learn(components, Moments.join(moments)), regions)
