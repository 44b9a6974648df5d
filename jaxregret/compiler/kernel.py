"""Turns a JAX function into one operation. Its `vmap` is one launch, with a thread or a lane for each call."""

import dataclasses
import functools
import os
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

import jax
import jax.numpy as jnp
import numpy as np
from jax import lax
from jax.extend.core import Jaxpr, Primitive
from jax.interpreters import batching, mlir

from jaxregret.compiler import cuda, host, stablehlo
from jaxregret.compiler.entry import Launch
from jaxregret.compiler.program import UnsupportedError, Value
from jaxregret.compiler.statements import in_scalars
from jaxregret.core import cache
from jaxregret.core.pytree import PyTree, static

Fallback = Callable[[UnsupportedError], Callable[..., Any]]

_TARGETS = {"cpu": host, "cuda": cuda}


def require_compiler(device: Any) -> None:
    """Raise `UnsupportedError` unless kernels can be built for a device."""
    is_nvidia = "cuda" in device.client.platform_version.lower()
    if device.platform != "cpu" and not is_nvidia:
        raise UnsupportedError(f"it needs a CPU or an NVIDIA GPU, and this is {device.device_kind}")
    (cuda if is_nvidia else host).compiler()
    try:
        if not os.access(cache.folder(), os.W_OK):
            raise PermissionError(cache.folder())
    except OSError as error:
        raise UnsupportedError(f"it cannot keep what it builds ({error}): name a folder in JAXREGRET_CACHE") from error


@functools.partial(lax.composite, name=stablehlo.ANY_LANE)
def any_lane(test: jax.Array) -> jax.Array:
    """Whether a test holds for this call, or for another call in the same vector that has reached the same statement.

    It is not defined which calls share a vector. So the answer may decide when work is done, but never a result.
    """
    return test


def _refuse(error: UnsupportedError) -> NoReturn:
    raise error


def as_kernel(function: Callable[..., Any], *arguments: Any, otherwise: Fallback = _refuse, device: Any = None) -> Any:
    """Compute `function(*arguments)` in a kernel. The arguments and the results are pytrees of arrays.

    The kernel is made when the program around it is lowered, since only then is the batch known. If that fails,
    `otherwise(error)` gives a function that takes its place. By default the error is raised. A GPU's kernel is built
    for `device`, by default the first card.
    """
    call, arrays, results = _trace(function, arguments)
    if call.jaxpr.effects:
        error = UnsupportedError("it cannot translate a side effect, such as jax.debug.print or a callback")
        return otherwise(error)(*arguments)
    spans = (range(0),) * len(arrays)
    outputs = _kernel.bind(*arrays, call=call, grid=(), spans=spans, otherwise=otherwise, device=device)
    return _with_keys(jax.tree.unflatten(results, outputs))


def launch_of(function: Callable[..., Any], shared: tuple, batched: tuple, calls: int) -> Launch:
    """Translate some calls of `function(*shared, *batched)`, so that `host` or `cuda` can print their kernel."""
    call, arrays, _ = _trace(function, shared + batched)
    first = len(arrays) - len(jax.tree.leaves(batched))
    return call.launch(arrays, (calls,), tuple(range(k >= first) for k in range(len(arrays))))


def _trace(function: Callable[..., Any], arguments: tuple) -> tuple["_Call", list[jax.Array], Any]:
    """Trace a function. Return its `_Call`, the arrays that the call takes, and the structure of its results."""
    arguments = _without_keys(arguments)
    with jax.disable_jit(False):
        traced, results = jax.make_jaxpr(_with_plain_keys(function), return_shape=True)(*arguments)
    # What the function closes over becomes an argument too, so that no number is compiled in.
    arrays, structure = jax.tree.flatten((_without_keys(traced.consts), arguments))
    call = _Call(traced.jaxpr, structure, jax.enable_x64.value)
    return call, [jnp.asarray(array) for array in arrays], jax.tree.structure(results)


@dataclasses.dataclass(frozen=True)
class _Call:
    """One traced call of a function. `structure` is the pytree of the arrays that it closes over and its arguments."""

    jaxpr: Jaxpr
    structure: Any
    x64: bool

    def __call__(self, *arrays: jax.Array) -> list[jax.Array]:
        constants, arguments = jax.tree.unflatten(self.structure, arrays)
        return jax.core.eval_jaxpr(self.jaxpr, _with_keys(constants), *jax.tree.leaves(arguments))

    def results(self, grid: tuple[int, ...]) -> list[jax.ShapeDtypeStruct]:
        types: list[Any] = [variable.aval for variable in self.jaxpr.outvars]
        return [jax.ShapeDtypeStruct(grid + each.shape, each.dtype) for each in types]

    def launch(self, arrays: Sequence[Any], grid: tuple[int, ...], spans: tuple[range, ...]) -> Launch:
        """Translate the function for a grid of calls, given the arrays of one call or their shapes."""
        program = stablehlo.read(self, [Value(each.shape, np.dtype(each.dtype)) for each in arrays])
        return Launch(in_scalars(program), grid, spans, self.results(grid))


class _KeyWords(PyTree):
    """A random key as the plain array that a kernel can take."""

    words: jax.Array
    generator: Any = static()


def _without_keys(tree: Any) -> Any:
    def plain(leaf: Any) -> Any:
        is_key = jax.dtypes.issubdtype(jax.typeof(leaf).dtype, jax.dtypes.prng_key)
        return _KeyWords(jax.random.key_data(leaf), jax.random.key_impl(leaf)) if is_key else leaf

    return jax.tree.map(plain, tree)


def _with_keys(tree: Any) -> Any:
    def typed(leaf: Any) -> Any:
        return jax.random.wrap_key_data(leaf.words, impl=leaf.generator) if isinstance(leaf, _KeyWords) else leaf

    return jax.tree.map(typed, tree, is_leaf=lambda leaf: isinstance(leaf, _KeyWords))


@functools.lru_cache(64)  # JAX traces a function anew unless it is the same object
def _with_plain_keys(function: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a function so that it takes and returns `_KeyWords` in place of random keys."""
    return lambda *arguments: _without_keys(function(*_with_keys(arguments)))


# The primitive makes a grid of calls, with an axis for each `vmap`. An input has only the axes in its span.


def _result_types(*_: Any, call: _Call, grid: tuple[int, ...], **rest: Any) -> list[Any]:
    return [jax.core.ShapedArray(each.shape, each.dtype) for each in call.results(grid)]


def _batching_rule(
    inputs: Sequence[jax.Array],
    axes: Sequence[int | None],
    *,
    grid: tuple[int, ...],
    spans: tuple[range, ...],
    **rest: Any,
) -> tuple[list[jax.Array], list[int]]:
    length = next(array.shape[axis] for array, axis in zip(inputs, axes, strict=True) if axis is not None)

    def with_new_axis(array: jax.Array, axis: int | None, span: range) -> tuple[jax.Array, range]:
        if axis is None:
            return array, range(span.start + 1, span.stop + 1) if span else span
        # A span has no gaps, so the array is repeated along any axes between the new one and its own.
        array = jnp.expand_dims(jnp.moveaxis(array, axis, 0), range(1, span.start + 1))
        shape = length, *grid[: span.start], *array.shape[span.start + 1 :]
        return jnp.broadcast_to(array, shape), range(span.stop + 1)

    inputs, spans = zip(*map(with_new_axis, inputs, axes, spans), strict=True)
    outputs = _kernel.bind(*inputs, grid=(length, *grid), spans=spans, **rest)
    return outputs, [0] * len(outputs)


def _lowering_rule(
    platform: str | None,
    *inputs: jax.Array,
    call: _Call,
    grid: tuple[int, ...],
    spans: tuple[range, ...],
    otherwise: Fallback,
    device: Any,
) -> list[jax.Array]:
    shapes = [jax.ShapeDtypeStruct(x.shape[len(span) :], x.dtype) for x, span in zip(inputs, spans, strict=True)]
    with jax.enable_x64(call.x64):
        try:
            if platform is None:
                raise UnsupportedError("it needs a CPU or an NVIDIA GPU")
            if platform == "cuda" and (device is None or device.platform == "cpu"):
                device = jax.local_devices(backend=platform)[0]
            return _TARGETS[platform].launched(call.launch(shapes, grid, spans), inputs, device)
        except UnsupportedError as error:
            replacement = _with_plain_keys(otherwise(error))

        def function(*arrays: jax.Array) -> list[jax.Array]:
            return jax.tree.leaves(replacement(*jax.tree.unflatten(call.structure, arrays)[1]))

        for axis in reversed(range(len(grid))):
            function = jax.vmap(function, tuple(0 if axis in span else None for span in spans))
        return function(*inputs)


def _run_eagerly(*inputs: jax.Array, **parameters: Any) -> list[jax.Array]:
    with jax.disable_jit(False):
        return jax.jit(functools.partial(_kernel.bind, **parameters))(*inputs)


_kernel = Primitive("kernel")
_kernel.multiple_results = True
_kernel.def_impl(_run_eagerly)
_kernel.def_abstract_eval(_result_types)
batching.primitive_batchers[_kernel] = _batching_rule
for _platform in *_TARGETS, None:
    mlir.register_lowering(_kernel, mlir.lower_fun(functools.partial(_lowering_rule, _platform)), _platform)
