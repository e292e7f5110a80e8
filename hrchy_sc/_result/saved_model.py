"""A model and its loss history as plain arrays, which h5ad and zarr can hold."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from hrchy_sc._input.vocabulary import Vocabulary
from hrchy_sc._model.expression.components import Components
from hrchy_sc._model.expression.programs import Programs
from hrchy_sc._model.settings import PRESETS

if TYPE_CHECKING:
    from hrchy_sc._model.model import Labeller, Model


def plain(record: Mapping[str, Any]) -> dict[str, Any]:
    """Turn the numpy scalars of a record that was read from a file back into Python's."""
    return {key: value.item() if isinstance(value, np.generic) else value for key, value in record.items()}


def pack(model: Model) -> dict[str, Any]:
    """Return the record of a model."""
    return {name: value for name, value in asdict(model).items() if value is not None}


def unpack(record: Mapping[str, Any]) -> Labeller:
    """Return the model of a result's record."""
    from hrchy_sc._model.content.guide import Guide
    from hrchy_sc._model.content.profiles import Profiles
    from hrchy_sc._model.model import Model
    from hrchy_sc._model.networks.format1 import Format1Model
    from hrchy_sc._model.search.scale import Scale

    stored = plain(record["model"])
    settings = plain(stored.pop("settings"))
    scale = plain(stored.pop("scale"))
    if record["format"] == 1:
        return Format1Model(settings, scale, **stored)
    if "guide" in stored:
        stored["guide"] = Guide(**stored["guide"])
    profiles = Profiles(**stored.pop("profiles"))
    settings_class = PRESETS[record["params"]["preset"]]
    return Model(settings_class(**settings), Scale(**scale), profiles=profiles, **stored)


def pack_vocabulary(vocabulary: Vocabulary) -> dict[str, Any]:
    """Return the entries of a record that say how cells are read."""
    entries: dict[str, Any] = {"cell_types": np.array(vocabulary.cell_types, dtype=object)}
    if vocabulary.programs:
        entries["programs"] = asdict(vocabulary.programs)
    if vocabulary.regions:
        entries["regions"] = np.array(vocabulary.regions, dtype=object)
    return entries


def unpack_vocabulary(record: Mapping[str, Any]) -> Vocabulary:
    """Undo `pack_vocabulary`."""
    programs = None
    if "programs" in record:
        stored = plain(record["programs"])
        components = Components(**stored.pop("components"))
        programs = Programs(components, **stored)
    return Vocabulary(list(record["cell_types"]), programs, list(record.get("regions", ())))


def loss_table(history: Mapping[tuple[int, str], np.ndarray], levels: Sequence[str]) -> pd.DataFrame:
    """Return the history in long form."""
    n_steps = max((len(losses) for losses in history.values()), default=0)
    level_names = [levels[depth] for depth, _ in history]
    terms = [term for _, term in history]
    values = np.concatenate(list(history.values())) if history else np.empty(0, np.float32)
    return pd.DataFrame(
        {
            "step": np.tile(np.arange(n_steps), len(history)),
            "level": pd.Categorical(np.repeat(level_names, n_steps).astype(str), levels),
            "term": pd.Categorical(np.repeat(terms, n_steps).astype(str)),
            "value": values,
        }
    )
