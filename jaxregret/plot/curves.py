"""Draws regret and the number of epochs against time."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from jaxregret.core.checks import number, one_of
from jaxregret.plot import style
from jaxregret.plot.lines import BySeries, line_styles
from jaxregret.plot.paper import is_fitted
from jaxregret.plot.series import caption, split
from jaxregret.reports.selection import curves, existing_runs, seeds_in_words, sign_of_loss
from jaxregret.reports.statistics import confidence_level, percent, quantile, student, tail_mean
from jaxregret.reports.stopping import stopped_early
from jaxregret.studies.datasets import unit_of

_BANDS = ("confidence", "quantiles", "tail", "none")
_BLOCK = 2**22


def regret(
    dataset: xr.Dataset,
    metric: str = "regret",
    *,
    band: str = "confidence",
    confidence: float = 0.95,
    tail: float = 0.05,
    log: bool = False,
    panels: str | Sequence[str] | None = None,
    ax: Any = None,
    against: str | None = None,
    order: Sequence[str] = (),
    colors: BySeries = None,
    linestyles: BySeries = None,
    math: bool = False,
    width: float | None = None,
) -> Any:
    """Draw a curve against time for each learner, with a band, in a panel for each environment.

    A grid over a learner's parameter adds curves, and one over an environment's adds panels.

    Args:
        dataset: from `study` or `load`.
        metric: as in `summary`: a regret, a measure, or any variable that you added.
        band: "confidence" draws the mean and Student's interval for it; "quantiles" the median, and the runs between
            the quantiles `tail` and 1 − `tail`; "tail" the mean, and from there to the mean of the worst `tail`
            of the runs; "none" the mean alone. Every band is pointwise in time.
        confidence: the level of Student's interval.
        tail: a share of the runs.
        log: whether both axes are logarithmic. Points that are not positive are then left out.
        panels: the dimensions to spread over panels, such as ["env", "delta"]. The others make the curves.
        ax: the axes to draw on, one for each panel. By default those of a new figure.
        against: "steps" or "episodes", by default the unit that the study counts. The count in the other unit may
            differ from run to run, so its mean is used.
        order: the learners that come first.
        colors, linestyles: matplotlib's, as a list, or a mapping from the label of a learner or of a curve. By default
            a learner has the colour of its place in the study, also in a selection.
        math: whether `$...$` in a label is mathematics, and a parameter such as `delta` shows as its Greek letter.
        width: the width in inches of a figure for print, such as 3.25. Its type then has 8 points, its legend is above
            the panels, and its lines also differ in greyscale.

    Returns:
        The axes: one for a single panel, and otherwise an array.

    >>> import jaxregret as rg
    >>> results = rg.study(rg.envs.riverswim(6), rg.learners.ucrl2(), seeds=4, horizon=1000, progress=False)
    >>> ax = rg.plot.regret(results, band="quantiles")
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['ucrl2']
    """
    values = curves(dataset, metric)
    against = unit_of(dataset) if against is None else one_of("axis", against, ("steps", "episodes"))
    counted = None if against == unit_of(dataset) else curves(dataset, against)
    exists = existing_runs(dataset)
    seeds = (counts := exists.sum("seed").to_numpy())[counts > 0]
    band, confidence = one_of("band", band, _BANDS), confidence_level(confidence)
    tail = float(number("tail", tail, "(0, 0.5)" if band == "quantiles" else "(0, 1)"))
    sign = sign_of_loss(dataset, metric)
    statistics = functools.partial(_middle_and_band, band=band, confidence=confidence, tail=tail, sign=sign)
    note = style.as_text(_legend_title(seeds_in_words(seeds.min(), seeds.max()), band, confidence, tail, sign))
    frames, series = split(dataset, values, panels, order, math)
    is_early = stopped_early(dataset, metric, int(values["t"].max()))
    names = [style.label_of(each, math) + " (stops early)" * bool(is_early.isel(each.where).any()) for each in series]
    styles = line_styles(dataset, series, colors, linestyles, for_print=width is not None)

    legend_width, height = style.text_size([note, *names])
    crowded = height > 1.3 or any("\n" in name for name in names)
    margin = 0.5 + legend_width if crowded else 1.5
    axes = style.panels(len(frames), ax, height=max(4.2, height + 1), margin=margin, fit=width)
    # Without a layout engine, nothing would make room for a legend outside the axes.
    beside = crowded and all(panel.figure.figure.get_layout_engine() for panel in axes)
    legend_panel = axes[style.num_columns(len(axes)) - 1 if ax is None else -1]
    opacity = 0.25 if band == "confidence" else max(0.06, 0.25 / np.sqrt(len(series)))
    void: set[int] = set()
    for panel, frame in zip(axes, frames, strict=True):
        lines, void = [], void if width else set()  # a figure for print has one legend for all its panels
        for index, each in enumerate(series):
            where = frame.where | each.where
            if not (has_run := exists.isel(where).to_numpy()).any():
                lines.append(_draw(panel, np.zeros((4, 0)), names[index], styles[index], opacity, log))
                continue
            runs = where | {"seed": slice(None) if has_run.all() else has_run}
            curve = _statistics_over_time(values.isel(runs), statistics)
            if counted is not None:
                curve[0] = np.sort(counted.isel(runs).mean("seed"))
            if np.isnan(curve[1]).any():
                void.add(index)
            lines.append(
                _draw(panel, curve, names[index] + " (has NaN runs)" * (index in void), styles[index], opacity, log)
            )
        if not beside or panel is legend_panel or void:
            style.legend(
                panel, lines, [str(line.get_label()) for line in lines], note, beside=beside and panel is legend_panel
            )
        style.set_title(panel, frame, math, margin=0.7)
        panel.set(
            xlabel="steps, t" if against == "steps" else "episodes",
            ylabel=style.as_text(caption(dataset, metric, with_formula=width is None)),
        )
        panel.grid(alpha=0.3)
        _set_scales(panel, log)
    return style.finished(axes)


def epochs(
    dataset: xr.Dataset,
    *,
    band: str = "confidence",
    confidence: float = 0.95,
    tail: float = 0.05,
    log: bool = False,
    panels: str | Sequence[str] | None = None,
    ax: Any = None,
    order: Sequence[str] = (),
    colors: BySeries = None,
    linestyles: BySeries = None,
    math: bool = False,
    width: float | None = None,
) -> Any:
    """Draw the number of epochs against the logarithm of time, where a doubling rule ends in a straight line.

    The arguments and the result are those of `regret`. With `log`, the number of epochs is logarithmic as well.
    """
    looks: dict[str, Any] = {"order": order, "colors": colors, "linestyles": linestyles, "math": math, "width": width}
    axes = regret(
        dataset, "epochs", band=band, confidence=confidence, tail=tail, log=log, panels=panels, ax=ax, **looks
    )
    for panel in np.ravel(axes):
        panel.set_xscale("log")
    return axes


def _middle_and_band(samples: np.ndarray, band: str, confidence: float, tail: float, sign: int) -> list[np.ndarray]:
    if band == "quantiles":
        return [quantile(samples, level) for level in (0.5, tail, 1 - tail)]
    interval = student(samples, confidence)
    if band == "confidence":
        return [interval["mean"], interval["low"], interval["high"]]
    return [interval["mean"], interval["mean"], tail_mean(samples, tail, sign) if band == "tail" else interval["mean"]]


def _legend_title(seeds: str, band: str, confidence: float, tail: float, sign: int) -> str:
    notes = {
        "confidence": f"mean of {seeds}, {percent(confidence)}% confidence band",
        "quantiles": f"median of {seeds}, quantiles {percent(tail)}% to {percent(1 - tail)}%",
        "tail": f"mean of {seeds}, {'down' if sign < 0 else 'up'} to that of the worst {percent(tail)}%",
        "none": f"mean of {seeds}",
    }
    return notes[band] if seeds != "1 seed" else "1 seed, no band"


def _statistics_over_time(runs: xr.DataArray, statistics: Callable[[np.ndarray], list[np.ndarray]]) -> np.ndarray:
    """[4, K] the times, and the middle, low and high values of a curve.

    The times are processed in blocks, so that the runs of a million seeds are never copied whole.
    """
    times, samples = runs["t"].to_numpy(), runs.to_numpy().T
    step = max(1, _BLOCK // runs.sizes["seed"])
    blocks = [statistics(np.ascontiguousarray(samples[start : start + step])) for start in range(0, len(times), step)]
    return np.vstack([times, np.hstack(blocks)])[:, np.argsort(times)]


def _draw(ax: Axes, curve: np.ndarray, label: str, looks: dict[str, Any], opacity: float, log: bool) -> Line2D:
    times, middle, low, high = curve
    shown = np.where(middle > 0, middle, np.nan) if log else middle
    [line] = ax.plot(times, shown, label=label, **looks)
    if len(times) == 1:
        line.set(marker=looks.get("marker", "o"), markevery=None)
    ax.fill_between(times, low, high, color=looks["color"], alpha=opacity, linewidth=0)
    return line


def _set_scales(ax: Axes, log: bool) -> None:
    if log:
        ax.set_xscale("log")
        ax.set_yscale("log", nonpositive="clip")
    else:
        ax.xaxis.set_major_formatter(style.short_number)
        ax.margins(x=0)
        if is_fitted(ax):
            ax.yaxis.set_major_formatter(style.short_number)
