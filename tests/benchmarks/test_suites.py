"""The suites as they ship."""

import inspect

import pytest

import jaxregret as rg
from jaxregret.benchmarks.benchmarking import _label_and_grid
from jaxregret.benchmarks.suites import SCORING_SEEDS, SUITES, TUNING_SEEDS
from jaxregret.cli.parser import _SUITES
from jaxregret.studies.configuration import as_json, digest, from_json
from jaxregret.studies.families import Fresh
from tests.reference.marks import further

# These stop, need features or a policy, or wrap another learner.
UNRANKED = """
    bpi_ucrl fiechter lucb rf_ucrl sequential_halving successive_elimination top_two track_and_stop
    lin_ucb linear_thompson lsvi_ucb fixed restarted windowed
""".split()  # noqa: SIM905
DIGESTS = {
    "bandits": (1, "7dbd0fdb3f0e49c3"),
    "average": (1, "d5457f0beec90734"),
    "episodic": (1, "a9ed33bc38f2cdf7"),
    "paths": (1, "6f97e854fdf5ad8d"),
}


def test_no_seed_of_the_scores_was_used_for_tuning():
    assert set(SCORING_SEEDS).isdisjoint(TUNING_SEEDS)


@pytest.mark.slow
def test_every_learner_is_tuned_in_some_suite():
    ranked = {name: arguments for each in SUITES for name, arguments in rg.suite(each).arguments.items()}
    every = {name for name in rg.learners.__all__ if inspect.isfunction(getattr(rg.learners, name))}
    assert ranked.keys() == every - set(UNRANKED)
    assert [name for name, arguments in ranked.items() if not arguments] == ["uniform"]
    assert list(SUITES) == list(_SUITES)


@pytest.mark.slow
@pytest.mark.parametrize("name", SUITES)
def test_a_change_of_a_suite_needs_a_new_version(name):
    suite = rg.suite(name)
    drawn = {label: x for label, x in suite.problems.items() if isinstance(x, Fresh)}
    assert drawn
    assert 6 <= len(suite.problems) <= 10
    assert all(from_json(as_json(x)) == x for x in drawn.values())  # `replay` and `rerun` can build them again
    problems = suite.problems | {label: [x.factory, x.arguments] for label, x in drawn.items()}
    described = [problems, suite.horizon, suite.episodes, list(SCORING_SEEDS), list(TUNING_SEEDS)]
    assert (suite.version, digest(as_json(described))) == DIGESTS[name]


@pytest.mark.slow
@pytest.mark.parametrize("name", ["paths", *further("bandits", "average", "episodic")])
def test_each_built_in_learner_fits_all_problems_of_its_suite(name):
    suite = rg.suite(name)
    for label, learner in suite.learners.items():
        assert _label_and_grid(learner, suite)[0] == f"{label} (yours)"


def test_an_unknown_suite_is_named():
    with pytest.raises(ValueError, match="Did you mean 'bandits'"):
        rg.benchmark(suite="bandit")
