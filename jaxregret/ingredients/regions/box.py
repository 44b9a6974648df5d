"""Boxes: an interval for each transition probability."""

from collections.abc import Callable

import jax
import jax.numpy as jnp

from jaxregret.core.tables import slot_sum, slots_first
from jaxregret.ingredients.regions.intervals import Intervals
from jaxregret.ingredients.regions.region import InBlocks, Region, slack
from jaxregret.ingredients.rows import Blocks, Rows


class Box(Region):
    """The distributions with each entry in an interval.

    Attributes:
        successors: [S, A, W] the listed states.
        lower, upper: [S, A, W] their intervals. Padding has the interval of an unlisted state.
        elsewhere: [S, A] each unlisted state has the interval [0, elsewhere].

    >>> import jaxregret as rg
    >>> import jax.numpy as jnp
    >>> successors, lower, upper = jnp.array([[[0, 1]]]), jnp.array([[[0.25, 0.5]]]), jnp.array([[[0.5, 1.0]]])
    >>> box = rg.ingredients.Box(successors, lower, upper, elsewhere=jnp.zeros((1, 1)))
    >>> box.maximize(jnp.array([0.0, 1.0])).item()  # state 0 keeps its lower end, and state 1 gets the rest
    0.75
    """

    successors: jax.Array
    lower: jax.Array
    upper: jax.Array
    elsewhere: jax.Array

    @classmethod
    def around(cls, center: Rows, radius: jax.Array) -> "Box":
        """The box with every entry within an [S, A] radius of the centre. A centre of zeros allows any distribution."""
        return cls._of_rows(lambda rows, each: cls.within(rows, each[..., None], each[..., None], each), center, radius)

    @staticmethod
    def _of_rows(make: Callable[..., "Box"], rows: Rows, *tables: jax.Array) -> "Box":
        """The box `make(rows, *tables)` for [S, A] tables. It keeps the fast layout of the rows for planning."""
        blocks = rows.blocks.map(make, *tables)
        box = blocks.parts[0].replace() if blocks.is_whole else make(rows, *tables)
        vars(box)["_cached_blocks"] = blocks  # not a field, so that `replace` cannot leave it stale
        return box

    @property
    def _blocks(self) -> Blocks:
        return vars(self).get("_cached_blocks", Blocks((self,)))

    @classmethod
    def within(cls, center: Rows, below: jax.Array, above: jax.Array, elsewhere: jax.Array) -> "Box":
        """The box in which each positive entry of the centre may fall by [S, A, W] `below` and rise by `above`.

        The other entries may rise by [S, A] `elsewhere`. A centre of all zeros allows any distribution.
        """
        successors, probabilities = center
        elsewhere = jnp.where((probabilities > 0).any(-1), jnp.minimum(elsewhere, 1), 1)
        upper = jnp.where(probabilities > 0, jnp.minimum(probabilities + above, 1), elsewhere[..., None])
        return cls(successors, jnp.maximum(probabilities - below, 0), upper, elsewhere)

    def maximize(self, values: jax.Array) -> jax.Array:
        return InBlocks(self._blocks.map(Box._intervals)).maximize(values)

    def _for_sweeps(self) -> Region:
        return InBlocks(self._blocks.map(Box._intervals)) if type(self).maximize is Box.maximize else self

    def _intervals(self) -> Intervals:
        tables = self.successors, self.lower, self.upper
        *pairs, slots = jnp.broadcast_shapes(*map(jnp.shape, jax.tree.leaves(tables)))
        successors, lower, upper = jax.tree.map(lambda x: slots_first(jnp.broadcast_to(x, (*pairs, slots))), tables)
        free = jnp.maximum(1 - slot_sum(lambda each: each, lower), 0).reshape(pairs)
        return Intervals(successors, lower, upper - lower, jnp.broadcast_to(self.elsewhere, pairs).ravel(), free)

    def contains(self, transitions: jax.Array) -> jax.Array:
        elsewhere = self.elsewhere[..., None]
        lower = Rows(self.successors, self.lower).dense()
        upper = elsewhere + Rows(self.successors, self.upper - elsewhere).dense()
        return ((lower - slack() <= transitions) & (transitions <= upper + slack())).all(-1)
