"""The samplers against exact laws, from single trials to counts of 1e15."""

import functools

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxregret.core import bits
from jaxregret.core.native import native
from jaxregret.leaping.samplers import Source, binomial, gamma, negative_binomial

DRAWS, LEVEL = 100_000, 1e-4


@functools.partial(jax.jit, static_argnums=0)
def _draws(sampler, *parameters):
    keys = bits.streams(jnp.zeros(2, jnp.uint32), DRAWS)
    each = native(lambda keys, *given: jax.lax.map(lambda key: sampler(Source.of(key), *given)[1], keys))
    return each(keys, *parameters)


def draws(sampler, *parameters):
    with jax.enable_x64():
        return np.asarray(_draws(sampler, *map(np.float64, parameters)))


def fits(sample, law):
    """By χ² over bins of about equal probability, with smaller ones in the tails."""
    edges = np.unique(law.ppf([0.001, 0.005, *np.linspace(0.02, 0.98, 30), 0.995, 0.999]))
    expected = np.diff([0, *law.cdf(edges), 1]) * len(sample)
    seen = np.bincount(np.searchsorted(edges, sample), minlength=len(expected))
    return stats.chisquare(seen[expected > 0], expected[expected > 0]).pvalue > LEVEL


def is_normal_to_the_last_digit(sample, mean, variance):
    digits = np.bincount((sample % 14).astype(int))
    is_even = stats.chisquare(digits).pvalue > LEVEL and (sample == np.floor(sample)).all()
    return is_even and fits((sample - mean) / np.sqrt(variance), stats.norm())


@pytest.mark.parametrize("shape", [1, 2.5, 40, 1e5, 2e5, 1e10, 1e15])
def test_gamma(shape):
    sample = draws(gamma, shape)
    assert fits(sample, stats.gamma(shape)) if shape < 1e12 else fits((sample - shape) / shape**0.5, stats.norm())


@pytest.mark.parametrize(("trials", "chance"), [(1, 0.3), (7, 0.9), (26, 0.5), (100, 0.13), (5000, 0.7), (1e8, 1e-6)])
def test_binomial(trials, chance):
    sample = draws(binomial, trials, chance, 1 - chance)
    assert fits(sample, stats.binom(trials, chance))
    assert not fits(sample, stats.binom(trials, chance + 0.03 * np.sqrt(chance * (1 - chance) / trials)))


@pytest.mark.parametrize("chance", [0.5, 0.35, 1e-4, 0.999])
def test_binomial_of_1e15_trials(chance):
    sample = draws(binomial, 1e15, chance, 1 - chance)
    assert is_normal_to_the_last_digit(sample, 1e15 * chance, 1e15 * chance * (1 - chance))


@pytest.mark.parametrize("mean", [0.01, 3, 200])
def test_the_rare_side_of_1e15_trials_is_poisson(mean):
    assert fits(draws(binomial, 1e15, mean, 1e15), stats.poisson(mean))
    assert fits(1e15 - draws(binomial, 1e15, 1e15, mean), stats.poisson(mean))


def test_certain_outcomes():
    for parameters, successes in [((1e15, 0, 1), 0), ((1e15, 1, 0), 1e15), ((0, 1, 1), 0), ((5, 0, 0), 0)]:
        assert (draws(binomial, *parameters) == successes).all()
    assert not draws(negative_binomial, 0, 1, 1).any()
    assert not draws(negative_binomial, 1e15, 1, 0).any()


@pytest.mark.parametrize(("successes", "chance"), [(1, 0.5), (3, 0.01), (500, 0.9), (2, 1e-9)])
def test_negative_binomial(successes, chance):
    assert fits(draws(negative_binomial, successes, chance, 1 - chance), stats.nbinom(successes, chance))


def test_negative_binomial_at_1e15():
    assert is_normal_to_the_last_digit(draws(negative_binomial, 1e15, 0.6, 0.4), 1e15 * 0.4 / 0.6, 1e15 * 0.4 / 0.36)
    assert fits(draws(negative_binomial, 1e15, 1e15, 4), stats.poisson(4))
