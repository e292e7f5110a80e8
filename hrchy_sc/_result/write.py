"""Writing results, and the slots that are derived from them."""

from collections.abc import Mapping, Sequence
from copy import deepcopy
from typing import TYPE_CHECKING, Any

import pandas as pd
from anndata import AnnData

from hrchy_sc._input.container import require_writable, target
from hrchy_sc._input.layout import ORIGIN
from hrchy_sc._input.names import check_key
from hrchy_sc._input.vocabulary import Vocabulary
from hrchy_sc._messages import InputError, warn
from hrchy_sc._version import __version__

from .colors import nested_colors
from .origin import digest
from .result import FORMAT, KEY, Result, records, stored_colors
from .saved_model import loss_table, pack, pack_vocabulary
from .tree import Labels

if TYPE_CHECKING:
    from hrchy_sc._model.fit import Fit


def level_keys(levels: Sequence[str], key_added: str) -> dict[str, str]:
    """Map the columns of `obs` to the levels' plain names. Any key but the usual one goes in front."""
    check_key(key_added, "key_added")
    prefix = "" if key_added == KEY else f"{key_added}_"
    return {prefix + name: name for name in levels}


def new_record(
    tree: pd.DataFrame, levels: Sequence[str], params: Mapping[str, Any], vocabulary: Vocabulary, fit: Fit | None
) -> dict[str, Any]:
    """Return what `uns` holds about a result."""
    record = {
        "format": FORMAT,
        "version": __version__,
        "params": {"levels": list(levels), **params},
        **pack_vocabulary(vocabulary),
        "tree": tree,
    }
    if fit:
        record["colors"] = nested_colors(tree)
        record["model"] = pack(fit.model)
        record["fit"] = digest(fit.model.profiles.enrichment, *fit.model.weights.values())
        record["loss"] = loss_table(fit.history, list(tree.columns))
    return record


def check_room(adata: AnnData, key: str, levels: Sequence[str], inputs: Mapping[str, Any], copy: bool) -> None:
    """Refuse, before any work, a result that would overwrite its own inputs or something that is no result."""
    require_writable(adata, copy)
    read = {inputs.get(name) for name in ("cell_type_key", "library_key", "batch_key", "guide_key")}
    clash = read & {*levels, key + ORIGIN}
    if clash:
        raise InputError(f"The result would overwrite its input `obs[{clash.pop()!r}]`. Pass `key_added=`.")
    if key in adata.uns and key not in records(adata.uns):
        raise InputError(f"`uns[{key!r}]` holds something else. Pass another `key_added=`.")


def write_result(adata: AnnData, key: str, record: Mapping[str, Any], labels: Labels, copy: bool) -> AnnData:
    """Write a result in place of any earlier one with its key or its columns. Return the AnnData written to."""
    earlier = {}
    for name, old in records(adata.uns).items():
        shares_a_level = any(level in labels for level in old["tree"].columns)
        if name == key or shares_a_level:
            earlier[name] = old
    backups = _backup_names(adata, list(labels), earlier)
    for level, name in backups.items():
        warn(f"`obs[{level!r}]` did not come from hrchy_sc. It is kept as `obs[{name!r}]`.")

    adata = target(adata, copy)
    for level, name in backups.items():
        adata.obs[name] = adata.obs[level]
    for name in earlier:
        _drop_result(adata, name)
    adata.uns[key] = deepcopy({name: value for name, value in record.items() if name != "derived"})
    write_labels(adata, key, labels)
    return adata


def _backup_names(adata: AnnData, levels: Sequence[str], earlier: Mapping[str, Any]) -> dict[str, str]:
    """Return a free name for each column of the user's own that one of these levels would overwrite."""
    earlier_levels = set()
    for old in earlier.values():
        earlier_levels.update(old["tree"].columns)
    backups = {}
    for level in levels:
        is_ours = level in earlier_levels or f"{level}_soft" in adata.obsm
        if level in adata.obs and not is_ours:
            name = f"{level}_previous"
            while name in adata.obs:
                name += "_"
            backups[level] = name
    return backups


def _drop_result(adata: AnnData, key: str) -> None:
    drop_derived(adata, key)
    for level in adata.uns[key]["tree"].columns:
        _drop(adata, [f"obs/{level}", f"obsm/{level}_soft", f"uns/{level}_colors"])
    _drop(adata, [f"obs/{key}{ORIGIN}"])
    del adata.uns[key]


def write_labels(adata: AnnData, key: str, labels: Labels) -> None:
    """Write each level's labels, soft assignments and colours."""
    for level, (hard, soft) in labels.items():
        adata.obs[level] = hard
        soft.index = adata.obs_names
        adata.obsm[f"{level}_soft"] = soft
        adata.uns[f"{level}_colors"] = stored_colors(adata.uns[key], level)[hard.categories].to_numpy(object)


def write_derived(adata: AnnData, key: str, **slots: Mapping[str, Any]) -> None:
    """Write values by attribute and name, as in `obs={...}`, and note them, so that a rerun removes them."""
    noted = list(adata.uns[key].get("derived", []))
    for attribute, values in slots.items():
        for name, value in values.items():
            getattr(adata, attribute)[name] = value
            noted.append(f"{attribute}/{name}")
    # A new dictionary, because a subset may share the old one with its parent.
    adata.uns[key] = {**adata.uns[key], "derived": list(dict.fromkeys(noted))}


def check_derived(result: Result, attribute: str, name: str) -> None:
    """Refuse a name for a derived slot that is taken by anything but an earlier derived slot."""
    check_key(name, "key_added")
    derived = set()
    for record in records(result.adata.uns).values():
        derived.update(record.get("derived", []))
    if name in getattr(result.adata, attribute) and f"{attribute}/{name}" not in derived:
        raise InputError(f"`{attribute}[{name!r}]` exists and would be lost. Pass another `key_added=`, or delete it.")


def keep_table(result: Result, name: str, value: Any, copy: bool, obs: Mapping[str, Any] | None = None) -> None:
    """Store a tool's table for its plot, and any columns."""
    if copy:
        return
    require_writable(result.adata, copy=False)
    check_derived(result, "uns", name)
    for column in obs or {}:
        check_derived(result, "obs", column)
    table = target(result.adata, copy=False)
    write_derived(table, result.key, uns={name: deepcopy(value)}, obs=obs or {})


def stored_table(adata: AnnData, name: str, tool: str) -> Any:
    """Return what a tool has stored for its plot."""
    if name not in adata.uns:
        raise InputError(f"There is no `uns[{name!r}]`. Run `hs.tl.{tool}` on this AnnData first.")
    return adata.uns[name]


def drop_derived(adata: AnnData, key: str, keep: Sequence[str] = ()) -> list[str]:
    """Remove a result's derived slots, but for those to keep. Return the ones removed."""
    slots = list(adata.uns[key].get("derived", []))
    dropped = [slot for slot in slots if slot not in keep]
    kept = [slot for slot in slots if slot in keep]
    _drop(adata, dropped)
    adata.uns[key] = {**adata.uns[key], "derived": kept}
    return dropped


def _drop(adata: AnnData, slots: Sequence[str]) -> None:
    for slot in slots:
        attribute, name = slot.split("/", 1)
        if name in getattr(adata, attribute):
            del getattr(adata, attribute)[name]
        if attribute == "obs":
            adata.uns.pop(f"{name}_colors", None)


def check_stability_key(adata: AnnData, name: str, copy: bool) -> None:
    """Refuse to put `select_k`'s table, which comes before any result and outlasts it, in place of something else."""
    check_key(name, "key_added")
    require_writable(adata, copy)
    if copy or name not in adata.uns:
        return
    is_earlier_table = "fmi" in getattr(adata.uns[name], "columns", ())
    if not is_earlier_table:
        raise InputError(f"`uns[{name!r}]` exists and would be lost. Pass another `key_added=`, or delete it.")
