"""Draws how expected regret responds to every transition probability."""

from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import CenteredNorm
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator

from jaxregret.core.checks import count, number
from jaxregret.core.text import readable
from jaxregret.plot import style
from jaxregret.sensitivity.gradient import RegretGradient

_MOST_LABELLED = 8  # with more states than this, a cell has no room for its numbers


def sensitivity(found: RegretGradient, /, *, phase: int = 0, confidence: float = 0.95, ax: Any = None) -> Any:
    """Draw the derivative of expected regret in each transition probability, in a panel for each action.

    An action whose moves are all certain has no derivative, and gets no panel.
    An entry is framed if its interval excludes 0. The intervals are widened for the number of entries (Bonferroni), so
    the chance that any entry is framed with the wrong sign, or with no effect at all, is about 1 − confidence at most.

    Args:
        found: from `sensitivity.transition_gradient`.
        phase: which stage or phase to draw, if the model differs by phase.
        confidence: the level at which all frames hold together.
        ax: the axes to draw on, one for each panel. By default those of a new figure.

    Returns:
        The axes: one for a single panel, and otherwise an array.

    >>> import jaxregret as rg
    >>> import jax
    >>> learner = rg.learners.fixed([0, 0])
    >>> found = rg.sensitivity.transition_gradient(rg.envs.gadget(), learner, jax.random.key(0), horizon=100)
    >>> [ax.get_title() for ax in rg.plot.sensitivity(found)]
    ['action 0', 'action 1']
    """
    shape: tuple[int, ...] = getattr(getattr(found, "gradient", None), "shape", ())
    if not isinstance(found, RegretGradient) or len(shape) not in (3, 4) or shape[-3] != shape[-1]:
        raise TypeError("expected what sensitivity.transition_gradient returns, whose gradient is [S, A, S]")
    if count("phase", phase, minimum=0) >= (phases := shape[0] if len(shape) == 4 else 1):
        raise ValueError(f"phase must be below {phases}, the number of models that the gradient has, got {phase}")
    if len(shape) == 4:
        found = found.replace(gradient=found.gradient[phase], stderr=found.stderr[phase])
    gradient, stderr = np.asarray(found.gradient), np.asarray(found.stderr)
    if not (entries := np.isfinite(gradient).sum()):
        raise ValueError("there is nothing to draw: every transition is certain or impossible, or the runs failed")
    low, high = map(np.asarray, found.interval(1 - (1 - number("confidence", confidence, "(0, 1)")) / entries))
    clear = (low > 0) | (high < 0)
    actions = np.flatnonzero(np.isfinite(gradient).any((0, 2)))
    axes = style.panels(len(actions), ax, width=4.2, height=4.4, margin=1.3)
    norm = CenteredNorm(halfrange=np.nanmax(abs(gradient)) or 1)
    for action, panel in zip(actions, axes, strict=True):
        image = panel.imshow(gradient[:, action], cmap=plt.get_cmap("RdBu_r").with_extremes(bad="0.85"), norm=norm)
        _annotate_cells(panel, gradient[:, action], stderr[:, action], clear[:, action], norm)
        panel.set(title=f"action {action}", xlabel="next state", ylabel="state")
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    label = (
        f"∂ expected regret / ∂ probability\nframed: beyond noise at {100 * confidence:g}%; grey: probability 0 or 1"
    )
    axes[0].figure.colorbar(image, ax=axes, label=label, shrink=0.9)
    return style.finished(axes)


def _annotate_cells(ax: Axes, gradient: np.ndarray, stderr: np.ndarray, clear: np.ndarray, norm: CenteredNorm) -> None:
    for state, successor in np.argwhere(clear):
        corner, width = (successor - 0.47, state - 0.47), min(2, 30 / len(gradient))
        ax.add_patch(Rectangle(corner, 0.94, 0.94, fill=False, edgecolor="black", linewidth=width))
    if len(gradient) > _MOST_LABELLED:
        return
    for state, successor in np.argwhere(np.isfinite(gradient)):
        value, noise = gradient[state, successor], stderr[state, successor]
        text = f"{readable(value, 3)}\n± {readable(noise, 2)}"
        color = "white" if abs(value) > 0.6 * norm.halfrange else "black"
        ax.text(successor, state, text, ha="center", va="center", fontsize="x-small", color=color)
