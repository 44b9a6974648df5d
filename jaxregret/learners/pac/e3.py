"""E³, which decides explicitly whether to explore or to exploit."""

from typing import NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number, number
from jaxregret.core.pytree import static
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience, Transition
from jaxregret.ingredients.planners.backward_induction import backward_induction, greedy, stage_count
from jaxregret.ingredients.regions.region import Point
from jaxregret.learners.pac.first_samples import FirstSamples, sample_limit
from jaxregret.learners.protocol import AVERAGE_REWARD, Learner


class Attempt(NamedTuple):
    """E³'s memory.

    Attributes:
        seen: the samples that made each state known.
        known: [S] the known states.
        values: [2, H, S, A] the values of exploiting, and those of exploring, at each stage.
        explores: [S] whether an attempt that starts in each state explores.
        origin, stage: [] where the present attempt started, and its steps so far.
    """

    seen: FirstSamples
    known: jax.Array
    values: jax.Array
    explores: jax.Array
    origin: jax.Array
    stage: jax.Array


class E3(Learner):
    epsilon: Number
    samples: jax.Array | int
    mixing_time: int = static()

    name = "e3"
    _made_for = AVERAGE_REWARD
    _allowed_noise = 0

    def init(self, experience: Experience) -> Attempt:
        none, values = jnp.zeros(experience.num_states, bool), jnp.zeros((2, self.mixing_time, *experience.mask.shape))
        return Attempt(FirstSamples.of(experience), none, values, none, experience.state, jnp.zeros((), int))

    def plan(self, memory: Attempt, experience: Experience, key: jax.Array) -> tuple[Attempt, bool]:
        mask, seen = experience.mask, memory.seen.updated(experience, self.samples, self.samples)
        known, moves = self._is_known(experience.visits, mask), Point(seen.within(experience).empirical)

        def values(rewards: jax.Array | float, final: jax.Array) -> jax.Array:
            """In the model that merges the unknown states into one that is never left and pays 0."""
            return backward_induction(
                lambda later, _: jnp.where(known[:, None], rewards + moves.maximize(later), 0),
                final,
                mask,
                self.mixing_time,
            )

        # Minus the probability of never leaving the known states, which stays accurate when escape is all but sure.
        escape = values(0.0, -known.astype(float))
        both = jnp.stack([values(seen.reward_mean, jnp.zeros(len(mask))), escape])
        explores = 1 + escape[0].max(-1) > self.epsilon / 2
        return memory._replace(seen=seen, known=known, values=both, explores=explores), True

    def act(self, memory: Attempt, experience: Experience, key: jax.Array) -> jax.Array:
        state = experience.state
        planned = greedy(key, read(memory.values, read(memory.explores, memory.origin), memory.stage, state))
        visits, mask = read(experience.visits, state), read(experience.mask, state)
        fewest = jnp.where(mask, visits, self.samples).min()
        return jnp.where(read(memory.known, state), planned, choose_best(key, visits == fewest, mask))

    def observe(self, memory: Attempt, experience: Experience, transition: Transition) -> Attempt:
        goes_on = read(memory.known, transition.state) & (memory.stage + 1 < self.mixing_time)
        return memory._replace(
            origin=jnp.where(goes_on, memory.origin, transition.next_state),
            stage=jnp.where(goes_on, memory.stage + 1, 0),
        )

    def should_replan(self, memory: Attempt, experience: Experience, transition: Transition) -> jax.Array:
        state = transition.state
        return self._is_known(read(experience.visits, state), read(experience.mask, state)) & ~read(memory.known, state)

    def _is_known(self, visits: jax.Array, mask: jax.Array) -> jax.Array:
        return ((visits >= self.samples) | ~mask).all(-1)


def e3(*, epsilon: Number = 0.1, samples: int = 100, mixing_time: int = 100) -> Learner:
    """E³, "explicit explore or exploit" (Kearns and Singh, ICML 1998; Machine Learning 49, 2002).

    A state is known once each of its actions has m samples. In an unknown state the learner plays a least tried
    action. In a known one it takes the model that merges the unknown states into one, which pays 0 for ever, and
    finds two H-step policies: for the most reward, and for the highest probability of reaching that state. It follows
    the second if that probability exceeds ε / 2 and otherwise the first, for H steps or until a state is unknown.

    On a unichain MDP, for m polynomial in S, H, 1 / ε and log(1 / δ), with probability 1 − δ and after polynomially
    many steps its average reward is within ε of the best gain among the policies that mix within H steps. Its regret
    can be linear.

    This is the paper's variant that is not told the best gain. Departures: m is an argument, a known state's model
    is that of the samples that made it known, the learner never halts, and ties are broken at random.

    Args:
        epsilon: ε, as a share of the reward range.
        samples: m. The default is a practical choice, far below what the theorem needs.
        mixing_time: H. Each value compiles anew.

    >>> import jaxregret as rg
    >>> rg.learners.e3(mixing_time=50)
    E3(epsilon=0.1, samples=100, mixing_time=50)
    """
    return E3(number("epsilon", epsilon, "(0, 1]"), sample_limit(samples), stage_count("mixing_time", mixing_time))
