"""The likelihood-ratio estimator: every partial derivative of expected regret from one sweep.

    ∇ E[regret] = E[ the run's terms · ∇(the environment's terms)
                   + Σₖ scoreₖ · (regret from segment k on − baselineₖ) ]

The score of a segment of time is the gradient of the log-probability of its draws, which their counts determine.
The baseline predicts the regret to come from the regret so far, by a line fitted to the other runs. So it is
independent of the segment's draws, and adds no bias.
"""

from typing import Any, NamedTuple, TypeAlias

import jax
import jax.numpy as jnp
from jax import lax

from jaxregret.core.checks import is_traced
from jaxregret.core.programs import kept
from jaxregret.engine.environment import Environment, environment_of
from jaxregret.learners.protocol import Learner
from jaxregret.model.mdp import MDP
from jaxregret.noise import Noise
from jaxregret.sensitivity.problem import Objective, Slopes, float_leaves
from jaxregret.sensitivity.sampling import Experiment, Sample, Terms, any_status, sample, terms_of
from jaxregret.settings.setting import Setting

GROUPS = 128  # runs are averaged in this many groups, whose spread gives the standard error
_COUNTS_AT_ONCE = 2**24  # runs are made in chunks that hold about this many counts
_SMALLEST_CHUNK = 16  # a baseline fitted to fewer runs would be noisy

_REASONS = (
    "moves a probability away from 0, which changes the support",
    "moves a Bernoulli reward at an end of the reward range, which changes the support",
    "moves a reward that has no Bernoulli noise, or its range, and a learner sees such a change directly",
    "moves what the learner is told ({knows})",
)


_Numbers: TypeAlias = list[jax.Array]  # the floats of a batch of settings, or the derivatives in them


class _Smooth(NamedTuple):
    """The numbers of an environment on which expected regret depends smoothly. It can also hold derivatives in them."""

    probabilities: jax.Array
    start: jax.Array
    unit_rewards: jax.Array
    terms: Terms


def likelihood_ratio(problem: Objective, experiment: Experiment) -> Slopes:
    if callable(problem.make_learner):
        raise ValueError("a learner's own numbers have no likelihood ratio: use estimator='paired'")
    learner = problem.make_learner

    def numbers(point: jax.Array) -> tuple[_Numbers, Setting]:
        mdps, _ = problem.build(point)
        return float_leaves(mdps), mdps

    _, pull_back, mdps = jax.vjp(numbers, problem.point, has_aux=True)
    if mdps.changes is not None and not is_traced(problem.point, mdps):
        later = jax.jit(lambda point: problem.build(point)[0].changes)(problem.point * 1.1 + 1)
        if (later != mdps.changes).any():
            raise ValueError("the times of the changes have no likelihood ratio: use estimator='paired'")
    (moved,) = jax.vmap(pull_back)(_forbidden_directions(mdps, learner, experiment.clock.times[-1]))
    moved = abs(moved) > 0
    for faulty, reason in zip(moved, _REASONS, strict=True):
        reason = reason.format(knows=", ".join(learner.knows))
        problem.refuse(faulty, f"{reason}, so it has no likelihood ratio: use estimator='paired'")

    regrets, totals, sizes, status = _group_totals(mdps, learner, experiment)
    (totals,) = jax.vmap(pull_back)(totals)
    gradient, stderr = _pooled_mean_and_stderr(totals, sizes, moved)
    return Slopes(regrets, gradient, stderr, len(sizes), status)


def _with_numbers(settings: Setting, numbers: _Numbers) -> Setting:
    given = iter(numbers)
    return jax.tree.map(lambda leaf: next(given) if float_leaves(leaf) else leaf, settings)


@kept
def _forbidden_directions(mdps: Setting, learner: Learner, horizon: jax.Array) -> _Numbers:
    """The gradients of the sums of `_forbidden` in the numbers of the settings, one for each of `_REASONS`.

    A parameter that moves a forbidden number is detected by its component along one of these gradients.
    """
    return jax.jacrev(lambda x: _forbidden(environment_of(_with_numbers(mdps, x)), learner, horizon))(
        float_leaves(mdps)
    )


def _forbidden(environments: Environment, learner: Learner, horizon: jax.Array) -> jax.Array:
    """Weighted sums of the numbers that no parameter may move, one for each of `_REASONS`.

    The weights are irregular, so that the changes of two numbers do not cancel.
    """
    mdp = environments.setting.mdp
    unit = environments.sampler.unit_rewards.reshape(mdp.rewards.shape)

    def told(environment: Environment) -> list[Any]:
        """The facts that the learner is told in each phase, and where a reward of 0 lies on its scale."""
        known = jax.vmap(lambda phase: environment.facts(learner.knows, horizon, phase))(
            jnp.arange(len(environment.sampler.width))
        )
        return [
            known,
            environment.setting.terminal is not None
            and environment.setting.reward_range[0] / environment.sampler.width,
        ]

    possible, is_bernoulli = mdp.probabilities > 0, mdp.noise == "bernoulli"
    watched = (
        [jnp.where(possible, 0, mdp.probabilities), jnp.where(mdp.start > 0, 0, mdp.start)],
        [jnp.where(possible & ((unit <= 0) | (unit >= 1)) & is_bernoulli, unit, 0)],
        [jnp.where(possible & (not is_bernoulli), unit, 0), *_reward_laws(mdp)],
        [jnp.zeros(1), *float_leaves(jax.vmap(told)(environments))],
    )
    vectors = (jnp.concatenate([part.ravel() for part in parts]) for parts in watched)
    return jnp.stack([(vector * (2 + jnp.sin(jnp.arange(len(vector)) + 1.0))).sum() for vector in vectors])


def _reward_laws(mdp: MDP) -> list[jax.Array]:
    """The numbers that shape a reward around its mean, relative to the reward range."""
    width = jnp.diff(mdp.reward_range)[..., None]
    laws = [*float_leaves(mdp.noise), width] if isinstance(mdp.noise, Noise) else []
    if mdp.outcomes:
        is_split = (mdp.outcomes.probabilities > 0).sum(-1, keepdims=True) > 1
        spreads = (mdp.outcomes.rewards - mdp.rewards[..., None]) / width[..., None, None]
        laws += [jnp.where(is_split & (spreads != 0), table, 0) for table in (mdp.outcomes.probabilities, spreads)]
    return laws


@kept
def _group_totals(
    mdps: Setting, learner: Learner, experiment: Experiment
) -> tuple[jax.Array, _Numbers, jax.Array, jax.Array]:
    """Run all seeds, and add up their derivatives in G groups.

    Returns the [seeds] regrets, the [G, E, ...] totals for the E environments, the [G] sizes of the groups, and the
    status.
    """

    def prepared(numbers: _Numbers) -> tuple[_Smooth, Environment]:
        environments = environment_of(settings := _with_numbers(mdps, numbers))
        unit, terms = environments.sampler.unit_rewards, terms_of(environments, experiment.metric)
        return _Smooth(settings.mdp.probabilities.reshape(unit.shape), settings.start, unit, terms), environments

    smooth, pull_back, environments = jax.vjp(prepared, float_leaves(mdps), has_aux=True)
    seeds, groups = len(experiment.keys), min(len(experiment.keys), GROUPS)
    largest_chunk = max(
        _COUNTS_AT_ONCE // (smooth.unit_rewards.size * len(experiment.clock.times) + smooth.terms.steps.size),
        _SMALLEST_CHUNK,
    )
    chunks = -(-seeds // largest_chunk)
    # The last chunk is padded with the first seeds again. These repeats count only toward the baseline.
    index = jnp.arange(chunks * -(-seeds // chunks)).reshape(chunks, -1)

    def add_chunk(totals: _Smooth, index: jax.Array) -> tuple[_Smooth, tuple]:
        runs = sample(
            environments, smooth.terms, learner, experiment.replace(keys=experiment.keys[index % seeds]), draws=True
        )
        slopes = jax.vmap(_derivatives_by_run, (0, 0, None), 1)(smooth, runs, mdps.mdp.noise == "bernoulli")
        totals = jax.tree.map(
            lambda total, each: total + _sum_by_group(each, index, seeds, groups) / each.shape[1], totals, slopes
        )
        return totals, (runs.regret.mean(0), runs.status)

    zeros = jax.tree.map(lambda leaf: jnp.zeros((groups, *leaf.shape)), smooth)
    totals, (regrets, status) = lax.scan(add_chunk, zeros, index)
    sizes = (seeds - 1 - jnp.arange(groups)) // groups + 1
    return regrets.ravel()[:seeds], jax.vmap(pull_back)(totals)[0], sizes, any_status(status)


def _sum_by_group(values: jax.Array, index: jax.Array, seeds: int, groups: int) -> jax.Array:
    """[G, ...] totals of the values of consecutive seeds. Seed n is in group n mod G, and the padding in none.

    A scatter would be shorter, but on a GPU it adds floats in an order that differs from call to call.
    """
    values = jnp.where(jnp.expand_dims(index < seeds, range(1, values.ndim)), values, 0)
    padded = jnp.pad(values, [(0, -len(values) % groups)] + [(0, 0)] * (values.ndim - 1))
    return jnp.roll(padded.reshape(-1, groups, *values.shape[1:]).sum(0), index[0], axis=0)


def _derivatives_by_run(numbers: _Smooth, runs: Sample, is_bernoulli: bool) -> _Smooth:
    """[n, ...] each run's estimate of the derivatives of expected regret in one environment's numbers."""
    chances, start, unit, _ = numbers
    credit = _unpredicted(runs.regret[:, None] - runs.spent, runs.spent)
    starts, moves, paid = (jnp.diff(counts, axis=1, prepend=0).astype(float) for counts in runs.draws)

    def credited(draws: jax.Array, tries: jax.Array, chances: jax.Array) -> jax.Array:
        surprise = draws - tries * chances[None, None]
        return (surprise * jnp.expand_dims(credit, range(2, draws.ndim))).sum(1)

    return _Smooth(
        probabilities=_divide_by_weights(credited(moves, moves.sum(-1, keepdims=True), chances), chances),
        start=_divide_by_weights(credited(starts, starts.sum(-1, keepdims=True), start), start),
        unit_rewards=_divide_by_weights(credited(paid, moves, unit) * is_bernoulli, unit * (1 - unit)),
        terms=runs.terms,
    )


def _less_mean_of_others(values: jax.Array) -> jax.Array:
    """Each of [n, ...] values, less the mean of the other n − 1."""
    return (values - values.mean(0, keepdims=True)) * len(values) / (len(values) - 1)


def _unpredicted(future: jax.Array, past: jax.Array) -> jax.Array:
    """[n, K] each run's regret to come, less what a line fitted to the other runs predicts from its regret so far."""
    past = _less_mean_of_others(past - past[:1])  # exactly 0 where all runs have the same past
    future, runs = _less_mean_of_others(future), len(future)
    covariance = (past * future).sum(0, keepdims=True) - past * future * runs / (runs - 1)
    # A run's own past stays in the variance, which keeps the prediction for an outlier bounded.
    variance = jnp.square(past).sum(0, keepdims=True)
    return future - past * covariance / jnp.where(variance > 0, variance, 1)


def _divide_by_weights(amounts: jax.Array, weights: jax.Array) -> jax.Array:
    return amounts * jnp.where(weights > 0, 1 / weights, 0)[None]


@kept
def _pooled_mean_and_stderr(totals: jax.Array, sizes: jax.Array, refused: jax.Array) -> tuple[jax.Array, jax.Array]:
    """[n] the mean over runs and its standard error, from the [G, n] totals of groups of the given sizes."""
    seeds, groups = sizes.sum(), len(sizes)
    mean = jnp.where(refused.any(0), jnp.nan, totals.sum(0) / seeds)
    spread = jnp.square(totals - sizes[:, None] * mean[None]).sum(0) * groups / (groups - 1)
    return mean, jnp.sqrt(spread) / seeds
