import functools
import sys
import warnings
from types import SimpleNamespace

import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxregret as rg
from jaxregret.cli import parser
from jaxregret.cli.specs import factories
from jaxregret.engine.environment import environment_of
from jaxregret.engine.schedule import NAMES, Kernel, Lockstep, Map, schedule_named
from jaxregret.engine.state import Job
from jaxregret.engine.times import Clock

RIVER, KEYS = rg.envs.riverswim(6), jax.random.split(jax.random.key(0), 8)
ON_CPU = jax.default_backend() == "cpu"
GPU = SimpleNamespace(platform="gpu", client=SimpleNamespace(platform_version="PJRT C API\ncuda 13000"))


def assert_as_under_map(function):
    """Counts are equal, and floats are but for rounding."""

    def compare(ours, theirs):
        assert (ours.dtype, ours.shape) == (theirs.dtype, theirs.shape)
        np.testing.assert_allclose(ours, theirs, *((1e-4, 1e-3) if ours.dtype.kind == "f" else (0, 0)))

    ours = function(schedule="kernel")
    with jax.default_device(jax.devices("cpu")[0]):
        jax.tree.map(compare, ours, function(schedule="map"))
    return ours


def test_auto_is_the_kernel_on_a_cpu_and_on_a_gpu_that_has_passed_its_trial(monkeypatch):
    cpu = jax.devices("cpu")[0]
    assert [type(schedule_named(name, cpu)) for name in NAMES] == [Kernel, Map, Lockstep, Kernel]
    for agrees, automatic in (True, Kernel), (False, Lockstep):
        monkeypatch.setattr("jaxregret.engine.schedule.kernel_agrees_with_lockstep", lambda _, agrees=agrees: agrees)
        assert [type(schedule_named(name, GPU)) for name in NAMES] == [automatic, Map, Lockstep, Kernel]
    with jax.disable_jit():
        assert type(schedule_named("auto", cpu)) is Map
    assert parser._SCHEDULES == NAMES
    with jax.default_device("cpu"):
        assert schedule_named("auto").device == cpu
    with pytest.raises(ValueError, match="kernel"):
        schedule_named("kernal")


def test_auto_leaves_large_leaps_to_xla_and_on_a_gpu_all_that_is_large():
    def chosen(device, states, leap=False, is_automatic=True):
        job = Job(
            jax.eval_shape(environment_of, rg.envs.riverswim(states)), rg.learners.uniform(), {}, Clock(None, leap=leap)
        )
        return Kernel(device, is_automatic).for_job(job).name

    cpu = jax.devices("cpu")[0]
    assert [chosen(cpu, 1000), chosen(cpu, 6, leap=True), chosen(cpu, 100, leap=True)] == ["kernel", "kernel", "map"]
    assert [chosen(GPU, 6), chosen(GPU, 1000), chosen(GPU, 6, leap=True)] == ["kernel", "vmap", "vmap"]
    assert chosen(GPU, 1000, leap=True, is_automatic=False) == "kernel"


def test_the_schedules_device_decides_on_native_loops():
    def program(device):
        return jax.jit(Map(device).fused(lambda x: x + 1)).lower(1.0).as_text()

    assert "xla_cpu_small_call" in program(jax.devices("cpu")[0])
    assert "xla_cpu_small_call" not in program(GPU)


@pytest.mark.slow
@pytest.mark.gpu
def test_new_seeds_settings_and_mdps_compile_nothing(compilations):
    assert_as_under_map(functools.partial(rg.sweep, RIVER, rg.learners.ucrl2(), KEYS, horizon=3000))
    other = RIVER.replace(rewards=RIVER.rewards / 2), rg.learners.ucrl2(delta=0.3), KEYS[::-1]
    with compilations() as compiled:
        rg.sweep(*other, horizon=4000, schedule="kernel")
    assert not compiled
    assert_as_under_map(functools.partial(rg.sweep, *other, horizon=4000))


@pytest.mark.slow
@pytest.mark.gpu
@pytest.mark.exhaustive
def test_a_users_jit_and_vmap_around_a_batch_of_mdps_is_one_launch():
    mdps = jax.vmap(functools.partial(rg.envs.dirichlet, states=3, noise="uniform"))(KEYS[:2])

    def program(schedule):
        def runs(epsilon):
            learner = rg.learners.epsilon_greedy(epsilon=epsilon, discount=0.5)
            return rg.sweep(mdps, learner, KEYS, horizon=300, times=5, trajectory=True, schedule=schedule)

        return jax.jit(jax.vmap(runs))

    epsilons = np.float32([0.1, 0.5, 0.9])
    assert assert_as_under_map(lambda schedule: program(schedule)(epsilons)).regret.shape == (3, 2, 8, 5)
    assert (
        program("kernel").lower(epsilons).as_text().count('custom_call @"jaxregret_' if ON_CPU else "_callback(") == 1
    )


@pytest.mark.gpu
@pytest.mark.slow
def test_every_measure():
    measures = {name: factory() for name, factory in factories(rg.measures).items() if name != "episode_return"}
    learner = rg.learners.ucrl2(scale=0.1)
    assert_as_under_map(functools.partial(rg.sweep, RIVER, learner, KEYS, horizon=500, times=5, measures=measures))


@pytest.mark.slow
@pytest.mark.gpu
def test_statuses():
    learner = rg.learners.ucrl2(scale=0.1)
    hasty = learner.replace(planner=learner.planner.replace(max_sweeps=1))
    for mdp, each, status in (
        (RIVER, hasty, rg.Status.PLANNER_NOT_CONVERGED),
        (RIVER._with(probabilities=RIVER.probabilities * 2), learner, rg.Status.MDP_NOT_SOLVED),
        (RIVER, rg.learners.fixed([1] * 6).replace(policy=jnp.full(6, 2)), rg.Status.INVALID_ACTION),
    ):
        runs = assert_as_under_map(functools.partial(rg.sweep, mdp, each, KEYS, horizon=3000))
        assert (runs.status & status).all()


@pytest.mark.slow
@pytest.mark.exhaustive
def test_64_bits_and_the_exact_planner():
    with jax.enable_x64():
        learner = rg.learners.ucrl2(scale=0.1).replace(planner=rg.ingredients.ExtendedPolicyIteration())
        runs = assert_as_under_map(functools.partial(rg.sweep, rg.envs.riverswim(4), learner, KEYS, horizon=2000))
    assert (runs.regret.dtype, runs.visits.dtype) == (np.float64, np.int64)


@pytest.mark.slow
@pytest.mark.exhaustive
def test_the_adversary_the_trials_and_gradients():
    rewards = np.random.default_rng(0).random((500, 3))
    assert_as_under_map(functools.partial(rg.simulate_adversarial, rewards, rg.learners.exp3(), KEYS[0]))
    assert_as_under_map(functools.partial(rg.learn_policy, RIVER, rg.learners.fiechter(epsilon=0.9), KEYS[0]))

    def bandit(mean):
        return rg.envs.bandit([mean, 0.5])

    def regret(mean, schedule):
        options = {"horizon": 100, "seeds": 64, "schedule": schedule}
        return rg.sensitivity.expected_regret(bandit, mean, rg.learners.ucb1(), KEYS[0], **options)

    assert_as_under_map(lambda schedule: jax.value_and_grad(regret)(0.3, schedule))


class Spectral(rg.learners.Learner):
    def act(self, memory, experience, key):
        least_played = jnp.linalg.eigvalsh(jnp.diag(1.0 * experience.visits[experience.state]))[0]
        return (jnp.round(least_played).astype(int) + experience.steps) % 2


@pytest.mark.slow
@pytest.mark.gpu
def test_an_operation_that_cannot_be_translated_falls_back_with_one_warning():
    with pytest.warns(RuntimeWarning, match="falls back to .*, because it cannot translate .* lapack_ssyevd") as caught:
        assert_as_under_map(functools.partial(rg.sweep, RIVER, Spectral(), KEYS, horizon=200))
    assert len(caught) == 1


@pytest.mark.slow
@pytest.mark.skipif(not ON_CPU, reason="on a GPU it falls back to lockstep")
@pytest.mark.parametrize("obstacle", ["compiler", "build", "operation"])
def test_without_a_kernel_auto_quietly_gives_the_runs_of_map(obstacle, monkeypatch):
    monkeypatch.setenv("CXX", {"compiler": "no-such-compiler", "build": "c++ -Dwork=1"}.get(obstacle, "c++"))
    learner = Spectral() if obstacle == "operation" else rg.learners.optimistic_q()
    runs = functools.partial(rg.sweep, RIVER, learner, KEYS[:7], horizon=2000)
    with warnings.catch_warnings(action="error"):
        np.testing.assert_array_equal(runs().visits, runs(schedule="map").visits)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("variable", "value", "named"),
    [("CXX", "no-such-compiler", "no-such-compiler does not run"), ("JAXREGRET_CACHE", __file__, "JAXREGRET_CACHE")],
)
def test_a_missing_compiler_or_cache_falls_back_with_one_warning(variable, value, named, monkeypatch):
    monkeypatch.setenv(variable, value)
    with jax.default_device(jax.devices("cpu")[0]), pytest.warns(RuntimeWarning, match=f'"map", .*{named}') as caught:
        assert_as_under_map(functools.partial(rg.sweep, RIVER, rg.learners.ucrl2(), KEYS, horizon=3000))
    assert len(caught) == 1


def test_on_a_gpu_the_missing_package_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "cuda.core", None)
    with pytest.warns(RuntimeWarning, match=r'"vmap", because the package cuda-core.*jaxregret\[cuda13\]'):
        assert type(schedule_named("kernel", GPU)) is Lockstep
