"""Limits on the size of an MDP, and the memory that a traced function needs."""

import functools
from typing import Any

from jax.extend.core import Jaxpr, Var, jaxprs_in_params

MOST_SLOTS = 2 * 10**7
MOST_STATES = 10_000


def check_slots(states: int, actions: int, width: int) -> None:
    if states * actions * width > MOST_SLOTS:
        raise ValueError(
            f"{states:,} states × {actions:,} actions × {width:,} successors of the widest pair make "
            f"{states * actions * width:,} slots, above the limit of {MOST_SLOTS:,}"
        )


def require_solvable(states: int) -> None:
    if states > MOST_STATES:
        raise ValueError(
            f"the MDP has {states:,} states, above the limit of {MOST_STATES:,}: exact solving, which "
            "regret needs too, takes a table of states × states numbers and time that grows as states³"
        )


def check_before_building(states: int, actions: int, width: int) -> None:
    """Refuse a ready-made MDP that would be slow to build and then too large to solve, or too large to build."""
    if states * actions * width > MOST_SLOTS // 10:
        require_solvable(states)
    if states * actions * width > 50 * MOST_SLOTS:
        raise ValueError(f"{states:,} states × {actions:,} actions × {width:,} successors are too many to build")


@functools.lru_cache(1024)
def peak_bytes(jaxpr: Jaxpr) -> int:
    """The most bytes of arrays that are alive at once, inside loops and calls too. Fusion can only lower it."""
    live = {variable for variable in jaxpr.outvars if isinstance(variable, Var)}
    peak = alive = _bytes(live)
    for equation in reversed(jaxpr.eqns):
        inputs = {variable for variable in equation.invars if isinstance(variable, Var)} - live
        outputs = live.intersection(equation.outvars)
        inside = max(map(peak_bytes, jaxprs_in_params(equation.params)), default=0)
        peak = max(peak, alive + max(_bytes(inputs), inside - _bytes(outputs)))
        alive += _bytes(inputs) - _bytes(outputs)
        live -= outputs
        live |= inputs
    return peak


def _bytes(variables: set[Any]) -> int:
    return sum(each.aval.size * each.aval.dtype.itemsize for each in variables if hasattr(each.aval, "dtype"))
