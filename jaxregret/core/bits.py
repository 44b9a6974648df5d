"""Random bits as a function of a key and a counter, and exact draws from them.

The hash is Threefry-2x32 with 20 rounds (Salmon, Moraes, Dror and Shaw, SC 2011), the one behind JAX's keys.
On a CPU JAX compiles it as a loop over rounds; written out, it fuses into one vectorised kernel.
"""

import functools
import math
from collections.abc import Callable

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxregret.core.tables import NARROW, read

# Probabilities are multiples of 1 / TOTAL. It is one less than 2**32, so that a probability of 1 fits in 32 bits.
TOTAL = np.uint32(2**32 - 1)

_ROTATIONS = 13, 15, 26, 6, 17, 29, 16, 24
_PARITY = np.uint32(0x1BD11BDA)


@functools.partial(jax.jit, static_argnames="rounds")
def threefry(key: jax.Array, high: ArrayLike, low: ArrayLike, rounds: int = 20) -> tuple[jax.Array, jax.Array]:
    """Two random 32-bit words for each counter (high, low). The key is two such words too, as `as_words` gives it."""
    schedule = key[0], key[1], key[0] ^ key[1] ^ _PARITY
    left, right = jnp.asarray(high, jnp.uint32) + key[0], jnp.asarray(low, jnp.uint32) + key[1]
    for done in range(1, rounds + 1):
        rotation, group = _ROTATIONS[(done - 1) % 8], done // 4
        left += right
        right = ((right << rotation) | (right >> (32 - rotation))) ^ left
        if done % 4 == 0:
            left += schedule[group % 3]
            right += schedule[(group + 1) % 3] + group
    return left, right


def bits_at(key: jax.Array, counters: jax.Array) -> tuple[jax.Array, jax.Array]:
    """Two words for each counter of 32 or 64 bits. They equal the words of `jax.random.fold_in(key, counter)`."""
    high = counters >> 32 if counters.dtype.itemsize == 8 else np.uint32(0)
    return threefry(key, high, counters)


def streams(key: jax.Array, number: int) -> jax.Array:
    """[number, 2] the words of independent keys. `split` and `fold_in` never reach these counters."""
    return jnp.stack(threefry(key, TOTAL, np.arange(number, dtype=np.uint32)), axis=-1)


def as_key(words: jax.Array) -> jax.Array:
    return jax.random.wrap_key_data(words, impl="threefry2x32")


def as_words(key: jax.Array) -> jax.Array:
    """The two 32-bit words that each key consists of, for `jax.random.key` and `jax.random.PRNGKey` alike."""
    dtype = getattr(key, "dtype", None)
    if dtype is not None and (jax.dtypes.issubdtype(dtype, jax.dtypes.prng_key) or dtype == np.uint32):
        words = jnp.asarray(key) if dtype == np.uint32 else jax.random.key_data(key)
        if words.shape[-1:] == (2,):
            return words
    raise TypeError(f"expected a Threefry key such as jax.random.key(0), got {key!r}")


def to_unit(word: jax.Array) -> jax.Array:
    """A uniform number in [0, 1), on a grid of 2**-24."""
    return (word >> 8).astype(jnp.int32).astype(float) * 2.0**-24


def threshold(probability: ArrayLike) -> jax.Array:
    """The integer that a number from `as_uniform` falls below with the given probability."""
    scaled = jnp.round(jnp.asarray(probability) * 2.0**32)
    return jnp.where(scaled >= 2.0**32, TOTAL, scaled.astype(jnp.uint32))


def as_uniform(word: jax.Array) -> jax.Array:
    """A uniform integer below TOTAL, so that it is below a threshold with probability threshold / TOTAL."""
    return jnp.minimum(word, TOTAL - 1)


def cumulative_thresholds(probabilities: jax.Array) -> jax.Array:
    """Thresholds for `draw` along the last axis. The likeliest entry absorbs the rounding, so rare ones stay exact."""
    likeliest = jax.nn.one_hot(probabilities.argmax(-1), probabilities.shape[-1], dtype=bool)
    shares = jnp.where(likeliest, 0, threshold(probabilities))
    rest = TOTAL - shares.sum(-1, keepdims=True, dtype=jnp.uint32)
    return jnp.cumsum(jnp.where(likeliest, rest, shares), -1, dtype=jnp.uint32)


def draw(uniform: jax.Array, thresholds: jax.Array, *row: ArrayLike) -> jax.Array:
    """An index drawn from one row of cumulative thresholds, in O(log width) reads."""
    return search(uniform, thresholds.shape[-1], lambda index: read(thresholds, *row, index))


def search(uniform: jax.Array, width: int, threshold_at: Callable[[ArrayLike], jax.Array]) -> jax.Array:
    """Like `draw`, given a function that reads each of the thresholds."""
    index = jnp.zeros((), int)
    if width <= NARROW:
        return index + sum((uniform >= threshold_at(slot)).astype(int) for slot in range(width - 1))
    while width > 1:
        half = width // 2
        index += half * (uniform >= threshold_at(index + half - 1))
        width -= half
    return index


def quick_log(x: jax.Array) -> jax.Array:
    """The logarithm of a positive, finite number, with a relative error of at most 3e-7.

    In float32 it takes a third of the work of `jnp.log`. It has no special cases, so any other input gives a result
    without meaning. The result for 0 is finite, and below −87.
    """
    if x.dtype != jnp.float32:
        return jnp.log(jnp.maximum(x, jnp.finfo(x.dtype).tiny))
    word = lax.bitcast_convert_type(x, jnp.int32)
    exponent = (word - 0x3F3504F3) >> 23  # so that the mantissa lies between √½ and √2
    mantissa = lax.bitcast_convert_type(word - (exponent << 23), jnp.float32)
    ratio = (mantissa - 1) / (mantissa + 1)
    square = ratio * ratio
    return exponent.astype(x.dtype) * math.log(2) + ratio * (2 + square * (2 / 3 + square * (2 / 5 + square * 0.292)))
