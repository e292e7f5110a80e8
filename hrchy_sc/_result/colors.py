"""Colours that show the nesting: a band of hues for each top structure, and shades within it for those below."""

import re
from copy import copy
from functools import cache
from itertools import product

import numpy as np
import pandas as pd

# Blue, orange, green and magenta, as angles in CIELAB. The first two stay apart for colour-blind readers.
_HUES = (262, 55, 145, 335)
# The degrees to each side of its hue within which a structure's parts stay.
_WIDEST = 62


@cache
def _gamut() -> tuple[np.ndarray, np.ndarray]:
    """Return colours that are neither dull, garish, near black nor near white, as hex codes and in CIELAB."""
    from skimage.color import rgb2lab

    rgb = np.array(list(product(range(0, 256, 9), repeat=3)))
    lab = rgb2lab(rgb / 255)
    chroma = np.hypot(lab[:, 1], lab[:, 2])
    usable = (lab[:, 0] > 25) & (lab[:, 0] < 88) & (chroma > 20) & (chroma < 68)
    return np.array([f"#{r:02x}{g:02x}{b:02x}" for r, g, b in rgb[usable]], dtype=object), lab[usable]


def _hue_offsets(hue: float) -> np.ndarray:
    lab = _gamut()[1]
    return np.abs((np.degrees(np.arctan2(lab[:, 2], lab[:, 1])) - hue + 180) % 360 - 180)


class _Palette:
    """Colours that are picked one at a time, each as far as can be from all before it."""

    def __init__(self) -> None:
        self.codes, self._lab = _gamut()
        self._nearest = np.full(len(self._lab), np.inf)

    def typical(self, hue: float) -> int:
        """Pick the colour of this hue that is neither light nor dark."""
        middle = np.array([56, 45 * np.cos(np.radians(hue)), 45 * np.sin(np.radians(hue))])
        return self._take(int(np.linalg.norm(self._lab - middle, axis=1).argmin()))

    def farthest(self, allowed: np.ndarray) -> int:
        """Pick among the colours in a mask."""
        return self._take(int(np.where(allowed, self._nearest, -1).argmax()))

    def dark_to_light(self, picked: list[int]) -> np.ndarray:
        """Return the hex codes."""
        return self.codes[sorted(picked, key=lambda color: self._lab[color, 0])]

    def _take(self, color: int) -> int:
        # Small dots are told apart by lightness more than by colour.
        distance = np.linalg.norm((self._lab - self._lab[color]) * [1.4, 1, 1], axis=1)
        self._nearest = np.minimum(self._nearest, distance)
        return color


def nested_colors(tree: pd.DataFrame) -> pd.DataFrame:
    """Return a colour for each entry of units × levels (finest first), or "" for a unit without a name."""
    named = tree.dropna()
    top = tree.columns[-1]
    families = [units for _, units in named.groupby(top, observed=True)]
    hues = (
        _HUES[: len(families)] if len(families) <= len(_HUES) else _HUES[0] + np.linspace(0, 360, len(families), False)
    )
    offsets = np.array([_hue_offsets(hue) for hue in hues])
    # A colour that lies almost as near to another top structure's hue is left to neither.
    runner_up = np.sort(offsets, axis=0)[1] if len(families) > 1 else 180
    own = offsets < 0.8 * runner_up

    colors = pd.DataFrame("", index=tree.index, columns=tree.columns, dtype=object)
    with_tops = _Palette()
    for hue, units in zip(hues, families, strict=True):
        colors.loc[units.index, top] = with_tops.codes[with_tops.typical(hue)]
    for level in tree.columns[:-1]:
        palette = copy(with_tops)
        members = [units[level].cat.remove_unused_categories().cat for units in families]
        counts = [len(member.categories) for member in members]
        picked: list[list[int]] = [[] for _ in families]
        for turn, family in product(range(max(counts)), range(len(families))):
            if turn < counts[family]:
                # A few shades differ enough in lightness alone; many need the whole band.
                band = own[family] & (offsets[family] <= min(6 * counts[family], _WIDEST))
                picked[family].append(palette.farthest(band))
        for units, member, shades in zip(families, members, picked, strict=True):
            colors.loc[units.index, level] = palette.dark_to_light(shades)[member.codes]
    return colors


def hex_color(color: str) -> str:
    """Return any of matplotlib's colours, which users may have put in `uns`, as a hex code."""
    if re.fullmatch(r"#[0-9a-fA-F]{6}", str(color)):
        return color
    from matplotlib.colors import to_hex

    return to_hex(color)


def distinct_colors(count: int) -> np.ndarray:
    """Return colours for categories without a hierarchy. Past 40, no more can be told apart, and they repeat."""
    palette = _Palette()
    anywhere = np.ones(len(palette.codes), bool)
    picked = [palette.typical(_HUES[0]), *(palette.farthest(anywhere) for _ in range(min(count, 40) - 1))]
    return np.resize(palette.codes[picked], count)
