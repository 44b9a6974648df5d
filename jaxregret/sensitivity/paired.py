"""The paired estimator, which runs the same seeds with each parameter a step higher and a step lower."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.core.programs import kept
from jaxregret.learners.protocol import Learner
from jaxregret.model.validation import floats
from jaxregret.noise import Noise
from jaxregret.sensitivity.problem import Objective, Slopes, flat, float_leaves, is_valid
from jaxregret.sensitivity.sampling import Experiment, mean_and_stderr, regrets
from jaxregret.settings.setting import Setting

DEFAULT_CHANGE = 0.1  # the default step changes no number by more than this share of its size
_LEAST_CHANGE = 1e-3  # below this, too few runs change for the standard error to be trusted
_NOMINAL_SIZE = 0.25  # the size assumed for a number that is 0, and for any reward as a share of its range


def paired_differences(problem: Objective, experiment: Experiment, step: Any) -> Slopes:
    paces = jax.jacfwd(lambda point: _relative_numbers(*problem.build(point)))(problem.point)
    steps, too_small, points = _steps_and_points(
        problem.point, paces, None if step is None else _flat_step(step, problem.params)
    )
    problem.refuse(
        too_small,
        f"has a step that changes no number by {_LEAST_CHANGE:.1%}. Almost no run would change, so the estimate "
        "would miss how the learner responds: take a larger step, or the default",
    )
    built, sides, has_no_valid_side = _replace_invalid_points(jax.vmap(problem.build)(points))
    problem.refuse(
        has_no_valid_side,
        "makes an invalid MDP or learner both a step above and a step below: take a smaller step, or build rows "
        "that sum to 1 for any parameters, as softmax does",
    )
    regret, status = regrets(built, experiment)
    centre, gradient, stderr = _differences(regret, steps, sides, too_small)
    return Slopes(centre, gradient, stderr, len(experiment.keys), status, steps)


@kept
def _steps_and_points(
    point: jax.Array, paces: jax.Array, steps: jax.Array | None
) -> tuple[jax.Array, jax.Array, jax.Array]:
    """Choose the steps, and the points at which to run.

    Returns the [n] steps, [n] whether each is too small, and the [1 + 2 n, n] points: first the given one, then those a
    step above it, then those a step below.
    """
    pace = abs(paces).max(0)
    if steps is None:
        steps = DEFAULT_CHANGE * jnp.where(pace > 0, 1 / pace, jnp.maximum(abs(point), 1))
    offsets = jnp.concatenate([jnp.zeros((1, len(point))), jnp.diag(steps), -jnp.diag(steps)])
    return steps, (pace > 0) & (pace * steps < _LEAST_CHANGE), point[None] + offsets


@kept
def _replace_invalid_points(built: tuple[Setting, Learner]) -> tuple[tuple[Setting, Learner], jax.Array, jax.Array]:
    """Where a step gives an invalid MDP or learner, run the unchanged one instead. The difference is then one-sided.

    Also returns [n] how many valid sides each parameter has, and [n] whether it has none.
    """
    valid = jax.vmap(is_valid)(built)
    chosen, sides = jnp.where(valid, jnp.arange(len(valid)), 0), valid[1:].reshape(2, -1).sum(0)
    return jax.tree.map(lambda leaf: leaf[chosen], built), sides, valid[0] & (sides == 0)


@kept
def _differences(regret: jax.Array, steps: jax.Array, sides: jax.Array, refused: jax.Array) -> tuple[jax.Array, ...]:
    above, below = regret[1:].reshape(2, len(steps), -1)
    widths = jnp.where(refused | (sides == 0), jnp.nan, steps * sides)
    return regret[0], *mean_and_stderr((above - below) / widths[:, None])


@kept
def _relative_numbers(settings: Setting, learner: Learner) -> jax.Array:
    """All the numbers of the problem and the learner, each divided by its size.

    The sizes are held constant, so the derivative of the result says by what share a parameter changes each number.
    """
    mdps = settings.mdp
    reward_size = _NOMINAL_SIZE * jnp.diff(mdps.reward_range)
    pairs = [(mdps.rewards, reward_size[..., None, None]), (mdps.reward_range, reward_size)]
    pairs += [(mdps.outcomes.rewards, reward_size[..., None, None, None])] if mdps.outcomes else []
    laws = mdps.noise if isinstance(mdps.noise, Noise) else None, mdps.outcomes and mdps.outcomes.probabilities
    for leaf in (mdps.probabilities, mdps.start, *float_leaves((laws, learner, settings.replace(mdp=None)))):
        pairs.append((leaf, jnp.where(leaf == 0, _NOMINAL_SIZE, abs(leaf))))
    return jnp.concatenate([(leaf / jax.lax.stop_gradient(size)).ravel() for leaf, size in pairs])


def _flat_step(step: Any, params: Any) -> jax.Array:
    """The [n] steps as a flat vector, given one number or a pytree shaped like the parameters."""
    try:
        parts = jax.tree.broadcast(jax.tree.map(lambda part: floats("step", part), step), params)
        steps = flat(jax.tree.map(lambda part, leaf: jnp.broadcast_to(part, leaf.shape), parts, params))
    except ValueError:
        raise ValueError(f"step must be one number, or be shaped like params, got {step!r}") from None
    if not is_traced(parts) and not all(((part > 0) & (part < np.inf)).all() for part in jax.tree.leaves(parts)):
        raise ValueError(f"step must be positive and finite, got {step!r}")
    return steps
