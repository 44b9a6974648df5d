"""Array access in the forms that XLA turns into single loads and stores."""

import functools
import operator
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.typing import ArrayLike

NARROW = 8  # up to this many slots, a row is handled by unrolled code
LIBRARY_REDUCTION = 4096  # from this many floats on, XLA hands a reduction to a library that no native kernel can call


def _start_indices(table: jax.Array, index: tuple[ArrayLike, ...]) -> list[jax.Array]:
    # XLA clamps every index into its table; an unsigned one needs clamping on one side only.
    return [jnp.asarray(part).astype(jnp.uint32) for part in (*index, *[0] * (table.ndim - len(index)))]


def read(table: jax.Array, *index: ArrayLike) -> jax.Array:
    """`table[index]` for scalar indices that are not negative."""
    shape = table.shape[len(index) :]
    return lax.dynamic_slice(table, _start_indices(table, index), (1,) * len(index) + shape).reshape(shape)


def write(table: jax.Array, *index: ArrayLike, value: ArrayLike) -> jax.Array:
    """`table.at[index].set(value)` for scalar indices that are not negative."""
    update = jnp.asarray(value, table.dtype).reshape((1,) * len(index) + table.shape[len(index) :])
    return lax.dynamic_update_slice(table, update, _start_indices(table, index))


def add_at(table: jax.Array, *index: ArrayLike, by: ArrayLike) -> jax.Array:
    """`table.at[index].add(by)` for scalar indices that are not negative."""
    return write(table, *index, value=read(table, *index) + by)


def gather(values: jax.Array, indices: jax.Array) -> jax.Array:
    """`values[indices]` for a vector and indices known to be in range."""
    return values.at[indices].get(mode="promise_in_bounds", wrap_negative_indices=False)


def pick(table: jax.Array, columns: jax.Array) -> jax.Array:
    """`table[s, columns[s]]` for every row s."""
    rows, width = table.shape[:2]
    return gather(table.reshape(rows * width, *table.shape[2:]), jnp.arange(rows) * width + columns)


def copy_rows(chosen: jax.Array, new: Any, old: Any) -> Any:
    """A pytree of tables with the chosen rows from `new`, and the others from `old`."""
    return jax.tree.map(lambda a, b: jnp.where(jnp.expand_dims(chosen, range(chosen.ndim, a.ndim)), a, b), new, old)


def row_sum(rows: jax.Array) -> jax.Array:
    """The sum over the last axis. Narrow rows are added left to right, which XLA fuses with the surrounding code."""
    if rows.shape[-1] > NARROW:
        return rows.sum(-1)
    return functools.reduce(operator.add, (rows[..., slot] for slot in range(rows.shape[-1])))


def native_row_sum(rows: jax.Array) -> jax.Array:
    """`row_sum` of [S, A, W] floats. For a large table it is slower, but can be part of a native kernel."""
    if rows.shape[-1] <= NARROW or rows.size < LIBRARY_REDUCTION:
        return row_sum(rows)
    return slot_sum(lambda slot: slot, slots_first(rows)).reshape(rows.shape[:-1])


def slots_first(rows: jax.Array) -> jax.Array:
    """Rearrange [S, A, W] as [W, S·A]. A CPU adds a slot to all rows ten times as fast as it sums each row."""
    return rows.reshape(-1, rows.shape[-1]).T


def slot_sum(term: Callable[..., jax.Array], *tables: jax.Array) -> jax.Array:
    """The sum of `term(*slots)` over the slots, for tables whose first axis goes over the slots."""
    if len(tables[0]) <= NARROW:
        return functools.reduce(operator.add, (term(*slots) for slots in zip(*tables, strict=True)))
    zero = jnp.zeros_like(term(*(table[0] for table in tables)))
    return lax.scan(lambda total, slots: (total + term(*slots), None), zero, tables)[0]
