"""Compiles a function of one MDP in double precision, and lets it take a batch.

Each costly step is a program of its own, and the public functions only chain them. So outside a user's jit, a step such
as `solve` compiles once for each shape of MDP, however many quantities need it. A function that chains
steps is itself in `double_precision`, so that nothing is rounded between them.
"""

import functools
from collections.abc import Callable
from typing import Any, TypeVar

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.core.double_precision import double_precision
from jaxregret.core.limits import require_solvable
from jaxregret.core.programs import kept
from jaxregret.exact.report import ByState
from jaxregret.model.mdp import MDP, renormalised, require_mdp

Result = TypeVar("Result")

_FEW_PAIRS = 16  # with so few pairs, a call takes milliseconds even unoptimised, while compiling takes seconds


def over_batch(function: Callable[..., Result], *arguments: Any, **options: Any) -> Callable[..., Result]:
    """Jit and batch a function as `batched` does, but compute in double precision, with renormalised probabilities."""

    @functools.wraps(function)
    def of_exact_rows(problem: Any, *own: Any, **shared: Any) -> Result:
        exact = jax.tree.map(lambda x: renormalised(x) if _is_mdp(x) else x, problem, is_leaf=_is_mdp)
        return function(exact, *own, **shared)

    return double_precision(batched(of_exact_rows, *arguments, **options))


def batched(
    function: Callable[..., Result],
    static: tuple[str, ...] = (),
    require: Callable[[Any], Any] = require_mdp,
    *,
    is_for_runs: bool = True,
) -> Callable[..., Result]:
    """Jit a function of one MDP, and let it take a batch. Labels are dropped, so that new labels compile nothing.

    Positional arguments have the batch's axes too. Keywords are shared by the batch, and traced unless in `static`.
    With `is_for_runs=False`, the program for one small MDP is not optimised, which changes its rounding.
    """

    def mapped(mdp: Any, *own: Any, **shared: Any) -> Result:
        if mdp.batch_shape:
            return jax.vmap(functools.partial(optimised, **shared))(mdp, *own)
        return function(mdp, *own, **shared)

    optimised, unoptimised = (kept(mapped, is_optimised=each, static_argnames=static) for each in (True, False))

    @functools.wraps(function)
    def checked(mdp: Any, *own: Any, **shared: Any) -> Result:
        require_solvable(require(mdp).num_states)
        own = tuple(part._labelled_as(mdp.unlabelled()) if isinstance(part, ByState) else part for part in own)
        is_quick = not is_for_runs and _is_one_small_mdp(mdp) and not is_traced((mdp, own, shared))
        return (unoptimised if is_quick else optimised)(mdp.unlabelled(), *own, **shared)

    return checked


def for_analysis(function: Callable[..., Result], static: tuple[str, ...] = ()) -> Callable[..., Result]:
    """Apply `over_batch` to a quantity on which no run depends. For a small MDP it then compiles faster."""
    return over_batch(function, static, is_for_runs=False)


def _is_one_small_mdp(mdp: Any) -> bool:
    return isinstance(mdp, MDP) and not mdp.batch_shape and mdp.mask.size <= _FEW_PAIRS


def over_settings(function: Callable[..., Result]) -> Callable[..., Result]:
    """Apply `over_batch` to a function that takes a setting in place of an MDP."""
    return over_batch(function, require=lambda setting: setting)


def _is_mdp(part: Any) -> bool:
    return isinstance(part, MDP)


def not_computed(mdp: MDP) -> jax.Array:
    """NaN for each MDP of the batch."""
    return jnp.asarray(np.full(require_mdp(mdp).batch_shape, np.nan))


def may_be(codes: jax.Array, *wanted: int) -> bool:
    """Whether the array may hold one of the wanted values, as a traced one always may.

    If it cannot, the caller need not compile the step for that case.
    """
    return is_traced(codes) or bool(np.isin(codes, wanted).any())


def is_invalid(mdp: MDP) -> jax.Array:
    """Whether the MDP was built from invalid traced values, which leave NaN in its probabilities."""
    return jnp.isnan(mdp.probabilities).any()
