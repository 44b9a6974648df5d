"""Running sums of floats whose rounding errors do not add up."""

import jax
import jax.numpy as jnp
from jax.typing import ArrayLike

from jaxregret.core.pytree import PyTree
from jaxregret.core.tables import read, write


class RunningSum(PyTree):
    """A table of sums, each kept as two floats: the rounded sum and its rounding error.

    A plain float32 sum ignores any term below 3e-8 times the sum. The two floats hold about twice as many digits.
    """

    total: jax.Array
    remainder: jax.Array

    @classmethod
    def full(cls, shape: tuple[int, ...], value: ArrayLike = 0) -> "RunningSum":
        return cls(jnp.full(shape, value, float), jnp.zeros(shape))

    def add(self, *index: ArrayLike, amount: jax.Array) -> "RunningSum":
        """Add to one entry or row, or with no index to the whole table."""
        before = read(self.total, *index)
        rounded = before + amount
        absorbed = rounded - before
        lost = (before - (rounded - absorbed)) + (amount - absorbed)  # Knuth's two-sum, which is exact
        remainder = read(self.remainder, *index) + lost
        after = rounded + remainder
        remainder -= after - rounded
        return RunningSum(write(self.total, *index, value=after), write(self.remainder, *index, value=remainder))
