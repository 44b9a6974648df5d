"""Draws the state diagram of an MDP."""

import collections
from typing import Any, NamedTuple

import jax
import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_rgb
from matplotlib.lines import Line2D
from matplotlib.patches import Circle, Polygon
from scipy.spatial.distance import pdist

from jaxregret.core.checks import count, is_traced, number
from jaxregret.model.mdp import MDP
from jaxregret.model.policy import as_policy, check_fits
from jaxregret.model.printing import name
from jaxregret.model.validation import floats
from jaxregret.plot import placement, routes, style
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem, Setting

_MOST_STATES = 100
_MOST_ACTIONS = 10
_MOST_NUMBERS = 60
_MOST_ROOMY_STATES = 10
_ARROWS_FOR_EACH_STATE = 6
_CUTOFFS = (0, 0.01, 0.05, 0.1, 0.25, 0.5)
_LARGEST_PANEL = 10, 7.5  # inches
_PADDING = np.array([(-0.4, 0.4), (-0.25, 0.25)])  # for the states' circles and the labels of loops
_GOLD = "#ffd45e"


class _Arrow(NamedTuple):
    """A move, and all the actions that make it with this probability and reward."""

    source: int
    target: int
    probability: float
    reward: float
    is_chosen: bool
    actions: tuple[int, ...]

    @property
    def lines(self) -> list[str]:
        """The lines of the arrow's label: its probability unless that is 1, and its reward unless that is 0."""
        chance = f"{self.probability:.{3 if self.probability < 0.999 else 7}g}"
        reward = f"r = {style.short_number(float(f'{self.reward:.3g}'))}"
        return [chance] * (self.probability < 1) + [reward] * (self.reward != 0)


def mdp(
    mdp: Problem,
    *,
    policy: Any = None,
    phase: int = 0,
    positions: Any = None,
    cutoff: float | None = None,
    numbers: bool | None = None,
    ax: Any = None,
) -> Axes:
    """Draw an MDP of at most 100 states and 10 actions: a circle for each state and an arrow for each move.

    An arrow has the colour of its action, or stripes if several actions share it, and is wider the likelier it is.
    The higher a state's best reward, the more golden it is. A state that ends an episode has a ring and no moves.

    Args:
        mdp: one MDP or setting.
        policy: [S] actions or [S, A] probabilities, such as `solve(mdp).policy`. Actions that it never takes fade.
            In a setting it may have a leading axis for the phases.
        phase: which stage of an episode, or which MDP of a `Changing`, to draw, counted from 0.
        positions: [S, 2] the states' coordinates. By default chains, grids, rings and stars take their own shapes.
        cutoff: moves less likely than this are left out, but never an action's likeliest. By default 0, or more
            if the picture would be crowded. The legend states the cutoff.
        numbers: whether arrows show their probability, unless it is 1, and their reward r, unless it is 0.
            By default they do if that makes at most 60 numbers.
        ax: the axes to draw on. By default those of a new figure.

    >>> import jaxregret as rg
    >>> river = rg.envs.riverswim(6)
    >>> ax = rg.plot.mdp(river, policy=[1, 1, 1, 1, 1, 1])
    """
    setting = as_setting(mdp)
    mdp, policy = _in_phase(setting, policy, phase)
    is_terminal = np.zeros(mdp.num_states, bool) if setting.terminal is None else np.asarray(setting.terminal)
    chosen, mdp = _chosen_actions(mdp, policy), mdp._with(mask=np.asarray(mdp.mask) & ~is_terminal[:, None])
    cutoff, arrows = _cutoff_and_arrows(mdp, chosen, cutoff)
    centres = _positions(mdp, arrows, positions) @ np.array([1, 1j])
    names = [style.as_text(name(mdp.state_labels, state), 8) for state in range(mdp.num_states)]
    if numbers is None:
        numbers = sum(len(arrow.lines) for arrow in arrows if arrow.is_chosen) <= _MOST_NUMBERS
    is_roomy = mdp.num_states <= _MOST_ROOMY_STATES
    radius = 0.21 if max(map(len, names)) > 4 else 0.13 if is_roomy else 0.18
    starts = np.flatnonzero(np.asarray(mdp.start)).tolist()
    ends = [(arrow.source, arrow.target) for arrow in arrows]
    curves = routes.route(centres, [*ends, *((None, state) for state in starts)], radius)

    handles, labels = _legend_entries(mdp, has_policy=policy is not None)
    if is_terminal.any():
        handles.append(
            Line2D([], [], color="0.2", marker=r"$\circledcirc$", markersize=11, markeredgewidth=0, linestyle="")
        )
        labels.append("ends an episode")
    note = f"some moves rarer\nthan {cutoff:g} left out" if cutoff else ""
    points = np.concatenate([*curves, centres])
    panel, inches = _axes_and_scale(ax, points, 1.9 if is_roomy else 1.3 if numbers else 0.95, [note, *labels])
    _draw_states(panel, centres, radius, names, _reward_shades(mdp), inches)
    for centre in centres[is_terminal]:
        panel.add_patch(Circle((centre.real, centre.imag), 0.82 * radius, fill=False, edgecolor="0.2", zorder=3))
    if setting.num_phases > 1:
        panel.set_title(f"{'stage' if setting.length else 'phase'} {phase} of 0 to {setting.num_phases - 1}")
    for arrow, curve in zip(arrows, curves, strict=False):
        colours = [f"C{action}" for action in arrow.actions]
        _draw_arrow(panel, curve, colours, 0.6 + 1.5 * arrow.probability, arrow.is_chosen, inches)
    for curve in curves[len(arrows) :]:
        _draw_arrow(panel, curve, ["black"], 1.2, True, inches)
    if numbers:
        _write_numbers(panel, arrows, curves, centres, radius, inches)
    style.legend(panel, handles, labels, note, beside=True)
    return panel


def _in_phase(setting: Setting, policy: Any, phase: int) -> tuple[MDP, Any]:
    """The MDP and the policy of one phase."""
    if is_traced(setting):
        raise TypeError("a traced MDP has no values to draw: draw it outside jit, vmap and grad")
    if setting.batch_shape:
        raise ValueError(
            f"a diagram shows one MDP, got a batch of shape {setting.batch_shape}: draw each of mdp.unstack()"
        )
    if count("phase", phase, minimum=0) >= setting.num_phases:
        raise ValueError(f"phase must be below {setting.num_phases}, the number of phases or stages, got {phase}")
    mdp = jax.tree.map(lambda table: table[phase], setting.mdp) if setting.has_phases else setting.mdp
    _require_drawable(mdp)
    if policy is None or setting.num_phases == 1:
        return mdp, policy
    table = np.asarray(policy)
    is_by_phase = table.ndim == 3 or (table.shape == (setting.num_phases, mdp.num_states) and table.dtype.kind == "i")
    return mdp, table[phase] if is_by_phase else policy


def _require_drawable(mdp: MDP) -> None:
    if mdp.num_states > _MOST_STATES or mdp.num_actions > _MOST_ACTIONS:
        raise ValueError(
            f"a diagram has room for {_MOST_STATES} states and {_MOST_ACTIONS} actions, got {mdp!r}: "
            "print(mdp) shows a table of its rows"
        )
    if np.isnan(np.asarray(mdp.probabilities)).any():
        raise ValueError("the MDP's probabilities are NaN: it was built from traced values that were not valid")


def _chosen_actions(mdp: MDP, policy: Any) -> np.ndarray:
    """[S, A] the actions that the policy may take."""
    mask = np.asarray(mdp.mask)
    if policy is None:
        return mask
    check_fits(policy := as_policy(policy), mdp.mask)
    policy = np.asarray(policy)
    chosen = policy > 0 if policy.ndim == 2 else policy[:, None] == np.arange(mdp.num_actions)
    if (lacking := (chosen & ~mask).any(1) | ~chosen.any(1)).any():
        raise ValueError(f"the policy takes an action that state {lacking.argmax()} does not have")
    return chosen


def _cutoff_and_arrows(mdp: MDP, chosen: np.ndarray, cutoff: float | None) -> tuple[float, list[_Arrow]]:
    """Choose the cutoff, and return it with the arrows that pass it. It is returned as 0 if it hides nothing."""
    arrays = [np.asarray(array) for array in (mdp.successors, mdp.probabilities, mdp.rewards)]
    probabilities = arrays[1]
    exists = (probabilities > 0) & np.asarray(mdp.mask)[..., None]
    for least in _CUTOFFS if cutoff is None else [float(number("cutoff", cutoff, "[0, 1]"))]:
        shown = exists & (probabilities >= np.minimum(least, probabilities.max(-1, keepdims=True)) * (1 - 1e-6))
        shared = collections.defaultdict(list)
        for state, action, slot in np.argwhere(shown).tolist():
            target, probability, reward = (array[state, action, slot].item() for array in arrays)
            shared[state, target, float(f"{probability:.7g}"), reward, bool(chosen[state, action])].append(action)
        if len(shared) <= _ARROWS_FOR_EACH_STATE * max(mdp.num_states, 4):
            break
    return least if (shown != exists).any() else 0, [_Arrow(*move, tuple(by)) for move, by in shared.items()]


def _positions(mdp: MDP, arrows: list[_Arrow], given: Any) -> np.ndarray:
    if given is not None:
        given = np.asarray(floats("positions", given))
        if given.shape != (mdp.num_states, 2):
            raise ValueError(
                f"positions must have shape [{mdp.num_states}, 2], with an x and a y for each state, got {given.shape}"
            )
        if not (np.isfinite(given).all() and pdist(given).all()):
            raise ValueError("positions must be finite, and no two the same")
        return placement.spaced(given)
    links = np.zeros((mdp.num_states, mdp.num_states), bool)
    links[[arrow.source for arrow in arrows], [arrow.target for arrow in arrows]] = True
    slots = np.asarray(mdp.probabilities).argmax(-1, keepdims=True)
    return placement.place(links, np.take_along_axis(np.asarray(mdp.successors), slots, -1)[..., 0])


def _reward_shades(mdp: MDP) -> np.ndarray:
    """[S] how golden each state is: its best mean reward, scaled so that the lowest is 0 and the highest is 1."""
    means = (np.asarray(mdp.probabilities, float) * np.asarray(mdp.rewards)).sum(-1)
    best = np.where(np.asarray(mdp.mask), means, -np.inf).max(-1)
    best = np.maximum(best, best[np.isfinite(best)].min())  # a terminal state has no action
    differs = np.ptp(best) > 1e-6 * abs(best).max()
    return (best - best.min()) / np.ptp(best) if differs else np.zeros_like(best)


def _legend_entries(mdp: MDP, *, has_policy: bool) -> tuple[list[Line2D], list[str]]:
    entries = []
    for action in range(mdp.num_actions):
        label = name(mdp.action_labels, action)
        is_number = not mdp.action_labels or isinstance(mdp.action_labels[action], int)
        entries.append((Line2D([], [], color=f"C{action}", linewidth=2), f"action {label}" if is_number else label))
    if has_policy:
        entries.append((Line2D([], [], color="0.85", linewidth=2), "not in the policy"))
    entries.append((Line2D([], [], color="black", marker=r"$\rightarrow$", markersize=13, linestyle=""), "start"))
    if _reward_shades(mdp).any():
        entries.append((Line2D([], [], color="0.2", marker="o", ms=9, mfc=_GOLD, linestyle=""), "pays most"))
    return [handle for handle, _ in entries], [style.as_text(label) for _, label in entries]


def _axes_and_scale(ax: Any, points: np.ndarray, inches: float, legend: list[str]) -> tuple[Axes, float]:
    """Return bare axes that hold the points, and their scale in inches per unit, which is `inches` if there is room."""
    corners = np.array([[min(part), max(part)] for part in (points.real, points.imag)]) + _PADDING
    extent = np.ptp(corners, axis=1)
    inches = min(inches, *(_LARGEST_PANEL / extent))
    (width, height), (legend_width, legend_height) = inches * extent, style.text_size(legend)
    [panel] = style.panels(1, ax, width=width, height=max(height, legend_height) + 0.2, margin=legend_width + 1.2)
    if ax is not None:
        inches = min(np.divide(panel.bbox.size, panel.figure.dpi * extent))
    panel.update_datalim(corners.T)
    panel.margins(0)
    panel.set_aspect("equal", adjustable="datalim")  # a box that shrinks would mislead the layout about the legend
    panel.set_axis_off()
    return panel, inches


def _draw_states(
    ax: Axes, centres: np.ndarray, radius: float, names: list[str], shades: np.ndarray, inches: float
) -> None:
    longest = max(len(line) for label in names for line in label.split("\n"))
    font = np.clip(72 * inches * 2 * radius / (0.62 * longest + 0.6), 4, 11)
    for centre, label, share in zip(centres, names, shades, strict=True):
        fill = tuple(1 - share * (1 - np.array(to_rgb(_GOLD))))
        ax.add_patch(Circle((centre.real, centre.imag), radius, facecolor=fill, edgecolor="0.2", zorder=3))
        ax.text(centre.real, centre.imag, label, ha="center", va="center_baseline", size=font, color="k", zorder=4)


def _draw_arrow(ax: Axes, curve: np.ndarray, colours: list[str], width: float, is_bold: bool, inches: float) -> None:
    width *= min(1, inches)
    length = min(0.13, (4 + 2 * width) / 72 / inches)
    neck = np.flatnonzero(abs(curve - curve[-1]) >= length).max(initial=0)
    shaft, forward = curve[: neck + 2], curve[-1] - curve[neck]
    shades = [tuple(1 - (1 if is_bold else 0.22) * (1 - np.array(to_rgb(colour)))) for colour in colours]
    layer = 2 if is_bold else 1
    for index, shade in enumerate(shades):
        dashes = (2.5 * index, (2.5, 2.5 * (len(shades) - 1))) if index else "-"
        ax.add_line(Line2D(shaft.real, shaft.imag, color=shade, lw=width, ls=dashes, zorder=layer))
    head = curve[-1] - length * forward / abs(forward) * np.array([0, 1.1 + 0.42j, 1.1 - 0.42j])
    ax.add_patch(Polygon(np.stack([head.real, head.imag], -1), facecolor=shades[0], linewidth=0, zorder=layer))


def _write_numbers(
    ax: Axes, arrows: list[_Arrow], curves: list[np.ndarray], centres: np.ndarray, radius: float, inches: float
) -> None:
    font = float(np.clip(6.5 * inches, 5, 8.5))
    chosen = [index for index, arrow in enumerate(arrows) if arrow.is_chosen and arrow.lines]
    texts = ["\n".join(arrows[index].lines) for index in chosen]
    sizes = [complex(*style.text_size([text])) * font / 9 / inches for text in texts]
    places = routes.label_places([curves[index] for index in chosen], sizes, centres, radius)
    box = {"boxstyle": "round,pad=0.12", "facecolor": "white", "linewidth": 0, "alpha": 0.9}
    for text, place in zip(texts, places, strict=True):
        ax.text(place.real, place.imag, text, ha="center", va="center", size=font, color="k", bbox=box, zorder=5)
