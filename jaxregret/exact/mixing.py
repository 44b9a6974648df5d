"""The ε-return mixing time of Kearns and Singh (2002)."""

import functools
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import Number, number
from jaxregret.core.double_precision import double_precision
from jaxregret.core.pytree import select
from jaxregret.core.tables import pick
from jaxregret.exact.batching import for_analysis, is_invalid, not_computed
from jaxregret.exact.chain import Chain, matmul
from jaxregret.exact.enumeration import (
    MAX_POLICIES,
    checked_limit,
    each_policy,
    is_enumerable,
    may_enumerate,
    policy_at,
)
from jaxregret.exact.evaluation import chain_under, checked_policy
from jaxregret.exact.iteration import rounding, transitions_under
from jaxregret.model.mdp import MDP, require_mdp

MAX_ROUNDS = 1_000_000  # the limit of `_search` for one policy. Only a periodic chain with a tiny ε comes near it.
_PREVIEW_STEPS = 8


@double_precision
def mixing_time(mdp: MDP, policy: Any = None, *, epsilon: Number, max_policies: int = MAX_POLICIES) -> jax.Array:
    """The first T from which on the expected T-step average reward stays within ε of the gain, from every state.

    T is at least 1, and finite even for a periodic chain. It is returned as a float, since it may exceed any integer
    type. The result is NaN if there are too many policies, or if the search takes more than a million rounds.

    Args:
        mdp: an MDP, or a batch.
        policy: [S] actions or [S, A] probabilities. By default, the deterministic policy that mixes slowest.
        epsilon: ε, in the MDP's reward units.
        max_policies: the most policies to enumerate.

    >>> import jaxregret as rg
    >>> float(rg.exact.mixing_time(rg.envs.gadget(), [0, 0], epsilon=0.1))
    25.0
    """
    epsilon, limit = number("epsilon", epsilon, "(0, inf)"), checked_limit(max_policies)
    if policy is None:
        return slowest_mixing(mdp, jnp.full(require_mdp(mdp).batch_shape, epsilon, float), limit)
    return _mixing_of(mdp, epsilon=epsilon, policy=checked_policy(mdp, policy))


@for_analysis
def _mixing_of(mdp: MDP, *, epsilon: jax.Array, policy: jax.Array) -> jax.Array:
    mdp, epsilon, policy = lax.stop_gradient((mdp, epsilon, policy))
    return _search(*_excess_and_bias(*chain_under(mdp, policy)), epsilon)


def slowest_mixing(mdp: MDP, epsilon: jax.Array, limit: int) -> jax.Array:
    """The longest mixing time of any deterministic policy, given an ε for each MDP of the batch."""
    return _slowest_mixing(mdp, epsilon, limit=limit) if may_enumerate(mdp.mask, limit) else not_computed(mdp)


class _Searched(NamedTuple):
    """How many policies were searched, and the longest mixing time among them."""

    policies: Any
    slowest: jax.Array


@functools.partial(for_analysis, static=("limit",))
def _slowest_mixing(mdp: MDP, epsilon: jax.Array, *, limit: int) -> jax.Array:
    """Go through the policies by falling upper bound on their mixing time, until none of the rest can be slower."""
    mdp, epsilon = lax.stop_gradient((mdp, epsilon))
    wanted = is_enumerable(mdp.mask, limit) & ~is_invalid(mdp) & (epsilon > 0)
    rewards = mdp.mean_rewards

    def chain_of(policy: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
        return _excess_and_bias(transitions_under(mdp, policy), pick(rewards, policy))

    ceilings = each_policy(
        lambda policy: _upper_bound(*chain_of(policy), epsilon), mdp.mask, limit, wanted=wanted, fill=0
    )
    order = jnp.argsort(-ceilings)

    def unfinished(state: _Searched) -> jax.Array:
        return (state.policies < len(order)) & (ceilings[order[state.policies]] > state.slowest)

    def search(state: _Searched) -> _Searched:
        time = _search(*chain_of(policy_at(mdp.mask, order[state.policies])), epsilon)
        return _Searched(state.policies + 1, jnp.maximum(state.slowest, time))

    return jnp.where(wanted, lax.while_loop(unfinished, search, _Searched(0, jnp.array(1, float))).slowest, jnp.nan)


def _excess_and_bias(transitions: jax.Array, rewards: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Return a chain's P, r − g and h. The expected total of r − g over T steps is h − P^T h."""
    chain = Chain.of(transitions)
    gains = chain.average(rewards)
    return transitions, rewards - gains, chain.bias(rewards, gains)


def _upper_bound(transitions: jax.Array, _: jax.Array, bias: jax.Array, epsilon: jax.Array) -> jax.Array:
    """A cheap upper bound on the mixing time.

    The bound holds because, from any T on, P^T h stays between the lowest and the highest entry that it has at T.
    """

    def preview(ahead: jax.Array, time: jax.Array) -> tuple[jax.Array, jax.Array]:
        total = jnp.maximum(bias.max() - ahead.min(), ahead.max() - bias.min())
        return (transitions * ahead[None]).sum(-1), jnp.maximum(time, total / epsilon)

    return jnp.ceil(lax.scan(preview, bias, jnp.arange(_PREVIEW_STEPS))[1].min())


class _Stretch(NamedTuple):
    """A stretch of consecutive steps of a chain: their number, their transitions, and the expected total of r − g."""

    steps: jax.Array
    transitions: jax.Array
    total: jax.Array

    def doubled(self) -> "_Stretch":
        squared = matmul(self.transitions, self.transitions)
        return _Stretch(2 * self.steps, squared / squared.sum(-1, keepdims=True), self.before(self.total))

    def before(self, later: jax.Array) -> jax.Array:
        return self.total + self.expected(later)

    def expected(self, values: jax.Array) -> jax.Array:
        return (self.transitions * values[None]).sum(-1)


class _SearchInTime(NamedTuple):
    time: jax.Array
    total: jax.Array  # [S] the expected total of r − g up to that time
    ahead: jax.Array  # [S] the expected r − g of the next step
    settled: jax.Array  # the first time after the last one at which the error was too large
    stretch: _Stretch  # the steps to move by next
    rounds: Any


def _search(transitions: jax.Array, excess: jax.Array, bias: jax.Array, epsilon: jax.Array) -> jax.Array:
    """Find the mixing time, by jumping ahead in powers of two as far as the error surely stays on one side of ε·time.

    The error, max |total|, changes in a step by at most the pace max |P^time (r − g)|, and the pace never rises.
    """
    one = _Stretch(jnp.array(1, float), transitions, excess)
    allowance = epsilon + rounding(epsilon)

    def unfinished(state: _SearchInTime) -> jax.Array:
        may_fail = (abs(state.total).max() > allowance * state.time) | (abs(state.ahead).max() > allowance)
        return may_fail & (allowance * state.time < jnp.ptp(bias)) & (state.rounds < MAX_ROUNDS) & (epsilon > 0)

    def advance(state: _SearchInTime) -> _SearchInTime:
        time, total, ahead, settled, stretch, rounds = state
        overshoot, pace = abs(total).max() - allowance * time, abs(ahead).max()
        safe = jnp.where(overshoot > 0, overshoot / (pace + allowance), -overshoot / (pace - allowance))
        shortest = jnp.maximum(1, 2 * jnp.finfo(time.dtype).eps * time)  # a shorter move would be lost to rounding
        reach = jnp.maximum(jnp.minimum(safe, jnp.ptp(bias) / allowance), shortest)
        too_short, too_long = 2 * stretch.steps <= reach, stretch.steps > reach
        moved = time + stretch.steps, stretch.before(total), stretch.expected(ahead)
        time, total, ahead = select(too_short | too_long, (time, total, ahead), moved)
        settled = jnp.where(overshoot > 0, time, settled)
        stretch = select(too_long, one, select(too_short, stretch.doubled(), stretch))
        return _SearchInTime(time, total, ahead, settled, stretch, rounds + 1)

    end = lax.while_loop(unfinished, advance, _SearchInTime(one.steps, excess, one.expected(excess), one.steps, one, 0))
    return jnp.where((end.rounds < MAX_ROUNDS) & jnp.isfinite(bias).all() & (epsilon > 0), end.settled, jnp.nan)
