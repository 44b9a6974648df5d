"""UCRL, as in Auer's talk."""

from jaxregret.core.checks import Number, flag, number, one_of
from jaxregret.ingredients.confidence.estimates import KnownRewards, KnownTransitions
from jaxregret.ingredients.confidence.hoeffding import AuerRewards, HoeffdingBox
from jaxregret.ingredients.epochs import EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.learners.model_based import ModelBased


def ucrl(
    *, scale: Number = 1.0, known: str = "rewards", epochs: EpochRule | str = "doubling", warm_start: bool = False
) -> ModelBased:
    """The algorithm of Auer's talk "Online regret in reinforcement learning" (2007).

    An MDP is plausible at time t if |p(s'|s, a) − p̂(s'|s, a)| ≤ √(3 log t / N(s, a)) for all s, a and s'.
    The learner follows the best policy of the best plausible MDP, until the count of some pair has doubled.

    Where the slides are silent or wrong: the bound holds for each entry and not in L1, t counts from 1, an
    unvisited pair may lead anywhere, and the planner is extended value iteration to a precision of 1/√t.

    Args:
        scale: multiplies the radius. The guarantees hold from 1 up.
        known: what the learner is told: the mean "rewards", as in the talk, the "transitions", or "nothing".
            Rewards that are not known get the same radius.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".
        warm_start: start each plan from the last, and not from 0 as the proof assumes. It stops at the same
            precision, several times sooner on a long chain, and may find another near-optimal policy.

    >>> import jaxregret as rg
    >>> rg.learners.ucrl().knows
    ('rewards',)
    """
    scale, known = number("scale", scale, "[0, inf)"), one_of("known", known, ("rewards", "transitions", "nothing"))
    transitions = KnownTransitions() if known == "transitions" else HoeffdingBox(scale)
    rewards = KnownRewards() if known == "rewards" else AuerRewards(scale)
    planner = ExtendedValueIteration(warm_start=flag("warm_start", warm_start))
    return ModelBased(transitions, rewards, as_epoch_rule(epochs), planner, name="ucrl")
