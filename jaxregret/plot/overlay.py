"""Draws bounds over measured curves."""

import textwrap
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxregret.bounds import Bound
from jaxregret.core.checks import number, one_of
from jaxregret.plot.paper import is_fitted
from jaxregret.plot.style import LABEL_WIDTH, is_beside, legend
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem, require_problem

_POINTS = 128
_MARK = "bound"
_HANDLE_WIDTH = 7  # the width of a legend's handle, in characters
_DASHES = ((5, 2), (1, 1.5), (5, 2, 1, 2), (9, 3), (5, 2, 1, 2, 1, 2))


def bound(which: Bound, /, mdp: Problem, *, ax: Axes, scale: float | str = 1.0, **options: Any) -> Axes:
    """Draw a bound over the times that a plot from `regret` shows. The legend says what kind of statement it is.

    Most bounds are orders of magnitude above the curves, so use `regret(..., log=True)` or `scale="match"`.
    A bound for a learner that is tuned to its horizon, as Exp3's is, says nothing of earlier times. It is drawn as one
    marker, at the last time. On axes that show episodes, these must all have the same length.

    Args:
        which: from `jaxregret.bounds`.
        mdp: the environment of the plot.
        ax: one panel.
        scale: a factor, which the legend shows. "match" scales the bound to end where the highest
            curve does, to compare shapes.
        options: passed to the bound.

    Returns:
        The same axes.

    >>> import jaxregret as rg
    >>> river = rg.envs.riverswim(6)
    >>> results = rg.study(river, rg.learners.ucrl2(), seeds=4, horizon=1000, progress=False)
    >>> ax = rg.plot.bound(rg.bounds.epochs, river, ax=rg.plot.epochs(results))
    >>> ax.lines[-1].get_label()
    'Doubling: upper bound, explicit constant'
    """
    if not isinstance(which, Bound):
        raise TypeError(f"expected a bound such as jaxregret.bounds.ucrl2, not yet called, got {which!r}")
    if require_problem(mdp).batch_shape or not isinstance(ax, Axes):
        raise ValueError("a bound is drawn for one MDP on one panel: call this once for each environment")
    steps_per_time = _steps_per_episode(mdp) if (is_by_episode := ax.get_xlabel() == "episodes") else 1
    curves = [np.asarray(line.get_xydata()) for line in ax.lines if line.get_gid() != _MARK and _is_curve(line)]
    if not curves:
        raise ValueError("the axes hold no curve to take the times from: draw one with plot.regret first")
    first, last = max(1, min(curve[0, 0] for curve in curves)), max(curve[-1, 0] for curve in curves)
    times = np.sort(np.append(np.geomspace(first, last, _POINTS), np.linspace(first, last, _POINTS)))
    times = times[-1:] if which.tuned else times
    values = np.asarray(which(mdp, times * steps_per_time, **options), float)
    end = f"{last:,.0f} episodes" if is_by_episode else f"T = {last:,.0f}"
    if not np.isfinite(values[-1]):
        raise ValueError(f"{which.title}: there is nothing to draw, since the bound is {values[-1]} at {end}")
    factor = _scale_factor(scale, values[-1], np.fmax.reduce([curve[-1, 1] for curve in curves]))
    if ax.get_yscale() == "log":
        values = np.where(values > 0, values, np.nan)

    label = which.label + f", if tuned to {end}" * which.tuned + f", × {factor:.2g}" * bool(factor != 1)
    [line] = ax.plot(times, factor * values, color="0.25", label=label, gid=_MARK, **_line_style(which, ax, label))
    _add_to_legend(ax, line)
    return ax


def _steps_per_episode(problem: Problem) -> int:
    if not (setting := as_setting(problem)).length or setting.terminal is not None:
        raise ValueError("a bound is stated for a number of steps, and these axes show episodes of varying length")
    return setting.length


def _line_style(which: Bound, ax: Axes, label: str) -> dict[str, Any]:
    if which.tuned:
        return {"linestyle": "none", "marker": "v" if which.side == "upper" else "^", "clip_on": False}
    number = sum(line.get_gid() == _MARK for line in ax.lines)
    if is_fitted(ax):  # the panels share one legend, so the label's position there decides the dashes
        entries = [text.get_text() for legend in ax.figure.legends for text in legend.get_texts()]
        number = [*entries, _wrapped_for_legend(label)].index(_wrapped_for_legend(label))
    return {"linewidth": 1.2, "dashes": _DASHES[number % len(_DASHES)]}


def _wrapped_for_legend(label: str) -> str:
    return textwrap.fill(label.replace("× ", "×\xa0"), LABEL_WIDTH)


def _is_curve(line: Line2D) -> bool:
    """Whether a line is a curve against time. A line such as `axhline` draws has coordinates that are not times."""
    return line.axes is not None and line.get_transform() == line.axes.transData and bool(np.size(line.get_xdata()))


def _scale_factor(scale: float | str, bound_end: float, curve_end: float) -> float:
    if not isinstance(scale, str):
        return float(number("scale", scale, "(0, inf)"))
    one_of("scale", scale, ["match"])
    if not (bound_end > 0 and curve_end > 0):
        raise ValueError(f"cannot match a bound that ends at {bound_end:g} to a curve that ends at {curve_end:g}")
    return curve_end / bound_end


def _add_to_legend(ax: Axes, line: Line2D) -> None:
    old = ax.figure.legends[0] if is_fitted(ax) else ax.get_legend()
    handles = [*(old.legend_handles if old else []), line]
    labels, title = ([text.get_text() for text in old.get_texts()], old.get_title().get_text()) if old else ([], "")
    label = str(line.get_label())
    if is_beside(ax):  # a wider legend there would shrink the axes
        widest = max(len(row) for text in [title, *labels] for row in text.split("\n"))
        label = textwrap.fill(label, max(widest - _HANDLE_WIDTH, LABEL_WIDTH // 2))
    elif is_fitted(ax) and (label := _wrapped_for_legend(label)) in labels:  # another panel has already added it
        return
    legend(ax, handles, [*labels, label], title)
