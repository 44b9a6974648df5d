"""The long-run behaviour of a Markov chain of any class, with a small relative error in every entry.

States are eliminated one by one, as in Gauss-Jordan, but each pivot is the sum of the probabilities of leaving
and not 1 minus that of staying (Grassmann, Taksar and Heyman 1985). With no subtraction anywhere, every result has
a small relative error, a zero is exact, and so exactly one state of each recurrent class is left at the end.

Derivatives never pass through the elimination: they follow from its result, such as dN = N dP N for the visits N.
"""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

from jaxregret.core.derivatives import with_derivative
from jaxregret.core.pytree import PyTree
from jaxregret.core.tables import gather, read, write

# A set of states that takes longer than this to leave counts as closed, so that every time fits a float32.
LONGEST_STAY = 1e30
_PANEL = 64  # a chain of more than twice this many states is eliminated this many rows at a time


def matmul(left: jax.Array, right: jax.Array) -> jax.Array:
    return jnp.matmul(left, right, precision=lax.Precision.HIGHEST)


class Chain(PyTree):
    """A Markov chain, described through one chosen state of each recurrent class. Such a state is called a root.

    Attributes:
        roots: [S] which states are roots.
        visits: [S, S] the expected visits to each state before the first root, from each state.
        absorption: [S, S] the probability, from each state, of ending in the class of each root.
        stationary: [S, S] in the row of each root, the stationary distribution of its class.
        ranks: [S] how many states remained when each one was eliminated, itself included. A root has 0.
        passages: [S, S] each state's row of the table just after it was eliminated. See `_reduce`.
    """

    roots: jax.Array
    visits: jax.Array
    absorption: jax.Array
    stationary: jax.Array
    ranks: jax.Array
    passages: jax.Array

    @classmethod
    def of(cls, transitions: jax.Array) -> "Chain":
        """Analyse the chain that has these [S, S] transitions, in O(S³)."""
        table, (ranks, passages) = _reduce(lax.stop_gradient(transitions))
        roots, identity = ranks == 0, jnp.eye(len(table))
        visits = jnp.where(~roots[:, None] & ~roots[None], table, 0)
        absorption = jnp.where(roots[:, None], identity, jnp.where(roots[None], table, 0))
        cycle = jnp.where(roots[:, None], jnp.where(roots[None], identity, table), 0)
        stationary = cycle / jnp.where(roots, cycle.sum(-1), 1)[:, None]
        absorption /= absorption.sum(-1, keepdims=True)
        return cls(roots, visits, absorption, stationary, ranks, passages).tied_to(transitions)

    def tied_to(self, transitions: jax.Array) -> "Chain":
        """The same chain, made differentiable to any order in its transitions. The roots are held fixed."""
        tables = self.visits, self.absorption, self.stationary
        return Chain(self.roots, *with_derivative(_tangents, tables, transitions), self.ranks, self.passages)

    def average(self, values: jax.Array) -> jax.Array:
        """[S] the long-run average of values[s_t] from each state. It is exactly equal within a recurrent class."""
        of_class = values[:, None] + (self.stationary * (values[None] - values[:, None])).sum(-1, keepdims=True)
        likeliest = of_class[self.absorption.argmax(-1)]
        return likeliest[:, 0] + (self.absorption * (of_class.T - likeliest)).sum(-1)

    def bias(self, rewards: jax.Array, gains: jax.Array) -> jax.Array:
        """[S] the expected total of reward minus gain from each state."""
        until_root = (self.visits * (rewards - gains)[None]).sum(-1)  # a matmul would keep planners out of a kernel
        return until_root - self.average(until_root)

    def occupancy(self, start: jax.Array) -> jax.Array:
        """[S] the long-run share of time in each state, from a start distribution."""
        return matmul(matmul(start, self.absorption), self.stationary)


def _tangents(tables: tuple, transitions: jax.Array, change: jax.Array) -> tuple:
    """The changes of a chain's visits, absorption and stationary distributions, for a change of its transitions."""
    visits, absorption, stationary = tables
    # As in the elimination, the probability of staying is taken to be 1 minus that of leaving.
    away = jnp.where(jnp.eye(len(change), dtype=bool), 0, change)
    change = away - jnp.diag(away.sum(-1))
    diverted, extra = matmul(visits, change), matmul(matmul(stationary, change), visits)
    return matmul(diverted, visits), matmul(diverted, absorption), extra - extra.sum(-1, keepdims=True) * stationary


class _Record(NamedTuple):
    ranks: jax.Array
    passages: jax.Array


class _Elimination(NamedTuple):
    rows: jax.Array
    record: _Record
    has_progressed: Any  # whether the last round eliminated any state


def _reduce(transitions: jax.Array) -> tuple[jax.Array, _Record]:
    """Eliminate all states that can be left, quickest first, so that each root is a state that is visited often.

    With the states in K eliminated, table[s, k] for k in K is the expected number of visits to k before the chain
    is next outside K, and table[s, j] for j outside K is the probability that it is then in j.
    """
    states = jnp.arange(len(transitions))
    blank = _Record(jnp.zeros_like(states), jnp.zeros_like(transitions))
    if len(states) <= 2 * _PANEL:
        return _eliminate_rows(transitions, states, blank, 1 / LONGEST_STAY)

    def one_panel(last: _Elimination) -> _Elimination:
        table, before, _ = last
        rates, quickest = lax.top_k(_exits(table, states, before.ranks == 0)[1], _PANEL + 1)
        # A state that has become far slower than one outside the panel waits for a later panel.
        panel, floor = quickest[:-1], jnp.maximum(rates[-1] / 4, 1 / LONGEST_STAY)
        rows, after = _eliminate_rows(table[panel], panel, before, floor)
        gone = before.ranks != after.ranks
        table = jnp.where(gone[None], 0, table) + matmul(jnp.where(gone[panel][None], table[:, panel], 0), rows)
        return _Elimination(table.at[panel].set(rows), after, gone.any())

    end = lax.while_loop(lambda last: last.has_progressed, one_panel, _Elimination(transitions, blank, True))
    return end.rows, end.record


def _eliminate_rows(rows: jax.Array, states: jax.Array, record: _Record, floor: ArrayLike) -> tuple[jax.Array, _Record]:
    """Given the table's rows for some states, eliminate those states whose rate of leaving exceeds the floor."""

    def pivot(last: _Elimination) -> _Elimination:
        rows, (ranks, passages), _ = last
        leaving, rates = _exits(rows, states, ranks == 0)
        index = rates.argmax()
        state, goes = read(states, index), read(rates, index) > floor
        column = goes & (jnp.arange(len(ranks)) == state)
        row = jnp.where(column, 1, read(rows, index)) / read(leaving, index)
        others = jnp.where(column[None], 0, rows) + read(rows.T, state)[:, None] * row[None]
        pivoted = jnp.where((jnp.arange(len(rows)) == index)[:, None], row[None], others)
        passages = write(passages, state, value=jnp.where(goes, row, read(passages, state)))
        ranks = jnp.where(column, (ranks == 0).sum(), ranks)
        return _Elimination(jnp.where(goes, pivoted, rows), _Record(ranks, passages), goes)

    end = lax.while_loop(lambda last: last.has_progressed, pivot, _Elimination(rows, record, True))
    return end.rows, end.record


def _exits(rows: jax.Array, states: jax.Array, remaining: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Each row's probability of moving on to another remaining state, and that probability per unit of time."""
    elsewhere = states[:, None] != jnp.arange(len(remaining))[None]
    leaving = jnp.where(remaining[None] & elsewhere, rows, 0).sum(-1)
    duration = 1 + jnp.where(remaining[None], 0, rows).sum(-1)
    return leaving, jnp.where(gather(remaining, states), leaving / duration, 0)
