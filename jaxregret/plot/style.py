"""The parts that all plots share: panels, legends, and labels that matplotlib does not mistake for mathematics."""

import re
from math import ceil
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.mathtext import MathTextParser
from matplotlib.ticker import EngFormatter, Formatter

from jaxregret.core import checks
from jaxregret.plot import paper
from jaxregret.reports.cases import Case
from jaxregret.reports.labels import escaped, for_latex

MOST_PANELS = 24
LABEL_WIDTH = 40
_BESIDE = "beside"
_NARROWEST_PANEL = 2  # inches


def as_text(label: object, width: int | None = None, math: bool = False) -> str:
    """A label in lines of about `width` characters, which matplotlib reads as mathematics only where it is asked to."""
    math = math and str(label).count("$") > 1
    lines = _wrapped(str(label), width, math) if width else str(label).split("\n")
    if plt.rcParams["text.usetex"]:
        return "\n".join(for_latex(line, math) for line in lines)
    dollar = r"\$" if plt.rcParams["text.parse_math"] else "$"
    lines = [escaped(line, lambda text: text.replace("$", dollar), math) for line in lines]
    for line in lines if math else ():
        try:
            MathTextParser("path").parse(line)
        except ValueError as error:
            raise ValueError(f"matplotlib cannot set the label {str(label)!r} as mathematics: {error}") from None
    return "\n".join(lines)


def _wrapped(label: str, width: int, math: bool) -> list[str]:
    """Break a label after spaces, commas and colons. Only a very long word is broken, and never a formula."""
    letter = r"\$[^$]+\$|[^ ,:]" if math else r"[^ ,:]"
    lines = [""]
    for word in re.findall(rf"(?:{letter}){{1,{width + 10}}}[,:]* *|[ ,:]+", re.sub(r"\s", " ", label)):
        longer = (lines[-1] + word).rstrip()
        if lines[-1] and len(re.sub(r"\\[a-zA-Z]+", "x", longer).replace("$", "") if math else longer) > width:
            lines.append("")
        lines[-1] += word
    return [line.rstrip() for line in lines]


def set_title(ax: Axes, case: Case, math: bool, margin: float = 1.4) -> None:
    """Set a panel's title. In a figure for print it wraps at the panel's width, less `margin` inches for labels."""
    letters = LABEL_WIDTH
    if paper.is_fitted(ax) and (grid := ax.get_gridspec()):
        letters = max(16, int(15 * (ax.figure.figure.get_figwidth() / grid.ncols - margin)))
    ax.set_title(as_text(case.shown, letters, math))


def label_of(case: Case, math: bool) -> str:
    return as_text(case.shown, LABEL_WIDTH, math)


def row_labels(series: list[Case], math: bool, width: float | None) -> list[str]:
    """The label of each row. In a figure of a given width, they wrap so as to take about a third of it at most."""
    return [as_text(each.shown, LABEL_WIDTH if width is None else 16, math) for each in series]


def seeds(number: int) -> str:
    return f"{number:,} seeds" if number > 1 else "1 seed"


def short_number(value: float, _position: object = None) -> str:
    """A number in a short form, such as 12.5k for 12,500. It also serves as the formatter of an axis."""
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
    """Draw a legend inside the axes or to their right, or above the panels in a figure for print.

    If the axes already have a legend on the right, the new one goes there too.
    """
    if paper.is_fitted(ax):
        paper.legend_above(ax.figure, handles, labels, title)
        return
    beside = beside or is_beside(ax)
    place: dict[str, Any] = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "frameon": False} if beside else {}
    drawn = ax.legend(
        handles,
        ["label"] * len(handles),
        title=title,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        handlelength=2.8,
        **place,
    )
    drawn.set_gid(_BESIDE if beside else "legend")
    paper.set_labels(drawn, labels)


def num_columns(number: int) -> int:
    return min(number, 2 if number == 4 else 3)


def panels(
    number: int,
    ax: Any,
    *,
    width: float = 5,
    height: float = 4.2,
    margin: float = 1.5,
    fit: float | None = None,
    fitted_height: float = 2.2,
) -> list[Axes]:
    """The given axes, or those of a new figure with this many inches for each panel, and a margin for labels.

    With `fit`, the figure is that wide instead, and each panel has the `fitted_height`.
    """
    if ax is not None:
        given = list(np.ravel(ax))
        if fit is not None:
            raise ValueError("width= sets the width of a new figure, so it cannot go with ax=")
        if not all(isinstance(each, Axes) for each in given):
            raise TypeError(f"ax must be matplotlib axes, or a list or array of them, got {type(ax).__name__}")
        if len(given) != number:
            raise ValueError(f"the plot needs {number} axes, one for each panel, but got {len(given)}")
        return given
    if number > MOST_PANELS:
        raise ValueError(f"{number} panels are above the limit of {MOST_PANELS}: select fewer, or pass your own axes")
    columns = num_columns(number)
    if fit is not None:
        fit = float(checks.number("width, in inches,", fit, "[2, 50]"))
        columns, height = min(columns, int(fit / _NARROWEST_PANEL)), fitted_height
    rows = ceil(number / columns)
    size = fit or margin + width * columns, height * rows
    figure: Any = plt.figure(figsize=size, layout="constrained", FigureClass=paper.PaperFigure)
    figure.is_fitted = fit is not None
    return [figure.add_subplot(rows, columns, index + 1) for index in range(number)]


def label_rows(axes: list[Axes], labels: list[str], *, shared: bool, step: int = 1) -> None:
    """Label the rows from the top down. If the panels share their rows, only the first column gets labels."""
    for ax in axes:
        ax.set_yticks(range(0, len(labels), step), labels[::step], fontsize="small")
        ax.set_ylim(len(labels) - 0.5, -0.5)
        if shared and not ax.get_subplotspec().is_first_col():  # type: ignore[union-attr]
            ax.tick_params(labelleft=False)
            ax.set_ylabel("")


def finished(axes: list[Axes]) -> Any:
    """Set the size of the type, and return the axes: one for a single panel, and otherwise an array."""
    paper.set_type_size(axes[0])
    return axes[0] if len(axes) == 1 else np.array(axes)
