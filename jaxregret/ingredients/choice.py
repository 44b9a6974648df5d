"""Random choices that are cheap enough for every step. Each uses a key's bits directly, so never reuse the key."""

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core import bits
from jaxregret.core.tables import read

_FEW_ACTIONS, _UNROLLED = 4, 16


def choose(key: jax.Array, weights: jax.Array) -> jax.Array:
    """[] an index drawn in proportion to [A] weights, which may be booleans. A weight of 0 is never drawn."""
    return _draw(bits.as_words(key)[0], weights)


def choose_best(key: jax.Array, scores: jax.Array, mask: jax.Array, tolerance: jax.Array | float = 0.0) -> jax.Array:
    """The unmasked index of the highest score along the last axis of [A] or [S, A] scores, with ties at random.

    Scores within `tolerance` of the best are ties. If a score is NaN the result is A, which the engine reports.

    >>> import jaxregret as rg
    >>> import jax
    >>> scores, mask = jax.numpy.array([0.2, 0.9, 0.5]), jax.numpy.array([True, False, True])
    >>> int(rg.ingredients.choose_best(jax.random.key(0), scores, mask))  # the highest score is masked
    2
    """
    scores = jnp.where(mask, scores, -jnp.inf)

    def among_ties() -> jax.Array:
        best, words = mask & (scores >= scores.max(-1, keepdims=True) - tolerance), bits.as_words(key)
        word = words[0] if scores.ndim == 1 else bits.bits_at(words, jnp.arange(len(scores)))[0]
        return _draw(word, best & ~jnp.isnan(scores).any(-1, keepdims=True))

    if scores.ndim > 1 or len(scores) <= _FEW_ACTIONS:
        return among_ties()
    # The next step waits for this choice, so the usual case, with no tie and no NaN, skips the random draw.
    scores = lax.optimization_barrier(scores)
    leader, top = (jnp.argmax(scores), scores.max()) if len(scores) > _UNROLLED else _argmax_and_max(scores)
    return lax.cond((scores < top - tolerance).sum() == len(scores) - 1, lambda: leader, among_ties)


def _argmax_and_max(scores: jax.Array) -> tuple[jax.Array, jax.Array]:
    leader, top = jnp.zeros((), int), scores[0]
    for index in range(1, len(scores)):
        leader, top = jnp.where(scores[index] > top, index, leader), jnp.where(scores[index] > top, scores[index], top)
    return leader, top


def _draw(word: jax.Array, weights: jax.Array) -> jax.Array:
    if weights.shape[-1] <= _UNROLLED:
        totals = [weights[..., 0].astype(float)]
        for index in range(1, weights.shape[-1]):
            totals.append(totals[-1] + weights[..., index])
        point = bits.to_unit(word) * totals[-1]
        return jnp.asarray(sum((~(point < total)).astype(int) for total in totals))
    cumulative = jnp.cumsum(weights.astype(float), -1)
    # Rounding can make a long cumulative sum non-monotone, so look for the first positive weight past the point.
    past = (weights > 0) & (bits.to_unit(word)[..., None] * cumulative[..., -1:] < cumulative)
    last = weights.shape[-1] - 1 - (weights > 0)[..., ::-1].argmax(-1)
    return jnp.where(past.any(-1), past.argmax(-1), jnp.where(cumulative[..., -1] > 0, last, weights.shape[-1]))


def follow(policy: jax.Array, state: jax.Array, key: jax.Array) -> jax.Array:
    """[] the action of a policy given as [S] actions or as [S, A] weights."""
    return read(policy, state) if policy.ndim == 1 else choose(key, read(policy, state))
