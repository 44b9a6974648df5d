"""Prints results as aligned plain text, which reads the same in a terminal and in a notebook."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import KW_ONLY
from typing import Any, Self

import jax
import numpy as np

from jaxregret.core.checks import Number, is_traced
from jaxregret.core.pytree import PyTree, static
from jaxregret.core.text import aligned
from jaxregret.model.labels import Labels
from jaxregret.model.printing import name

MOST_ROWS = 20
_MOST_IN_A_ROW = 8


def printed(describe: Callable[[Any], str]) -> Callable[[Any], str]:
    """Make a `__repr__` from a function that describes a result's NumPy values.

    If JAX has filled the result with tracers or shapes, the `__repr__` lists its fields instead.
    """

    @functools.wraps(describe)
    def text(result: Any) -> str:
        leaves = jax.tree.leaves(result)
        if leaves and not is_traced(leaves) and all(isinstance(x, jax.Array | np.ndarray | np.generic) for x in leaves):
            return describe(jax.device_get(result))
        return PyTree.__repr__(result)

    return text


class ByState(PyTree):
    """A result with entries for each state. It prints under the labels of its MDP, which are static."""

    _: KW_ONLY
    _states: Labels = static(default=None)
    _actions: Labels = static(default=None)

    def _labelled_as(self, mdp: Any) -> Self:
        return self.replace(_states=mdp.state_labels, _actions=mdp.action_labels)

    def _with_action_labels(self, policy: Any) -> Any:
        if self._actions is None or np.ndim(policy) != 1 or policy.dtype.kind != "i":
            return policy
        return np.array([name(self._actions, action) for action in policy])

    def _table(self, batch_shape: tuple[int, ...], facts: Mapping[str, Any], columns: Mapping[str, Any]) -> str:
        """Format some named values, and a table with a row for each state. For a batch, give their ranges instead."""
        if batch_shape or not all(map(np.ndim, columns.values())):
            spreads = ((title, spread(values)) for title, values in {**facts, **columns}.items())
            return aligned([("batch", str(batch_shape)), *spreads])
        columns = {
            title: self._with_action_labels(column) if title == "policy" else column
            for title, column in columns.items()
        }
        states, half = range(len(next(iter(columns.values())))), MOST_ROWS // 2
        shown = states if len(states) <= MOST_ROWS else [*states[:half], *states[-half:]]
        rows = [(name(self._states, state), *(listed(column[state]) for column in columns.values())) for state in shown]
        if len(states) > MOST_ROWS:
            rows.insert(half, ("...", *[""] * len(columns)))
        heading = [(title, spread(value)) for title, value in facts.items()] + key_to("actions", self._actions)
        return f"{aligned(heading)}\n\n{aligned([('state', *columns), *rows])}"


def key_to(title: str, labels: Labels) -> list[tuple[str, str]]:
    """A table row that lists some labels in order, or no row if there are no labels."""
    return [(title, listed([name(labels, number) for number in range(len(labels))]))] if labels else []


def spread(values: Any) -> str:
    """Describe some values in words: the value if there is one, and otherwise their range and median.

    Booleans and values that are not finite are counted.
    """
    values = np.ravel(values)
    if values.dtype == bool:
        return counted(np.where(values, "yes", "no"))
    finite, others = values[np.isfinite(values)], counted(values[~np.isfinite(values)].astype(str), values.size)
    if len(distinct := np.unique(finite)) > 1:
        return joined(f"{distinct[0]:.4g} to {distinct[-1]:.4g}, median {np.median(finite):.4g}", others)
    return joined(*(f"{value + 0:.6g}" for value in distinct), others)


def counted(words: Any, total: int | None = None) -> str:
    """List the distinct words, each with how often it occurs, as in "no (1 of 3); yes (2 of 3)"."""
    total = total or np.size(words)
    counts = zip(*np.unique(words, return_counts=True), strict=True)
    return joined(*(word if times == total else f"{word} ({times} of {total})" for word, times in counts))


def joined(*parts: str) -> str:
    return "; ".join(filter(None, parts))


def listed(values: Any) -> str:
    words = [value if isinstance(value, str) else f"{value + 0:.4g}" for value in np.ravel(values)]
    half = _MOST_IN_A_ROW // 2
    return ", ".join(words if len(words) <= _MOST_IN_A_ROW else [*words[:half], "...", *words[-half:]])


def with_error(mean: Number, stderr: Number) -> str:
    """Format a mean ± its standard error, both rounded to the second significant digit of the error."""
    if not 1e-6 < stderr < 1e9:
        return f"{mean + 0:.5g} ± {stderr:.2g}"
    decimals = max(0, 1 - math.floor(math.log10(stderr)))
    return f"{mean:,.{decimals}f} ± {stderr:,.{decimals}f}"
