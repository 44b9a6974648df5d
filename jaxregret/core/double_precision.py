"""Computes with 64 bits for a user who works with 32, even inside a program that the user traces.

`jax.enable_x64` is not enough there. JAX traces some operations anew when it lowers, batches or differentiates the
user's program, by which time the setting is off again. So the function goes into a primitive whose rules turn it on.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any, ParamSpec

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax._src.core import trace_state_clean
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import ad, batching, mlir

from jaxregret.core.checks import is_traced
from jaxregret.core.pytree import Tree

Arguments = ParamSpec("Arguments")

_WIDER = {"float32": "float64", "int32": "int64"}
_NARROWER = {wide: narrow for narrow, wide in _WIDER.items()}


def remainder(numbers: Any) -> Any:
    """The error of rounding each number to float32, as an int32 count of units in the last place of a float64.

    A 32-bit program carries these along like any integers, and `restored` gives the numbers back to the last bit.
    """
    if is_traced(numbers):
        return np.zeros(numbers.shape, np.int32)
    exact = np.array(numbers, np.float64)
    with np.errstate(over="ignore"):
        rounded = exact.astype(np.float32).astype(np.float64)
    is_normal = np.isfinite(rounded) & (abs(rounded) >= np.finfo(np.float32).tiny)
    return np.where(is_normal, exact.view(np.int64) - rounded.view(np.int64), 0).astype(np.int32)


def restored(rounded: Any, remainders: Any) -> Any:
    """The float64 numbers, from their float32 values and their `remainder`s. Traced ones need `jax.enable_x64`."""
    if not is_traced(rounded, remainders):
        numbers = np.array(rounded, np.float64)
        return (numbers.view(np.int64) + np.where(numbers == 0, 0, remainders)).view(np.float64)
    wide = jnp.asarray(rounded, jnp.float64)
    fixed = lax.stop_gradient(wide)
    exact = lax.bitcast_convert_type(lax.bitcast_convert_type(fixed, jnp.int64) + remainders, jnp.float64)
    return wide + jnp.where(fixed == 0, 0, exact - fixed)


def widened(tree: Tree) -> Tree:
    """A pytree with 64-bit numbers. A part that keeps remainders, as an MDP does, restores its numbers by itself."""

    def wide(leaf: Any) -> Any:
        dtype = _WIDER.get(str(getattr(leaf, "dtype", "")))
        return leaf if dtype is None else (leaf if is_traced(leaf) else np.asarray(leaf)).astype(dtype)

    def restores(part: Any) -> bool:
        return hasattr(type(part), "_restored")

    return jax.tree.map(wide, jax.tree.map(lambda x: x._restored() if restores(x) else x, tree, is_leaf=restores))


def double_precision(function: Callable[Arguments, Tree]) -> Callable[Arguments, Tree]:
    """Make a function compute with 64 bits. Its results are rounded once, to the precision of its caller."""

    @functools.wraps(function)
    def wrapped(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Tree:
        def call() -> Tree:
            return function(*widened(arguments), **widened(keywords))

        if jax.enable_x64.value:
            return call()
        if is_traced(arguments, keywords) or not trace_state_clean():
            return _call_through_primitive(lambda: jax.tree.map(_narrowed, call()))
        with jax.enable_x64():
            results = jax.device_get(call())
        with np.errstate(over="ignore"):
            return jax.device_put(jax.tree.map(_narrowed, results))

    return wrapped


def call_in_double_precision(function: Callable[[], Tree]) -> Tree:
    """Call `function` under `jax.enable_x64`, for results that 32 bits may not hold.

    If the caller works with 32 bits, JAX would let 64-bit integers wrap. So concrete results are returned as NumPy
    arrays, and traced ones become float32.
    """
    if jax.enable_x64.value:
        return function()
    if not is_traced(results := _call_through_primitive(function)):
        return jax.device_get(results)
    return jax.tree.map(lambda leaf: leaf.astype(float) if leaf.dtype.itemsize == 8 else leaf, results)


def _narrowed(leaf: Any) -> Any:
    return leaf.astype(_NARROWER.get(str(leaf.dtype), leaf.dtype))


def _call_through_primitive(function: Callable[[], Tree]) -> Tree:
    """Call the function through the 64-bit primitive, whose operands are the tracers that the function closes over."""
    with jax.enable_x64():
        closed, shapes = jax.make_jaxpr(function, return_shape=True)()

        def of_tracers(*tracers: jax.Array) -> list[jax.Array]:
            given = iter(tracers)
            constants = [next(given) if is_traced(each) else each for each in closed.consts]
            return jaxpr_as_fun(ClosedJaxpr(closed.jaxpr, constants))()

        leaves = _bind(of_tracers, *filter(is_traced, closed.consts))
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves)


def _bind(function: Callable[..., Sequence[Any]], *operands: Any) -> list[jax.Array]:
    with jax.enable_x64():
        jaxpr = jax.make_jaxpr(function)(*operands)
    return _in_double_precision.bind(*operands, jaxpr=jaxpr)


def _call(*operands: Any, jaxpr: ClosedJaxpr) -> list[jax.Array]:
    with jax.enable_x64():
        return jaxpr_as_fun(jaxpr)(*operands)


def _lowered(*arguments: Any, jaxpr: ClosedJaxpr) -> Any:
    with jax.enable_x64():
        return mlir.lower_fun(_call)(*arguments, jaxpr=jaxpr)


def _batched(operands: Sequence[jax.Array], axes: Sequence[int | None], *, jaxpr: ClosedJaxpr) -> tuple[Any, list[int]]:
    results = _bind(jax.vmap(jaxpr_as_fun(jaxpr), tuple(axes)), *operands)
    return results, [0] * len(results)


def _partial_function(
    jaxpr: ClosedJaxpr, operands: Sequence[Any], inputs: list[int], outputs: list[int]
) -> Callable[..., Any]:
    """The jaxpr as a function from the chosen inputs to the chosen outputs. The other inputs stay fixed."""

    def function(*chosen: jax.Array) -> list[jax.Array]:
        given = dict(enumerate(operands)) | dict(zip(inputs, chosen, strict=True))
        results = jaxpr_as_fun(jaxpr)(*given.values())
        return [results[place] for place in outputs]

    return function


def _differentiated(operands: Sequence[Any], changes: Sequence[Any], *, jaxpr: ClosedJaxpr) -> tuple[list, list]:
    """The JVP rule. Tangents go through a second call of the primitive, linear in them, so no 64-bit number leaks."""
    inputs = [place for place, change in enumerate(changes) if not isinstance(change, ad.Zero)]
    outputs = [place for place, result in enumerate(jaxpr.out_avals) if result.dtype.kind == "f"]

    def pushed(*given: jax.Array) -> list[jax.Array]:
        at, along = given[: len(operands)], given[len(operands) :]
        return jax.jvp(_partial_function(jaxpr, at, inputs, outputs), tuple(at[place] for place in inputs), along)[1]

    moved = dict(zip(outputs, _bind(pushed, *operands, *(changes[place] for place in inputs)), strict=True))
    zeros = [ad.Zero(result.to_tangent_aval()) for result in jaxpr.out_avals]
    return _in_double_precision.bind(*operands, jaxpr=jaxpr), [moved.get(*each) for each in enumerate(zeros)]


def _transposed(cotangents: Sequence[Any], *operands: Any, jaxpr: ClosedJaxpr) -> list[Any]:
    inputs = [place for place, operand in enumerate(operands) if ad.is_undefined_primal(operand)]
    outputs = [place for place, cotangent in enumerate(cotangents) if not isinstance(cotangent, ad.Zero)]
    known = {place: operand for place, operand in enumerate(operands) if place not in inputs}

    def pulled(*given: jax.Array) -> Sequence[jax.Array]:
        fixed = iter(given)
        at = [next(fixed) if place in known else jnp.zeros(x.shape, x.dtype) for place, x in enumerate(jaxpr.in_avals)]
        return jax.vjp(_partial_function(jaxpr, at, inputs, outputs), *(at[place] for place in inputs))[1](list(fixed))

    found = dict(zip(inputs, _bind(pulled, *known.values(), *(cotangents[place] for place in outputs)), strict=True))
    return [found.get(place) for place in range(len(operands))]


_in_double_precision = Primitive("in_double_precision")
_in_double_precision.multiple_results = True
_in_double_precision.def_impl(_call)
_in_double_precision.def_abstract_eval(lambda *_, jaxpr: jaxpr.out_avals)
mlir.register_lowering(_in_double_precision, _lowered)
batching.primitive_batchers[_in_double_precision] = _batched
ad.primitive_jvps[_in_double_precision] = _differentiated
ad.primitive_transposes[_in_double_precision] = _transposed
