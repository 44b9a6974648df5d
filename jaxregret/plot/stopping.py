"""Draws the distribution of stopping times, against the lower bound."""

import contextlib
import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, NullFormatter

from jaxregret.exact.best_arm import characteristic_time, has_characteristic_time
from jaxregret.model.mdp import MDP
from jaxregret.plot import style
from jaxregret.plot.lines import BySeries, line_styles
from jaxregret.plot.paper import is_fitted
from jaxregret.plot.series import split
from jaxregret.reports.selection import at_time, existing_runs, stopping_variables
from jaxregret.studies.configuration import from_json
from jaxregret.studies.datasets import unit_of

_MOST_POINTS = 1000  # in one curve


def stopping_times(
    dataset: xr.Dataset,
    *,
    log: bool = True,
    panels: str | Sequence[str] | None = None,
    ax: Any = None,
    order: Sequence[str] = (),
    colors: BySeries = None,
    linestyles: BySeries = None,
    math: bool = False,
    width: float | None = None,
) -> Any:
    """Draw the share of each learner's runs that have stopped by each time, in a panel for each environment.

    A diamond marks the mean. If the budget cut some runs off, the curve ends below 1 and has no mean. For a bandit that
    has an `exact.characteristic_time`, a dotted line marks the lower bound T* kl(δ, 1 − δ) on the mean, for the δ of
    each learner that must name the very best arm. Single runs may well stop sooner than that.

    Args:
        dataset, panels, ax, order, colors, linestyles, math, width: as in `regret`.
        log: whether the time is on a logarithmic axis.

    Returns:
        The axes: one for a single panel, and otherwise an array.
    """
    if not isinstance(dataset, xr.Dataset) or "stopping_time" not in stopping_variables(dataset):
        raise ValueError("this plot needs a study of a learner that stops, such as learners.top_two()")
    (values, _), exists = at_time(dataset, "stopping_time", None), existing_runs(dataset)
    frames, series = split(dataset, values, panels, order, math)
    styles = line_styles(dataset, series, colors, linestyles, for_print=width is not None)
    names = [style.label_of(each, math) for each in series]
    axes = style.panels(
        len(frames), ax, margin=0.5 + style.text_size([*names, "lower bound on the mean, δ = 0.05"])[0], fit=width
    )
    for panel, frame in zip(axes, frames, strict=True):
        lines, bounds = [], set[tuple[float, float]]()
        for each, name, look in zip(series, names, styles, strict=True):
            where = frame.where | each.where
            times = np.sort(values.isel(where).to_numpy()[exists.isel(where).to_numpy()].astype(float))
            if len(times) and not np.isnan(times).all():
                lines.append(_draw(panel, times, dataset.attrs["horizon"], name, look))
                bounds.update(_lower_bounds(dataset, where))
        for dashes, (delta, bound) in enumerate(sorted(bounds), 1):
            label = style.as_text(f"lower bound on the mean, δ = {delta:.3g}")
            lines.append(panel.axvline(bound, color="black", linestyle=(0, (dashes, 2)), linewidth=1, label=label))
        is_beside = bool(panel.figure.figure.get_layout_engine()) and len(axes) == 1
        style.legend(panel, lines, [str(line.get_label()) for line in lines], style.as_text("◇ mean"), beside=is_beside)
        style.set_title(panel, frame, math, margin=0.7)
        panel.set(xlabel=unit_of(dataset), ylabel="share of runs stopped", ylim=(-0.02, 1.02))
        _set_time_axis(panel, log)
        panel.grid(alpha=0.3)
    return style.finished(axes)


def _draw(ax: Axes, times: np.ndarray, budget: int, name: str, look: dict[str, Any]) -> Any:
    """Draw one learner's curve from its sorted stopping times, and return the line."""
    stopped, cut_off, void = (int(test(times).sum()) for test in (np.isfinite, np.isinf, np.isnan))
    shown = np.unique(np.linspace(0, stopped - 1, min(stopped, _MOST_POINTS)).round().astype(int))
    x, y = [*times[shown[:1]], *times[shown]], [0] * bool(stopped) + [*((shown + 1) / len(times))]
    if stopped < len(times):
        x, y = [*x, budget], [*y, stopped / len(times)]
    else:
        ax.plot(
            times.mean(), np.mean(times <= times.mean()), "D", color=look["color"], markerfacecolor="white", zorder=3
        )
    notes = f" ({cut_off:,} of {len(times):,} cut off)" * bool(cut_off) + " (has NaN runs)" * bool(void)
    if notes and is_fitted(ax):  # all panels share one legend, so the count goes beside the curve
        where = {"xytext": (0, 2), "textcoords": "offset points", "ha": "right", "va": "bottom"}
        ax.annotate(notes.strip(" ()"), (x[-1], y[-1]), color=look["color"], **where)  # type: ignore[arg-type]
        notes = ""
    return ax.plot(x, y, drawstyle="steps-post", label=name + notes, **look)[0]


def _set_time_axis(ax: Axes, log: bool) -> None:
    if log:
        ax.set_xscale("log")
        first, last = ax.get_xlim()
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if last < 100 * first else (1,)))
        ax.xaxis.set_minor_formatter(NullFormatter())
    ax.xaxis.set_major_formatter(style.short_number)


def _lower_bounds(dataset: xr.Dataset, where: dict[str, int]) -> Iterator[tuple[float, float]]:
    """Yield the δ and the lower bound for one learner in one environment, if their stored configurations give one."""
    env, learner = (dataset[f"{dim}_config"].isel(where, missing_dims="ignore").item() for dim in ("env", "learner"))
    settings = json.loads(learner)
    settings = settings.get("stopping", settings)
    if (
        not isinstance(settings, dict)
        or not isinstance(delta := settings.get("delta"), float)
        or settings.get("epsilon")
    ):
        return
    with contextlib.suppress(ValueError):  # the environment needs a user's code, which a stored study never runs
        has_bound = isinstance(mdp := from_json(env), MDP) and has_characteristic_time(mdp)
        if has_bound and 0 < (bound := float(characteristic_time(mdp).lower_bound(delta))) < np.inf:
            yield delta, bound
