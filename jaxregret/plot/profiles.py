"""Draws the performance profile of a study: for each learner, the share of its runs that reach a score."""

from typing import Any

import numpy as np
import xarray as xr

from jaxregret.plot import style
from jaxregret.plot.lines import BySeries, line_styles
from jaxregret.plot.series import few
from jaxregret.reports.ranking import Scores, ranked_learner
from jaxregret.reports.statistics import confidence_level, percent

_LEVELS = 200


def profile(
    dataset: xr.Dataset,
    learner: str | None = None,
    *,
    t: int | None = None,
    confidence: float = 0.95,
    ax: Any = None,
    colors: BySeries = None,
    linestyles: BySeries = None,
    math: bool = False,
    width: float | None = None,
) -> Any:
    """Draw, for each learner and each score τ, the share of its runs in all environments that score at most τ.

    This is the performance profile of Agarwal et al. (NeurIPS 2021). A higher curve is better, and curves that cross
    show that neither learner is better throughout. The bands come from the bootstrap of `ranking`, and are pointwise
    in the score. The legend is in the order of that ranking.

    Args:
        dataset, t, confidence: as in `ranking`.
        learner: the learner to draw in bold. By default the one that `benchmark` was given.
        ax, colors, linestyles, math, width: as in `regret`.
    """
    found, confidence = Scores.of(dataset, t, math), confidence_level(confidence)
    series, samples = few(found.learners), found.samples
    own = ranked_learner(dataset, [each.name for each in series], learner)
    positive = samples[np.isfinite(samples) & (samples > 0)]
    levels = np.geomspace(
        np.quantile([1, *positive], 0.01) / 2, max(np.quantile([1, *positive], 0.99), 1) * 1.2, _LEVELS
    )
    counts = np.vstack([(x[..., None] == np.arange(samples.shape[-1])).sum(1) for x in found.resampled_seeds()])
    styles = line_styles(dataset, series, colors, linestyles, for_print=width is not None)
    labels = [
        style.label_of(x, math) + " (has NaN runs)" * bool(np.isnan(y).any())
        for x, y in zip(series, samples, strict=True)
    ]
    note = style.as_text(f"{len(found.envs)} × {style.seeds(samples.shape[-1])}, {percent(confidence)}% bands")
    legend_width, height = style.text_size([note, *labels])
    [panel] = style.panels(1, ax, width=6, height=max(4.2, height + 0.6), margin=1 + legend_width, fit=width)
    lines = []
    for index, runs in enumerate(samples):
        by_seed = (runs[..., None] <= levels).mean(0)
        low, high = np.transpose([found.interval(each, confidence) for each in (counts @ by_seed / len(by_seed)).T])
        emphasis = {"linewidth": 3, "zorder": 3} if index == own else {"linewidth": 1.2}
        lines += panel.plot(levels, by_seed.mean(0), label=labels[index], **styles[index], **emphasis)
        panel.fill_between(levels, low, high, color=styles[index]["color"], alpha=0.3 / len(series) ** 0.5, linewidth=0)
    beside = bool(panel.figure.figure.get_layout_engine())
    style.legend(panel, lines, labels, note, beside=beside)
    panel.set(xscale="log", xlim=levels[[0, -1]], ylim=(-0.02, 1.02), ylabel="share of runs at or below")
    panel.set_xlabel("score: gap regret over that of uniform play")
    panel.grid(alpha=0.3)
    return style.finished([panel])
