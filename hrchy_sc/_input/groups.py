"""Users' groupings of names, such as CNs into TCs or cell types into lineages."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any

import pandas as pd

from hrchy_sc._messages import InputError, listing

from .names import as_text


def group_of_each(
    groups: Mapping[Any, Sequence[str]], known: Collection[str], needed: Collection[str], option: str
) -> pd.Series:
    """Return the group of each name, as categories. Refuse a name that is unknown, used twice or left out."""
    if not isinstance(groups, Mapping) or not groups:
        raise InputError(f"`{option}` must map each new name to a list, as in {{'tumour': [...], 'stroma': [...]}}.")
    members: list[Any] = []
    group_of_member = []
    for group, given in groups.items():
        of_group = list(given) if pd.api.types.is_list_like(given) else [given]
        if not isinstance(group, str) or not group.strip() or not of_group:
            raise InputError(f"Each group of `{option}` needs a name and a member, unlike {group!r}.")
        members += of_group
        group_of_member += [group] * len(of_group)

    names = pd.Index([as_text(member) for member in members], dtype=object)
    unknown = names[~names.isin(known)]
    if len(unknown):
        raise InputError(f"`{option}` names {listing(unknown)}, which are unknown. There are {listing(known, 30)}.")
    if not names.is_unique:
        repeated = names[names.duplicated()].unique()
        raise InputError(f"`{option}` names {listing(repeated)} twice. Each has one group.")
    left_out = [name for name in needed if name not in names]
    if left_out:
        raise InputError(f"`{option}` leaves out {listing(left_out, 30)}. Put each in a group.")
    return pd.Series(pd.Categorical(group_of_member, categories=list(groups)), index=names)
