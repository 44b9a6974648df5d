"""Draws how much each step of a regret bound's proof loses against the measured regret."""

from typing import Any

import numpy as np
import xarray as xr
from matplotlib.axes import Axes

from jaxregret.audits.auditing import Audit
from jaxregret.core.text import readable
from jaxregret.plot import style

_LABELS = {
    "gap regret": "measured gap regret",
    "two terms": "two terms (slide 17)",
    "optimism": "first term ≤ epochs × D (18)",
    "Hölder": "(p̃ − p)·h ≤ ½ ‖p̃ − p‖₁ span (16)",
    "diameter": "span ≤ D (15)",
    "radii": "‖p̃ − p‖₁ ≤ radii (20)",
    "worst-case counts": "worst-case counts (11, 21)",
}


def audit(result: Audit, /, *, ax: Any = None) -> np.ndarray:
    """Draw the mean bound after each step of the proof against time, and the factor that each step loses at the end.

    Args:
        result: from `jaxregret.audit`.
        ax: the two axes to draw on. By default those of a new figure.

    Returns:
        The two axes.
    """
    if not isinstance(result, Audit):
        raise TypeError(f"expected the result of jaxregret.audit, got {type(result).__name__}")
    if reason := result.skipped.get("second term"):
        raise ValueError(f"there are no bounds to draw, since {reason}")
    means = result.ladder.mean("seed", skipna=False).dropna("t")
    if not means.size:
        raise ValueError("no recorded time falls within the epochs that were kept: raise max_epochs")
    axes = style.panels(2, ax, width=6, height=4.4, margin=0)
    _draw_curves(axes[0], means, result)
    _draw_factors(axes[1], means.isel(t=-1))
    return np.array(axes)


def _draw_curves(ax: Axes, means: xr.DataArray, result: Audit) -> None:
    for index, (step, label) in enumerate(_LABELS.items()):
        curve = means.sel(step=step)
        looks: dict[str, Any] = {"color": f"C{index - 1}"} if index else {"color": "black", "linewidth": 3}
        ax.plot(curve["t"], curve.where(curve > 0), label=label, **looks)
    ax.plot(means["t"], float(np.ptp(result.mdp.reward_range)) * means["t"], ":", color="grey", label="trivial bound")
    verdict = f"{len(result.failures)} of the checks failed" if result.failures else "no check failed"
    ax.set(xscale="log", yscale="log", xlabel="steps, t", ylabel="regret, and bounds on it")
    ax.set_title(f"Mean of {result.ladder.sizes['seed']:,} seeds; {verdict}")
    ax.legend(fontsize="x-small")
    ax.grid(alpha=0.3)


def _draw_factors(ax: Axes, final: xr.DataArray) -> None:
    levels = final.where(final > 0).to_numpy()
    factors, rows = levels[1:] / levels[:-1], np.arange(len(levels) - 1)
    ax.barh(rows, np.nan_to_num(factors, nan=1) - 1, left=1, color=[f"C{row}" for row in rows])
    for row, factor in zip(rows, factors, strict=True):
        text = "no ratio: a mean is not positive" if np.isnan(factor) else f"×{readable(factor, 3)}"
        ax.annotate(text, (np.fmax(factor, 1), row), (4, 0), textcoords="offset points", va="center")
    total = levels[-1] / levels[0]
    ax.set_title(
        f"Loss of each step at t = {int(final['t']):,}" + ("" if np.isnan(total) else f": ×{readable(total, 3)} in all")
    )
    ax.set_xscale("log")
    ax.set_xlim(np.nanmin([*factors, 1]) / 1.1, 2.5 * np.nanmax([*factors, 4]))
    ax.set_yticks(rows, list(_LABELS.values())[1:])
    ax.set_xlabel("bound after the step / bound before it")
    ax.invert_yaxis()
