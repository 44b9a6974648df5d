"""Computes how each action changes a chain's gain and bias, accurately even if the values dwarf the change.

In a set of states that takes very long to leave, all biases may be so large that a float cannot tell them apart. But
actions are compared by those very differences. So we compute the differences directly, by undoing the elimination of
`chain.py`.
"""

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import read
from jaxregret.exact.chain import Chain
from jaxregret.exact.iteration import rounding
from jaxregret.model.mdp import MDP


def drifts(
    mdp: MDP, chain: Chain, rewards: jax.Array, gains: jax.Array, bias: jax.Array, bias_size: jax.Array
) -> tuple[jax.Array, jax.Array]:
    """The [2, S, A] expected changes of the gain and of the bias in one step, and their [2, S, A] rounding errors."""
    tables = differences(chain, rewards, gains, bias, bias_size)
    of_slots = tables[:, :, mdp.successors, jnp.arange(mdp.num_states)[:, None, None]]
    changes, sizes = (mdp.probabilities[None, None] * of_slots).sum(-1)
    return changes, rounding(sizes)


def size_of_bias(chain: Chain, gains: jax.Array, bias: jax.Array) -> jax.Array:
    """[S] the size of the terms that went into each bias, which sets its rounding error.

    `Chain.bias` sums from the roots and then shifts, so even a bias of 0 has the rounding error of the shift.
    """
    return abs(bias) + jnp.where(chain.roots, abs(bias), 0).max() + abs(gains)


def differences(chain: Chain, rewards: jax.Array, gains: jax.Array, bias: jax.Array, bias_size: jax.Array) -> jax.Array:
    """The gain and the bias of the row's state less those of the column's, as a [2, 2, S, S] table.

    Its first axis holds the differences and then the sizes of their terms. Its second holds the gain and then the bias.

    The [S] rewards, gains and bias are the chain's, and `bias_size` is the size of the terms in each bias.
    """
    values, sizes = jnp.stack([gains, bias]), jnp.stack([abs(gains), bias_size])
    changes = values[:, :, None] - values[:, None]
    # Two equal gains come from one class, so their difference is exact. Two biases may be equal only by rounding.
    is_exact = jnp.stack([changes[0] == 0, jnp.eye(len(gains), dtype=bool)])
    subtracted = jnp.stack([changes, jnp.where(is_exact, 0, sizes[:, :, None] + sizes[:, None])])
    # Subtraction is enough if there is one gain and a root is never far away. It saves O(S³).
    is_enough = (changes[0] == 0).all() & (chain.visits.sum(-1).max() <= max(100, 4 * len(gains)))
    return _undo_elimination(subtracted, chain, rewards, gains, wanted=~is_enough)


def _undo_elimination(
    tables: jax.Array, chain: Chain, rewards: jax.Array, gains: jax.Array, *, wanted: jax.Array
) -> jax.Array:
    """Compute the tables of `differences` anew, starting from their entries between roots.

    A state's value is what is earned until the chain reaches a state that was eliminated later, or a root, plus the
    value there. That state is nearly always a close one, so a large difference to a far one has a small weight.
    """
    states = jnp.arange(len(rewards))

    def restore(rank: jax.Array, tables: jax.Array) -> jax.Array:
        state, outlasts = (chain.ranks == rank).argmax(), chain.ranks < rank
        passage = read(chain.passages, state)
        earned = jnp.where(outlasts, 0, passage * (rewards - gains)).sum()
        own = jnp.array([[0, earned], [0, abs(earned) + abs(read(gains, state))]])
        row = own[..., None] + (jnp.where(outlasts, passage, 0)[None, None, :, None] * tables).sum(-2)
        row = jnp.where((states == state)[None, None], 0, row)
        tables = lax.dynamic_update_index_in_dim(tables, row, state, 2)
        return lax.dynamic_update_index_in_dim(tables, row * jnp.array([-1, 1])[:, None, None], state, 3)

    return lax.fori_loop(jnp.where(wanted, chain.roots.sum(), len(states)) + 1, len(states) + 1, restore, tables)
