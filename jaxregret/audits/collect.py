"""Computes the terms of the regret bound from the logged runs of a learner."""

import math
from collections.abc import Iterator
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np

from jaxregret import bounds
from jaxregret.audits.terms import BoundTerms, TrueMDP
from jaxregret.core.double_precision import widened
from jaxregret.engine.logs import Epochs
from jaxregret.engine.result import Run
from jaxregret.exact.evaluation import evaluate
from jaxregret.exact.gaps import gain_gap
from jaxregret.exact.hitting import diameter, worst_hitting_time
from jaxregret.exact.optimal import solve
from jaxregret.model.mdp import MDP, renormalised

_POLICIES_PER_CALL = 32  # this is fixed, so that another number of distinct policies compiles nothing


def true_mdp(mdp: MDP, times: np.ndarray) -> TrueMDP:
    """The quantities of the true MDP that the checks need. The MDP must be communicating."""
    with jax.enable_x64():
        exact = jax.device_get(renormalised(widened(mdp)))
        solution, transitions, rewards = jax.device_get((solve(exact), exact.transitions, exact.mean_rewards))
    longest = float(diameter(mdp))
    if not solution.converged or math.isnan(longest):
        raise ValueError("the MDP is invalid, or its optimal gain or diameter was not found")
    if math.isinf(longest):
        raise ValueError("the proof is for communicating MDPs, and in this one some state cannot reach some other")
    worst = float(worst_hitting_time(mdp))
    least_loss = float(gain_gap(mdp, max_policies=0)) if math.isfinite(worst) else math.nan
    low, width = exact.reward_range[0], np.ptp(exact.reward_range)
    return TrueMDP(
        transitions=transitions,
        rewards=(rewards - low) / width,
        mask=exact.mask,
        gain=(solution.gain - low) / width,
        bias=solution.bias / width,
        gaps=np.where(exact.mask, solution.gaps, 0) / width,
        diameter=longest,
        worst_hitting_time=worst,
        gain_gap=least_loss / width,
        most_epochs=_in_float64(bounds.epochs(mdp, times)),
    )


def bound_terms(mdp: MDP, truth: TrueMDP, runs: Run, logs: Epochs) -> Iterator[BoundTerms]:
    """Yield the `BoundTerms` of each run in a batch of runs."""
    runs, logs = jax.device_get((runs, logs))
    low, high = _in_float64(widened(mdp).reward_range)
    kept = np.minimum(runs.epochs[:, -1], logs.descriptions.gain.shape[1])
    is_kept = np.arange(logs.descriptions.gain.shape[1]) < kept[:, None]
    gains = _gains(mdp.unlabelled(), logs.descriptions.policy[is_kept])
    gains = gains[np.arange(kept.sum()), logs.starts.state[:, :-1][is_kept]]
    for seed, (epochs, true_gains) in enumerate(zip(kept, np.split(gains, np.cumsum(kept)[:-1]), strict=True)):
        yield BoundTerms(
            truth=truth,
            starts=_rows_of_seed(logs.starts, seed, epochs + 1),
            models=_rows_of_seed(logs.descriptions, seed, epochs),
            true_gains=(true_gains - low) / (high - low),
            recorded=_rows_of_seed(logs.recorded, seed, None),
            epochs=np.asarray(runs.epochs[seed]),
            regret=_in_float64(runs.regret[seed]) / (high - low),
        )


def _gains(mdp: MDP, policies: np.ndarray) -> np.ndarray:
    """[N, S] the gains of [N, S, A] policies. Most are repeats, so each distinct policy is evaluated once."""
    if np.isnan(policies).all():  # the learner keeps no policy
        return np.full(policies.shape[:2], np.nan)
    distinct, positions = np.unique(policies, axis=0, return_inverse=True)
    calls = math.ceil(len(distinct) / _POLICIES_PER_CALL)
    batches = np.resize(distinct, (calls, _POLICIES_PER_CALL, *mdp.mask.shape))
    with jax.enable_x64():
        gains = [np.asarray(_gains_of_batch(renormalised(widened(mdp)), batch.astype(float))) for batch in batches]
    return np.concatenate(gains)[positions.ravel()]


def _rows_of_seed(tree: Any, seed: int, rows: int | None) -> Any:
    return _in_float64(jax.tree.map(lambda leaf: leaf[seed, :rows], tree))


def _in_float64(tree: Any) -> Any:
    return jax.tree.map(
        lambda leaf: np.asarray(leaf, float if jnp.issubdtype(leaf.dtype, jnp.floating) else None), tree
    )


_gains_of_batch = jax.jit(jax.vmap(lambda mdp, policy: evaluate(mdp, policy).gains, (None, 0)))
