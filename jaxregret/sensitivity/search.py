"""Searches along the gradient of expected regret, for a hard MDP or for a learner's best arguments."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
import optax

from jaxregret.core import bits
from jaxregret.core.checks import count, is_traced, number
from jaxregret.core.programs import kept
from jaxregret.core.text import aligned
from jaxregret.engine.result import Status
from jaxregret.exact.report import listed, with_error
from jaxregret.learners.protocol import Learner
from jaxregret.sensitivity.gradient import regret_gradient
from jaxregret.sensitivity.problem import MakeMDP, Objective, flat, is_valid
from jaxregret.sensitivity.sampling import Experiment, mean_and_stderr, regrets
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem
from jaxregret.settings.solving import diameter

_MOST_CORRECTIONS = 20  # the most Newton steps that bring an MDP back within the bound on the diameter
_MARGIN = 1e-3  # those steps aim this share below the bound, so that they end inside it
_LOG_STEP = 0.2  # the step of `tune`, which is wide because regret is jagged in a learner's arguments


class Estimate(NamedTuple):
    """A mean over seeds, with its standard error."""

    mean: float
    stderr: float

    def __repr__(self) -> str:
        return with_error(self.mean, self.stderr)


@dataclasses.dataclass(frozen=True, eq=False)
class Search:
    """The result of `hardest_mdp` or `tune`: the last parameters, and their regret on seeds that the search never used.

    Attributes:
        params, mdp, learner: the last parameters, and the MDP and the learner that they give.
        before, after: expected regret at the first and the last parameters, on the fresh seeds.
        change: `after` less `before`, paired by seed.
        history: [iterations] expected regret at the start of each iteration, on its own seeds.
        rejected: how many updates were dropped, because they led to an invalid MDP or learner or broke the bound.
        status: the `Status` flags that any run set.
    """

    params: Any
    mdp: Problem
    learner: Learner
    before: Estimate
    after: Estimate
    change: Estimate
    history: np.ndarray
    rejected: int
    status: Status

    def __repr__(self) -> str:
        leaves = jax.tree.leaves_with_path(self.params)
        return aligned(
            [
                ("regret before", f"{self.before}, on fresh seeds"),
                ("regret after", str(self.after)),
                ("change", str(self.change)),
                ("iterations", f"{len(self.history)}, of which {self.rejected} rejected"),
                ("status", str(self.status.name)),
                *((f"params{jax.tree_util.keystr(path)}", listed(leaf)) for path, leaf in leaves),
            ]
        )


def hardest_mdp(
    make_mdp: Callable[[Any], Problem],
    params: Any,
    learner: Learner,
    key: jax.Array,
    *,
    horizon: float | None = None,
    max_diameter: float | None = None,
    iterations: int = 40,
    seeds: int = 256,
    fresh_seeds: int = 1024,
    optimizer: optax.GradientTransformation | None = None,
    **options: Any,
) -> Search:
    """Search for an MDP on which a learner has more expected regret, and whose diameter stays within a bound.

    Each iteration follows `regret_gradient` on new seeds, along the bound if it is hit. Newton's method on the exact
    diameter then brings the MDP back inside, so every MDP on the way obeys the bound.
    The search is a loop in Python, and cannot run under `jax.jit`.

    Args:
        make_mdp: a function from the parameters to one MDP or setting. With `functools.partial(tilt, mdp)`, every
            transition probability is a parameter.
        params: the parameters to start from.
        learner: such as `learners.ucrl2()`.
        key: is split into the seeds of the iterations and the fresh seeds.
        horizon: the number of steps in a run.
        max_diameter: by default, the `diameter` at the start. An `Episodic` needs no bound, and by default has none.
        iterations: the number of updates.
        seeds: the runs in each of an iteration's sweeps.
        fresh_seeds: the runs that compare the end with the start.
        optimizer: by default Adam, with a rate that falls from 0.2 to 0 and suits logits.
        **options: `episodes`, `estimator`, `step`, `metric` and `schedule`, as in `regret_gradient`.

    >>> import jaxregret as rg
    >>> import functools, jax
    >>> tilted, logits = functools.partial(rg.sensitivity.tilt, rg.envs.gadget()), jax.numpy.zeros((2, 2, 2))
    >>> options = {"horizon": 100, "iterations": 3, "seeds": 1024, "estimator": "likelihood_ratio"}
    >>> found = rg.sensitivity.hardest_mdp(tilted, logits, rg.learners.fixed([0, 0]), jax.random.key(0), **options)
    >>> found.after.mean > found.before.mean, float(rg.diameter(found.mdp)) < 10.01  # harder, at no greater diameter
    (True, True)
    """
    problem = _concrete_problem(make_mdp, params, learner)
    if not callable(make_mdp) or problem.made(problem.params)[0].batch_shape:
        raise ValueError("hardest_mdp needs a function from the parameters to one MDP")
    options |= {"seeds": seeds, "horizon": horizon}
    if max_diameter is None and as_setting(problem.made(problem.params)[0]).length:
        return _search(
            problem, key, lambda _, gradient: -gradient, lambda x: x, optimizer, iterations, fresh_seeds, **options
        )
    measure = jax.value_and_grad(lambda point: _log_diameter(make_mdp(problem.unravel(point)).unlabelled()))
    first = float(measure(problem.point)[0])
    bound = first if max_diameter is None else np.log(number("max_diameter", max_diameter, "(0, inf)"))
    if not np.isfinite(first):
        raise ValueError(
            f"the first MDP has the diameter {np.exp(first):g}: it must communicate, and have two states or more"
        )
    if first > bound + 1e-6:
        raise ValueError(f"the first MDP has the diameter {np.exp(first):.7g}, above max_diameter={max_diameter}")

    def descent(point: jax.Array, gradient: jax.Array) -> jax.Array:
        level, normal = measure(point)
        outward = (gradient * normal).sum()
        binds = level > bound - 10 * _MARGIN and outward > 0
        return outward * normal / (normal * normal).sum() - gradient if binds else -gradient

    def corrected(point: jax.Array) -> jax.Array | None:
        for _ in range(_MOST_CORRECTIONS):
            level, normal = measure(point)
            if level <= bound:
                return point
            point -= (level - bound + _MARGIN) * normal / (normal * normal).sum()
        return None

    return _search(problem, key, descent, corrected, optimizer, iterations, fresh_seeds, **options)


def tune(
    mdps: Problem,
    params: Mapping[str, float],
    make_learner: Callable[..., Learner],
    key: jax.Array,
    *,
    horizon: float | None = None,
    iterations: int = 30,
    seeds: int = 32,
    fresh_seeds: int = 256,
    optimizer: optax.GradientTransformation | None = None,
    step: float = _LOG_STEP,
    **options: Any,
) -> Search:
    """Tune a learner's arguments, so as to lower its mean expected regret over a family of MDPs.

    The search follows paired differences in the logarithms of the arguments.

    A tuned learner has no guarantee, and fresh seeds say nothing of MDPs outside the family or of other horizons.

    Args:
        mdps: one MDP, or a batch such as `MDP.stack` makes.
        params: positive numbers to start from, by keyword, such as `{"scale": 1.0}`.
        make_learner: a function that takes those keywords, such as `learners.ucrl2`.
        key, horizon, iterations, seeds, fresh_seeds, optimizer: as in `hardest_mdp`. Each MDP gets all the seeds.
        step: the step of the paired differences, in the logarithm of each number.
        **options: `episodes`, `metric` and `schedule`, as in `regret_gradient`.

    >>> import jaxregret as rg
    >>> import jax
    >>> bandit, key = rg.envs.bandit([0.75, 0.25], noise="none"), jax.random.key(0)
    >>> found = rg.sensitivity.tune(bandit, {"scale": 1.0}, rg.learners.ucb1, key, horizon=100, fresh_seeds=32)
    >>> found.params["scale"] < 1  # with no noise, less exploration pays
    True
    """
    if not isinstance(params, Mapping) or not callable(make_learner):
        raise TypeError("tune takes numbers by keyword and a factory, as in tune(mdps, {'scale': 1}, ucrl2, ...)")

    def learner(logs: dict[str, jax.Array]) -> Learner:
        return make_learner(**jax.tree.map(jnp.exp, logs))

    logs = {name: jnp.log(number(name, value, "(0, inf)")) for name, value in params.items()}
    problem = _concrete_problem(mdps, logs, learner)
    options |= {"seeds": seeds, "horizon": horizon, "step": step}
    found = _search(
        problem, key, lambda _, gradient: gradient, lambda point: point, optimizer, iterations, fresh_seeds, **options
    )
    return dataclasses.replace(found, params={name: float(jnp.exp(log)) for name, log in found.params.items()})


@kept
def _log_diameter(mdp: Problem) -> jax.Array:
    return jnp.log(diameter(mdp).max())


def _concrete_problem(make_mdp: MakeMDP, params: Any, learner: Any) -> Objective:
    problem = Objective(make_mdp, params, learner)
    if is_traced(problem.point):
        raise TypeError("a search is a loop in Python, so it cannot go under jit, grad or vmap")
    return problem


def _search(
    problem: Objective,
    key: jax.Array,
    descent: Callable[[jax.Array, jax.Array], jax.Array],
    corrected: Callable[[jax.Array], jax.Array | None],
    optimizer: optax.GradientTransformation | None,
    iterations: int,
    fresh_seeds: int,
    **options: Any,
) -> Search:
    """Run the optimizer on the gradient `descent(point, gradient)`.

    Each new point goes through `corrected`. The update is dropped if that returns None or an invalid point.
    """
    iterations, fresh_seeds = count("iterations", iterations), count("fresh_seeds", fresh_seeds, minimum=2)
    fresh_key, *keys = jax.random.split(bits.as_key(bits.as_words(key)), iterations + 1)
    fresh = Experiment.of(
        fresh_key,
        fresh_seeds,
        options["horizon"],
        options.get("episodes"),
        options.get("metric", "regret"),
        options.get("schedule", "auto"),
    )
    optimizer = optimizer or optax.adam(optax.cosine_decay_schedule(0.2, iterations))
    update, build = jax.jit(optimizer.update), jax.jit(problem.build)
    point, state, history, rejected, status = problem.point, optimizer.init(problem.params), [], 0, 0
    for step_key in keys:
        params = problem.unravel(point)
        found = regret_gradient(problem.make_mdp, params, problem.make_learner, step_key, **options)
        history.append(float(found.value))
        status |= int(found.status)
        if not np.isfinite(gradient := flat(found.gradient)).all():
            raise ValueError(
                f"the gradient in iteration {len(history)} is not finite; the runs report {Status(status)!r}"
            )
        change, state = update(problem.unravel(descent(point, gradient)), state, params)
        proposal = corrected(point + flat(change))
        if proposal is not None and is_valid(build(proposal)):
            point = proposal
        else:
            rejected += 1
    ends = jax.tree.map(lambda *leaves: np.stack(leaves), build(problem.point), build(point))
    (before, after), fresh_status = regrets(ends, fresh)
    start, end, gained = (Estimate(*map(float, mean_and_stderr(each))) for each in (before, after, after - before))
    params = problem.unravel(point)
    mdp, learner = problem.made(params)
    return Search(
        params, mdp, learner, start, end, gained, np.array(history), rejected, Status(status | int(fresh_status))
    )
