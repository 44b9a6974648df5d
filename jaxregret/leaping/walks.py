"""Walks on a Markov chain until a state's budget of plays is spent, by leaps or, where cheaper, by single steps."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import add_at, read
from jaxregret.leaping.excursions import Walk, leap
from jaxregret.leaping.samplers import Source

# The time of a leap is estimated, in single steps, from three costs: that of each of the N³ operations that eliminate
# the states, that of a random number, and a fixed cost.
_STEPS_PER_OPERATION, _STEPS_PER_NUMBER, _FEWEST_STEPS = 1 / 64, 1, 128


class _Round(NamedTuple):
    walk: Walk
    steps: jax.Array  # the number of single steps to take before the next leap


def walk_until_spent(
    source: Source, transitions: jax.Array, state: jax.Array, budgets: jax.Array, steps: jax.Array, *, looks_back: bool
) -> tuple[Walk, jax.Array, jax.Array]:
    """Walk on a chain until a state's budget or the number of steps is used up.

    Returns the walk, whether a budget ended it, and whether it is exact. It is exact unless a leap overshot a budget.

    Args:
        source: the random numbers.
        transitions: [N, N] the chain.
        state: [] where the walk starts.
        budgets: [N] how often each state may be played. The walk ends on reaching one that has no plays left.
        steps: [] the largest number of steps to take.
        looks_back: if True, the walk instead ends right after a state's last play.
    """
    states, thresholds = len(transitions), _thresholds(transitions)
    least_cost = _FEWEST_STEPS + _STEPS_PER_OPERATION * states**3

    # If the walk looks back, a state's budget leaves out its last play, so that no leap takes that play.
    def is_spent(walk: Walk) -> jax.Array:
        return (walk.left[:-1] < 0).any() if looks_back else read(walk.left, walk.state) <= 0

    def goes_on(walk: Walk) -> jax.Array:
        return ~is_spent(walk) & (walk.left[-1] > 0)

    def step(walk: Walk) -> Walk:
        following, width, uniform = jnp.zeros((), int), states, walk.source.uniform()
        while width > 1:
            following += width // 2 * (uniform >= read(thresholds, walk.state, following + width // 2 - 1))
            width -= width // 2
        left = add_at(add_at(walk.left, walk.state, by=-1), states, by=-1)
        return Walk(walk.source.after(1), following, add_at(walk.moves, walk.state, following, by=1), left)

    def steps_then_leap(last: _Round) -> _Round:
        stop = last.walk.left[-1] - last.steps
        before = lax.while_loop(lambda walk: goes_on(walk) & (walk.left[-1] > stop), step, last.walk)
        # This loop runs once or not at all. A branch would copy the tables.
        after = lax.fori_loop(0, goes_on(before).astype(int), lambda _, walk: leap(transitions, walk), before)
        has_overshot = goes_on(before) & ~(after.left >= 0).all()
        cost = least_cost + _STEPS_PER_NUMBER * (after.source.used - before.source.used)
        after = after._replace(left=jnp.where(has_overshot, jnp.nan, after.left))
        return _Round(after, jnp.where(before.left[-1] - after.left[-1] < cost, cost, 0))

    left = jnp.append(jnp.minimum(budgets, steps + 1) - looks_back, steps)
    start = _Round(Walk(source, state, jnp.zeros_like(transitions), left), jnp.full((), least_cost, float))
    walk = lax.while_loop(lambda last: goes_on(last.walk), steps_then_leap, start).walk
    return walk, is_spent(walk), ~jnp.isnan(walk.left[-1])


def _thresholds(transitions: jax.Array) -> jax.Array:
    """Cumulative probabilities, added in order, so that a probability of 0 repeats its threshold and the last is 1."""
    total, sums = lax.scan(lambda total, column: (total + column,) * 2, jnp.zeros(len(transitions)), transitions.T)
    return jnp.where(sums == total[None], 1, sums / total[None]).T
