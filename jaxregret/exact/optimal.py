"""The optimal gain, bias and policy of an MDP of any class, by multichain policy iteration."""

from typing import NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.derivatives import snap
from jaxregret.core.tables import pick
from jaxregret.exact.batching import over_batch
from jaxregret.exact.chain import Chain
from jaxregret.exact.differences import drifts, size_of_bias
from jaxregret.exact.iteration import drift, improved, policy_iteration, rounding, transitions_under
from jaxregret.exact.report import ByState, printed
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, require_mdp

_WORTH_A_TRY = 0.01  # an advantage above this share of the reward range is followed even if it may be rounding


class Solution(ByState):
    """The solution of the optimality equation g(s) + h(s) = max_a [r(s, a) + p(s, a)·h], in the MDP's reward units.

    Attributes:
        gain: [] the optimal long-run reward per step, from the start distribution.
        gains: [S] the optimal gain from each state. The entries differ only in a multichain MDP.
        bias: [S] the bias h of `policy`, shifted so that its minimum is 0.
        policy: [S] an optimal action for each state.
        gaps: [S, A] g(s) + h(s) − r(s, a) − p(s, a)·h. Exactly 0 for an optimal action, and inf for one that is
            masked or that lowers the gain for good.
        occupancy: [S, A] the long-run share of time on each pair under `policy`, from the start distribution.
        converged: [] False if the iteration hit its limit or the MDP is invalid.

    >>> import jaxregret as rg
    >>> solution = rg.solve(rg.envs.riverswim(6))
    >>> solution.policy.tolist()  # always swim right
    [1, 1, 1, 1, 1, 1]
    >>> solution.gaps[:, 1].tolist(), bool((solution.gaps[:, 0] > 0).all())
    ([0.0, 0.0, 0.0, 0.0, 0.0, 0.0], True)
    """

    gain: jax.Array
    gains: jax.Array
    bias: jax.Array
    policy: jax.Array
    gaps: jax.Array
    occupancy: jax.Array
    converged: jax.Array

    @property
    def values(self) -> jax.Array:
        """[S] the bias, under the name that the solutions of all settings share."""
        return self.bias

    @printed
    def __repr__(self) -> str:
        columns = {"policy": self.policy, "gains": self.gains, "bias": self.bias, "gaps": self.gaps}
        facts = {"gain": self.gain, "converged": self.converged}
        return self._table(self.gain.shape, facts, columns | {"occupancy": self.occupancy})


class _Comparison(NamedTuple):
    """[S, A] how each action compares with a policy, first in gain and then in bias, with rounding errors."""

    in_gain: jax.Array
    gain_error: jax.Array
    in_bias: jax.Array
    bias_error: jax.Array


class _Evaluated(NamedTuple):
    chain: Chain
    gains: jax.Array
    bias: jax.Array
    versus: _Comparison


def solve(mdp: MDP) -> Solution:
    """Solve an MDP or a batch for the average reward. `rg.solve` calls this."""
    return _solve(without_noise(mdp))._labelled_as(mdp)


def without_noise(mdp: MDP) -> MDP:
    """The MDP with its mean rewards and no noise, so that a solver need not compile anew for each kind of noise."""
    remainders = require_mdp(mdp)._remainders
    dropped = {"outcomes": None, "ends": None}
    return mdp._with(noise="none", **dropped, _remainders=remainders and remainders.replace(**dropped))


@over_batch
def _solve(mdp: MDP) -> Solution:
    fixed = lax.stop_gradient(mdp)

    def step(policy: jax.Array) -> tuple[jax.Array, _Evaluated]:
        chain = Chain.of(transitions_under(fixed, policy))
        gains, bias = _evaluate(fixed, policy, chain)
        versus = _compare(fixed, policy, chain, gains, bias)
        return _improve(fixed, policy, versus), _Evaluated(chain, gains, bias, versus)

    policy, (chain, gains, bias, versus), converged = policy_iteration(step, _first_guess(fixed))
    # Keep the values of the last round. They are traced again for their derivatives, which costs nothing if unused.
    chain = chain.tied_to(transitions_under(mdp, policy))
    gains, bias = (snap(new, True, old) for new, old in zip(_evaluate(mdp, policy, chain), (gains, bias), strict=True))
    versus = versus._replace(in_bias=snap(_advantages(mdp, gains, bias), True, versus.in_bias))
    chosen = jax.nn.one_hot(policy, mdp.num_actions, dtype=bool)
    gaps = pick(versus.in_bias, policy)[:, None] - versus.in_bias
    # The iteration may swap for ever between policies that differ by less than the rounding of the gain.
    ruled_out = _is_ruled_out(mdp, policy, versus)
    converged |= jnp.where(ruled_out, True, (versus.in_gain <= 0) & (-gaps <= rounding(abs(gains).max()))).all()
    gaps = snap(gaps, gaps <= versus.bias_error + pick(versus.bias_error, policy)[:, None], 0)
    gain = rows.mean(mdp.start, gains)
    return Solution(
        gain=gain,
        gains=gains,
        bias=bias - bias.min(),
        policy=policy,
        gaps=jnp.where(ruled_out, jnp.inf, gaps),
        occupancy=chosen * chain.occupancy(mdp.start)[:, None],
        converged=converged & jnp.isfinite(gain) & jnp.isfinite(bias).all(),
    )


def step_losses(mdp: MDP, solution: Solution) -> jax.Array:
    """[S, A] the expected regret of one step, against the gain of its state. It equals the gap where that is finite."""
    residuals = -_advantages(mdp, solution.gains, solution.bias)
    return jnp.where(jnp.isinf(solution.gaps), residuals, solution.gaps)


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


def _advantages(mdp: MDP, gains: jax.Array, bias: jax.Array) -> jax.Array:
    return mdp.mean_rewards - gains[:, None] + drift(mdp, bias)


def _compare(mdp: MDP, policy: jax.Array, chain: Chain, gains: jax.Array, bias: jax.Array) -> _Comparison:
    size = size_of_bias(chain, gains, bias)
    changes, errors = drifts(mdp, chain, pick(mdp.mean_rewards, policy), gains, bias, size)
    excess = mdp.mean_rewards - gains[:, None]
    return _Comparison(changes[0], errors[0], excess + changes[1], errors[1] + rounding(abs(excess)))


def _is_ruled_out(mdp: MDP, policy: jax.Array, versus: _Comparison) -> jax.Array:
    loses_gain = versus.in_gain + versus.gain_error < pick(versus.in_gain - versus.gain_error, policy)[:, None]
    return loses_gain | ~mdp.mask


def _improve(mdp: MDP, policy: jax.Array, versus: _Comparison) -> jax.Array:
    """Raise the gain if any state can; otherwise raise the bias among the actions that keep the gain."""
    by_gain = improved(policy, jnp.where(mdp.mask, versus.in_gain, -jnp.inf), versus.gain_error)
    candidates = jnp.where(_is_ruled_out(mdp, policy, versus), -jnp.inf, versus.in_bias)
    # Two switches within rounding may add up to a real gain, so a large advantage is followed despite its error.
    errors = jnp.minimum(versus.bias_error, _WORTH_A_TRY * jnp.ptp(mdp.reward_range))
    return jnp.where((by_gain != policy).any(), by_gain, improved(policy, candidates, errors))
