"""A stored model, applied to other cells."""

import os
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from anndata import AnnData

from hrchy_sc._input.container import Data, read_slots, table_of
from hrchy_sc._input.expression import Expression
from hrchy_sc._input.inputs import Inputs
from hrchy_sc._input.names import complete_labels
from hrchy_sc._messages import InputError, logger

from .origin import write_origin
from .result import Result, record_of
from .saved_model import plain, unpack, unpack_vocabulary
from .tree import labels_from
from .write import level_keys, write_derived, write_result

if TYPE_CHECKING:
    import torch

_INPUT_PARAMS = {
    "cell_type_key",
    "proportions_key",
    "use_rep",
    "layer",
    "guide_key",
    "spatial_key",
    "library_key",
    "batch_key",
    "n_neighs",
    "max_distance",
}


def inputs_of(result: Result, data: Data) -> Inputs:
    """Return the inputs of a result as they are now, also where it was subset or joined."""
    adata = result.adata
    has_types = result.param("cell_type_key") or result.param("proportions_key")
    use_rep = result.param("use_rep")
    batch_key = result.param("batch_key")
    graph = result.graph(data)
    batch = graph.layout.codes
    if batch_key:
        batch, _ = pd.factorize(complete_labels(adata, batch_key, "batch_key").codes)
    types = result.cell_types() if has_types else None
    expression = Expression.read(adata, use_rep, result.param("layer")) if use_rep else None
    return Inputs(types, expression, graph, batch, plain(result.record["params"]))


@dataclass(frozen=True)
class Reference:
    """The record of a result that has a model."""

    record: Mapping[str, Any]

    @classmethod
    def read(cls, source: Data | str | os.PathLike[str], key: str | None, table_key: str | None) -> Self:
        """Read the record from an AnnData, a SpatialData, an h5ad file or a zarr store."""
        if isinstance(source, str | os.PathLike):
            uns = read_slots(Path(source), ("uns",)).get("uns", {})
        else:
            uns = table_of(source, table_key).uns
        _, record = record_of(uns, key)
        if "model" not in record:
            raise InputError("The reference has a model for each sample. Fit it again without `per_sample`.")
        return cls(record)

    def keys(self, key_added: str) -> list[str]:
        """Return the columns of `obs` that a prediction under this key writes."""
        return list(level_keys(list(self.record["params"]["levels"]), key_added))

    def record_for(self, key_added: str) -> dict[str, Any]:
        """Return the record with the columns of this key, and without the places of the reference's own inputs."""
        renamed = dict(zip(self.record["tree"].columns, self.keys(key_added), strict=True))
        loss = self.record["loss"]
        return {
            **self.record,
            "params": {name: value for name, value in self.record["params"].items() if name not in _INPUT_PARAMS},
            "tree": self.record["tree"].rename(columns=renamed),
            "colors": self.record["colors"].rename(columns=renamed),
            "loss": loss.assign(level=loss["level"].cat.rename_categories(renamed)),
        }

    def apply(self, inputs: Inputs, device: torch.device) -> tuple[np.ndarray, np.ndarray]:
        """Return cells × clusters, and each cell's novelty."""
        from hrchy_sc._model import driver
        from hrchy_sc._model.data.blocks import Blocks

        vocabulary = unpack_vocabulary(self.record)
        model = unpack(self.record)
        unseen = inputs.unseen(vocabulary)
        blocks = Blocks(inputs.tissue(vocabulary), device)
        soft = driver.label(blocks, model, device)
        return soft, driver.novelty(blocks, model, unseen, soft, device)

    def write(
        self,
        adata: AnnData,
        inputs: Inputs,
        soft: np.ndarray,
        novelty: np.ndarray | None,
        key_added: str,
        copy: bool,
        part: str | None = None,
    ) -> AnnData:
        """Write the labels, with the model, so that the AnnData can serve as a reference in its turn."""
        finest = self.keys(key_added)[0]
        record = self.record_for(key_added)
        record["params"] |= inputs.params
        labels = labels_from(soft, record["tree"])
        adata = write_result(adata, key_added, record, labels, copy)
        write_origin(adata, key_added, inputs.graph.layout.xy, part)
        inputs.graph.write(adata)
        if novelty is not None:
            novel = novelty > 1
            write_derived(adata, key_added, obs={f"{finest}_novelty": novelty, f"{finest}_novel": novel})
            if novel.mean() > 0.02:
                logger.info(f"{novel.mean():.1%} of the cells fit no known structure. See `obs['{finest}_novel']`.")
        return adata
