"""Goes through all deterministic policies of an MDP, unless there are more than a limit."""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax

from jaxregret.core.checks import count, is_traced
from jaxregret.core.programs import kept

MAX_POLICIES = 4096
_LARGEST_LIMIT = 2**24  # float32 counts exactly up to here


def checked_limit(max_policies: int) -> int:
    limit = count("max_policies", max_policies, minimum=0)
    if limit >= _LARGEST_LIMIT:
        raise ValueError(f"max_policies must be below {_LARGEST_LIMIT:,}, got {limit:,}")
    return limit


def may_enumerate(mask: jax.Array, limit: int) -> bool:
    """Whether some MDP of a batch may have few enough policies to enumerate. If not, no enumeration is compiled."""
    with np.errstate(over="ignore"):  # a count that overflows to inf is above any limit
        return limit > 0 and (is_traced(mask) or bool(np.any(_number_of_policies(np.asarray(mask)) <= limit)))


@kept
def is_enumerable(mask: jax.Array, limit: int) -> jax.Array:
    """Whether a [..., S, A] mask allows at most `limit` deterministic policies."""
    return _number_of_policies(mask) <= limit


def policy_at(mask: jax.Array, index: jax.Array) -> jax.Array:
    """[S] the deterministic policy with this index. Each digit of the index picks one of a state's actions."""
    choices = mask.sum(-1)
    places = jnp.minimum(jnp.cumprod(jnp.append(1, choices[:-1]).astype(float)), _LARGEST_LIMIT).astype(int)
    return (mask.cumsum(-1) > (index // places % choices)[:, None]).argmax(-1)


class _Once(NamedTuple):
    is_wanted: jax.Array
    value: jax.Array


def each_policy(
    function: Callable[[jax.Array], jax.Array], mask: jax.Array, limit: int, *, wanted: jax.Array, fill: float
) -> jax.Array:
    """Apply a function that returns a number to each policy, in the order of `policy_at`.

    The result is padded with `fill`. If there are more policies than the limit, or `wanted` is false, it is all
    padding.
    """
    states, actions = mask.shape
    total = jnp.where(wanted & is_enumerable(mask, limit), _number_of_policies(mask), 0)

    def visit(index: jax.Array) -> jax.Array:
        def compute(_: _Once) -> _Once:
            return _Once(jnp.array(False), function(policy_at(mask, index)))

        # A loop of one round at most: unlike a cond, it is skipped under vmap when no MDP of the batch needs it.
        return lax.while_loop(lambda once: once.is_wanted, compute, _Once(index < total, jnp.array(fill, float))).value

    return lax.map(visit, jnp.arange(max(1, min(limit, actions**states))))


def _number_of_policies(mask: Any) -> Any:
    return mask.sum(-1).astype(float).prod(-1)
