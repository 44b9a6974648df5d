"""Makes figures for a paper, with a given width, a readable size of type, and fonts that conferences accept."""

import os
from pathlib import Path
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.legend import Legend
from matplotlib.text import Text

POINTS = 8
_TRUE_TYPE: Any = {"pdf.fonttype": 42, "ps.fonttype": 42}  # conferences refuse the default fonts, of Type 3


class PaperFigure(Figure):
    """A figure that embeds TrueType fonts.

    `is_fitted` says that it was made for print at a given width. It then has a single legend, above its panels.
    """

    is_fitted = False

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with matplotlib.rc_context(_TRUE_TYPE):
            super().savefig(*arguments, **options)


def save(axes: Any, path: str | os.PathLike[str], **options: Any) -> None:
    """Write the figure of some axes to a file, making its folder if need be. A PDF embeds TrueType fonts.

    Args:
        axes: what a function of `plot` returned.
        path: the file, which ends in .pdf, .png, .svg or another ending that matplotlib knows.
        options: passed to `Figure.savefig`. By default `dpi` is 300.
    """
    if not isinstance(first := np.ravel(np.asarray(axes, object))[0], Axes):
        raise TypeError(f"save takes the axes that a plot returns and then a path, got {type(axes).__name__}")
    if not (path := Path(path).expanduser()).suffix:
        raise ValueError(f"the picture {path} needs an ending such as .png, .pdf or .svg")
    path.parent.mkdir(parents=True, exist_ok=True)
    options.setdefault("dpi", 300)
    with matplotlib.rc_context(_TRUE_TYPE):
        first.figure.figure.savefig(path, **options)


def is_fitted(ax: Axes) -> bool:
    """Whether the axes belong to a figure that was made for print at a given width."""
    return getattr(ax.figure, "is_fitted", False)


def set_type_size(ax: Axes) -> None:
    """Limit all text to the size `POINTS`, if the figure was made for print."""
    if is_fitted(ax):
        for each in ax.figure.axes:
            each.tick_params(which="both", labelsize=POINTS)
            for text in each.findobj(Text):
                text.set_fontsize(min(POINTS, float(text.get_fontsize())))


def legend_above(figure: Any, handles: list[Any], labels: list[str], title: str) -> Legend:
    """Put a legend above the panels, in as many columns as fit, in place of any other. The figure grows for it."""

    def remove() -> None:
        for old in list(figure.legends):
            figure.set_figheight(figure.get_figheight() - old.get_window_extent().height / figure.dpi)
            old.remove()

    for columns in range(min(len(handles), 6), 0, -1):
        remove()
        legend = figure.legend(
            handles,
            ["label"] * len(handles),
            loc="outside upper center",
            ncols=columns,
            title=title,
            fontsize=POINTS,
            title_fontsize=POINTS,
            frameon=False,
            borderpad=0,
            columnspacing=1.2,
            handlelength=2.8,
            handletextpad=0.5,
            labelspacing=0.3,
        )
        set_labels(legend, labels)
        box = legend.get_window_extent()
        figure.set_figheight(figure.get_figheight() + box.height / figure.dpi)
        if box.width <= 0.98 * figure.bbox.width:
            break
    return legend


def set_labels(legend: Legend, labels: list[str]) -> None:
    """Set the labels of a legend after it is made, since a new legend may drop one that starts with an underscore."""
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set_text(label)
