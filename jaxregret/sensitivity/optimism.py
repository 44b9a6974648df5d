"""The gain of the best MDP in a region, as a function that JAX can differentiate."""

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxregret.core.checks import count, is_traced
from jaxregret.core.derivatives import snap
from jaxregret.core.programs import kept
from jaxregret.core.tables import pick
from jaxregret.exact.chain import Chain
from jaxregret.ingredients.planners.policy_iteration import ExtendedPolicyIteration, by_gain_then_bias, iterate
from jaxregret.ingredients.regions.region import Region
from jaxregret.sensitivity.problem import is_valid


def optimistic_gain(rewards: ArrayLike, region: Region, *, mask: ArrayLike | None = None, start: int = 0) -> jax.Array:
    """[] the highest gain of any MDP with the given rewards and with transitions in the region; NaN if none is found.

    Derivatives in the rewards and in the region's centres and radii are taken at the solution, and are exact up to
    the third order. They need positive radii, since at radius 0 the best row is degenerate.

    Args:
        rewards: [S, A] mean rewards, in any units.
        region: such as `ingredients.L1Ball(Rows(mdp.successors, mdp.probabilities), radii)`, with [S, A] radii.
        mask: [S, A] which actions exist. By default all do.
        start: the state from which the gain counts. It matters only if the region leaves some state out of reach.

    >>> import jaxregret as rg
    >>> import numpy as np
    >>> mdp = rg.envs.gadget(0.25, 0.25)
    >>> ball = rg.ingredients.L1Ball(rg.ingredients.Rows(mdp.successors, mdp.probabilities), np.full((2, 2), 0.2))
    >>> print(f"{rg.sensitivity.optimistic_gain(mdp.mean_rewards, ball):.3f}")  # enter state 1 at 0.6, leave at 0.15
    0.800
    """
    if not isinstance(region, Region):
        raise TypeError(f"expected a region, such as ingredients.L1Ball(center, radius), got {region!r}")
    rewards = jnp.asarray(rewards, float)
    mask = jnp.ones(rewards.shape, bool) if mask is None else jnp.asarray(mask, bool)
    if rewards.ndim != 2 or mask.shape != rewards.shape:
        raise ValueError(
            f"rewards and mask must have one shape [states, actions], got {rewards.shape} and {mask.shape}"
        )
    if any(jnp.shape(leaf)[:2] != rewards.shape for leaf in jax.tree.leaves(region)):
        raise ValueError(f"each array of the region must start with the axes {rewards.shape} of the rewards")
    radii = getattr(region, "radius", 0)
    if not is_traced(radii) and np.min(radii) < 0:
        raise ValueError(f"the radii must be at least 0, got {np.min(radii):g}")
    if count("start", start, minimum=0) >= len(rewards):
        raise ValueError(f"start state {start} does not exist: the states are 0 to {len(rewards) - 1}")
    return _optimistic_gains(rewards, region, mask)[int(start)]


@kept
def _optimistic_gains(rewards: jax.Array, region: Region, mask: jax.Array) -> jax.Array:
    low = lax.stop_gradient(jnp.where(mask, rewards, jnp.inf).min())
    rewards = jnp.where(mask, rewards - low, 0)
    span = lax.stop_gradient(jnp.where(rewards.max() > 0, rewards.max(), 1))
    rewards /= span

    fixed_rewards, fixed_region = lax.stop_gradient((rewards, region))
    guess = mask.argmax(-1), fixed_rewards.max(-1)
    last = iterate(fixed_rewards, fixed_region, mask, *guess, ExtendedPolicyIteration.max_rounds)
    policy, gains, bias, solved = last.choice.actions, last.gains, last.bias, last.is_optimal
    values, earned = by_gain_then_bias(gains, bias), pick(rewards, policy)

    # Policy iteration is Newton's method. From the solution, one round gives exact first derivatives, and two rounds
    # give exact derivatives up to the third.
    first = Chain.of(pick(region.maximizer(values), policy))
    values = snap(first.bias(earned, first.average(earned)), True, values)
    second = Chain.of(pick(region.maximizer(values), policy))
    nan_if_invalid = jnp.where(solved & is_valid((rewards, region)), 1, jnp.nan)
    return nan_if_invalid * (low + span * snap(second.average(earned), True, gains))
