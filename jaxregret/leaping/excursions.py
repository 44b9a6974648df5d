"""Takes one leap, which draws the move counts of many excursions at once.

An excursion is a walk from one state, the anchor, back to it. A budget limits how often a state may be played.

1. The other states are eliminated one by one, which leaves the chain as it is seen only at the states that are kept.
   A state is kept if a stay there might use up a budget. So is the last state of a closed class, or of a set of states
   that takes very long to leave.
2. The number of excursions is the most that fits every budget, except with probability exp(−SURE). By Kac's formula
   their plays have the tails of a Gamma variable, so Bernstein's inequality applies. The leap ends earlier if an
   excursion reaches a kept state.
3. The states are put back in reverse order. The moves between two states are split among the states that they went
   through, by binomial draws, and a state's returns to itself are negative binomial.

Nothing is subtracted, so the probabilities of rare moves stay accurate.
"""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import add_at, read, write
from jaxregret.leaping.samplers import Source, binomial, geometric, negative_binomial

SURE = 30


class Walk(NamedTuple):
    """The progress of a walk on N states.

    Attributes:
        moves: [N, N] how often it has moved from each state to each state.
        left: [N + 1] how many more plays each state's budget allows, and then how many more steps.
    """

    source: Source
    state: jax.Array
    moves: jax.Array
    left: jax.Array


class _Elimination(NamedTuple):
    """The chain with some states eliminated.

    Attributes:
        rows: [N, 2 N + 1] from each state, the law of the next kept state, and the mean plays and steps on the way.
        scales: [N + 1] the largest of those mean plays and steps, over the eliminated states.
        entering, leaving: [N, N] the column and the row that each state had just before it was eliminated.
    """

    rows: jax.Array
    scales: jax.Array
    is_eliminated: jax.Array
    entering: jax.Array
    leaving: jax.Array


def leap(transitions: jax.Array, walk: Walk) -> Walk:
    """The walk after one leap from its current state. A budget that the leap overshoots becomes negative."""
    states, anchor = len(transitions), walk.state
    index, eliminated = jnp.arange(states), _eliminate_states(transitions, anchor, walk.left)
    onward, means = jnp.split(read(eliminated.rows, anchor), [states])

    # The number n of excursions fits a budget if (√(n mean) + √(scale SURE))² does. The anchor is played exactly n
    # times.
    room = jnp.maximum(jnp.sqrt(walk.left) - jnp.sqrt(jnp.maximum(eliminated.scales, means) * SURE), 0) ** 2
    is_bound = (means > 0) & (jnp.arange(states + 1) != anchor)
    fitting = jnp.floor(jnp.where(is_bound, room / means, jnp.inf).min())
    excursions = jnp.minimum(jnp.maximum(fitting, 1), read(walk.left, anchor))

    away = jnp.where(index == anchor, 0, onward)
    source, returns = geometric(walk.source, away.sum() / onward.sum())
    end = jnp.where(returns < excursions, draw(source.uniform(), away), anchor)
    seen = jnp.where(index == anchor, jnp.minimum(returns, excursions), index == end)
    return _put_back(transitions, eliminated, walk._replace(source=source.after(1), state=end), anchor, seen)


def draw(uniform: jax.Array, weights: jax.Array) -> jax.Array:
    """Draw an index in proportion to the weights. A weight of 0 is never drawn, whatever the rounding."""

    def consider(index: jax.Array, last: tuple[jax.Array, jax.Array]) -> tuple[jax.Array, jax.Array]:
        chosen, rest = last
        weight = read(weights, index)
        return jnp.where((rest > 0) & (weight > 0), index, chosen), rest - weight

    return lax.fori_loop(0, len(weights), consider, (jnp.zeros((), int), uniform * weights.sum()))[0]


def _eliminate_states(transitions: jax.Array, anchor: jax.Array, left: jax.Array) -> _Elimination:
    states = len(transitions)
    index, columns, most = jnp.arange(states), jnp.arange(2 * states + 1), left / (4 * SURE)

    def eliminate_if_safe(state: jax.Array, last: _Elimination) -> _Elimination:
        # The barrier stores the row. XLA would otherwise copy the table, to read it again while it is being changed.
        row = lax.optimization_barrier(read(last.rows, state))
        leaves = jnp.where(index == state, 0, row[:states]).sum()
        stay = jnp.where(columns == state, 0, row) / leaves
        # Without the second test, a scale near its limit would stop later states with short stays from being
        # eliminated.
        fits = (stay[states:] <= most - last.scales) | (stay[states:] <= most / states)
        is_safe = (state != anchor) & (leaves > 0) & fits.all()

        def bypass(other: jax.Array, last: _Elimination) -> _Elimination:
            before = read(last.rows, other)
            chance = read(before, state)
            after = jnp.where(other == state, stay, jnp.where(columns == state, 0, before) + chance * stay)
            counts = (other == state) | read(last.is_eliminated, other)
            return last._replace(
                rows=write(last.rows, other, value=after),
                scales=jnp.where(counts, jnp.maximum(last.scales, after[states:]), last.scales),
                entering=write(last.entering, other, state, value=chance),
            )

        last = lax.fori_loop(0, jnp.where(is_safe, states, 0), bypass, last)
        return last._replace(
            is_eliminated=write(last.is_eliminated, state, value=is_safe),
            leaving=write(last.leaving, state, value=jnp.where(is_safe, row[:states], 0)),
        )

    rows = jnp.concatenate([transitions, jnp.eye(states), jnp.ones((states, 1))], 1)
    zeros = jnp.zeros_like(transitions)
    start = _Elimination(rows, jnp.zeros(states + 1), jnp.zeros(states, bool), zeros, zeros)
    return lax.fori_loop(0, states, eliminate_if_safe, start)


class _Expansion(NamedTuple):
    walk: Walk
    indirect: jax.Array  # [N, N] the moves that may still go through eliminated states


class _Split(NamedTuple):
    source: Source
    indirect: jax.Array
    unassigned: jax.Array
    below: jax.Array  # the states from this index on have already been given their share of the moves


def _put_back(transitions: jax.Array, eliminated: _Elimination, walk: Walk, anchor: jax.Array, seen: jax.Array) -> Walk:
    """Add all the moves of a leap to the walk, by putting the eliminated states back.

    `seen` holds the [N] counts of the moves from the anchor to each kept state.
    """
    states = len(transitions)
    index, leaving = jnp.arange(states), eliminated.leaving
    levels = jnp.where(eliminated.is_eliminated, index, states)  # the kept states come after all others
    stays = jnp.where(index[:, None] == index[None], leaving, 0)
    leaves = lax.map(jnp.sum, leaving - stays)
    onward = (leaving / jnp.where(leaves > 0, leaves, 1)[:, None]).T

    def split(origin: jax.Array, target: jax.Array, level: jax.Array, last: _Expansion) -> _Expansion:
        """Share the moves from one state to another between the direct way and the states of lower levels."""
        ways = jnp.where(index < level, read(eliminated.entering, origin) * read(onward, target), 0)
        direct = read(transitions, origin, target)

        def through_highest(last: _Split) -> _Split:
            via = jnp.where((ways > 0) & (index < last.below), index, 0).max()
            others = direct + jnp.where(index < via, ways, 0).sum()
            source, count = binomial(last.source, last.unassigned, read(ways, via), others)
            indirect = add_at(add_at(last.indirect, origin, via, by=count), via, target, by=count)
            return _Split(source, indirect, last.unassigned - count, via)

        start = _Split(last.walk.source, last.indirect, read(last.indirect, origin, target), level)
        end = lax.while_loop(
            lambda x: (x.unassigned > 0) & ((ways > 0) & (index < x.below)).any(), through_highest, start
        )
        moves = add_at(last.walk.moves, origin, target, by=end.unassigned)
        left = add_at(add_at(last.walk.left, origin, by=-end.unassigned), states, by=-end.unassigned)
        return _Expansion(Walk(end.source, walk.state, moves, left), write(end.indirect, origin, target, value=0))

    def put_back(done: jax.Array, last: _Expansion) -> _Expansion:
        level = states - done
        state = jnp.where(done == 0, anchor, level)
        is_due = (done == 0) | read(eliminated.is_eliminated, state)
        exits = jnp.where(is_due & (done > 0), read(last.indirect, state).sum(), 0)
        source, returns = negative_binomial(last.walk.source, exits, read(leaves, state), read(stays, state, state))
        last = _Expansion(last.walk._replace(source=source), add_at(last.indirect, state, state, by=returns))

        def with_other(number: jax.Array, last: _Expansion) -> _Expansion:
            other, is_outward = number >> 1, (number & 1) == 0
            origin, target = jnp.where(is_outward, state, other), jnp.where(is_outward, other, state)
            # This loop runs once or not at all. A branch would copy the tables.
            is_open = (read(levels, other) >= level) & (read(last.indirect, origin, target) != 0)
            return lax.fori_loop(0, is_open.astype(int), lambda _, last: split(origin, target, level, last), last)

        return lax.fori_loop(0, jnp.where(is_due, 2 * states, 0), with_other, last)

    start = _Expansion(walk, write(jnp.zeros_like(transitions), anchor, value=seen))
    return lax.fori_loop(0, states + 1, put_back, start).walk
