"""`simulate` and `sweep`: runs as pure functions."""

from collections.abc import Callable
from typing import Any

import jax

from jaxregret.core import bits
from jaxregret.core.checks import is_traced
from jaxregret.core.derivatives import refuse_derivative
from jaxregret.core.double_precision import call_in_double_precision
from jaxregret.core.programs import kept
from jaxregret.engine import loop
from jaxregret.engine.answers import with_answers
from jaxregret.engine.cautions import check_runs
from jaxregret.engine.environment import Environment, environment_of
from jaxregret.engine.leaps import MOST_STATES
from jaxregret.engine.logs import StepLog
from jaxregret.engine.measures import Measure, Measures, as_measures
from jaxregret.engine.own_code import with_code
from jaxregret.engine.readings import with_readings
from jaxregret.engine.result import Run
from jaxregret.engine.schedule import Schedule, schedule_named
from jaxregret.engine.state import Job
from jaxregret.engine.times import Clock, Times
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem, Setting

LONGEST_TRAJECTORY = 10**8
NO_DERIVATIVE = (
    "a sampled run cannot be differentiated: its choices are discrete, so the result would not be the gradient "
    "of expected regret. Use sensitivity.regret_gradient or sensitivity.expected_regret for that, or wrap the "
    "inputs in jax.lax.stop_gradient if the run is meant to be a constant"
)


def simulate(
    mdp: Problem,
    learner: Learner,
    key: jax.Array,
    *,
    horizon: float | None = None,
    episodes: float | None = None,
    times: Times = 100,
    trajectory: bool = False,
    measures: Measures | None = None,
    schedule: str = "auto",
    leap: bool = False,
) -> Run:
    """Run a learner on an MDP. The function is pure, so `jax.jit` and `jax.vmap` apply.

    Args:
        mdp: one MDP, or a setting such as `Episodic`.
        learner: such as `learners.ucrl2()`.
        key: such as `jax.random.key(0)`. Two learners given one key get the same random numbers at each time.
        horizon: the number of steps, at most 2³¹ − 1 without `jax.enable_x64`.
            For a learner that stops, it is the budget.
        episodes: in place of the horizon, the number of episodes. The recorded times then count episodes too.
        times: how many times to record, spread to suit linear and log axes, or a list of the times.
            The horizon is always recorded.
        trajectory: also keep every step, which takes memory in proportion to the horizon.
        measures: further things to record, by name: functions of a `measures.View`, or `measures.Measure`s.
        schedule: how a batch of runs executes. "map" takes one after another, "vmap" all in lockstep, and "kernel"
            gives each a lane of a CPU's vectors or a thread of a GPU. "auto" is the kernel wherever that can be built
            and is the fastest, and otherwise "map" on a CPU and "vmap" on an accelerator.
        leap: draw the counts of each epoch at once, in double precision, which takes a learner such as UCRL2 to 1e15
            steps in under a second. A run that leaps has the same distribution as one that steps, but uses different
            random numbers. So the same seed gives a different run, and again if you change `times`.
            Unless x64 is on, its arrays are NumPy's, or float32 inside your own jit.

    >>> import jaxregret as rg
    >>> import jax
    >>> run = rg.simulate(rg.envs.riverswim(6), rg.learners.ucrl2(), jax.random.key(0), horizon=1000, times=[10, 100])
    >>> run.times, run.regret.shape, int(run.visits.sum())
    (array([  10,  100, 1000]), (3,), 1000)
    """
    if as_setting(mdp).batch_shape or bits.as_words(key).ndim > 1:
        raise ValueError("simulate takes one MDP and one key; for batches use sweep or jax.vmap")
    return sweep(
        mdp,
        learner,
        key,
        horizon=horizon,
        episodes=episodes,
        times=times,
        trajectory=trajectory,
        measures=measures,
        schedule=schedule,
        leap=leap,
    )


def sweep(
    mdps: Problem,
    learner: Learner,
    keys: jax.Array,
    *,
    horizon: float | None = None,
    episodes: float | None = None,
    times: Times = 100,
    trajectory: bool = False,
    measures: Measures | None = None,
    schedule: str = "auto",
    leap: bool = False,
) -> Run:
    """Run a learner on every MDP of a batch with every key, as one program. The arguments are those of `simulate`.

    The results have the batch's axes first and the keys' axes next. On a CPU it uses one core; `study` uses all.

    >>> import jaxregret as rg
    >>> import jax
    >>> mdps = jax.vmap(rg.envs.dirichlet)(jax.random.split(jax.random.key(0), 3))
    >>> rg.sweep(mdps, rg.learners.uniform(), jax.random.split(jax.random.key(1), 8), horizon=1000).regret.shape
    (3, 8, 100)
    """
    clock, setting = Clock.of(horizon, episodes, times, leap), as_setting(mdps)
    chosen, words = schedule_named(schedule), bits.as_words(keys)
    measures = with_readings(as_measures(measures), [setting], clock.unit)
    check_runs(setting, [require_learner(learner)], clock)
    measures = with_answers(measures, [setting], [learner], clock.unit, keeps_answer=True)
    if trajectory:
        measures["trajectory"] = _whole_trajectory(clock, setting)
    # The MDPs get a separate call. If they shared the learner's, a vmap over learners would solve them for each.
    setting = refuse_derivative(setting, NO_DERIVATIVE) if is_traced(setting) else setting
    learner, measures = refuse_derivative((learner, measures), NO_DERIVATIVE)

    def run() -> Run:
        # Outside a jit the solver is compiled separately, once for all learners.
        parts = environment_of(clock.in_precision(setting)), *clock.in_precision((learner, measures))
        return sweep_prepared(chosen, with_code(Job(*parts, clock)), words)

    if clock.leap and setting.num_states * setting.num_actions > MOST_STATES:
        with clock.precision():
            jax.eval_shape(run)  # tracing refuses a leap that is too large, before the slow solve
    runs = call_in_double_precision(run) if clock.leap else run()
    return runs.replace(_times=tuple(clock.times.tolist()), _unit=clock.unit)


def _whole_trajectory(clock: Clock, setting: Setting) -> Measure:
    steps = 1 if clock.leap else clock.most_steps(setting)  # `take_leaps` refuses a trajectory, and says why
    if steps is None or (clock.unit == "episodes" and setting.terminal is not None):
        raise ValueError("a trajectory needs a fixed number of steps, and these episodes vary in length: use horizon=")
    if steps > LONGEST_TRAJECTORY:
        raise ValueError(f"a trajectory of {steps} steps is above the limit of {LONGEST_TRAJECTORY}")
    return StepLog(int(steps))


@kept
def sweep_prepared(schedule: Schedule, jobs: Job, keys: jax.Array) -> Run:
    """The sweep itself, for a job whose environment may be a batch, and whose measures are not yet prepared."""

    def runs_in(environment: Environment) -> Run:
        job = jobs.replace(environment=environment, measures=loop.prepare_measures(jobs.measures, environment))
        return _over_axes(lambda key: schedule.for_job(job).run(loop.whole_run, job, key), keys.ndim - 1)(keys)

    return _over_axes(runs_in, len(jobs.environment.setting.batch_shape))(jobs.environment)


def _over_axes(function: Callable[[Any], Run], axes: int) -> Callable[[Any], Run]:
    return _over_axes(jax.vmap(function), axes - 1) if axes else function
