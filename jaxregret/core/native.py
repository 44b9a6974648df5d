"""Ask XLA:CPU to compile a function, loops included, into one native kernel.

XLA:CPU otherwise dispatches each operation on its own, at 20 to 50 ns apiece, and compiles a loop whole only if
it judges the loop small. We set the attribute that it gives such loops. Its emitter rejects some operations, so
a function gets the attribute only if all that it does is on the list below; any other function runs as usual.

The attribute is undocumented, so each version of JAX is probed once before it is used. JAXREGRET_NATIVE=0 in the
environment turns it off.
"""

import functools
import os
import subprocess
import sys
import threading
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import jax
import jaxlib
from jax.experimental.xla_metadata import set_xla_metadata
from jax.extend.core import Jaxpr, JaxprEqn, Literal, jaxprs_in_params

from jaxregret.core.cache import cached
from jaxregret.core.tables import LIBRARY_REDUCTION

Function = TypeVar("Function", bound=Callable[..., Any])

_SUPPORTED = frozenset(
    """
    abs add and argmax argmin bitcast_convert_type broadcast_in_dim ceil clamp closed_call concatenate cond
    convert_element_type copy cumsum custom_jvp_call custom_vmap_call div dynamic_slice dynamic_update_slice eq erf_inv
    exp expm1 floor gather ge gt integer_pow iota is_finite jit le log log1p lt max min mul ne neg not or pad pow
    optimization_barrier random_unwrap random_wrap rem reshape rev round rsqrt scan select_n shift_left
    shift_right_arithmetic shift_right_logical sign sin slice split sqrt square squeeze stack stop_gradient sub
    transpose unstack while with_derivative xla_metadata_value xor reduce_and reduce_or threefry2x32 random_bits
    random_fold_in random_seed random_split
    """.split()  # noqa: SIM905
)
_REDUCTIONS = frozenset({"reduce_max", "reduce_min", "reduce_sum"})

_PROBE = """
import jax
from jaxregret.core.native import _fused

def collatz_steps(start, unused):
    def step(state):
        number, counts = state
        return jax.numpy.where(number % 2, 3 * number + 1, number // 2), counts.at[number % 2].add(1)
    return jax.lax.while_loop(lambda state: state[0] > 1, step, (start, jax.numpy.zeros(2, int)))[1]

assert jax.jit(_fused(collatz_steps))(27, 0.0).tolist() == [70, 41]
"""
_probing = threading.Lock()


def _supported(equation: JaxprEqn) -> bool:
    name = equation.primitive.name
    operands: list[Any] = [variable.aval for variable in equation.invars]
    if name in _REDUCTIONS:
        return operands[0].size < LIBRARY_REDUCTION or operands[0].dtype.kind != "f"
    if name.startswith("scatter"):
        return operands[1].ndim == 1  # one index, as in `x.at[i, j].add(1)`, which XLA rewrites as a slice
    return name in _SUPPORTED


def obstacles(jaxpr: Jaxpr) -> set[str]:
    """The operations that keep a program from becoming one kernel."""
    found = {equation.primitive.name for equation in jaxpr.eqns if not _supported(equation)}
    inner = {id(sub): sub for equation in jaxpr.eqns for sub in jaxprs_in_params(equation.params)}
    return found.union(*map(obstacles, inner.values()))


def native(function: Function) -> Function:
    """Compile a function of pytrees as one kernel if XLA can. The result must not go under `vmap` or `grad`."""
    with _probing:
        return _fused(function) if os.environ.get("JAXREGRET_NATIVE") != "0" and _passes_probe() else function


@functools.cache
def _passes_probe() -> bool:
    """Whether a loop with the attribute compiles and is right. A failure may abort, so the test is a subprocess."""

    def probe() -> None:
        environment = os.environ | {"JAX_PLATFORMS": "cpu", "PYTHONPATH": os.pathsep.join(sys.path)}
        subprocess.run([sys.executable, "-c", _PROBE], env=environment, capture_output=True, timeout=300, check=True)

    def probe_and_note(path: Path) -> None:
        probe()
        path.touch()

    try:
        try:
            cached(".passed", probe_and_note, _PROBE, jax.__version__, jaxlib.__version__)
        except OSError:  # the cache cannot be written, so the outcome is not kept
            probe()
    except (OSError, subprocess.SubprocessError):
        message = f"jax {jax.__version__} failed the probe of native loops, so runs on a CPU are several times slower"
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        return False
    return True


@functools.lru_cache(64)  # JAX traces a function anew unless it is the same object
def _fused(function: Function) -> Function:
    # JAX 0.10 aborts the process on a kernel with an argument that nothing uses, and XLA's own simplifications can
    # leave one. An outer kernel that only calls the inner one uses all of its arguments, provided that a barrier
    # keeps XLA from moving constant ones inside. JAX 0.12 needs no second kernel, and would compile both.
    marked = _with_attribute(_with_attribute(function) if jax.__version_info__ < (0, 12) else function)
    return cast(Function, lambda *arguments: marked(*jax.lax.optimization_barrier(arguments)))


def _with_attribute(function: Function) -> Function:
    jitted = jax.jit(function)

    @functools.wraps(function)
    def kernel(*args: Any) -> Any:
        results = jitted(*args)
        jaxpr = jitted.trace(*args).jaxpr.jaxpr
        if obstacles(jaxpr):
            return results
        # The attribute goes to whatever produced a value, and an argument that is returned unchanged bypasses the call.
        made = {variable for equation in jaxpr.eqns for variable in equation.outvars}
        leaves, structure = jax.tree.flatten(results)
        return jax.tree.unflatten(
            structure,
            [
                set_xla_metadata(leaf, xla_cpu_small_call="true", inlineable="false")
                if not isinstance(variable, Literal) and variable in made
                else leaf
                for leaf, variable in zip(leaves, jaxpr.outvars, strict=True)
            ],
        )

    return cast(Function, kernel)
