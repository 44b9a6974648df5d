"""Treats every transition probability of an MDP as a parameter."""

import functools
from typing import Any, TypeVar

import jax
import jax.numpy as jnp

from jaxregret.core.programs import kept
from jaxregret.learners.protocol import Learner
from jaxregret.model.mdp import MDP
from jaxregret.model.rows import densify
from jaxregret.sensitivity.gradient import RegretGradient, regret_gradient
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem, Setting

Given = TypeVar("Given", bound=Problem)


def tilt(mdp: Given, logits: jax.Array) -> Given:
    """Multiply each probability of an MDP by exp(logit), and normalise the rows.

    Any logits give a valid MDP with the same possible moves.

    Args:
        mdp: the MDP or the setting at logits of 0.
        logits: [S, A, W], like its `probabilities`. Where the model differs by phase, that is [P, S, A, W].

    >>> import jaxregret as rg
    >>> import jax.numpy as jnp
    >>> gadget = rg.envs.gadget(0.25, 0.25)
    >>> logits = jnp.where(gadget.successors == 1, jnp.log(3), 0)  # triple the odds of moving to state 1
    >>> [round(p, 2) for p in rg.sensitivity.tilt(gadget, logits).transitions[0, :, 1].tolist()]  # from 0.25 and 0.5
    [0.5, 0.75]
    """
    model = as_setting(mdp).mdp
    if jnp.shape(logits) != model.probabilities.shape:
        raise ValueError(f"logits must have the shape {model.probabilities.shape}, got {jnp.shape(logits)}")
    tilted = model._with(probabilities=_tilted(model.probabilities, logits))
    return mdp.replace(mdp=tilted) if isinstance(mdp, Setting) else tilted  # type: ignore[return-value]


@kept
def _tilted(probabilities: jax.Array, logits: jax.Array) -> jax.Array:
    logits = jnp.where(probabilities > 0, logits, -jnp.inf)
    weights = probabilities * jnp.exp(logits - jax.lax.stop_gradient(logits.max(-1, keepdims=True)))
    return weights / weights.sum(-1, keepdims=True)


def transition_gradient(
    mdp: Problem, learner: Learner, key: jax.Array, *, estimator: str = "likelihood_ratio", **options: Any
) -> RegretGradient:
    """The derivative of expected regret in each probability P[s, a, s'], as the rest of its row shrinks in proportion.

    The arguments are those of `regret_gradient`, and `step` is measured in the logits of `tilt`. The gradient and its
    standard error are [S, A, S], or [P, S, A, S] if the model differs by phase. They are NaN where the probability is
    0 or 1. `plot.sensitivity` draws them.

    >>> import jaxregret as rg
    >>> import jax
    >>> learner = rg.learners.fixed([0, 0])
    >>> found = rg.sensitivity.transition_gradient(rg.envs.gadget(), learner, jax.random.key(0), horizon=100)
    >>> found.gradient.shape, bool(found.gradient[0, 1, 1] > 0)  # a better unplayed action adds regret
    ((2, 2, 2), True)
    """
    if (setting := as_setting(mdp)).batch_shape:
        raise ValueError("transition_gradient takes one MDP; for a batch use jax.vmap")
    logits = jnp.zeros_like(setting.mdp.probabilities)
    found = regret_gradient(functools.partial(tilt, mdp), logits, learner, key, estimator=estimator, **options)
    gradient, stderr = (_per_probability(setting.mdp.unlabelled(), each) for each in (found.gradient, found.stderr))
    return found.replace(gradient=gradient, stderr=stderr, step=None)


@kept
def _per_probability(mdp: MDP, per_logit: jax.Array) -> jax.Array:
    transitions = mdp.transitions
    pace = transitions * (1 - transitions)  # the derivative of a probability in its own logit
    return jnp.where(pace > 0, densify(mdp.successors, per_logit, mdp.num_states) / pace, jnp.nan)
