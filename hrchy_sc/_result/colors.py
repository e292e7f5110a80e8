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
    lightness = lab[:, 0]
    chroma = np.hypot(lab[:, 1], lab[:, 2])
    usable = (lightness > 25) & (lightness < 88) & (chroma > 20) & (chroma < 68)
    codes = [f"#{r:02x}{g:02x}{b:02x}" for r, g, b in rgb[usable]]
    return np.array(codes, dtype=object), lab[usable]


def _hue_offsets(hue: float) -> np.ndarray:
    """Return the angle between each colour of the gamut and this hue, from 0 to 180 degrees."""
    _, lab = _gamut()
    hues = np.degrees(np.arctan2(lab[:, 2], lab[:, 1]))
    return np.abs((hues - hue + 180) % 360 - 180)


class _Palette:
    """Colours that are picked one at a time, each as far as can be from all before it."""

    def __init__(self) -> None:
        self.codes, self._lab = _gamut()
        self._nearest = np.full(len(self._lab), np.inf)

    def typical(self, hue: float) -> int:
        """Pick the colour of this hue that is neither light nor dark."""
        middle = np.array([56, 45 * np.cos(np.radians(hue)), 45 * np.sin(np.radians(hue))])
        distance = np.linalg.norm(self._lab - middle, axis=1)
        return self._take(int(distance.argmin()))

    def farthest(self, allowed: np.ndarray) -> int:
        """Pick among the colours in a mask."""
        distance = np.where(allowed, self._nearest, -1)
        return self._take(int(distance.argmax()))

    def dark_to_light(self, picked: list[int]) -> np.ndarray:
        """Return the hex codes."""
        return self.codes[sorted(picked, key=lambda color: self._lab[color, 0])]

    def _take(self, color: int) -> int:
        # Small dots are told apart by lightness more than by colour.
        distance = np.linalg.norm((self._lab - self._lab[color]) * [1.4, 1, 1], axis=1)
        self._nearest = np.minimum(self._nearest, distance)
        return color


def nested_colors(tree: pd.DataFrame) -> pd.DataFrame:
    """Return a colour for each entry of clusters × levels (finest first), or "" for a cluster without a name."""
    top = tree.columns[-1]
    branches = [clusters for _, clusters in tree.dropna().groupby(top, observed=True)]
    hues = _top_hues(len(branches))

    colors = pd.DataFrame("", index=tree.index, columns=tree.columns, dtype=object)
    top_palette = _Palette()
    for hue, branch in zip(hues, branches, strict=True):
        colors.loc[branch.index, top] = top_palette.codes[top_palette.typical(hue)]
    offsets = np.array([_hue_offsets(hue) for hue in hues])
    for level in tree.columns[:-1]:
        structures = [branch[level].cat.remove_unused_categories() for branch in branches]
        counts = [len(of_branch.cat.categories) for of_branch in structures]
        shades = _shades(copy(top_palette), offsets, counts)
        for of_branch, hex_codes in zip(structures, shades, strict=True):
            colors.loc[of_branch.index, level] = hex_codes[of_branch.cat.codes]
    return colors


def _top_hues(count: int) -> np.ndarray:
    if count <= len(_HUES):
        return np.array(_HUES[:count])
    return _HUES[0] + np.linspace(0, 360, count, endpoint=False)


def _shades(palette: _Palette, offsets: np.ndarray, counts: list[int]) -> list[np.ndarray]:
    """Return so many hex codes near each top structure's hue, dark to light. `offsets` is top structures × gamut."""
    # A colour that lies almost as near to another top structure's hue is left to neither.
    second_nearest = np.sort(offsets, axis=0)[1] if len(counts) > 1 else 180
    unambiguous = offsets < 0.8 * second_nearest
    picked: list[list[int]] = [[] for _ in counts]
    for turn in range(max(counts)):
        for top, count in enumerate(counts):
            if turn < count:
                # A few shades differ enough in lightness alone; many need the whole band.
                band = unambiguous[top] & (offsets[top] <= min(6 * count, _WIDEST))
                picked[top].append(palette.farthest(band))
    return [palette.dark_to_light(colors) for colors in picked]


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
    picked = [palette.typical(_HUES[0])]
    while len(picked) < min(count, 40):
        picked.append(palette.farthest(anywhere))
    return np.resize(palette.codes[picked], count)
