"""Other notions of regret, to pass as `measures={name: measure}` to `simulate`, `sweep` or `study`."""

from jaxregret.measures.losses import epsilon_regret, value_loss
from jaxregret.measures.mistakes import action_mistakes, policy_mistakes
from jaxregret.measures.paired import discounted_regret, paired_regret

__all__ = [
    "action_mistakes",
    "discounted_regret",
    "epsilon_regret",
    "paired_regret",
    "policy_mistakes",
    "value_loss",
]
