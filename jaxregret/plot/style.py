"""What all plots share: panels, line styles, and labels that stay text."""

import math
import textwrap
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import EngFormatter, Formatter

from jaxregret.host.reports.labels import for_latex

MOST_PANELS = 24
MOST_SERIES = 40
LABEL_WIDTH = 40
_BESIDE = "beside"


def as_text(label: object, width: int | None = None) -> str:
    """A label that matplotlib does not read as mathematics, in lines of about `width` characters."""
    lines = str(label).split("\n")
    if width:
        # At spaces where that is enough. A word is broken only if it is much longer than a line.
        by_words = textwrap.wrap(str(label), width, break_long_words=False)
        lines = [piece for line in by_words for piece in textwrap.wrap(line, width + 10)]
    if plt.rcParams["text.usetex"]:
        return "\n".join(map(for_latex, lines))
    return "\n".join(line.replace("$", r"\$") if plt.rcParams["text.parse_math"] else line for line in lines)


def seeds(number: int) -> str:
    return f"{number:,} seeds" if number > 1 else "1 seed"


def short_number(value: float, _position: object = None) -> str:
    """12.5k for 12,500. It also serves as the formatter of an axis."""
    return EngFormatter(sep="")(value) if abs(value) >= 1000 else Formatter.fix_minus(f"{round(value, 12) + 0:g}")


def text_size(labels: list[str]) -> tuple[float, float]:
    """The inches that labels in a small font take when stacked: an estimate, made before anything is drawn."""
    lines = [line for label in labels for line in label.split("\n")]
    return 0.065 * max(map(len, lines)), 0.14 * len(lines) + 0.06 * len(labels)


def is_beside(ax: Axes) -> bool:
    """Whether the axes have their legend on the right."""
    drawn = ax.get_legend()
    return drawn is not None and drawn.get_gid() == _BESIDE


def legend(ax: Axes, handles: list[Any], labels: list[str], title: str, *, beside: bool = False) -> None:
    """Inside the axes or to their right. A legend that replaces one on the right stays there."""
    beside = beside or is_beside(ax)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False} if beside else {}
    drawn = ax.legend(
        handles,
        ["label"] * len(handles),
        title=title,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        **place,
    )
    drawn.set_gid(_BESIDE if beside else "legend")
    # Set afterwards, since a legend may drop a label that starts with an underscore.
    for text, label in zip(drawn.get_texts(), labels, strict=True):
        text.set_text(label)


def line_style(index: int) -> dict[str, Any]:
    """Ten colours, and then the same with dashes."""
    return {"color": f"C{index % 10}", "linestyle": ("-", "--", ":", "-.")[index // 10 % 4]}


def num_columns(number: int) -> int:
    return min(number, 2 if number == 4 else 3)


def panels(number: int, ax: Any, *, width: float = 5, height: float = 4.2, margin: float = 1.5) -> list[Axes]:
    """The given axes, or those of a new figure with this many inches for each panel, and a margin for labels."""
    if ax is not None:
        given = list(np.ravel(ax))
        if not all(isinstance(each, Axes) for each in given):
            raise TypeError(f"ax must be matplotlib axes, or a list or array of them, got {type(ax).__name__}")
        if len(given) != number:
            raise ValueError(f"the plot needs {number} axes, one for each panel, but got {len(given)}")
        return given
    if number > MOST_PANELS:
        raise ValueError(f"{number} panels are above the limit of {MOST_PANELS}: select fewer, or pass your own axes")
    columns = num_columns(number)
    rows = math.ceil(number / columns)
    figure = plt.figure(figsize=(margin + width * columns, height * rows), layout="constrained")
    return [figure.add_subplot(rows, columns, index + 1) for index in range(number)]


def label_rows(axes: list[Axes], labels: list[str], *, shared: bool, step: int = 1) -> None:
    """Name the rows from the top down: if the panels share them, in the first column only."""
    for index, ax in enumerate(axes):
        ax.set_yticks(range(0, len(labels), step), labels[::step], fontsize="small")
        ax.set_ylim(len(labels) - 0.5, -0.5)
        if shared and index % num_columns(len(axes)):
            ax.tick_params(labelleft=False)
            ax.set_ylabel("")


def one_or_all(axes: list[Axes]) -> Any:
    return axes[0] if len(axes) == 1 else np.array(axes)
