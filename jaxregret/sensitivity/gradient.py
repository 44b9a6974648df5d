"""The gradient of a learner's expected regret."""

from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import scipy.special

from jaxregret.core.checks import number, one_of
from jaxregret.core.derivatives import refuse_derivative, with_derivative
from jaxregret.core.pytree import PyTree, static
from jaxregret.core.text import aligned
from jaxregret.engine.cautions import check_runs
from jaxregret.engine.result import status_in_words
from jaxregret.exact.report import MOST_ROWS, printed, spread, with_error
from jaxregret.sensitivity.likelihood import likelihood_ratio
from jaxregret.sensitivity.paired import paired_differences
from jaxregret.sensitivity.problem import MakeLearner, MakeMDP, Objective, as_parameters, entry_names, flat
from jaxregret.sensitivity.sampling import ONLY_ONCE, Experiment, mean_and_stderr

# On long runs a paired difference has some 25 times less variance than the likelihood ratio. That makes up for its
# extra sweeps up to this many parameters.
MOST_PAIRED = 8


class RegretGradient(PyTree):
    """An estimate of expected regret and of its gradient, in the MDP's reward units.

    Attributes:
        value, value_stderr: [] expected regret, and its standard error.
        gradient, stderr: its partial derivatives and their standard errors, both shaped like the parameters.
        step: the steps of paired differences, shaped like the parameters; None for the likelihood ratio.
        status: [] the bits of `Status` that any run set.
        estimator: "likelihood_ratio" or "paired".
        samples: how many independent samples the standard errors rest on.
    """

    value: jax.Array
    value_stderr: jax.Array
    gradient: Any
    stderr: Any
    step: Any
    status: jax.Array
    estimator: str = static()
    samples: int = static()

    def interval(self, confidence: float = 0.95) -> tuple[Any, Any]:
        """The low and the high ends of Student's interval for each partial derivative."""
        reach = float(scipy.special.stdtrit(self.samples - 1, (1 + number("confidence", confidence, "(0, 1)")) / 2))
        low = jax.tree.map(lambda mean, stderr: mean - reach * stderr, self.gradient, self.stderr)
        return low, jax.tree.map(lambda mean, stderr: mean + reach * stderr, self.gradient, self.stderr)

    @printed
    def __repr__(self) -> str:
        facts = {
            "expected regret": spread(self.value) if self.value.shape else with_error(self.value, self.value_stderr),
            "estimator": f"{self.estimator}, with standard errors from {self.samples:,} samples",
            "status": status_in_words(self.status),
        }
        if self.value.shape:
            return aligned([("batch", str(self.value.shape)), *facts.items()])
        return f"{aligned(facts.items())}\n\n{self._table_of_derivatives()}"

    def _table_of_derivatives(self) -> str:
        """A table with a row for each parameter. If there are too many, it has those with the largest derivatives."""
        names = entry_names(self.gradient)
        means, errors = (np.concatenate(jax.tree.leaves(tree), axis=None) for tree in (self.gradient, self.stderr))
        shown = np.sort(np.argsort(-abs(means), stable=True)[:MOST_ROWS])
        if len(names) > MOST_ROWS:
            shown = shown[~np.isnan(means[shown])]
        rows = [(names[index], with_error(means[index], errors[index])) for index in shown]
        table = aligned([("parameter", "derivative"), *rows])
        if left_out := len(names) - len(shown):
            return f"{table}\nand {left_out:,} more, none larger, of which {np.isnan(means).sum():,} are NaN"
        return table


def regret_gradient(
    make_mdp: MakeMDP,
    params: Any,
    learner: MakeLearner,
    key: jax.Array,
    *,
    seeds: int = 1024,
    horizon: float | None = None,
    episodes: float | None = None,
    estimator: str = "auto",
    step: Any = None,
    metric: str = "regret",
    schedule: str = "auto",
) -> RegretGradient:
    """Estimate a learner's expected regret at the horizon, and its gradient in the parameters.

    The function is pure, so `jax.jit` and `jax.vmap` apply. If the estimator cannot handle a parameter, a ValueError
    gives the reason. With traced values no error can be raised, so that parameter's derivative is NaN instead.

    Args:
        make_mdp: a function from the parameters to an MDP or a setting, or a fixed MDP or setting. For a batch,
            regret is the mean over it.
        params: any pytree of numbers.
        learner: a learner, or a function from the parameters to one.
        key: is split into one key for each seed.
        seeds: the number of runs in a sweep.
        horizon, episodes: the length of a run, as in `simulate`.
        estimator: "likelihood_ratio" is unbiased and costs one sweep. It cannot handle a parameter that moves the
            support, a reward without Bernoulli noise, a fact that the learner is told, or the learner itself.
            "paired" handles any parameter with less noise. It costs 2 n + 1 sweeps for n parameters, and has a bias of
            order step².
            "auto" is "paired" for up to 8 parameters, if a step is given, or if the learner is a function.
        step: for "paired", one number or a pytree like the parameters. By default each step changes no probability
            or number of the learner by over 10% of itself, and no reward by over 2.5% of the range.
        metric: "regret" or "gap_regret".
        schedule: as in `sweep`.

    >>> import jaxregret as rg
    >>> import jax
    >>> def river(forward):
    ...     return rg.envs.riverswim(3, forward=forward)
    >>> found = rg.sensitivity.regret_gradient(river, 0.35, rg.learners.ucrl2(), jax.random.key(0), horizon=1e4)
    >>> low, high = found.interval(0.95)
    >>> found.estimator, bool(high < 0)  # a stronger swimmer has less regret
    ('paired', True)
    """
    one_of("estimator", estimator, ("auto", "likelihood_ratio", "paired"))
    experiment = Experiment.of(key, seeds, horizon, episodes, metric, schedule)
    problem = Objective(make_mdp, params, learner)
    mdps, played = problem.made(problem.params)
    check_runs(mdps, [played], experiment.clock)
    if estimator == "auto":
        is_paired = len(problem.point) <= MOST_PAIRED or step is not None or callable(learner)
        estimator = "paired" if is_paired else "likelihood_ratio"
    if estimator == "paired":
        found = paired_differences(problem, experiment, step)
    elif step is None:
        found = likelihood_ratio(problem, experiment)
    else:
        raise ValueError("the likelihood ratio takes no step")
    value, value_stderr = mean_and_stderr(found.regrets)
    # If some runs failed, every derivative is NaN. Otherwise one that they do not affect would look like an exact 0.
    gradient, stderr = (
        problem.unravel(jnp.where(jnp.isnan(value), jnp.nan, x)) for x in (found.gradient, found.stderr)
    )
    step = None if found.step is None else problem.unravel(found.step)
    return RegretGradient(value, value_stderr, gradient, stderr, step, found.status, estimator, found.samples)


def expected_regret(make_mdp: MakeMDP, params: Any, learner: MakeLearner, key: jax.Array, **options: Any) -> jax.Array:
    """Estimate a learner's expected regret, as one number that JAX can differentiate.

    It takes the arguments of `regret_gradient`, and returns the `value` of that function's result.

    Its derivative in `params` is the estimated gradient, so `jax.grad` and optax apply. A second derivative, or one
    in a number that the functions close over, raises a TypeError. A call costs the same with or without `jax.grad`.

    >>> import jaxregret as rg
    >>> import functools, jax
    >>> tilted, learner = functools.partial(rg.sensitivity.tilt, rg.envs.gadget()), rg.learners.fixed([0, 0])
    >>> options = {"horizon": 100, "estimator": "likelihood_ratio"}
    >>> regret = lambda logits: rg.sensitivity.expected_regret(tilted, logits, learner, jax.random.key(0), **options)
    >>> jax.grad(regret)(jax.numpy.zeros((2, 2, 2))).shape  # a derivative for each logit
    (2, 2, 2)
    """
    params = as_parameters(params)
    found = regret_gradient(make_mdp, jax.lax.stop_gradient(params), learner, key, **options)
    return with_derivative(_directional_derivative, found.value, (found.gradient, params))


def _directional_derivative(value: jax.Array, inputs: tuple, changes: tuple) -> jax.Array:
    # The parameters also pass through `refuse_derivative`, so that a second derivative raises the error.
    gradient, _ = refuse_derivative(inputs, ONLY_ONCE)
    return (flat(gradient) * flat(changes[1])).sum()
