"""64-bit arithmetic inside a program that a user traces with 32 bits.

`jax.enable_x64` is not enough there. JAX traces some operations anew when it lowers or batches the user's program,
by which time the setting is off again. So the function goes into a primitive whose rules turn it back on.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import jax
from jax.extend.core import ClosedJaxpr, Primitive, jaxpr_as_fun
from jax.interpreters import batching, mlir

from jaxregret.core.checks import is_traced
from jaxregret.core.pytree import Tree


def call_in_double_precision(function: Callable[[], Tree]) -> Tree:
    """`function()` under `jax.enable_x64`.

    Outside that, JAX would let 64-bit integers wrap. So concrete results are NumPy's, and traced ones become float32.
    """
    if jax.enable_x64.value:
        return function()
    with jax.enable_x64():
        closed, shapes = jax.make_jaxpr(function, return_shape=True)()
        jaxpr, constants = closed.jaxpr, [None if is_traced(each) else each for each in closed.consts]

        def of_tracers(*tracers: jax.Array) -> list[jax.Array]:
            given = iter(tracers)
            return jaxpr_as_fun(ClosedJaxpr(jaxpr, [next(given) if each is None else each for each in constants]))()

        leaves = _in_double_precision.bind(*filter(is_traced, closed.consts), function=of_tracers)
    if is_traced(leaves):
        leaves = [leaf.astype(float) if leaf.dtype.itemsize == 8 else leaf for leaf in leaves]
    return jax.tree.unflatten(jax.tree.structure(shapes), leaves if is_traced(leaves) else jax.device_get(leaves))


def _with_x64(rule: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(rule)
    def wrapped(*arguments: Any, **parameters: Any) -> Any:
        with jax.enable_x64():
            return rule(*arguments, **parameters)

    return wrapped


def _call(*operands: jax.Array, function: Callable) -> list[jax.Array]:
    return function(*operands)


def _shapes(*operands: Any, function: Callable) -> list[Any]:
    return jax.make_jaxpr(function)(*operands).out_avals


def _batched(operands: Sequence[jax.Array], axes: Sequence[int | None], *, function: Callable) -> tuple[Any, list[int]]:
    results = _in_double_precision.bind(*operands, function=jax.vmap(function, tuple(axes)))
    return results, [0] * len(results)


_in_double_precision = Primitive("in_double_precision")
_in_double_precision.multiple_results = True
_in_double_precision.def_impl(_with_x64(_call))
_in_double_precision.def_abstract_eval(_with_x64(_shapes))
mlir.register_lowering(_in_double_precision, _with_x64(mlir.lower_fun(_call)))
batching.primitive_batchers[_in_double_precision] = _with_x64(_batched)
