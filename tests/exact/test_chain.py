"""Chains that are large enough to be eliminated in panels, against float64 linear algebra and closed forms."""

import jax
import numpy as np
import pytest

from jaxregret.exact.chain import Chain
from tests.exact import brute_force

S = 150


@jax.jit
def long_run(transitions, rewards):
    chain = Chain.of(transitions)
    gains = chain.average(rewards)
    return chain, gains, chain.bias(rewards, gains)


@pytest.mark.parametrize("sizes", [[S], [1, 2, 70], [3] * 40, [1] * S], ids=lambda sizes: f"{len(sizes)} classes")
def test_closed_classes_among_transient_states(sizes):
    rng = np.random.default_rng(0)
    weights = rng.random((S, S)) * (rng.random((S, S)) < 0.05) + np.eye(S)[0]
    for members in np.split(np.arange(S), np.cumsum(sizes))[:-1]:
        weights[members] *= np.isin(np.arange(S), members)
        weights[members, np.roll(members, 1)] += 1
    order = rng.permutation(S)
    transitions, rewards = (weights / weights.sum(-1, keepdims=True))[order][:, order], rng.random(S)
    (chain, gains, bias), truth = (
        jax.device_get(long_run(transitions, rewards)),
        brute_force.Chain(transitions, rewards),
    )
    assert chain.roots.sum() == len(sizes)
    np.testing.assert_allclose(chain.absorption @ chain.stationary, truth.limit, rtol=1e-5, atol=1e-12)
    np.testing.assert_allclose(gains, truth.gains, atol=1e-6)
    np.testing.assert_allclose(bias, truth.bias, atol=1e-5)


@pytest.mark.parametrize("ratio", [1 / 7, 1.2, 7.0])
def test_a_walk_with_a_drift_keeps_the_digits_of_its_rare_states(ratio):
    transitions = (ratio * np.eye(S, k=1) + np.eye(S, k=-1)) / 8
    transitions += np.diag(1 - transitions.sum(-1))
    shares = ratio ** np.arange(S) / (ratio ** np.arange(S)).sum()
    chain, *_ = jax.device_get(long_run(transitions, np.zeros(S)))
    [root] = np.flatnonzero(chain.roots)
    assert shares[root] > shares.max() / 10
    np.testing.assert_allclose(chain.stationary[root], shares, rtol=2e-5, atol=1e-35)
