"""A walk by leaps has the law of one by steps: by exact enumeration, and beside plain NumPy stepping."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxregret.core import bits
from jaxregret.core.native import native
from jaxregret.leaping import excursions
from jaxregret.leaping.samplers import Source
from jaxregret.leaping.walks import walk_until_spent

pytestmark = pytest.mark.slow

STATES, WALKS, LEVEL = 4, 4000, 1e-4
NO_LIMIT = np.full(STATES, 1e18)
CHAINS = {
    "mixing": [[0.2, 0.5, 0.3, 0], [0.1, 0.6, 0, 0.3], [0.7, 0, 0.1, 0.2], [0, 0.25, 0.25, 0.5]],
    "periodic": [[0, 0.3, 0, 0.7], [0.6, 0, 0.4, 0], [0, 0.9, 0, 0.1], [0.5, 0, 0.5, 0]],
    "transient": [[0.5, 0.5, 0, 0], [0.499, 0.5, 0.001, 0], [0, 0, 0.3, 0.7], [0, 0, 0.6, 0.4]],
    "two closed classes": [[0.999, 0.0004, 0.0006, 0], [0, 1, 0, 0], [0, 0, 0.3, 0.7], [0, 0, 0.6, 0.4]],
    "tiny mass": [[0.5, 0.5, 0, 0], [0.5, 0.499, 0.001, 0], [0.5, 0, 0, 0.5], [1, 0, 0, 0]],
    "slow trap": [[0.5, 0.499, 0.001, 0], [0.5, 0.5, 0, 0], [0, 0, 0.5, 0.5], [0.002, 0, 0.5, 0.498]],
}


def compiled(looks_back):
    def one(key, transitions, budgets, steps):
        start = jnp.zeros((), int)
        return walk_until_spent(Source.of(key), transitions, start, budgets, steps, looks_back=looks_back)

    return jax.jit(native(lambda keys, *given: jax.lax.map(lambda key: one(key, *given), keys)))


PROGRAMS = functools.cache(compiled)


def leapt(transitions, budgets, steps, looks_back=False, program=None):
    """[walks, N, N] moves and [walks] last states, from state 0."""
    with jax.enable_x64():
        keys, given = bits.streams(jnp.ones(2, jnp.uint32), WALKS), map(np.float64, (transitions, budgets, steps))
        walk, is_spent, is_exact = jax.device_get((program or PROGRAMS(looks_back))(keys, *given))
    plays, arrivals, each = walk.moves.sum(2), walk.moves.sum(1), np.eye(STATES)
    assert is_exact.all()
    assert (plays - arrivals == each[0] - each[walk.state]).all(), "the moves make a path"
    assert (plays <= budgets).all()
    assert (is_spent | (plays.sum(1) == steps)).all()
    assert not walk.moves[:, np.equal(transitions, 0)].any()
    assert np.median(walk.source.used / plays.sum(1)) < 0.8, "most of the walk was leapt"
    return walk.moves, walk.state


def stepped(transitions, budgets, steps, looks_back):
    random, thresholds, walks = np.random.default_rng(0), np.cumsum(transitions, 1)[:, :-1], np.arange(WALKS)
    moves, plays = np.zeros((WALKS, STATES, STATES)), np.zeros((WALKS, STATES))
    state, goes_on = np.zeros(WALKS, int), np.ones(WALKS, bool)
    for _ in range(steps):
        following = (random.random((WALKS, 1)) >= thresholds[state]).sum(1)
        moves[walks, state, following] += goes_on
        plays[walks, state] += goes_on
        checked, state = state if looks_back else following, np.where(goes_on, following, state)
        goes_on &= plays[walks, checked] < budgets[checked]
    return moves, state


def exact_law(transitions, counted, steps):
    """[last state, count] over all paths, where the count is that of the [N, N] marked moves."""
    law, transitions = np.zeros((STATES, steps + 1)), np.array(transitions)
    law[0, 0], others, marked = 1, (transitions * ~counted).T, (transitions * counted).T
    for _ in range(steps):
        law = others @ law + np.roll(marked @ law, 1, axis=1)
    return law


def p_value(cells, law):
    """χ², with neighbouring cells pooled into 20 bins."""
    law = law.ravel()
    bins = np.minimum((np.cumsum(law) - law / 2) * 20, 19).astype(int)
    expected, seen = np.bincount(bins, law, 20) * len(cells), np.bincount(bins[cells], minlength=20)
    return stats.chisquare(seen[expected > 0], expected[expected > 0]).pvalue if law[cells].all() else 0


def least_p_value(walks, transitions, steps):
    """Over the plays of each state and the count of each move, each jointly with the last state."""
    moves, last = walks
    singles = np.eye(STATES**2, dtype=bool).reshape(-1, STATES, STATES)
    marks = [*singles[np.ravel(transitions) > 0], *singles.reshape(STATES, STATES, STATES, STATES).any(1)]
    counts = [moves[:, counted].sum(1).astype(int) for counted in marks]
    laws = (exact_law(transitions, counted, steps) for counted in marks)
    return min(p_value(last * (steps + 1) + count, law) for count, law in zip(counts, laws, strict=True))


@pytest.mark.parametrize("name", CHAINS)
def test_counts_after_a_fixed_time_have_the_enumerated_law(name):
    assert least_p_value(leapt(CHAINS[name], NO_LIMIT, 3001), CHAINS[name], 3001) > LEVEL


def test_the_end_of_a_budget_has_the_enumerated_law():
    transitions, budgets = np.eye(STATES), np.array([2000, 1500, 9, 9])
    transitions[:2, :2] = [[0.7, 0.3], [0.4, 0.6]]
    # Over [state, plays of state 0], after each number of steps. A walk that stops adds to [state, other's plays].
    law, ended, first = np.zeros((2, 2001)), np.zeros((2, 2001)), np.arange(2001)
    law[0, 0] = 1
    for steps in range(1, 3501):
        law = transitions[:2, :2].T @ np.stack([np.roll(law[0], 1), law[1]])
        if steps >= 2000:
            ended[0, steps - 2000], law[0, 2000] = law[0, 2000], 0
        ended[1] += (spent := law[1] * (steps - first == 1500))
        law[1] -= spent
    assert ended.sum() == pytest.approx(1)
    moves, last = leapt(transitions, budgets, 1e9)
    assert 0.3 < last.mean() < 0.7, "either budget can be the first"
    assert p_value(last * 2001 + moves.sum(2)[np.arange(WALKS), 1 - last].astype(int), ended) > LEVEL


def two_sample_p_value(one, other):
    def statistics(moves, last):
        mixtures = moves.reshape(WALKS, -1) @ np.random.default_rng(1).integers(-9, 9, (STATES**2, 4))
        return np.column_stack([moves.reshape(WALKS, -1), moves.sum(2), moves.sum((1, 2)), last, mixtures])

    return stats.ks_2samp(statistics(*one), statistics(*other), method="asymp").pvalue.min()


@pytest.mark.parametrize(("seed", "looks_back"), [(0, False), (1, False), (2, False), (3, True), (4, True)])
def test_walks_on_random_chains_are_like_stepped_ones(seed, looks_back):
    random = np.random.default_rng(seed)
    transitions = random.dirichlet(np.full(STATES, 0.6), STATES)
    # Budgets near the mean plays, so that each of them and the time limit ends some walks.
    budgets = np.ceil(4000 * np.linalg.matrix_power(transitions, 500)[0] * random.uniform(1, 1.04, STATES))
    arguments = transitions, budgets, 4000, looks_back
    assert two_sample_p_value(leapt(*arguments), stepped(*arguments)) > LEVEL


def test_these_tests_catch_a_planted_bias(monkeypatch):
    true = np.array(CHAINS["mixing"])
    by_steps = stepped(true, NO_LIMIT, 3001, False)
    tilted = leapt(true + np.outer([1, 0, 0, 0], [0.003, -0.003, 0, 0]), NO_LIMIT, 3001)

    def mean_in_place_of_a_draw(source, successes, weight, other):
        return source, jnp.where(successes > 0, jnp.round(successes * other / weight), 0)

    monkeypatch.setattr(excursions, "negative_binomial", mean_in_place_of_a_draw)
    for biased in tilted, leapt(true, NO_LIMIT, 3001, program=compiled(False)):
        assert least_p_value(biased, true, 3001) < LEVEL
        assert two_sample_p_value(biased, by_steps) < LEVEL


def test_1e15_steps_obey_the_limit_theorems():
    transitions = np.array([[0.5, 0.5, 0, 0], [0.3, 0.7 - 1e-14, 1e-14, 0], [0, 0, 0.5, 0.5], [1, 0, 0, 0]])
    moves, _ = leapt(transitions, NO_LIMIT, 1e15)
    # The first two states are a chain with the stationary law (3/8, 5/8) and the second eigenvalue 0.2.
    deviations = (moves[:, 0].sum(1) - 1e15 * 3 / 8) / np.sqrt(1e15 * 15 / 64 * 1.2 / 0.8)
    assert stats.kstest(deviations, "norm").pvalue > LEVEL
    assert p_value(moves[:, 1, 2].astype(int), stats.poisson(10 * 5 / 8).pmf(np.arange(60))) > LEVEL
