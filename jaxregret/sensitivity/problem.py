"""Presents the user's MDPs and learner as a function of one flat vector of parameters."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
import numpy as np
from jax.flatten_util import ravel_pytree

from jaxregret.core.checks import is_traced
from jaxregret.core.programs import kept
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.model import validation
from jaxregret.sensitivity.sampling import as_family
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem, Setting, require_problem

MakeMDP: TypeAlias = Problem | Callable[[Any], Problem]
MakeLearner: TypeAlias = Learner | Callable[[Any], Learner]


class Objective:
    """The user's functions that make the MDPs and the learner, and the [n] point at which to differentiate them.

    Either function may be a constant instead.
    """

    def __init__(self, make_mdp: MakeMDP, params: Any, learner: MakeLearner) -> None:
        self.make_mdp, self.make_learner, self.params = make_mdp, learner, as_parameters(params)
        self.point, self.unravel = ravel_pytree(self.params)
        self.made(self.params)  # lets the user's functions raise their own errors, if the parameters are concrete
        if not callable(make_mdp) and not callable(learner):
            raise TypeError("nothing depends on `params`: make the MDP or the learner a function of them")

    def made(self, params: Any) -> tuple[Problem, Learner]:
        mdps, learner = (make(params) if callable(make) else make for make in (self.make_mdp, self.make_learner))
        if as_setting(mdps)._pays_by_time:
            raise ValueError(f"expected regret is estimated from the gaps of an MDP, which {mdps!r} does not have")
        return require_problem(mdps), require_learner(learner)

    def build(self, point: jax.Array) -> tuple[Setting, Learner]:
        """The batch of E settings and the learner that an [n] point makes."""
        mdps, learner = self.made(self.unravel(point))
        return as_family(as_setting(mdps).unlabelled()), learner

    def refuse(self, faulty: jax.Array, reason: str) -> None:
        """Raise a ValueError that names the first faulty one of the [n] parameters, unless `faulty` is traced."""
        if not is_traced(faulty) and np.asarray(faulty).any():
            raise ValueError(f"{entry_names(self.params)[np.asarray(faulty).argmax()]} {reason}")


class Slopes(NamedTuple):
    """What an estimator returns: each seed's regret, and the [n] derivatives with their standard errors.

    `samples` is the number of independent samples behind those errors.
    """

    regrets: jax.Array
    gradient: jax.Array
    stderr: jax.Array
    samples: int
    status: jax.Array
    step: jax.Array | None = None


def as_parameters(params: Any) -> Any:
    """The user's parameters, with each leaf turned into an array of floats."""
    params = jax.tree.map(lambda leaf: jnp.asarray(validation.floats("params", leaf), float), params)
    if not sum(leaf.size for leaf in jax.tree.leaves(params)):
        raise ValueError("params holds no number")
    return params


def entry_names(params: Any) -> list[str]:
    """A name such as "params['rates'][2]" for each number, in the order of `flat`."""
    return [
        f"params{jax.tree_util.keystr(path)}{list(index) or ''}"
        for path, leaf in jax.tree.leaves_with_path(params)
        for index in np.ndindex(np.shape(leaf))
    ]


def flat(tree: Any) -> jax.Array:
    return ravel_pytree(tree)[0]


def float_leaves(tree: Any) -> list[jax.Array]:
    return [jnp.asarray(leaf) for leaf in jax.tree.leaves(tree) if jnp.issubdtype(jnp.result_type(leaf), jnp.floating)]


@kept
def is_valid(tree: Any) -> jax.Array:
    """[] whether some MDPs and learners are free of NaN, with which their factories mark invalid traced values."""
    return ~jnp.array([jnp.isnan(leaf).any() for leaf in float_leaves(tree)], bool).any()
