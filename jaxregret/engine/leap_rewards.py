"""Draws the rewards of a leap, given how often it drew each slot."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import read, row_sum, write
from jaxregret.engine.sampler import Sampler
from jaxregret.ingredients.counts import Counts, added
from jaxregret.ingredients.rows import Layout
from jaxregret.leaping.samplers import Source, binomial, gamma, normal
from jaxregret.model.mdp import MDP
from jaxregret.noise import Gaussian


class PhaseModel(NamedTuple):
    """The MDP of the current phase, in the forms that a leap reads."""

    mdp: MDP
    sampler: Sampler
    layout: Layout


class _Rewards(NamedTuple):
    source: Source
    sums: jax.Array  # [slots, 2] the number of paid Bernoulli rewards and 0, or the sums of deviations and squares


def with_moves(model: PhaseModel, counts: Counts, moves: jax.Array, source: Source) -> tuple[Counts, jax.Array]:
    """The counts with [S, A, W] more moves and their rewards added, and whether every reward could be drawn."""
    stored, whole = model.layout.stored, model.layout.stored(moves).astype(int)
    counts = counts.replace(visits=counts.visits + row_sum(moves.astype(int)))
    if model.sampler.kind_of_rewards == "constant":
        return counts.replace(outcomes=counts.outcomes + whole), jnp.array(True)

    def for_slot(slot: jax.Array, last: _Rewards) -> _Rewards:
        def drawn(_: jax.Array, last: _Rewards) -> _Rewards:
            at = slot // (moves.size // len(moves)), slot // moves.shape[2] % moves.shape[1], slot % moves.shape[2]
            source, sums = _reward_sums(model, at, read(moves, *at), last.source)
            return _Rewards(source, write(last.sums, slot, value=sums))

        return lax.fori_loop(0, (read(moves.ravel(), slot) > 0).astype(int), drawn, last)

    sums = lax.fori_loop(0, moves.size, for_slot, _Rewards(source, jnp.zeros((moves.size, 2)))).sums
    first, squares = (stored(column.reshape(moves.shape)) for column in sums.T)
    is_drawn = ~jnp.isnan(sums).any()
    if counts.sums is None:
        paid = first.astype(int)
        return counts.replace(outcomes=counts.outcomes + jnp.stack([whole - paid, paid], -1)), is_drawn
    sums = added(counts.sums, first + counts.sums_rewards * whole * model.sampler.unit_rewards, squares)
    return counts.replace(outcomes=counts.outcomes + whole, sums=sums), is_drawn


class _Outcomes(NamedTuple):
    source: Source
    left: jax.Array
    sums: jax.Array


def _reward_sums(model: PhaseModel, slot: tuple, draws: jax.Array, source: Source) -> tuple[Source, jax.Array]:
    """Draw the rewards of one slot. Return [2] the sum of their deviations from its mean, and the sum of the squares.

    For Bernoulli rewards the two numbers are how many were paid, and 0.
    """
    mdp, sampler, place = model.mdp, model.sampler, model.layout.place(*slot)
    mean = read(sampler.unit_rewards, *place)
    if mdp.noise == "bernoulli":
        source, paid = binomial(source, draws, mean, 1 - mean)
        return source, jnp.stack([paid, 0 * paid])
    chances, deviations = jnp.ones(1), jnp.zeros(1)
    if mdp.outcomes and sampler.outcome_rewards is not None:
        chances, deviations = read(mdp.outcomes.probabilities, *slot), read(sampler.outcome_rewards, *place) - mean

    def of_outcome(outcome: jax.Array, last: _Outcomes) -> _Outcomes:
        source, count, squares = last.source, last.left, jnp.zeros(())
        if mdp.outcomes:
            later = jnp.where(jnp.arange(len(chances)) > outcome, chances, 0).sum()
            source, count = binomial(source, last.left, read(chances, outcome), later)
        average = read(deviations, outcome)
        if isinstance(mdp.noise, Gaussian):
            # The mean of a normal sample is normal, and the squares around it are an independent χ² of count − 1.
            scale = read(jnp.asarray(mdp.noise.scale), *slot[:2]) / jnp.ptp(mdp.reward_range)
            source, error = normal(source)
            shape = jnp.maximum(count - 1, 0) / 2
            source, boosted = gamma(source, shape + 1)  # Gamma(a) is Gamma(a + 1)·U^(1/a)
            squares = scale**2 * 2 * boosted * jnp.exp(jnp.log(source.uniform()) / shape)
            source, average = source.after(1), average + scale * error * lax.rsqrt(jnp.maximum(count, 1))
        return _Outcomes(
            source, last.left - count, last.sums + jnp.stack([count * average, count * average**2 + squares])
        )

    end = lax.fori_loop(0, len(chances), of_outcome, _Outcomes(source, draws, jnp.zeros(2)))
    return end.source, end.sums
