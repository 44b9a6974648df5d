import jax
import jax.numpy as jnp
import numpy as np
import pytest

import jaxregret as rg
from jaxregret.engine.dice import Dice
from jaxregret.engine.tally import Tally
from jaxregret.engine.world import World


@pytest.mark.parametrize("noise", ["none", "bernoulli", "uniform"])
def test_each_slot_has_the_mean_and_variance_of_its_own_rewards(noise):
    means = np.array([[[0.2, 0.7, 0.9]]], np.float32)
    mdp = rg.MDP(np.zeros((1, 1, 3), int), None, means, None, np.ones((1, 1), bool), None, noise)
    thresholds = jnp.asarray([[[2**30, 2**32 - 1, 2**32 - 1]]], jnp.uint32)  # the last slot is never drawn
    world = World(
        mdp, None, None, None, None, Dice(thresholds, np.uint32(means * 2.0**32), means, mdp.successors, 0, noise)
    )

    def step(tally, tickets):
        outcome = world.dice.roll(0, 0, *tickets)
        return tally.add(0, 0, outcome, 1), outcome

    @jax.jit
    def run(tickets):
        tally, outcomes = jax.lax.scan(step, Tally.empty(world), tickets)
        return tally.experience(world, 200, 0, None), outcomes

    experience, outcomes = jax.device_get(run(np.random.default_rng(0).integers(2**32, size=(200, 2), dtype=np.uint32)))
    seen = [outcomes.reward[outcomes.slot == slot].astype(float) for slot in (0, 1)] + [np.zeros(1)]
    np.testing.assert_allclose(experience.move_reward_mean[0, 0], [each.mean() for each in seen], atol=1e-6)
    np.testing.assert_allclose(experience.move_reward_variance[0, 0], [each.var() for each in seen], atol=1e-6)
