"""Figures, legends and text, the same for every plot."""

import textwrap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.patches import Patch
from matplotlib.text import Text
from natsort import natsorted

from hrchy_sc._result.colors import distinct_colors
from hrchy_sc._result.result import Result

FONT = 8
MOST_LABELS = 200
# Okabe and Ito's colours, which colour-blind readers can tell apart, in an order that does not start like the TCs'.
_FEW = ("#009e73", "#cc79a7", "#000000", "#e69f00", "#56b4e9", "#d55e00", "#0072b2")
_ROW = 0.155  # inches for a line of a legend


@dataclass(frozen=True)
class Key:
    """A legend: for each entry its label, its colour and whether it is a heading."""

    title: str
    entries: list[tuple[str, str, bool]]

    @classmethod
    def of(cls, title: str, colors: Iterable[tuple[str, str]]) -> Key:
        """Make a flat legend from labels and colours."""
        return cls(title, [(label, color, False) for label, color in colors])

    @classmethod
    def nested(cls, result: Result, levels: Sequence[str]) -> Key:
        """List the structures of these levels, and of all above, each under its parent."""
        finest = min(result.levels.index(level) for level in levels)
        shown = result.levels[finest:][::-1]
        parents = [result.parents(level) for level in shown]
        colors = [result.colors(level) for level in shown]

        def below(depth: int, parent: str) -> Iterable[tuple[str, str, bool]]:
            for name in parents[depth].index[parents[depth] == parent]:
                # A heading whose level is not drawn gets no swatch, which could be taken for one of its members'.
                color = colors[depth][name] if shown[depth] in levels else "none"
                yield "  " * depth + name, color, depth < len(shown) - 1
                if depth + 1 < len(shown):
                    yield from below(depth + 1, name)

        return cls("", list(below(0, "")))

    def draw(self, owner: Axes | Figure, height: float) -> Legend:
        """Draw in as many columns as this height in inches needs."""
        entries = self.entries if len(self.entries) <= 120 else [*self.entries[:119], ("…", "none", False)]
        legend = owner.legend(
            [Patch(facecolor=color) for _, color, _ in entries],
            [short(label) for label, _, _ in entries],
            title=self.title or None,
            ncols=int(np.ceil(len(entries) / max((height - 0.5) // _ROW, 5))),
            loc="upper left",
            bbox_to_anchor=(1.01, 1),
            alignment="left",
            frameon=False,
            fontsize=FONT,
            title_fontsize=FONT + 1,
            handlelength=1,
            handletextpad=0.5,
            labelspacing=0.3,
            columnspacing=1,
        )
        for text, (_, _, heading) in zip(legend.get_texts(), entries, strict=False):
            text.set_fontweight("bold" if heading else "normal")
        as_typed(legend)
        return legend


def short(label: object) -> str:
    """Cut a label that would push everything else off the figure."""
    text = str(label)
    return text if len(text) <= 60 else text[:59] + "…"


def wrapped(label: object, width: int) -> str:
    """Break a label into lines."""
    return textwrap.fill(short(label), width)


def inches(labels: Iterable[object]) -> float:
    """Estimate the width of the longest label."""
    return 0.07 * max((len(short(label)) for label in labels), default=0)


def as_typed(artist: Artist) -> None:
    """Show every text as it is: a `$` in a name does not start a formula."""
    for text in artist.findobj(Text):
        text.set_parse_math(False)


def panel(ax: Axes | None, width: float, height: float) -> Axes:
    """Return the user's axes, or those of a new figure."""
    return plt.subplots(figsize=(width, height), layout="constrained")[1] if ax is None else ax


def grid(count: int, columns: int, width: float, height: float) -> tuple[Figure, list[Axes]]:
    """Return a new figure with this many panels of this size, row by row."""
    columns = min(columns, count)
    rows = int(np.ceil(count / columns))
    figure = plt.figure(figsize=(columns * width, rows * height), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]


def side_by_side(widths: Sequence[float], margin: float, height: float) -> tuple[Figure, list[Axes]]:
    """Return a new figure with panels of these widths side by side."""
    figure = plt.figure(figsize=(sum(widths) + margin, height), layout="constrained")
    return figure, list(figure.subplots(1, len(widths), width_ratios=widths))


def add_keys(figure: Figure, keys: Sequence[Key]) -> None:
    """Widen the figure, and put the legends side by side on its right."""
    width, height = figure.get_size_inches()
    legends = [key.draw(figure, height) for key in keys]
    boxes = [legend.get_window_extent() for legend in legends]
    lefts = width + np.cumsum([0, *(box.width / figure.dpi + 0.1 for box in boxes)])
    legend_heights = [box.height / figure.dpi + 0.2 for box in boxes]
    figure.set_size_inches(lefts[-1] + 0.05, max([height, *legend_heights]))
    for legend, left in zip(legends, lefts, strict=False):
        # Without the transform, a legend does not move with the panels when `bbox_inches="tight"` crops the figure.
        legend.set_bbox_to_anchor((left / lefts[-1], 1), transform=figure.transFigure)
    panels_end = width / lefts[-1]
    if figure.get_constrained_layout():
        figure.set_layout_engine("constrained", rect=(0, 0, panels_end, 1))
    else:
        figure.subplots_adjust(right=panels_end)


def add_key(ax: Axes, key: Key, own_figure: bool) -> None:
    """Put a legend beside a single panel, and make room for it if the figure is ours."""
    if own_figure:
        add_keys(figure_of(ax), [key])
    else:
        key.draw(ax, ax.get_window_extent().height / figure_of(ax).dpi + 0.5)


def axis_length(count: int, each: float) -> float:
    """Return the inches for this many labelled rows. Rows without labels need little room."""
    return each * count if count <= MOST_LABELS else 7


def figure_of(ax: Axes) -> Figure:
    """Return the whole figure."""
    return ax.figure.figure


def label_ticks(ax: Axes, axis: str, labels: Sequence[object], rotate: bool = False) -> None:
    """Put a label at each whole position. Too many get none, since one label in a few would seem to name them all."""
    along = getattr(ax, f"{axis}axis")
    if len(labels) > MOST_LABELS:
        along.set_ticks([])
        along.set_label_text(f"{len(labels):,} {'rows' if axis == 'y' else 'columns'}, too many to name")
    else:
        along.set_ticks(range(len(labels)), [short(label) for label in labels], rotation=90 if rotate else 0)


def finish[Drawn: (Axes, Figure)](drawn: Drawn) -> Drawn:
    """Apply the common style."""
    for ax in drawn.axes if isinstance(drawn, Figure) else [drawn]:
        ax.spines[[side for side in ("top", "right") if side in ax.spines]].set_visible(False)
        ax.tick_params(labelsize=FONT)
        for text in (ax.xaxis.label, ax.yaxis.label, ax.title):
            text.set_fontsize(FONT + 1)
    as_typed(drawn)
    return drawn


def group_colors(names: Iterable[str]) -> dict[str, str]:
    """Return a colour for each of a few groups. It is the same in every plot, whichever group comes first there."""
    names = list(names)
    palette = _FEW if len(names) <= len(_FEW) else distinct_colors(len(names))
    by_name = natsorted(names)
    return {name: palette[by_name.index(name)] for name in names}


def stacked_bars(ax: Axes, shares: np.ndarray, colors: Sequence[str]) -> None:
    """Draw a horizontal bar for each row. One collection for each column is far faster than a patch for each value."""
    right = shares.cumsum(axis=1)
    y = np.arange(len(shares))[:, None] + [-0.42, -0.42, 0.42, 0.42]
    for start, end, color in zip((right - shares).T, right.T, colors, strict=True):
        corners = np.stack([np.column_stack([start, end, end, start]), y], axis=2)
        ax.add_collection(PolyCollection(list(corners), facecolors=color, linewidths=0))


def significance(name: str, value: float) -> str:
    """Write a p-value or an FDR."""
    return "not testable" if np.isnan(value) else f"{name} = {value:.2g}"
