"""The parts of a model-free learner: a target, an exploration rule and a step size. Values are in the MDP's units."""

import abc
from typing import ClassVar, NamedTuple

import jax
import jax.numpy as jnp

from jaxregret.core.checks import Number
from jaxregret.core.tables import read
from jaxregret.ingredients.choice import choose_best
from jaxregret.ingredients.experience import Experience
from jaxregret.ingredients.ingredient import Ingredient


def in_reward_units(experience: Experience, reward: jax.Array) -> jax.Array:
    """Convert a reward from the scale [0, 1] to the MDP's own units. The learner needs "reward_range" in its `knows`.

    A reward of 0 comes back as exactly 0. Its rounding error would otherwise break the ties of values that start at 0.

    >>> import jaxregret as rg
    >>> import jax
    >>> agent = rg.Agent(rg.learners.q_learning(), jax.random.key(0), states=1, actions=2, reward_range=(-100, 0))
    >>> float(rg.ingredients.in_reward_units(agent.experience, 0.75))
    -25.0
    """
    low, high = experience.known.reward_range
    paid = low * (1 - reward) + high * reward
    rounding = jnp.where(high > 0, -2 * jnp.finfo(paid.dtype).eps * low, 0)  # an end of the range is exact
    return jnp.where(abs(paid) <= rounding, 0, paid)


def softmax(scores: jax.Array, mask: jax.Array) -> jax.Array:
    """[A] probabilities in proportion to exp(scores), over the actions that exist."""
    scores = jnp.where(mask, scores, -jnp.inf)
    weights = jnp.exp(scores - scores.max())
    return weights / weights.sum()


class Lookahead(NamedTuple):
    """What a `Target` sees of the state that a step led to, before that step's update. Unread fields cost nothing.

    Attributes:
        values: [A] the state's action values, in the table that is being updated.
        other_values: [A] the same in the other table, if the target has two.
        mask: [A] which actions exist.
        policy: [A] the probabilities with which the learner explores there.
        action: [] an action drawn from `policy`.
        key: a fresh key.
    """

    values: jax.Array
    other_values: jax.Array
    mask: jax.Array
    policy: jax.Array
    action: jax.Array
    key: jax.Array


class Target(Ingredient, abc.ABC):
    """What the next state is worth to a `ModelFree` learner, which adds the reward and the discount.

    Attributes:
        tables: 1, or 2 for a learner that updates one of two tables at random, and acts on their mean.
        plays_its_action: whether the `action` of the `Lookahead` is the one that the learner then plays.

    >>> import jaxregret as rg
    >>> class Cautious(rg.ingredients.Target):
    ...     def __call__(self, ahead):
    ...         return ahead.values.min(where=ahead.mask, initial=float("inf"))
    >>> rg.learners.q_learning().replace(target=Cautious()).target
    Cautious()
    """

    tables: ClassVar[int] = 1
    plays_its_action: ClassVar[bool] = False

    @abc.abstractmethod
    def __call__(self, ahead: Lookahead) -> jax.Array:
        """[] the value of the next state."""


class GreedyValue(Target):
    """The target of Q-learning: the highest action value."""

    def __call__(self, ahead: Lookahead) -> jax.Array:
        return jnp.where(ahead.mask, ahead.values, -jnp.inf).max()


class PlayedValue(Target):
    """The target of SARSA: the value of the action that is played next."""

    plays_its_action = True

    def __call__(self, ahead: Lookahead) -> jax.Array:
        return read(ahead.values, ahead.action)


class ExpectedValue(Target):
    """The target of expected SARSA: the mean action value under the exploring policy."""

    def __call__(self, ahead: Lookahead) -> jax.Array:
        return (ahead.policy * ahead.values).sum()


class DoubleValue(Target):
    """The target of double Q-learning: one table chooses the best action, and the other gives its value."""

    tables = 2

    def __call__(self, ahead: Lookahead) -> jax.Array:
        return read(ahead.other_values, choose_best(ahead.key, ahead.values, ahead.mask))


class Exploration(Ingredient, abc.ABC):
    """How a `ModelFree` learner turns a state's action values into a policy.

    >>> import jaxregret as rg
    >>> class LeastTried(rg.ingredients.Exploration):
    ...     def __call__(self, values, mask, visits):
    ...         weights = mask / (1 + visits)
    ...         return weights / weights.sum()
    >>> rg.learners.q_learning().replace(exploration=LeastTried()).exploration
    LeastTried()
    """

    @abc.abstractmethod
    def __call__(self, values: jax.Array, mask: jax.Array, visits: jax.Array) -> jax.Array:
        """[A] the probability of each action, given the actions' values, which of them exist, and their visits."""


class EpsilonGreedy(Exploration):
    """With probability ε play a uniform action, which may be a best one. Otherwise play one of the best.

    Attributes:
        epsilon: ε.
        steps: if it is not None, visit n of a state has ε min(1, steps / n) in place of ε.

    >>> import jaxregret as rg
    >>> import jax.numpy as jnp
    >>> rg.ingredients.EpsilonGreedy(0.5)(jnp.array([1.0, 3.0]), jnp.array([True, True]), None).tolist()
    [0.25, 0.75]
    """

    epsilon: Number = 0.1
    steps: Number | None = None

    def __call__(self, values: jax.Array, mask: jax.Array, visits: jax.Array) -> jax.Array:
        epsilon = self.epsilon if self.steps is None else self.epsilon * jnp.minimum(self.steps / (visits.sum() + 1), 1)
        values = jnp.where(mask, values, -jnp.inf)
        is_best = values == values.max()
        return mask * (epsilon / mask.sum()) + is_best * ((1 - epsilon) / is_best.sum())


class Boltzmann(Exploration):
    """Play each action with a probability in proportion to exp(value / temperature), both in the MDP's units."""

    temperature: Number = 1.0

    def __call__(self, values: jax.Array, mask: jax.Array, visits: jax.Array) -> jax.Array:
        return softmax(values / self.temperature, mask)


class StepSize(Ingredient, abc.ABC):
    """The share of its error by which a `ModelFree` learner moves an action value.

    >>> import jaxregret as rg
    >>> class Harmonic(rg.ingredients.StepSize):
    ...     def __call__(self, visits):
    ...         return 10 / (9 + visits)
    >>> rg.learners.q_learning().replace(step_size=Harmonic()).step_size
    Harmonic()
    """

    @abc.abstractmethod
    def __call__(self, visits: jax.Array) -> jax.Array | Number:
        """[] the step size, from the visits of the pair as a float, this one included."""


class ConstantStep(StepSize):
    """The same step size at every visit."""

    rate: Number = 0.1

    def __call__(self, visits: jax.Array) -> Number:
        return self.rate


class PolynomialStep(StepSize):
    """The step size rate / n^power at visit n of a pair. By default, a value is then the mean of its targets."""

    rate: Number = 1.0
    power: Number = 1.0

    def __call__(self, visits: jax.Array) -> jax.Array:
        return self.rate * jnp.exp(-self.power * jnp.log(visits))  # a kernel would need a library call for **
