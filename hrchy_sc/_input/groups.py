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
    members = {group: [names] if isinstance(names, str) else list(names) for group, names in groups.items()}
    for group, names in members.items():
        if not isinstance(group, str) or not group.strip() or not names:
            raise InputError(f"Each group of `{option}` needs a name and a member, unlike {group!r}.")
    names = pd.Index([as_text(name) for names in members.values() for name in names], dtype=object)
    unknown = names[~names.isin(known)]
    if len(unknown):
        raise InputError(f"`{option}` names {listing(unknown)}, which are unknown. There are {listing(known, 30)}.")
    if not names.is_unique:
        raise InputError(f"`{option}` names {listing(names[names.duplicated()].unique())} twice. Each has one group.")
    left_out = [name for name in needed if name not in names]
    if left_out:
        raise InputError(f"`{option}` leaves out {listing(left_out, 30)}. Put each in a group.")
    return pd.Series(pd.Categorical([group for group, names in members.items() for _ in names], list(members)), names)
