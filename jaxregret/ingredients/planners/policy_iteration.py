"""Exact planning: policy iteration on the extended MDP, whose actions are an action and a row from its set."""

from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import pick
from jaxregret.exact.chain import Chain
from jaxregret.exact.differences import differences, size_of_bias
from jaxregret.exact.iteration import improved, rounding
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.planners.protocol import Plan, Planner
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.ingredients.regions.region import Region

_MAX_ERROR_OF_A_TIE = 1e-3  # an advantage with a larger rounding error is not known to be a tie


class _Choice(NamedTuple):
    """A policy of the extended MDP: [S] actions, and the [S, S] transitions that it picks from their sets."""

    actions: jax.Array
    transitions: jax.Array


class Round(NamedTuple):
    """A round of policy iteration: the [S] gains and bias of the last policy, and the one to try next."""

    choice: _Choice
    gains: jax.Array
    bias: jax.Array
    is_best: jax.Array  # [S, A] the actions that are as good as the last policy's
    is_optimal: jax.Array
    rounds: Any


class ExtendedPolicyIteration(Planner):
    """Find the best policy of the best MDP in the region, to the rounding of floats, by multichain policy iteration.

    Value iteration needs about c / Δ sweeps to see that a gain higher by Δ is worth a detour that costs c. This takes
    a few rounds of O(S³) whatever Δ is, and the model may be periodic or multichain. In float32, gains within about
    5e-7 are ties. The plan's gain is that from the current state. Ties are broken at random.
    """

    max_rounds: int = 1000

    def __call__(self, rewards: jax.Array, region: Region, experience: Experience, key: jax.Array) -> Plan:
        mask = experience.mask
        # A first guess from a few cheap sweeps of value iteration saves most of the rounds.
        guess = ExtendedValueIteration(max_sweeps=4 * len(mask))(rewards, region, experience, key)
        last = iterate(rewards, region, mask, guess.policy, guess.values, self.max_rounds)
        bias, policy = last.bias - last.bias.min(), choose_best(key, last.is_best, mask)
        converged = last.is_optimal & jnp.isfinite(bias).all()
        return Plan(policy, last.gains[experience.state], bias, converged, jnp.where(converged, 0, jnp.nan))


def iterate(
    rewards: jax.Array, region: Region, mask: jax.Array, policy: jax.Array, values: jax.Array, max_rounds: int
) -> Round:
    """Run policy iteration from a guess of the [S] actions and values, and return its last round."""

    def one_round(last: Round) -> Round:
        choice = last.choice
        chain, earned = Chain.of(choice.transitions), pick(rewards, choice.actions)
        gains = chain.average(earned)
        bias = chain.bias(earned, gains)
        between = differences(chain, earned, gains, bias, size_of_bias(chain, gains, bias))
        better, is_optimal, is_best = _improve(choice, gains, bias, between, rewards, region, mask)
        return Round(better, gains, bias, is_best, is_optimal, last.rounds + 1)

    choice = _Choice(policy, pick(region.maximizer(values), policy))
    start = Round(choice, jnp.zeros(len(mask)), jnp.zeros(len(mask)), mask, jnp.array(False), 0)
    return lax.while_loop(lambda last: ~last.is_optimal & (last.rounds < max_rounds), one_round, start)


def by_gain_then_bias(gains: jax.Array, bias: jax.Array) -> jax.Array:
    """[S] values that order the states by gain, and by bias where the gains tie."""
    lower_gains = (gains[None] < (gains - rounding(gains))[:, None]).sum(-1)
    return bias + (1 + 2 * (bias.max() - bias.min())) * lower_gains


def _improve(
    choice: _Choice,
    gains: jax.Array,
    bias: jax.Array,
    between: jax.Array,
    rewards: jax.Array,
    region: Region,
    mask: jax.Array,
) -> tuple[_Choice, jax.Array, jax.Array]:
    """Raise the gain if any state can, and otherwise the bias among the rows that keep the gain.

    Returns the new choice, whether it is the old one, and the [S, A] actions that are as good as the old one.
    """
    # The options of a state are its own row, then each action's best row for the gain, then each one's for the bias.
    states, actions = mask.shape
    offers = jax.vmap(region.maximizer, out_axes=1)(jnp.stack([gains, by_gain_then_bias(gains, bias)]))
    rows = jnp.concatenate([choice.transitions[:, None], offers.reshape(states, 2 * actions, states)], 1)

    def for_options(table: jax.Array) -> jax.Array:
        return jnp.concatenate([pick(table, choice.actions)[:, None], table, table], 1)

    (in_gain, bias_drift), sizes = (rows[None, None] * between.swapaxes(-1, -2)[..., None, :]).sum(-1)
    in_gain, (gain_error, bias_error) = jnp.where(for_options(mask), in_gain, -jnp.inf), rounding(sizes)
    excess = for_options(rewards) - gains[:, None]
    keeps_gain = in_gain + gain_error >= (in_gain - gain_error)[:, :1]
    in_bias = jnp.where(keeps_gain, excess + bias_drift, -jnp.inf)

    own = jnp.zeros(states, int)
    by_gain, by_bias = improved(own, in_gain, gain_error), improved(own, in_bias, bias_error + rounding(abs(excess)))
    option = jnp.where(by_gain.any(), by_gain, by_bias)
    better = _Choice(jnp.where(option == 0, choice.actions, (option - 1) % actions), pick(rows, option))
    # A huge bias has a huge rounding error, so use an option's own error where that is smaller, as it mostly is.
    tie = jnp.minimum(rounding(1 + jnp.ptp(bias)) / 2, bias_error + bias_error[:, :1] + rounding(abs(excess)))
    ties = (in_bias >= in_bias[:, :1] - tie) & (bias_error <= _MAX_ERROR_OF_A_TIE)
    is_own = choice.actions[:, None] == jnp.arange(actions)[None]
    return better, ~option.any(), is_own | ties[:, 1:].reshape(states, 2, actions).any(1)
