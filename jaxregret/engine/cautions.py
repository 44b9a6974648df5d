"""Checks, before a run starts, for anything that would make its numbers misleading. Traced values pass unchecked."""

import warnings
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np

from jaxregret.core.checks import is_traced
from jaxregret.engine.leaps import can_leap, require_leapable
from jaxregret.engine.sampler import subgaussian_scale
from jaxregret.engine.times import Clock
from jaxregret.learners.protocol import Learner, require_fit
from jaxregret.model.labels import shown
from jaxregret.model.mdp import MDP, as_given
from jaxregret.noise import Noise
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem, ProblemKind, Setting

_WRONG_RATE = 0.1  # a sampled probability counts as wrong if its relative error is above this
_NOTICEABLE = 1e-3  # such an error is refused only if it can change at least this share of the runs


def check_runs(problem: Problem, learners: Sequence[Learner], clock: Clock) -> list[str]:
    """Check that some learners can run on a problem or a batch. Raise an error or warn, and return the warnings."""
    setting = as_setting(problem)
    for learner in learners:
        require_fit(learner, setting.kind)
        if reason := learner._misfit(setting):
            raise ValueError(f"{learner.name} {reason}")
    if setting._pays_by_time:
        _require_rewards(setting, learners, clock)
    if clock.leap:
        require_leapable(setting)
    if clock.unit == "episodes":
        _require_episodes(setting, learners, clock)
    if is_traced(setting.mdp):
        return []
    setting.check()
    _require_costs(setting, learners)
    mdp, horizon = as_given(setting.mdp), int(clock.most_steps(setting) or clock.end)
    with np.errstate(all="ignore"):  # an invalid MDP is reported by the status of its runs
        _refuse_overflow(mdp, horizon)
        if not clock.leap:  # a leap draws from the exact probabilities
            _refuse_rare_events(setting, mdp, horizon)
        cautions = []
        if isinstance(mdp.noise, Noise):
            cautions = [_noise_warning(mdp, mdp.noise, learner) for learner in learners]
    for caution in (given := list(dict.fromkeys(filter(None, cautions)))):
        warnings.warn(caution, RuntimeWarning, stacklevel=3)
    return given


def _require_episodes(setting: Setting, learners: Sequence[Learner], clock: Clock) -> None:
    if not setting.has_episodes:
        raise ValueError(
            "episodes= needs a setting in which episodes end, such as Episodic(mdp, length=) or ShortestPath(mdp). "
            "For any other, give horizon= in steps"
        )
    if setting.length is None and (told := [learner.name for learner in learners if "horizon" in learner.knows]):
        raise ValueError(f"{told[0]} must be told the number of steps, which these episodes leave open: use horizon=")
    longest = np.iinfo(jax.dtypes.canonicalize_dtype(int)).max
    if (steps := clock.end * (setting.length or 1)) > longest:
        raise ValueError(f"{clock.end:,} episodes take up to {steps:,} steps, above the limit of {longest:,}")


def _require_rewards(setting: Setting, learners: Sequence[Learner], clock: Clock) -> None:
    if told := [learner.name for learner in learners if {"rewards", "rewards_by_stage"} & set(learner.knows)]:
        raise ValueError(f"{told[0]} must be told the mean rewards, and rewards that vary over time have none")
    if clock.end > setting._most_steps:
        raise ValueError(f"the table has rewards for {setting._most_steps:,} steps, and not for {clock.end:,}")


def _require_costs(path: Setting, learners: Sequence[Learner]) -> None:
    for learner in (each for each in learners if each._made_for == {ProblemKind.SHORTEST_PATH}):
        if (highest := np.max(np.asarray(path.reward_range)[..., 1])) > 0:
            raise ValueError(
                f"{learner.name} is made for paths whose steps are all costs, but the rewards here reach {highest:g}. "
                "If only arriving pays, subtract that payment from the rewards of all arriving moves. No gap changes"
            )


def _refuse_overflow(mdp: MDP, horizon: int) -> None:
    paid = mdp.reward_range if mdp.noise == "bernoulli" else mdp.rewards[mdp.mask[..., None] & (mdp.probabilities > 0)]
    dtype, spread = jax.dtypes.canonicalize_dtype(float), float(np.ptp(paid)) if paid.size else 0
    if horizon * spread > float(np.finfo(dtype).max):
        raise ValueError(
            f"over {horizon:,} steps, rewards that differ by {spread:.3g} can add up to more than {dtype} holds: "
            "scale the rewards down, or use jax.enable_x64"
        )


def _refuse_rare_events(setting: Setting, mdp: MDP, horizon: int) -> None:
    chances: dict[str, Any] = {"a move": mdp.probabilities}
    if mdp.noise == "bernoulli":
        low, high = np.moveaxis(np.asarray(mdp.reward_range), -1, 0)[..., None, None, None]
        chances["a reward"] = np.where(mdp.probabilities > 0, (mdp.rewards - low) / (high - low), 0)
        chances["a missed reward"] = np.where(mdp.probabilities > 0, (high - mdp.rewards) / (high - low), 0)
    elif mdp.outcomes:  # an outcome is drawn once its slot is
        shares = mdp.outcomes.probabilities
        chances["an outcome"] = np.where(mdp.probabilities > 0, np.where(shares > 0, shares, 1).min(-1), 0)
    for event, chance in chances.items():
        drawn = np.round(chance * 2.0**32) / 2.0**32
        error = abs(drawn - chance)
        is_wrong = mdp.mask[..., None] & (error > _WRONG_RATE * chance) & (horizon * error >= _NOTICEABLE)
        if is_wrong.any() and event == "a move":
            is_wrong &= horizon * error * _largest_effect_of_a_move(setting, horizon) >= 1
        if is_wrong.any():
            at = tuple(np.argwhere(is_wrong)[0])
            raise ValueError(
                f"state {shown(mdp.state_labels, at[-3])}, action {shown(mdp.action_labels, at[-2])} has {event} of "
                f"probability {chance[at]:.3g}, which a step can draw only with probability {drawn[at]:.3g}. Over "
                f"{horizon:,} steps that would change up to {min(1, horizon * error[at]):.1%} of the runs: use fewer "
                f"than {_NOTICEABLE / error[at]:,.0f} steps, or make that probability 0 or larger"
                + ", or pass leap=True, which draws it exactly"
                * can_leap(setting)
            )


def _largest_effect_of_a_move(setting: Setting, horizon: int) -> float:
    """The most by which one move can change what a run goes on to earn, in widths of the reward range."""
    with jax.ensure_compile_time_eval():
        solution, width = jax.device_get(setting._solved()), np.ptp(np.asarray(setting.reward_range), axis=-1).min()
    spans = np.ptp(solution.values, axis=-1) + horizon * np.ptp(getattr(solution, "gains", [0]), axis=-1)
    return float(np.fmin(horizon, 1 + spans.max() / width))


def _noise_warning(mdp: MDP, noise: Noise, learner: Learner) -> str | None:
    if is_traced(allowed := learner._allowed_noise):
        return None
    needed = float(subgaussian_scale(mdp))
    if needed <= allowed * 1.005:  # the advice below has three digits
        return None
    if np.isinf(needed):
        return f"{learner.name} has no guarantee under {type(noise).__name__} noise, which may have heavy tails."
    assumed = f"{allowed:.3g}-sub-Gaussian rewards" if allowed else "rewards within the reward range"
    return (
        f"{learner.name} assumes {assumed}, but these are unbounded, with a scale of {needed:.3g} times the range. "
        f"ucrl2 takes subgaussian={needed:.3g}, and a ModelBased learner takes ingredients.SubGaussianRewards. "
        "For a bandit, ucb1(), moss(), imed(), thompson() and bayes_ucb() are told the scale."
    )
