"""Writes the routines behind `jnp.linalg.solve`, `inv`, `det` and `cholesky` in JAX, as a kernel cannot call LAPACK."""

import functools
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.compiler.program import UnsupportedError

OPTIONS = ("diag", "side", "trans_x", "uplo")  # each is one letter, as in LAPACK


def replacement(target: str, options: dict[str, str]) -> Callable[..., Any]:
    """A function that does what a custom call does, for any batch of matrices."""
    routines: dict[str, Callable[..., Any]] = {"getrf": _lu, "potrf": _cholesky, "trsm": _triangular_solve}
    match = re.fullmatch(rf"lapack_[sd]({'|'.join(routines)})_ffi", target)
    if not match:
        raise UnsupportedError(f"it cannot translate the call of {target}")

    def batched(*matrices: jax.Array) -> Any:
        routine = functools.partial(routines[match[1]], **options)
        for _ in matrices[0].shape[:-2]:
            routine = functools.partial(lambda inner, *each: lax.map(lambda one: inner(*one), each), routine)
        return routine(*matrices)

    return batched


def _lu(matrix: jax.Array) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Eliminate with partial pivoting. Return L and U in one matrix, the swaps counted from 1, and the status 0."""
    rows, columns = jnp.indices(matrix.shape, jnp.int32)

    def eliminate(matrix: jax.Array, step: jax.Array) -> tuple[jax.Array, jax.Array]:
        pivot = jnp.where(rows[:, 0] >= step, abs(matrix[:, step]), -1).argmax().astype(jnp.int32)
        matrix = matrix.at[step].set(matrix[pivot]).at[pivot].set(matrix[step])
        factors = matrix[:, step, None] / jnp.where(matrix[step, step] == 0, 1, matrix[step, step])
        below = jnp.where(columns == step, factors, matrix - factors * matrix[None, step])
        return jnp.where((rows > step) & (columns >= step), below, matrix), pivot + 1

    factored, swaps = lax.scan(eliminate, matrix, jnp.arange(min(matrix.shape), dtype=jnp.int32))
    return factored, swaps, jnp.int32(0)


def _cholesky(matrix: jax.Array, *, uplo: str) -> tuple[jax.Array, jax.Array]:
    """Return the Cholesky factor in the triangle `uplo`, and a status: 1 unless the matrix is positive definite."""
    rows, columns = jnp.indices(matrix.shape, jnp.int32)

    def eliminate(step: jax.Array, matrix: jax.Array) -> jax.Array:
        column = matrix[:, step] / jnp.sqrt(matrix[step, step])
        right = jnp.where(columns == step, column[:, None], matrix - column[:, None] * column[None])
        return jnp.where((rows >= columns) & (columns >= step), right, matrix)

    factor = lax.fori_loop(0, len(matrix), eliminate, matrix if uplo == "L" else matrix.T)
    return factor if uplo == "L" else factor.T, (~(factor.diagonal() > 0).all()).astype(jnp.int32)


def _triangular_solve(a: jax.Array, b: jax.Array, *, diag: str, side: str, trans_x: str, uplo: str) -> jax.Array:
    """The x with a·x = b, or x·a = b if `side` is R, by substitution."""
    is_transposed = (trans_x != "N") != (side == "R")
    a, b = a.T if is_transposed else a, b.T if side == "R" else b
    is_lower, order = (uplo == "L") != is_transposed, jnp.arange(len(a))

    def substitute(x: jax.Array, row: jax.Array) -> tuple[jax.Array, None]:
        solved = x[row] if diag == "U" else x[row] / a[row, row]
        is_pending = order > row if is_lower else order < row
        return jnp.where(is_pending[:, None], x - a[:, row, None] * solved[None], x).at[row].set(solved), None

    x, _ = lax.scan(substitute, b, order, reverse=not is_lower)
    return x.T if side == "R" else x
