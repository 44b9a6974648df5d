"""Ranks the states by value, and gives probability to the best of them first.

A state's *drop* is how far its value lies below the highest value.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.tables import gather, read, slot_sum, write

_RANK_BY_COMPARISON = 512  # up to this many states, comparing all pairs beats a sort and fits in a native kernel


def ranked(drops: jax.Array) -> tuple[jax.Array, jax.Array]:
    """[S] the rank of each entry, from 0 for the smallest, and [S] the entries in that order."""
    index = jnp.arange(len(drops))
    if len(drops) > _RANK_BY_COMPARISON:
        order = jnp.argsort(drops)
        return jnp.zeros_like(order).at[order].set(index, unique_indices=True), drops[order]
    # All pairs are compared in a loop, which on a CPU is four times as fast as summing an [S, S] table of comparisons.
    # The loop also makes XLA store the drops. If XLA computed them afresh on each side of a comparison, they could
    # round differently, and the ranks of near ties would not be a permutation.

    def count(other: jax.Array, ranks: jax.Array) -> jax.Array:
        return ranks + jnp.where(other < index, read(drops, other) <= drops, read(drops, other) < drops)

    def place(entry: jax.Array, levels: jax.Array) -> jax.Array:
        return write(levels, read(ranks, entry), value=read(drops, entry))

    ranks = lax.fori_loop(0, len(drops), count, jnp.zeros_like(index))
    return ranks, lax.fori_loop(0, len(drops), place, drops)


class _Filling(NamedTuple):
    rank: jax.Array
    left: jax.Array
    drop: jax.Array


class Ranking(NamedTuple):
    """The states from best to worst, and where the W slots of each of P rows stand among them.

    Attributes:
        levels: [S] the drops in increasing order.
        totals: [S] the sum of the levels before each.
        slot_ranks, slot_drops: [W, P] the rank and the drop of each slot's state.
        order: [S] the states by rank, if slot w of every row is state w. The two tables above are then [S, 1].
    """

    levels: jax.Array
    totals: jax.Array
    slot_ranks: jax.Array
    slot_drops: jax.Array
    order: jax.Array | None = None

    @classmethod
    def of(cls, drops: jax.Array, successors: jax.Array | None) -> "Ranking":
        ranks, levels = ranked(drops)
        totals = lax.scan(lambda total, level: (total + level, total), jnp.zeros_like(levels[0]), levels)[1]
        if successors is None:
            order = lax.fori_loop(0, len(drops), lambda s, order: write(order, read(ranks, s), value=s), ranks)
            return cls(levels, totals, ranks[:, None], drops[:, None], order)
        return cls(levels, totals, gather(ranks, successors), gather(drops, successors))

    def least_drop(
        self, mass: jax.Array, base: jax.Array, extra: jax.Array, first: jax.Array | int, last: jax.Array | int
    ) -> jax.Array:
        """[P] the least total drop at which `mass` can be placed. Mass that finds no room goes to the worst state.

        The optimum fills the states in order of increasing drop, up to some level λ. By duality its value is
        λ·mass − Σ capacity(s)·max(0, λ − drop(s)), and a bisection over ranks finds λ in O(W log S) for each row.

        Args:
            mass: [P] the amount to place.
            base: [P] the capacity of each state whose rank is in [first, last).
            extra: [W, P] what each slot adds to the capacity of its state, or takes from it.
            first, last: [P] or [] ranks.
        """
        if self.order is not None:
            return self._filled_in_order(self.order, mass, base, extra, first, last)

        def room(rank: jax.Array) -> jax.Array:
            ahead = slot_sum(lambda ranks, extra: jnp.where(ranks < rank, extra, 0), self.slot_ranks, extra)
            return base * (jnp.clip(rank, first, last) - first) + ahead

        # The room often equals the mass but for rounding. Either level is then right, but XLA may repeat the
        # comparison for each use of it, rounded another way, and a mix of two levels is wrong. So we aim lower.
        aim = mass - 16 * jnp.finfo(mass.dtype).eps
        filled = last_true(lambda rank: room(rank) < aim, jnp.zeros(mass.shape, int), len(self.levels) - 1)
        level, end = gather(self.levels, filled), jnp.minimum(filled, last)
        start = jnp.minimum(first, end)
        depth = (end - start) * level - (gather(self.totals, end) - gather(self.totals, start))
        in_slots = slot_sum(lambda extra, drops: extra * jnp.maximum(level - drops, 0), extra, self.slot_drops)
        return level * mass - base * depth - in_slots

    def _filled_in_order(
        self, order: jax.Array, mass: jax.Array, base: jax.Array, extra: jax.Array, first: Any, last: Any
    ) -> jax.Array:
        """`least_drop` for rows with a slot for every state. One pass from the best state fills them all."""

        def fill(so_far: _Filling) -> _Filling:
            rank, left, drop = so_far
            capacity = jnp.where((first <= rank) & (rank < last), base, 0) + read(extra, read(order, rank))
            taken = jnp.minimum(left, capacity)
            return _Filling(rank + 1, left - taken, drop + taken * read(self.levels, rank))

        start = _Filling(jnp.zeros((), int), mass, jnp.zeros_like(mass))
        end = lax.while_loop(lambda so_far: (so_far.rank < len(order)) & (so_far.left > 0).any(), fill, start)
        return end.drop + end.left * self.levels[-1]


def last_true(holds: Callable[[jax.Array], jax.Array], start: jax.Array, limit: int) -> jax.Array:
    """Find by bisection the largest integers from `start` to `limit` that pass a test, or `start` if none does.

    The test must hold up to some integer, and fail beyond it.
    """
    halvings = limit.bit_length()

    def refine(halving: jax.Array, found: jax.Array) -> jax.Array:
        trial = jnp.minimum(found + (1 << (halvings - 1 - halving)), limit)
        return jnp.where(holds(trial), trial, found)

    return lax.fori_loop(0, halvings, refine, start)
