"""The parts that the gradient estimators share: the runs to make, and an estimate of expected regret from each run."""

from typing import Any, NamedTuple, Self

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret.core import bits
from jaxregret.core.checks import count, is_traced, one_of
from jaxregret.core.derivatives import refuse_derivative
from jaxregret.core.programs import kept
from jaxregret.core.pytree import PyTree, static
from jaxregret.core.tables import add_at
from jaxregret.engine.environment import Environment, environment_of
from jaxregret.engine.measures import Measure
from jaxregret.engine.result import Status
from jaxregret.engine.schedule import Schedule, schedule_named
from jaxregret.engine.simulation import sweep_prepared
from jaxregret.engine.state import Job
from jaxregret.engine.times import Clock
from jaxregret.engine.view import View
from jaxregret.exact.batching import over_settings
from jaxregret.ingredients.experience import Transition
from jaxregret.learners.protocol import Learner
from jaxregret.settings.setting import Setting

SEGMENTS = 32  # a run has this many segments of time, and each one's score is weighted by the regret from its start on

ONLY_ONCE = (
    "expected regret can be differentiated once, by sensitivity.regret_gradient or expected_regret, and only in "
    "their `params`. Move the number into `params`, or wrap it in jax.lax.stop_gradient if it is meant to be a constant"
)


class Experiment(PyTree):
    """The runs to make, and which metric to take from them.

    `keys` is [seeds, 2], the raw data of each run's key. Each time of the `clock` ends one segment of a run.
    """

    keys: jax.Array
    clock: Clock
    metric: str = static()
    schedule: Schedule

    @classmethod
    def of(
        cls, key: jax.Array, seeds: int, horizon: float | None, episodes: float | None, metric: str, schedule: str
    ) -> Self:
        words = bits.as_words(key)
        if words.ndim > 1:
            raise ValueError(f"expected one key, which is split into the seeds, but got {words.shape[:-1]} of them")
        keys = bits.as_words(jax.random.split(bits.as_key(words), count("seeds", seeds, minimum=2)))
        clock = Clock.of(horizon, episodes, SEGMENTS)
        padded = np.pad(clock.times, (SEGMENTS - len(clock.times), 0))  # so that every horizon shares one program
        return cls(
            keys,
            clock.replace(times=padded),
            one_of("metric", metric, ("regret", "gap_regret")),
            schedule_named(schedule),
        )


class Terms(NamedTuple):
    """The factors of an estimate of expected regret. A run has one `Terms`, and its environment has another.

    The estimate multiplies the two entry by entry, and adds up the products. Below, each attribute is given first for
    the run and then for the environment.

    The estimate leaves out the noise of the draws, so it has little more noise than gap regret. For the average
    reward it is gap regret + h(last state) − h(first state) in each phase, since the rest is a martingale.

    Attributes:
        steps: [P, S, A] the run's visits; and the mean regret of one visit.
        flows: [P, S] the run's exits from a phase at each state, less its entries there; and the bias h.
        gains: [P, S] the phase's length at the state where the run entered it, less the steps in each state; and the
            gains.
    """

    steps: jax.Array
    flows: jax.Array
    gains: jax.Array


class Draws(NamedTuple):
    """The counts of what a run has drawn.

    `starts` counts the [S] first states of its episodes. For each phase of the model, `moves` counts the draws of each
    slot, and `paid` counts those that gave the higher Bernoulli reward.
    """

    starts: jax.Array
    moves: jax.Array
    paid: jax.Array


class Sample(NamedTuple):
    """The results of running n seeds on each of E environments.

    Attributes:
        regret: [E, n] one estimate from each run.
        spent: [E, n, K] the gap regret before the start of each segment.
        draws: the `Draws` up to the end of each segment, if they were asked for.
        status: [E, n] the bits of `Status`.
    """

    regret: jax.Array
    spent: jax.Array
    terms: Terms
    draws: Draws
    status: jax.Array


class _TermsAndDraws(Measure):
    """Records a run's `Terms`, and its `Draws` if they are wanted. Its `notes` count the first states of episodes."""

    has_draws: bool = static()

    def init(self, view: View) -> jax.Array:
        return jax.nn.one_hot(view.experience.state, view.setting.num_states, dtype=int)

    def read(self, notes: jax.Array, view: View) -> Draws | None:
        history, has_phases = view._history, view.setting.has_phases
        counts = view._environment.counts_by_phase(history) if has_phases else history.counts
        paid = counts.outcomes[..., 1] if counts.rewards == "bernoulli" else 0 * counts.moves
        return Draws(notes, *(x if has_phases else x[None] for x in (counts.moves, paid))) if self.has_draws else None

    def finish(self, notes: jax.Array, readings: Any, view: View) -> tuple[Terms, Draws]:
        visits, stretches, here = view.visits_by_phase, view._history.stretches, view.experience.state
        steps, phases = visits.sum(-1), jnp.arange(len(visits))
        entries = stretches.entries if stretches else jnp.full(len(visits), notes.argmax())
        exits = jnp.where(phases == view.phase, here, jnp.roll(entries, -1))
        entered, left = (jax.nn.one_hot(x, steps.shape[1]) * (phases <= view.phase)[:, None] for x in (entries, exits))
        return Terms(visits.astype(float), left - entered, entered * steps.sum(-1, keepdims=True) - steps), readings


class _TermsAndAllDraws(_TermsAndDraws):
    def on_step(self, notes: jax.Array, view: View, transition: Transition) -> jax.Array:
        return add_at(notes, view.experience.state, by=view.experience.episode_ended)


def terms_of(environments: Environment, metric: str) -> Terms:
    """The `Terms` of each environment in a batch."""
    losses, _, gains = environments.charges
    nothing = jnp.zeros(losses.shape[:-1])
    if gains is not None:
        return Terms(losses, environments.solution.values.reshape(gains.shape) * (metric == "regret"), gains)
    return Terms(_mean_shortfalls(environments.setting) if metric == "regret" else losses, nothing, nothing)


@over_settings
def _mean_shortfalls(setting: Setting) -> jax.Array:
    optimum, chances = setting.optimum(), setting.phases.probabilities
    shortfalls, losses = setting.shortfalls(optimum), setting.losses(optimum)
    means = (chances * jnp.where(jnp.isfinite(shortfalls), shortfalls, 0)).sum(-1)
    return jnp.where(jnp.isfinite(losses), means, losses)


def sample(
    environments: Environment, terms: Terms, learner: Learner, experiment: Experiment, *, draws: bool = False
) -> Sample:
    environments, terms, learner = refuse_derivative((environments, terms, learner), ONLY_ONCE)
    clock = experiment.clock if draws else experiment.clock.replace(times=experiment.clock.times[-1:])
    measure = (_TermsAndAllDraws if draws and environments.setting.has_episodes else _TermsAndDraws)(draws)
    runs = sweep_prepared(experiment.schedule, Job(environments, learner, {"": measure}, clock), experiment.keys)
    own, drawn = runs.measures[""]
    products = (
        jnp.where(x == 0, 0, x * y[:, None]).reshape(*runs.status.shape, -1) for x, y in zip(own, terms, strict=True)
    )
    regret = jnp.where(jnp.isnan(runs.gap_regret[..., -1]), jnp.nan, sum(each.sum(-1) for each in products))
    return Sample(regret, jnp.pad(runs.gap_regret[..., :-1], [(0, 0), (0, 0), (1, 0)]), own, drawn, runs.status)


def regrets(points: tuple[Setting, Learner], experiment: Experiment) -> tuple[jax.Array, jax.Array]:
    """Run P points, each of which is E problems and a learner.

    Returns the [P, seeds] regret of each seed, averaged over the E problems, and the status.
    """
    if is_traced(points, experiment):
        regret, status = jax.lax.map(lambda point: _regrets_at(*point, experiment), points)
        return regret, any_status(status)
    # Outside a jit, one program serves any number of points.
    leaves, structure = jax.tree.flatten(jax.device_get(points))
    found = [_regrets_at(*jax.tree.unflatten(structure, point), experiment) for point in zip(*leaves, strict=True)]
    regret, status = (jnp.asarray(np.stack(part)) for part in zip(*found, strict=True))
    return regret, any_status(status)


@kept
def _regrets_at(settings: Setting, learner: Learner, experiment: Experiment) -> tuple[jax.Array, jax.Array]:
    environments = environment_of(settings)
    runs = sample(environments, terms_of(environments, experiment.metric), learner, experiment)
    return runs.regret.mean(0), any_status(runs.status)


@kept
def as_family(mdps: Setting) -> Setting:
    """Reshape one problem, or a batch of any shape, into a batch with one axis."""
    axes = len(mdps.batch_shape)
    return jax.tree.map(lambda leaf: leaf.reshape(-1, *leaf.shape[axes:]), mdps)


@kept
def any_status(status: jax.Array) -> jax.Array:
    """The bits of `Status` that are set in any entry of an array."""
    flags = np.array([flag.value for flag in Status], np.int32)
    return (status.reshape(-1, 1) & flags[None]).max(0).sum(dtype=jnp.int32)


@kept
def mean_and_stderr(samples: jax.Array) -> tuple[jax.Array, jax.Array]:
    """The mean over the last axis, and its standard error."""
    return samples.mean(-1), samples.std(-1, ddof=1) / samples.shape[-1] ** 0.5
