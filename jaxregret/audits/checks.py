"""States each step of the proof as an inequality, and gives the chain of bounds that the steps add up to."""

from collections.abc import Collection, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from jaxregret.audits.terms import BoundTerms

ROUNDING = 1e-5  # the error allowed in a float32 gain, or in a bias relative to its span, after the planner's sums
FALSE_ALARM = 1e-3  # how often a check of an expectation may fail by chance
ROOT_SUM = 1 + np.sqrt(2)  # Σ ν/√max(1, N) ≤ this × √N when counts at most double

SLIDES = {
    "transitions plausible": 9,
    "rewards plausible": 9,
    "optimism": 9,
    "number of epochs": 11,
    "accurate implies optimal": 12,
    "bias equation": 14,
    "span at most diameter": 15,
    "regret is sum of gaps": 16,
    "regret is two terms": 17,
    "first term": 18,
    "doubled MDP": 19,
    "second term": 20,
    "sum over epochs": 21,
}


_WITHOUT_A_SET = (
    "number of epochs",
    "bias equation",
    "regret is sum of gaps",
    "regret is two terms",
    "sum over epochs",
)


def skipped(run: BoundTerms, *, has_epochs: bool) -> dict[str, str]:
    """The checks that do not apply to a run's learner, each with the reason."""
    reasons: dict[str, str] = {}
    if np.isnan(run.models.margins).all():
        names = (name for name in SLIDES if name not in _WITHOUT_A_SET)
        reasons |= dict.fromkeys(names, "the learner has no confidence set that can be tested with `contains`")
    if np.isnan(run.models.gain).all():
        reasons |= dict.fromkeys(
            ("bias equation", "regret is two terms"), "the learner is not ModelBased, with one Plan in its memory"
        )
    if not has_epochs:
        reasons |= dict.fromkeys(("number of epochs", "sum over epochs"), "the learner has no epochs")
    return {name: reasons[name] for name in SLIDES if name in reasons}


class Cases(NamedTuple):
    """The N cases of a check.

    For each case, it holds the limit less what was measured, whether the check held, and whether the true MDP was in
    the confidence set.
    """

    slack: np.ndarray
    held: np.ndarray
    is_plausible: np.ndarray

    @classmethod
    def none(cls) -> "Cases":
        return cls.of(0.0, 0, True, applies=False)

    @classmethod
    def of(cls, slack: Any, rounding: Any, is_plausible: Any, applies: Any = True) -> "Cases":
        *columns, applies = np.broadcast_arrays(np.atleast_1d(slack), slack >= -rounding, is_plausible, applies)
        slack, held, is_plausible = (column[applies] for column in columns)
        return cls(np.where(held, np.maximum(slack, 0), slack), held, is_plausible)


def is_plausible(run: BoundTerms) -> np.ndarray:
    """[E] whether the true transitions were in their sets, and no true reward above its bound."""
    return (run.models.is_plausible & (run.reward_errors >= -ROUNDING))[:, run.truth.mask].all(-1)


def check(runs: Sequence[BoundTerms], skip: Collection[str] = ()) -> dict[str, Cases]:
    """The cases of every check, in the order of the slides. A skipped check has no cases."""
    each = [_check_epochs(run) | _check_run(run) for run in runs]
    pooled = {name: Cases(*map(np.concatenate, zip(*(one[name] for one in each), strict=True))) for name in each[0]}
    pooled |= _check_expectations(runs)
    return {name: Cases.none() if name in skip else pooled[name] for name in SLIDES}


def _check_epochs(run: BoundTerms) -> dict[str, Cases]:
    truth, models, mask, plausible = run.truth, run.models, run.truth.mask, is_plausible(run)
    rounding, followed = ROUNDING * (1 + run.spans), models.policy > 0

    # The gain of the policy is short of the optimum by at most this, and if that is below Δ the policy is optimal.
    entry_error = abs(run.model_errors).max(-1).max((1, 2), where=followed, initial=0)
    shortfall = len(mask) * entry_error / 2 * (truth.worst_hitting_time if truth.gain_gap > 0 else np.nan)
    shortfall += run.reward_errors.max((1, 2), where=followed, initial=0) + run.allowances

    # In the doubled MDP a state has the real and the optimistic actions. The optimistic policy must do no worse there
    # than any real action.
    real_surplus = np.where(mask, run.surplus - run.reward_errors - run.value_errors, -np.inf)
    real_advantage = (real_surplus.max(-1) - run.policy_surplus).max(-1)

    second_slack = (run.plays * (truth.diameter * models.radii - run.value_errors)).sum((1, 2))
    return {
        "transitions plausible": Cases(
            models.margins[:, mask].min(-1), models.is_plausible[:, mask].all(-1), plausible
        ),
        "rewards plausible": Cases.of(run.reward_errors[:, mask].min(-1), ROUNDING, plausible),
        "optimism": Cases.of(models.gain + run.allowances - truth.gain, rounding, plausible),
        "accurate implies optimal": Cases.of(
            shortfall - (truth.gain - run.true_gains), rounding, plausible, shortfall < truth.gain_gap
        ),
        "bias equation": Cases.of(run.precisions - run.planning_errors, rounding, plausible),
        "span at most diameter": Cases.of(truth.diameter - run.spans, rounding, plausible),
        "doubled MDP": Cases.of(run.allowances - real_advantage, rounding, plausible),
        "second term": Cases.of(second_slack, rounding * run.plays.sum((1, 2)), plausible),
    }


def _check_run(run: BoundTerms) -> dict[str, Cases]:
    plausible = is_plausible(run).all()
    first_slack, rounding = (run.first_term_bound - run.first_term)[-1], run.total(ROUNDING * (1 + run.spans))[-1]
    root_slack = ROOT_SUM * np.sqrt(run.recorded.visits[-1]).sum() - run.total(1 / run.root_counts)[-1]
    return {
        "number of epochs": Cases.of(run.truth.most_epochs[-1] - run.epochs[-1], 0, plausible),
        "first term": Cases.of(first_slack, rounding, plausible, run.is_complete),
        "sum over epochs": Cases.of(root_slack, 0, plausible, run.is_complete),
    }


def _check_expectations(runs: Sequence[BoundTerms]) -> dict[str, Cases]:
    """Check the two identities that hold in expectation, whether or not the true MDP is plausible.

    All seeds together make one case of each.
    """
    truth = runs[0].truth

    def beyond_gaps(run: BoundTerms) -> float:
        ends = truth.bias[run.recorded.state[-1]] - truth.bias[run.starts.state[0]]
        return run.regret[-1] - run.gap_regret[-1] - ends

    beyond_terms = np.array([(run.regret - run.first_term - run.second_term)[-1] for run in runs])
    horizon, longest_span = runs[0].times[-1], max(run.spans.max() for run in runs)
    return {
        "regret is sum of gaps": _check_mean_is_zero(
            np.array(list(map(beyond_gaps, runs))), 1 + np.ptp(truth.bias), horizon
        ),
        "regret is two terms": _check_mean_is_zero(beyond_terms, 1 + longest_span, horizon),
    }


def _check_mean_is_zero(totals: np.ndarray, largest_step: float, horizon: int) -> Cases:
    """Whether sums of noise, one for each seed, have a mean of 0, by Student's test.

    The test needs two seeds or more, and a total for each: dropping the runs with more epochs than were kept would bias
    the mean. The limit also allows for a step so rare that no seed has met it.
    """
    seeds = len(totals)
    if seeds < 2 or np.isnan(totals).any():
        return Cases.none()
    spread = scipy.special.stdtrit(seeds - 1, 1 - FALSE_ALARM / 2) * totals.std(ddof=1) / np.sqrt(seeds)
    unseen = largest_step * np.log(1 / FALSE_ALARM) / seeds
    return Cases.of(spread + unseen - abs(totals.mean()), 1e-7 * largest_step * horizon, True)


def successive_bounds(run: BoundTerms) -> dict[str, np.ndarray]:
    """The [K] measured gap regret, and the bound after each step of the argument.

    Where the checks hold, the bounds rise from step to step.

    The talk knows the rewards and has no bound for Σ (r̃ − r), so that sum stays as it was measured.
    """
    diameter, pairs, radii = run.truth.diameter, run.truth.mask.size, run.models.radii
    rest, distances = run.first_term_bound + run.total(run.reward_errors), abs(run.model_errors).sum(-1) / 2
    constant = run.at_recorded_times(np.maximum.accumulate((radii * run.root_counts)[:, run.truth.mask].max(-1)))
    spare_epochs = run.truth.most_epochs - run.epochs
    measured = {"gap regret": run.gap_regret, "two terms": run.first_term + run.second_term}
    bounds = {
        "optimism": run.first_term_bound + run.second_term,
        "Hölder": rest + run.total(distances * run.spans[:, None, None]),
        "diameter": rest + diameter * run.total(distances),
        "radii": rest + diameter * run.total(radii),
        "worst-case counts": rest + diameter * (spare_epochs + constant * ROOT_SUM * np.sqrt(pairs * run.times)),
    }
    if np.isnan(run.models.margins).all():  # the bounds need a confidence set
        bounds = {step: np.full(len(run.times), np.nan) for step in bounds}
    return measured | bounds
