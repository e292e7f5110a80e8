"""Colours that show the nesting: a band of hues for each top structure, and shades within it for those below."""

from functools import cache
from itertools import product

import numpy as np
import pandas as pd

# Blue, orange, green and magenta, as angles in CIELAB. The first two stay apart for colour-blind readers.
_HUES = (262, 55, 145, 335)


@cache
def _gamut() -> tuple[np.ndarray, np.ndarray]:
    """Return colours that are neither dull, garish, near black nor near white, as hex codes and in CIELAB."""
    from skimage.color import rgb2lab

    rgb = np.array(list(product(range(0, 256, 9), repeat=3)))
    lab = rgb2lab(rgb / 255)
    chroma = np.hypot(lab[:, 1], lab[:, 2])
    usable = (lab[:, 0] > 25) & (lab[:, 0] < 88) & (chroma > 20) & (chroma < 68)
    return np.array([f"#{r:02x}{g:02x}{b:02x}" for r, g, b in rgb[usable]], dtype=object), lab[usable]


def _shades(hue: float, width: float, count: int, by_lightness: bool = True) -> np.ndarray:
    """Pick colours in a band, each as far as can be from those before it."""
    codes, lab = _gamut()
    off = np.abs((np.degrees(np.arctan2(lab[:, 2], lab[:, 1])) - hue + 180) % 360 - 180)
    # A few shades differ enough in lightness alone; many need the whole band.
    inside = off <= (max(width * min(count / 8, 1), 3) if by_lightness else width)
    codes, lab = codes[inside], lab[inside]
    middle = np.array([56, 45 * np.cos(np.radians(hue)), 45 * np.sin(np.radians(hue))])
    picked = [int(np.linalg.norm(lab - middle, axis=1).argmin())]
    while len(picked) < count:
        # Small dots are told apart by lightness more than by colour.
        apart = np.linalg.norm((lab[:, None] - lab[picked]) * [1.4, 1, 1], axis=2)
        picked.append(int(apart.min(axis=1).argmax()))
    return codes[sorted(picked, key=lambda i: lab[i, 0]) if by_lightness else picked]


def nested_colors(tree: pd.DataFrame) -> pd.DataFrame:
    """Return a colour for each entry of units × levels (finest first), or "" for a unit without a name."""
    named = tree.dropna()
    top = named.iloc[:, -1]
    count = len(top.cat.categories)
    hues = _HUES[:count] if count <= len(_HUES) else _HUES[0] + 360 * np.arange(count) / count
    colors = pd.DataFrame("", index=tree.index, columns=tree.columns, dtype=object)
    for hue, (_, units) in zip(hues, named.groupby(top, observed=True), strict=True):
        for level in tree:
            members = units[level].cat.remove_unused_categories().cat
            shades = _shades(hue, min(42, 115 / count), len(members.categories))
            colors.loc[units.index, level] = shades[members.codes]
    return colors


def distinct_colors(count: int) -> np.ndarray:
    """Return colours for categories without a hierarchy. Past 40, no more can be told apart, and they repeat."""
    return np.resize(_shades(_HUES[0], 180, min(count, 40), by_lightness=False), count)
