"""An MDP as a short table, in plain text and in HTML."""

import html
from typing import TYPE_CHECKING

import jax
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.model.labels import Labels

if TYPE_CHECKING:
    from jaxregret.model.mdp import MDP

_MOST_ROWS = 20
_MOST_STATES_IN_A_ROW = 4
_LONGEST_NAME = 24
_COLUMNS = ("state", "action", "reward", "next state (probability)")


def as_text(mdp: "MDP") -> str:
    if not _has_table(mdp):
        return repr(mdp)
    rows = [_COLUMNS, *_rows(mdp)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join([*_heading(mdp), *("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)])


def as_html(mdp: "MDP") -> str | None:
    """None where there is no table, upon which a notebook shows the `repr`."""
    if not _has_table(mdp):
        return None

    def line(tag: str, cells: tuple[str, ...]) -> str:
        return "".join(f'<{tag} style="text-align: left">{_escaped(cell)}</{tag}>' for cell in cells)

    body = "".join(f"<tr>{line('td', row)}</tr>\n" for row in _rows(mdp))
    heading = "<br>".join(map(_escaped, _heading(mdp)))
    return f"<p>{heading}</p>\n<table>\n<thead><tr>{line('th', _COLUMNS)}</tr></thead>\n<tbody>\n{body}</tbody></table>"


def name(labels: Labels, number: int) -> str:
    """A state or an action on one short line, without control characters."""
    text = str(labels[number] if labels else number)
    text = text if text.isprintable() and text.strip() else repr(text)
    half = _LONGEST_NAME // 2
    return text if len(text) <= _LONGEST_NAME else f"{text[: half - 1]}…{text[-half:]}"


def _escaped(text: str) -> str:
    # Notebooks read what lies between two dollar signs as mathematics, unless a tag comes between them.
    return html.escape(text).replace("$", "<span>$</span>")


def _has_table(mdp: "MDP") -> bool:
    """Whether this is one MDP with its values. JAX also fills pytrees with tracers, shapes and axis numbers."""
    arrays = mdp.successors, mdp.probabilities, mdp.rewards, mdp.start, mdp.mask, mdp.reward_range
    if is_traced(mdp) or not all(isinstance(array, jax.Array | np.ndarray) for array in arrays):
        return False
    has_ranks = [array.ndim for array in arrays] == [3, 3, 3, 1, 2, 1]
    return has_ranks and mdp.successors.dtype.kind == "i" and mdp.mask.dtype == bool


def _heading(mdp: "MDP") -> list[str]:
    low, high = np.asarray(mdp.reward_range)
    start = _distribution(mdp.state_labels, np.arange(mdp.num_states), np.asarray(mdp.start))
    return [repr(mdp), f"rewards in [{low:g}, {high:g}], start in {start}"]


def _rows(mdp: "MDP") -> list[tuple[str, ...]]:
    """One for each action that exists. Of a long table, only the two ends."""
    pairs, half = np.argwhere(np.asarray(mdp.mask)), _MOST_ROWS // 2
    arrays = [np.asarray(array) for array in (mdp.successors, mdp.probabilities, mdp.rewards)]

    def row(state: int, action: int) -> tuple[str, ...]:
        successors, probabilities, rewards = (array[state, action] for array in arrays)
        rewards_differ = len(np.unique(rewards[probabilities > 0])) > 1
        moves = _distribution(mdp.state_labels, successors, probabilities, rewards if rewards_differ else None)
        return name(mdp.state_labels, state), name(mdp.action_labels, action), f"{probabilities @ rewards:g}", moves

    if len(pairs) <= _MOST_ROWS + 1:
        return [row(*pair) for pair in pairs]
    omitted = ("…", "", "", f"{len(pairs) - _MOST_ROWS:,} more rows")
    return [*(row(*pair) for pair in pairs[:half]), omitted, *(row(*pair) for pair in pairs[-half:])]


def _distribution(labels: Labels, states: np.ndarray, chances: np.ndarray, rewards: np.ndarray | None = None) -> str:
    """The likeliest states, in the order of their numbers, and what is left."""
    by_chance = np.argsort(-chances, kind="stable")[: np.count_nonzero(chances)]
    listed, rest = np.split(by_chance, [_MOST_STATES_IN_A_ROW])
    if len(listed) == 1 and chances[listed[0]] == 1:
        return name(labels, states[listed[0]])
    parts = []
    for slot in sorted(listed):
        pays = "" if rewards is None else f", pays {rewards[slot]:g}"
        parts.append(f"{name(labels, states[slot])} ({chances[slot]:g}{pays})")
    return ", ".join(parts) + (f", {len(rest):,} more ({chances[rest].sum():g})" if len(rest) else "")
