import jax
import numpy as np
import pytest
import scipy.stats

from jaxregret.ingredients import choose, choose_best

KEYS = jax.random.split(jax.random.key(0), 20_000)


@pytest.mark.parametrize("size", [5, 40])
def test_choose_follows_the_weights(size):
    weights = np.arange(size) % 4 * 1.5
    drawn = np.bincount(jax.jit(jax.vmap(choose, (0, None)))(KEYS, weights), minlength=size)
    assert not drawn[weights == 0].any()
    assert scipy.stats.chisquare(drawn[weights > 0], len(KEYS) * weights[weights > 0] / weights.sum()).pvalue > 1e-3


def test_ties_are_broken_evenly_and_independently_in_each_state():
    scores = np.array([[1, 0, 1], [2, 2, 9], [-np.inf, -np.inf, 0], [0, np.nan, 1]])
    mask = np.array([[1, 1, 1], [1, 1, 0], [0, 1, 0], [1, 1, 1]], bool)
    policies, frequencies = np.unique(
        jax.jit(jax.vmap(choose_best, (0, None, None)))(KEYS, scores, mask), axis=0, return_counts=True
    )
    assert policies.tolist() == [[0, 0, 1, 3], [0, 1, 1, 3], [2, 0, 1, 3], [2, 1, 1, 3]]
    assert scipy.stats.chisquare(frequencies).pvalue > 1e-3


@pytest.mark.parametrize("actions", [5, 20])
def test_a_clear_leader_ties_and_nans_among_many_actions(actions):
    random = np.random.default_rng(actions)
    scores = random.integers(actions, size=(len(KEYS), actions)).astype("f")
    scores[random.random(scores.shape) < 0.01] = np.nan
    mask = (random.random(scores.shape) < 0.8) | (np.arange(actions) == 2)
    chosen = np.asarray(jax.jit(jax.vmap(choose_best, (0, 0, 0, None)))(KEYS, scores, mask, 1.0))
    scores = np.where(mask, scores, -np.inf)
    is_nan = np.isnan(scores).any(1)
    assert (chosen[is_nan] == actions).all()
    shortfalls = scores[~is_nan].max(1) - scores[~is_nan, chosen[~is_nan]]
    assert set(shortfalls) == {0, 1}
