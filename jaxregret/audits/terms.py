"""The terms of the regret bound for one run, in float64.

Let g̃, h̃, r̃ and p̃ be the gain, bias, rewards and transitions of the learner's model in the epoch of step t. Up to
noise of mean 0, the regret is

    Σ_t [g* − r̃ − p̃·h̃ + h̃(s_{t+1})]   +   Σ_t [r̃ − r + (p̃ − p)·h̃].

These are the two terms on slide 17 of Auer's talk, written along the real path. The slide takes expectations in the
optimistic MDP, which are not defined, because the epochs end at times that the real run decides.
"""

import dataclasses
from functools import cached_property
from typing import NamedTuple

import numpy as np

from jaxregret.audits.models import PlannedModel
from jaxregret.engine.logs import Snapshot


class TrueMDP(NamedTuple):
    """The quantities of the true MDP. Masked pairs have gap 0. `gain_gap` is NaN unless the MDP is ergodic."""

    transitions: np.ndarray
    rewards: np.ndarray
    mask: np.ndarray
    gain: float
    bias: np.ndarray
    gaps: np.ndarray
    diameter: float
    worst_hitting_time: float
    gain_gap: float
    most_epochs: np.ndarray  # the bound on the number of epochs, at each recorded time


@dataclasses.dataclass(frozen=True)
class BoundTerms:
    """The terms of the bound for one run, from the log of its first E epochs and from K recorded times.

    A curve over time is NaN after the last epoch in the log.

    Attributes:
        starts: [E + 1] where each epoch began, and where the last one ended.
        models: [E] the model that the learner planned with.
        true_gains: [E] the gain of each epoch's policy in the true MDP.
        recorded, epochs, regret: [K] the counts, the number of epochs and the regret at each recorded time.
    """

    truth: TrueMDP
    starts: Snapshot
    models: PlannedModel
    true_gains: np.ndarray
    recorded: Snapshot
    epochs: np.ndarray
    regret: np.ndarray

    @property
    def is_complete(self) -> bool:
        return bool(self.epochs[-1] <= len(self.true_gains))

    @property
    def times(self) -> np.ndarray:
        """[K] the recorded times."""
        return self.recorded.visits.sum((1, 2))

    @property
    def gap_regret(self) -> np.ndarray:
        """[K] Σ N·gap."""
        return (self.recorded.visits * self.truth.gaps).sum((1, 2))

    @property
    def start_times(self) -> np.ndarray:
        """[E] the number of steps before each epoch."""
        return self.starts.visits[:-1].sum((1, 2))

    @cached_property
    def plays(self) -> np.ndarray:
        """[E, S, A] the visits within each epoch."""
        return np.diff(self.starts.visits, axis=0)

    @property
    def root_counts(self) -> np.ndarray:
        """[E, S, A] √max(1, N) at the start of each epoch."""
        return np.sqrt(np.maximum(self.starts.visits[:-1], 1))

    @property
    def spans(self) -> np.ndarray:
        """[E] the span of the optimistic bias."""
        return np.ptp(self.models.bias, axis=-1)

    @property
    def model_errors(self) -> np.ndarray:
        """[E, S, A, S] p̃ − p."""
        return self.models.transitions - self.truth.transitions

    @property
    def reward_errors(self) -> np.ndarray:
        """[E, S, A] r̃ − r."""
        return self.models.rewards - self.truth.rewards

    @cached_property
    def value_errors(self) -> np.ndarray:
        """[E, S, A] (p̃ − p)·h̃."""
        return np.einsum("esan,en->esa", self.model_errors, self.models.bias)

    @cached_property
    def surplus(self) -> np.ndarray:
        """[E, S, A] r̃ + p̃·h̃ − h̃(s) − g̃, which an exact plan makes 0 for its actions and at most 0 for the others."""
        bias = self.models.bias
        ahead = np.einsum("esan,en->esa", self.models.transitions, bias)
        return self.models.rewards + ahead - bias[..., None] - self.models.gain[:, None, None]

    @property
    def policy_surplus(self) -> np.ndarray:
        """[E, S] the surplus of the policy."""
        return (self.models.policy * self.surplus).sum(-1)

    @cached_property
    def planning_errors(self) -> np.ndarray:
        """[E] by how much the plan misses the optimality equation of its own model."""
        best = np.where(self.truth.mask, self.surplus, 0).max((1, 2), initial=0)
        return best - self.policy_surplus.min(-1, initial=0)

    @property
    def precisions(self) -> np.ndarray:
        """[E] the error that the proof allows a planner: 1/√t."""
        return 1 / np.sqrt(self.start_times + 1)

    @property
    def allowances(self) -> np.ndarray:
        """[E] the planner's error, capped at what the proof allows. The later checks grant this much slack."""
        return np.minimum(self.planning_errors, self.precisions)

    def at_recorded_times(self, per_epoch: np.ndarray) -> np.ndarray:
        """[K, ...] the entry, in an [E, ...] array, of the epoch that was under way at each recorded time."""
        padded = np.concatenate([per_epoch, np.full_like(per_epoch[:1], np.nan, float)])
        return padded[np.minimum(self.epochs - 1, len(per_epoch))]

    def total(self, per_step: np.ndarray) -> np.ndarray:
        """[K] the sum over the steps so far of an [E, S, A] amount, or of an [E] amount."""
        amounts = per_step[:, None, None] if per_step.ndim == 1 else per_step
        under_way = self.recorded.visits - self.at_recorded_times(self.starts.visits[:-1])
        earlier = self._sum_of_earlier_epochs((self.plays * amounts).sum((1, 2)))
        return earlier + (under_way * self.at_recorded_times(amounts)).sum((1, 2))

    def _sum_of_earlier_epochs(self, per_epoch: np.ndarray) -> np.ndarray:
        return self.at_recorded_times(np.cumsum(per_epoch) - per_epoch)

    @property
    def first_term(self) -> np.ndarray:
        """[K] the optimal reward less the optimistic one."""
        bias, states = self.models.bias, self.starts.state
        first, last = (bias[np.arange(len(bias)), ends] for ends in (states[:-1], states[1:]))
        now = self.at_recorded_times(bias)[np.arange(len(self.epochs)), self.recorded.state]
        ends = self._sum_of_earlier_epochs(last - first) + now - self.at_recorded_times(first)
        return self.total(self.truth.gain - self.models.gain[:, None, None] - self.surplus) + ends

    @property
    def first_term_bound(self) -> np.ndarray:
        """[K] the bound of slide 18: a diameter for each epoch, plus the planner's error for each step."""
        return self.epochs * self.truth.diameter + self.total(self.allowances)

    @property
    def second_term(self) -> np.ndarray:
        """[K] the optimistic reward less the real one."""
        return self.total(self.reward_errors + self.value_errors)
