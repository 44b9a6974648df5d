"""Rewrites the operations and library calls that a kernel lacks as JAX functions of simpler operations."""

import math
import re
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax import export, lax

from jaxregret.compiler import lapack
from jaxregret.compiler.program import UnsupportedError


def of_call(target: str, options: dict[str, str]) -> Callable[..., Any]:
    """A function that does what a custom call does."""
    match = re.fullmatch(r"cpu_(\w+)_ffi", target)
    if not match or not hasattr(lax, match[1]):
        return lapack.replacement(target, options)

    # An exported program must also run on a jaxlib without the routine, so JAX writes out the algorithm there.
    def spelt_out(*arguments: jax.Array) -> jax.Array:
        types = [jax.ShapeDtypeStruct(argument.shape, argument.dtype) for argument in arguments]
        exported = export.export(jax.jit(getattr(lax, match[1])), platforms=["cpu"])(*types)
        if f"@{target}" in exported.mlir_module():
            raise UnsupportedError(f"it cannot translate the call of {target}")
        return exported.call(*arguments)

    return spelt_out


def _log2(x: jax.Array) -> jax.Array:
    """The logarithm to base 2. It is exact at powers of two, so that its floor and its ceiling count doublings."""
    mantissa, exponent = jnp.frexp(x)
    is_low = mantissa < math.sqrt(0.5)  # a mantissa around 1 cannot cancel the exponent
    return (exponent - is_low).astype(x.dtype) + lax.log(jnp.where(is_low, 2 * mantissa, mantissa)) * math.log2(math.e)


def _exp2(x: jax.Array) -> jax.Array:
    """2 to the power x. The result is exact if x is a whole number."""
    layout, integer = jnp.finfo(x.dtype), f"int{8 * x.dtype.itemsize}"

    def power_of_two(exponent: jax.Array) -> jax.Array:
        return lax.bitcast_convert_type((exponent.astype(integer) + layout.maxexp - 1) << layout.nmant, x.dtype)

    x = jnp.clip(x, layout.minexp - 2, layout.maxexp + 1)
    whole = jnp.round(x)
    half = jnp.floor(whole / 2)  # 2**whole may be out of range even if the result is not, so it is applied in halves
    return lax.exp((x - whole) * math.log(2)) * power_of_two(half) * power_of_two(whole - half)


def _reduce_precision(x: jax.Array, *, exponent_bits: int, mantissa_bits: int) -> jax.Array:
    """The nearest number of a narrower format, with ties to even and no denormal numbers."""
    layout, unsigned = jnp.finfo(x.dtype), jnp.dtype(f"uint{8 * x.dtype.itemsize}").type
    rounded = x
    if (dropped := layout.nmant - mantissa_bits) > 0:
        bits = lax.bitcast_convert_type(x, unsigned)
        bits += unsigned(2 ** (dropped - 1) - 1) + (bits >> dropped & 1)
        rounded = lax.bitcast_convert_type(bits >> dropped << dropped, x.dtype)
    if exponent_bits < layout.nexp:
        bias = 2 ** (exponent_bits - 1) - 1
        rounded *= jnp.where(abs(rounded) >= 2.0 ** (bias + 1), jnp.inf, abs(rounded) >= 2.0 ** (1 - bias))
    return jnp.where(jnp.isnan(x), x, rounded)


# The keys are StableHLO's names. Each function takes the operation's attributes as keywords.
OPERATIONS: dict[str, Callable[..., Any]] = {"exp2": _exp2, "log2": _log2, "reduce_precision": _reduce_precision}
