"""The long-run value of one stationary policy."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.core.double_precision import double_precision
from jaxregret.exact.batching import is_invalid, over_batch
from jaxregret.exact.chain import Chain
from jaxregret.exact.report import ByState, printed
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, require_mdp
from jaxregret.model.policy import as_policy, check_fits


class Evaluation(ByState):
    """What a policy with transitions P and mean rewards r earns in the long run, in the MDP's reward units.

    Attributes:
        gain: [] the reward per step, from the start distribution.
        gains: [S] g, the reward per step from each state.
        bias: [S] the expected total of reward minus gain from each state. It solves h = r − g + P h, and its
            long-run average is 0. `Solution.bias` is shifted by a constant, so that its minimum is 0.
        occupancy: [S, A] the share of time on each pair, from the start distribution.

    >>> import jaxregret as rg
    >>> found = rg.evaluate(rg.envs.gadget(delta=0.25), [0, 0])  # it changes state with probability 1/4
    >>> print(found.gain, found.stationary, found.bias)
    0.5 [0.5 0.5] [-1.  1.]
    """

    gain: jax.Array
    gains: jax.Array
    bias: jax.Array
    occupancy: jax.Array

    @property
    def stationary(self) -> jax.Array:
        """[S] the share of time in each state, from the start distribution."""
        return self.occupancy.sum(-1)

    @property
    def talk_bias(self) -> jax.Array:
        """[S] the λ of Auer's talk, max h − h. It solves λ = g − r + P λ, so a low λ marks a good state."""
        return self.bias.max(-1, keepdims=True) - self.bias

    @property
    def span(self) -> jax.Array:
        """[] max h − min h."""
        return jnp.ptp(self.bias, axis=-1)

    @printed
    def __repr__(self) -> str:
        columns = {"gains": self.gains, "bias": self.bias, "occupancy": self.occupancy}
        return self._table(self.gain.shape, {"gain": self.gain}, columns)


@double_precision
def evaluate(mdp: MDP, policy: Any) -> Evaluation:
    """Evaluate a stationary policy in an MDP or a batch. `rg.evaluate` calls this for the average reward."""
    return _evaluate(mdp, policy=checked_policy(mdp, policy))._labelled_as(mdp)


@over_batch
def _evaluate(mdp: MDP, *, policy: jax.Array) -> Evaluation:
    transitions, rewards = chain_under(mdp, policy)
    chain = Chain.of(transitions)
    gains = chain.average(rewards)
    occupancy = _action_probabilities(mdp, policy) * chain.occupancy(mdp.start)[:, None]
    return Evaluation(rows.mean(mdp.start, gains), gains, chain.bias(rewards, gains), occupancy)


def checked_policy(mdp: MDP, policy: Any) -> jax.Array:
    """Convert a user's policy to an array. Check that it fits the MDP and, unless traced, plays no masked action."""
    mask = require_mdp(mdp).mask
    with jax.ensure_compile_time_eval():
        policy = as_policy(policy)
    check_fits(policy, np.empty(mask.shape[-2:]))  # type: ignore[arg-type]
    if not is_traced(policy, mask):
        chosen, exists = np.asarray(policy), np.asarray(mask)
        played = zip(*np.nonzero(chosen), strict=True) if chosen.ndim == 2 else enumerate(chosen)
        for state, action in played:
            if action >= mdp.num_actions or not exists[..., state, action].all():
                raise ValueError(f"policy in state {state}: action {action} does not exist there")
    return policy


def chain_under(mdp: MDP, policy: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The [S, S] transitions and [S] mean rewards under a policy of [S] actions or [S, A] probabilities.

    They are NaN if the MDP or the policy is invalid.
    """
    weights = _action_probabilities(mdp, policy)
    flows = (weights[..., None] * mdp.probabilities).reshape(mdp.num_states, -1)
    transitions = rows.densify(mdp.successors.reshape(flows.shape), flows, mdp.num_states)
    return transitions, rows.mean(weights, mdp.mean_rewards)


def _action_probabilities(mdp: MDP, policy: jax.Array) -> jax.Array:
    weights = jax.nn.one_hot(policy, mdp.num_actions) if policy.ndim == 1 else policy
    totals = weights.sum(-1, keepdims=True)
    is_sound = ((weights == 0) | (mdp.mask & (weights > 0))).all() & (totals > 0).all() & ~is_invalid(mdp)
    return jnp.where(is_sound, weights / totals, jnp.nan)
