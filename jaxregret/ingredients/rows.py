"""Rows of transitions, and how their slots are laid out. No other file knows that there is more than one layout.

A row lists the successors of one pair, and a slot is one place in that list. All other code sees [S, A, W] tables,
padded to the widest row. Two kinds of MDP are too slow in that form:

- If a few rows are far wider than the rest, as Taxi's restarts are, a run stores only the slots that exist. Its tables
  are then one long row: the first few slots of every pair, followed by all the slots of each wide pair.
- A wide row is planned with a slot for every state, in order, so that one ranking of the values serves all of them.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.typing import ArrayLike

from jaxregret.core import bits
from jaxregret.core.checks import is_traced
from jaxregret.core.pytree import PyTree, static
from jaxregret.core.tables import NARROW, gather, native_row_sum, read, row_sum, write
from jaxregret.model.rows import densify

_FEWEST_SLOTS = 10_000  # a smaller MDP gains nothing from leaving out its padding


class WidePairs(PyTree):
    """The [K] positions of the wide pairs among all S·A, and the number of slots that every other pair needs."""

    pairs: Any
    narrow_width: int = static()

    @classmethod
    def of(cls, probabilities: jax.Array) -> "WidePairs | None":
        """Find the wide pairs of [..., S, A, W] rows. A batch shares one layout.

        Returns None if the rows are traced or small, or if leaving out their padding would not save three quarters of
        the slots.
        """
        *_, states, actions, slots = probabilities.shape
        if is_traced(probabilities) or slots <= NARROW or states * actions * slots < _FEWEST_SLOTS:
            return None
        is_used = np.asarray(probabilities).reshape(-1, states * actions, slots).max(0) > 0
        widths = slots - is_used[:, ::-1].argmax(-1)
        entries, width = min((w * widths.size + (widths > w).sum() * states, w) for w in np.unique(widths).tolist())
        return (
            None if 4 * entries > is_used.size or width == widths.max() else cls(np.flatnonzero(widths > width), width)
        )


class Layout(PyTree):
    """Where a run stores the slots of each pair. With no arguments, its tables are the padded ones.

    Attributes:
        wide_rows: [S, A] the place of each pair among the wide ones, or −1.
        slot_of: [..., S] for each wide row and each state, the index of that state's slot among the slots of all wide
            rows, or −1 if the row has none.
        width: W, if the stored tables are not padded to it.
    """

    wide: WidePairs | None = None
    wide_rows: Any = None
    slot_of: jax.Array | None = None
    width: int = static(default=0)

    @classmethod
    def of(cls, successors: jax.Array, is_possible: jax.Array, wide: WidePairs | None) -> "Layout":
        """The layout for the [S, A, W] slots of one MDP."""
        states, actions, width = successors.shape
        if wide is None and width <= max(NARROW, states // 4):
            return cls()
        layout = cls()
        if wide is not None:
            places = jnp.full(states * actions, -1).at[wide.pairs].set(jnp.arange(len(wide.pairs)))
            layout = cls(wide, places.reshape(states, actions), width=width)
        successors, is_possible = layout._of_wide_pairs(successors), layout._of_wide_pairs(is_possible)
        numbers = jnp.where(is_possible, jnp.arange(successors.size).reshape(successors.shape) + 1, 0)
        return layout.replace(slot_of=densify(successors, numbers, states) - 1)

    @property
    def is_padded(self) -> bool:
        return self.wide is None

    def stored(self, table: jax.Array) -> jax.Array:
        """Convert a padded [S, A, W, ...] table to the stored form."""
        if self.wide is None:
            return table
        parts = table[:, :, : self.wide.narrow_width], self._of_wide_pairs(table)
        return jnp.concatenate([part.reshape(1, 1, -1, *table.shape[3:]) for part in parts], 2)

    def padded(self, table: jax.Array) -> jax.Array:
        """Convert a stored table to the padded form, [S, A, W, ...]."""
        if self.wide is None:
            return table
        wide, narrow = self._parts(table)
        missing = [(0, many - few) for many, few in zip(wide.shape[2:], narrow.shape[2:], strict=True)]
        is_wide = jnp.expand_dims(self.wide_rows >= 0, range(2, wide.ndim))
        of_wide = gather(wide[:, 0], jnp.maximum(self.wide_rows, 0))
        return jnp.where(is_wide, of_wide, jnp.pad(narrow, [(0, 0), (0, 0), *missing]))

    def for_slots(self, table: jax.Array) -> jax.Array:
        """Spread an [S, A] table over the slots, so that it broadcasts with a stored table."""
        if self.wide is None:
            return table[..., None]
        of_wide = jnp.repeat(self._of_wide_pairs(table), self.width)
        return jnp.concatenate([jnp.repeat(table, self.wide.narrow_width), of_wide])[None, None]

    def row_sum(self, table: jax.Array) -> jax.Array:
        """[S, A] the sum over each pair's slots in a stored table."""
        return self.joined(*map(native_row_sum if table.dtype.kind == "f" else row_sum, self._parts(table)))

    def place(self, state: ArrayLike, action: ArrayLike, slot: ArrayLike) -> tuple[ArrayLike, ...]:
        """The index of a slot in a stored table."""
        if self.wide is None:
            return state, action, slot
        (_, actions), width, row = self.wide_rows.shape, self.wide.narrow_width, read(self.wide_rows, state, action)
        in_narrow = (state * actions + jnp.clip(action, 0, actions - 1)) * width
        return 0, 0, jnp.where(row >= 0, self.wide_rows.size * width + row * self.width, in_narrow) + slot

    def draw(self, uniform: jax.Array, thresholds: jax.Array, state: ArrayLike, action: ArrayLike) -> jax.Array:
        """Draw a slot of one pair, from a stored table of cumulative thresholds."""
        if self.wide is None:
            return bits.draw(uniform, thresholds, state, action)
        first = self.place(state, action, 0)[2]

        def among(width: int) -> Callable[[], jax.Array]:
            return lambda: bits.search(uniform, width, lambda slot: read(thresholds, 0, 0, first + slot))

        return lax.cond(read(self.wide_rows, state, action) >= 0, among(self.width), among(self.wide.narrow_width))

    def rows(self, successors: jax.Array, amounts: jax.Array) -> "Rows":
        """Make `Rows` from stored tables of the successors and of an amount for each."""

        def blocks() -> Blocks:
            parts = [Rows(*part) for part in zip(self._parts(successors), self._parts(amounts), strict=True)]
            by_state = gather(parts[0].probabilities.ravel(), jnp.maximum(self.slot_of, 0))  # type: ignore[arg-type]
            return Blocks((Rows(None, jnp.where(self.slot_of >= 0, by_state, 0)), *parts[1:]), self)  # type: ignore[arg-type, operator]

        padded = Rows(self.padded(successors), self.padded(amounts))
        return padded if self.slot_of is None else padded._with_blocks(blocks)

    def split(self, table: jax.Array) -> tuple[jax.Array, ...]:
        """Split an [S, A] table into one for each block: first for the wide pairs, and then for all pairs."""
        if self.wide is None:
            return (table,)
        table = jnp.broadcast_to(table, self.wide_rows.shape)
        return self._of_wide_pairs(table), table

    def joined(self, *tables: jax.Array) -> jax.Array:
        """Join the tables of the blocks into one [S, A] table. This undoes `split`."""
        if (wide := self.wide) is None:
            return tables[0]

        def put(row: jax.Array, table: jax.Array) -> jax.Array:  # a few writes cost less than a look-up for every pair
            return write(table, read(wide.pairs, row), value=read(tables[0], row, 0))

        return lax.fori_loop(0, len(wide.pairs), put, tables[1].ravel()).reshape(tables[1].shape)

    def _of_wide_pairs(self, table: jax.Array) -> jax.Array:
        return table if self.wide is None else gather(table.reshape(-1, *table.shape[2:]), self.wide.pairs)[:, None]

    def _parts(self, table: jax.Array) -> tuple[jax.Array, ...]:
        if self.wide is None:
            return (table,)
        shape, rest = (*self.wide_rows.shape, self.wide.narrow_width), table.shape[3:]
        narrow, wide = jnp.split(table[0, 0], [math.prod(shape)])
        return wide.reshape(-1, 1, self.width, *rest), narrow.reshape(*shape, *rest)


class Blocks(PyTree):
    """One object, such as a region, for each block of rows. A block is a group of rows that are stored alike.

    In a block of wide rows, `successors` is None, since slot w is state w.
    """

    parts: tuple[Any, ...]
    layout: Layout = Layout()

    @property
    def is_whole(self) -> bool:
        """Whether there is only one block, which holds the padded rows as they are."""
        return self.layout.slot_of is None

    def map(self, function: Callable[..., Any], *others: Any) -> "Blocks":
        """Call `function(part, *others)` for each block. The others are [S, A] tables, `Rows` or `Blocks`."""

        def split(other: Any) -> tuple[Any, ...]:
            if isinstance(other, Rows):
                return (other,) if self.is_whole else other.blocks.parts
            return other.parts if isinstance(other, Blocks) else self.layout.split(other)

        return self.replace(parts=tuple(map(function, self.parts, *map(split, others))))

    def joined(self) -> jax.Array:
        """Join the parts, which must be arrays, into one [S, A] table."""
        return self.layout.joined(*self.parts)


class _Lists(NamedTuple):
    successors: jax.Array
    probabilities: jax.Array


class Rows(_Lists):
    """Transition probabilities as two [S, A, W] tables: `successors` and `probabilities`. Padding has probability 0.

    The rows of `experience.empirical` also carry a faster layout if there is one, so a region around them is as fast
    as the built-in ones. Rows that you build yourself stay in the padded form.

    >>> import jaxregret as rg
    >>> river = rg.envs.riverswim(6)
    >>> rows = rg.ingredients.Rows(river.successors, river.probabilities)
    >>> print(rows.successors[2, 1], rows.probabilities[2, 1])  # where swimming right from state 2 leads
    [1 2 3] [0.05 0.6  0.35]
    """

    @property
    def blocks(self) -> Blocks:
        """The same rows in the form that is quickest to plan with."""
        return vars(self).get("_blocks", lambda: Blocks((self,)))()

    def _with_blocks(self, blocks: Callable[[], Blocks]) -> "Rows":
        vars(self)["_blocks"] = blocks  # not a field, so that rows which are made from these cannot get stale blocks
        return self

    def divided_by(self, totals: jax.Array) -> "Rows":
        """The same rows, each divided by its entry in an [S, A] table."""

        def divided(rows: Rows, totals: jax.Array) -> Rows:
            return Rows(rows.successors, rows.probabilities / totals[..., None])

        return divided(self, totals)._with_blocks(lambda: self.blocks.map(divided, totals))

    def dense(self) -> jax.Array:
        """[S, A, S] the probability of each next state."""
        (successors, probabilities), (first, *others) = self, self.blocks.parts
        if first.successors is None and not others:
            return first.probabilities
        if successors.shape[-1] > NARROW:
            return densify(successors, probabilities, len(successors))
        # Without a scatter, this can stay inside a native kernel.
        is_slot = successors[:, :, None] == jnp.arange(len(successors))[None, None, :, None]
        return row_sum(jnp.where(is_slot, probabilities[:, :, None], 0))
