"""The optimal gain, bias and policy of an MDP of any class, by multichain policy iteration."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.derivatives import snap
from jaxregret.core.pytree import PyTree
from jaxregret.core.tables import pick
from jaxregret.exact.batching import over_batch
from jaxregret.exact.chain import Chain
from jaxregret.exact.iteration import drift, improved, policy_iteration, rounding, transitions_under
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, require_mdp


class Solution(PyTree):
    """The solution of the optimality equation g(s) + h(s) = max_a [r(s, a) + p(s, a)·h], in the MDP's reward units.

    Attributes:
        gain: [] the optimal long-run reward per step, from the start distribution.
        gains: [S] the same from each state. They differ only in a multichain MDP.
        bias: [S] the bias h of `policy`, shifted so that its minimum is 0.
        policy: [S] an optimal action for each state.
        gaps: [S, A] g(s) + h(s) − r(s, a) − p(s, a)·h. Exactly 0 for an optimal action, and inf for one that is
            masked or that lowers the gain for good.
        occupancy: [S, A] the long-run share of time on each pair under `policy`, from the start distribution.
        converged: [] False if the iteration hit its limit or the MDP is invalid.
    """

    gain: jax.Array
    gains: jax.Array
    bias: jax.Array
    policy: jax.Array
    gaps: jax.Array
    occupancy: jax.Array
    converged: jax.Array


class _Comparison(NamedTuple):
    """[S, A] how each action compares with a policy, first in gain and then in bias, with rounding errors."""

    in_gain: jax.Array
    gain_error: jax.Array
    in_bias: jax.Array
    bias_error: jax.Array


def solve(mdp: MDP) -> Solution:
    """Solve an MDP, or a batch, for the long-run average reward.

    It may be periodic, weakly communicating or multichain. Each round of policy iteration costs O(S³).
    Derivatives of any order are those of the returned policy's gain, bias, gaps and occupancy: see docs/sensitivity.md.

    >>> from jaxregret.envs import riverswim
    >>> print(f"{solve(riverswim(6)).gain:.5f}")
    0.42862
    """
    return _solve(require_mdp(mdp).replace(noise="none"))  # so that each kind of noise does not compile it anew


@over_batch
def _solve(mdp: MDP) -> Solution:
    fixed = lax.stop_gradient(mdp)

    def step(policy: jax.Array) -> tuple[jax.Array, tuple]:
        chain = Chain.of(transitions_under(fixed, policy))
        gains, bias = _evaluate(fixed, policy, chain)
        versus = _compare(fixed, gains, bias)
        return _improve(fixed, policy, versus), (chain, gains, bias, versus)

    policy, (chain, gains, bias, versus), converged = policy_iteration(step, _first_guess(fixed))
    # The values are those of the last round. They are traced again for their derivatives, which else compile nothing.
    chain = chain.tied_to(transitions_under(mdp, policy))
    gains, bias = (snap(new, True, old) for new, old in zip(_evaluate(mdp, policy, chain), (gains, bias), strict=True))
    versus = versus._replace(in_bias=snap(_compare(mdp, gains, bias).in_bias, True, versus.in_bias))
    chosen = jax.nn.one_hot(policy, mdp.num_actions, dtype=bool)
    gaps = pick(versus.in_bias, policy)[:, None] - versus.in_bias
    gaps = snap(gaps, gaps <= versus.bias_error + pick(versus.bias_error, policy)[:, None], 0)
    gain = rows.mean(mdp.start, gains)
    return Solution(
        gain=gain,
        gains=gains,
        bias=bias - bias.min(),
        policy=policy,
        gaps=jnp.where(_is_ruled_out(mdp, policy, versus), jnp.inf, gaps),
        occupancy=chosen * chain.occupancy(mdp.start)[:, None],
        converged=converged & jnp.isfinite(gain) & jnp.isfinite(bias).all(),
    )


def step_losses(mdp: MDP, solution: Solution) -> jax.Array:
    """[S, A] the expected regret of one step: the gaps, plus any gain already lost by being in that state."""
    residuals = -_compare(mdp, solution.gains, solution.bias).in_bias
    gaps = jnp.where(jnp.isinf(solution.gaps), residuals, solution.gaps)
    return gaps + (solution.gain - solution.gains)[:, None]


def _first_guess(mdp: MDP) -> jax.Array:
    """A greedy policy after some lazy value iteration, whose cheap sweeps save most of the O(S³) rounds."""
    rewards = jnp.where(mdp.mask, mdp.mean_rewards, -jnp.inf)

    def sweep(_: jax.Array, q: jax.Array) -> jax.Array:
        values = q.max(-1) - q.max()
        return rewards + 0.9 * (mdp.probabilities * values[mdp.successors]).sum(-1) + 0.1 * values[:, None]

    sweeps = 20 * mdp.num_states // mdp.successors.shape[-1]
    return lax.fori_loop(0, sweeps, sweep, rewards).argmax(-1)


def _evaluate(mdp: MDP, policy: jax.Array, chain: Chain) -> tuple[jax.Array, jax.Array]:
    rewards = pick(mdp.mean_rewards, policy)
    gains = chain.average(rewards)
    return gains, chain.bias(rewards, gains)


def _compare(mdp: MDP, gains: jax.Array, bias: jax.Array) -> _Comparison:
    rewards = mdp.mean_rewards
    in_gain, gain_error = drift(mdp, gains, abs(gains))
    bias_drift, bias_error = drift(mdp, bias, abs(bias) + abs(gains))
    in_bias = rewards - gains[:, None] + bias_drift
    return _Comparison(in_gain, gain_error, in_bias, bias_error + rounding(abs(rewards - gains[:, None])))


def _is_ruled_out(mdp: MDP, policy: jax.Array, versus: _Comparison) -> jax.Array:
    loses_gain = versus.in_gain + versus.gain_error < pick(versus.in_gain - versus.gain_error, policy)[:, None]
    return loses_gain | ~mdp.mask


def _improve(mdp: MDP, policy: jax.Array, versus: _Comparison) -> jax.Array:
    """Raise the gain if any state can; otherwise raise the bias among the actions that keep the gain."""
    by_gain = improved(policy, jnp.where(mdp.mask, versus.in_gain, -jnp.inf), versus.gain_error)
    candidates = jnp.where(_is_ruled_out(mdp, policy, versus), -jnp.inf, versus.in_bias)
    return jnp.where((by_gain != policy).any(), by_gain, improved(policy, candidates, versus.bias_error))
