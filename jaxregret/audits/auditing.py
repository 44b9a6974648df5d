"""`audit` checks the proof of the regret bound on real runs."""

import dataclasses
import functools
import math
import warnings
from collections.abc import Callable, Sequence

import jax
import numpy as np
import pandas as pd
import xarray as xr

from jaxregret import bounds
from jaxregret.audits import checks
from jaxregret.audits.collect import bound_terms, true_mdp
from jaxregret.audits.models import planned_model
from jaxregret.audits.terms import BoundTerms, TrueMDP
from jaxregret.core.checks import count
from jaxregret.core.text import aligned, escaped, html_table, readable
from jaxregret.engine.logs import EpochLog
from jaxregret.engine.result import EXPLANATIONS, Status
from jaxregret.engine.sampler import on_unit_scale
from jaxregret.engine.simulation import sweep
from jaxregret.engine.times import Times
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, require_mdp, reward_width
from jaxregret.studies.request import Request, Seeds

MOST_ENTRIES = 2 * 10**8  # the most numbers to record over all seeds. Each takes about 30 bytes at the peak.


@dataclasses.dataclass(frozen=True, repr=False)
class Audit:
    """The result of `audit`. It prints as a table, and docs/talk.md states each check.

    Attributes:
        checks: a row for each step of the argument. `cases` counts epochs, runs, or 1 for a mean over seeds. `held` is
            the share of the cases in which the step held. `held_if_plausible` counts only the cases in which the true
            MDP was in the confidence set. A slack is the limit less what was measured, on the reward scale [0, 1].
        epochs: the learner's model in each epoch, over (seed, epoch), on the same scale. After a run's end, `length`
            is 0. A variable that does not apply to the learner is NaN.
        ladder: over (step, seed, t), the gap regret and the bound after each step, in the MDP's reward units.
        notes: what could not be checked, and why.
        mdp: the true MDP.
        skipped: the checks that do not apply to the learner, each with the reason. They have no cases.
    """

    checks: pd.DataFrame
    epochs: xr.Dataset
    ladder: xr.DataArray
    notes: tuple[str, ...]
    mdp: MDP
    skipped: dict[str, str] = dataclasses.field(default_factory=dict)

    @property
    def failures(self) -> list[str]:
        """The checks that failed in some case."""
        return self.checks.index[self.checks["held"] < 1].tolist()

    def doubled_mdp(self, seed: int, epoch: int) -> MDP:
        """The MDP in which each state has both its true actions a and its optimistic ones A + a, in one epoch.

        The proof calls it M', on slide 19 of the talk. Its rewards lie in [0, 1].
        """
        model = self.epochs.reindex(seed=[seed], epoch=[epoch]).isel(seed=0, epoch=0)
        if not model["length"] > 0:
            raise ValueError(f"the audit has no epoch {epoch} of seed {seed}")
        if model["optimistic_rewards"].isnull().all():
            raise ValueError("the learner planned with no model")
        unit_means = rows.mean(self.mdp.probabilities, on_unit_scale(self.mdp)[0])
        rewards = np.concatenate([unit_means, model["optimistic_rewards"]], 1)
        transitions = np.concatenate([self.mdp.transitions, model["optimistic_transitions"]], 1)
        return MDP.from_arrays(
            transitions, rewards, start=self.mdp.start, mask=np.tile(self.mdp.mask, 2), layout="states-first"
        )

    def __repr__(self) -> str:
        return "\n".join([aligned(self._rows(), right_from=1), *self.notes])

    def _repr_html_(self) -> str:
        return html_table(self._rows(), right_from=1) + "".join(f"<p>{escaped(note)}</p>" for note in self.notes)

    def _rows(self) -> list[list[str]]:
        formats: dict[str, Callable[..., str]] = {"slide": str, "cases": "{:,}".format}
        formats |= dict.fromkeys(("held", "held_if_plausible"), _percentage)
        columns = [
            [
                "-" if pd.isna(value) else formats.get(name, functools.partial(readable, digits=3))(value)
                for value in column
            ]
            for name, column in self.checks.items()
        ]
        return [["", *self.checks.columns], *map(list, zip(self.checks.index, *columns, strict=True))]


def audit(
    mdp: MDP, learner: Learner, *, seeds: Seeds, horizon: float, times: Times = 50, max_epochs: int | None = None
) -> Audit:
    """Record each epoch of a learner, and check each step of the argument of Auer's talk that applies to it.

    Args:
        mdp: one communicating MDP.
        learner: any learner. All checks apply to a `ModelBased` one whose region defines `contains`, such as
            `learners.ucrl()`. For other learners, the result lists the `skipped` checks.
        seeds, horizon, times: as in `study`, which would make the same runs.
        max_epochs: how many epochs to keep of each run. By default, the most that the doubling rule can make. If a run
            has more, a warning and the notes say so, and the checks that need the lost epochs are left out.
    """
    if require_mdp(mdp).batch_shape:
        raise ValueError(f"audit takes one MDP, got {mdp!r}: audit each of mdp.unstack()")
    require_learner(learner)
    request = Request.of(mdp, learner, seeds, horizon, times)
    capacity = _epochs_to_keep(mdp, request, max_epochs)
    truth = true_mdp(mdp, request.times)
    keys = jax.vmap(jax.random.key)(request.seeds.astype(np.uint32))
    runs = sweep(
        mdp, learner, keys, horizon=horizon, times=request.times, measures={"log": EpochLog(planned_model, capacity)}
    )
    if np.any(runs.status & Status.INVALID_ACTION.value):
        raise ValueError(f"there is nothing to audit: {EXPLANATIONS[Status.INVALID_ACTION]}")
    terms = list(bound_terms(mdp, truth, runs, runs.measures["log"]))

    troubles = _warnings_about(terms, np.asarray(runs.status))
    for trouble in troubles:
        warnings.warn(trouble, RuntimeWarning, stacklevel=2)
    skipped = checks.skipped(terms[0], has_epochs=type(learner).should_replan is not Learner.should_replan)
    table, curves = _table_of_checks(checks.check(terms, skipped)), [checks.successive_bounds(run) for run in terms]
    ladder = xr.DataArray(
        float(reward_width(mdp)) * np.stack([list(each.values()) for each in curves], 1),
        {"step": list(curves[0]), "seed": request.seeds, "t": request.times},
    )
    notes = *troubles, *_omission_notes(table, truth, request, skipped)
    return Audit(table, _dataset_of_epochs(terms, request.seeds), ladder, notes, mdp, skipped)


def _epochs_to_keep(mdp: MDP, request: Request, max_epochs: int | None) -> int:
    horizon, pairs = request.horizon, mdp.mask.size
    wanted = math.ceil(bounds.epochs(mdp, request.times)[-1]) if max_epochs is None else count("max_epochs", max_epochs)
    capacity = min(wanted, horizon)
    entries = len(request.seeds) * pairs * (capacity * (mdp.num_states + 7) + len(request.times))
    if entries > MOST_ENTRIES:
        raise ValueError(
            f"the audit would record {entries:.2g} numbers, above the limit of {MOST_ENTRIES:.0g}: "
            "ask for fewer seeds or a lower max_epochs"
        )
    return capacity


def _warnings_about(runs: Sequence[BoundTerms], status: np.ndarray) -> list[str]:
    troubles = [
        f"In {np.count_nonzero(status & flag.value)} of {len(runs)} runs, {explanation}."
        for flag, explanation in EXPLANATIONS.items()
        if np.any(status & flag.value)
    ]
    if lost := [run for run in runs if not run.is_complete]:
        troubles.append(
            f"{len(lost)} of {len(runs)} runs had more than {len(lost[0].true_gains)} epochs. Their later epochs were "
            f"not checked, nor was any sum over epochs: pass max_epochs={max(run.epochs[-1] for run in lost)}."
        )
    return troubles


def _omission_notes(table: pd.DataFrame, truth: TrueMDP, request: Request, skipped: dict[str, str]) -> list[str]:
    notes = [
        f"Skipped, since {reason}: {', '.join(name for name in skipped if skipped[name] == reason)}."
        for reason in dict.fromkeys(skipped.values())
    ]
    has_set = "accurate implies optimal" not in skipped
    if has_set and math.isnan(truth.gain_gap):
        notes.append("Slide 12 does not apply: the MDP is not ergodic.")
    elif has_set and not table.loc["accurate implies optimal", "cases"]:
        notes.append("Slide 12 had no case: the estimates never became accurate enough.")
    if len(request.seeds) < 2:
        notes.append("Slides 16 and 17 are about means, and need two seeds or more.")
    return notes


def _table_of_checks(found: dict[str, checks.Cases]) -> pd.DataFrame:
    def row(name: str, cases: checks.Cases) -> dict[str, float]:
        slack, held = pd.Series(cases.slack), pd.Series(cases.held, dtype=float)
        return {
            "slide": checks.SLIDES[name],
            "cases": len(held),
            "held": held.mean(),
            "held_if_plausible": held[cases.is_plausible].mean(),
            "least_slack": slack.min(),
            "median_slack": slack.median(),
        }

    return pd.DataFrame([row(*each) for each in found.items()], pd.Index(list(found), name="check"))


def _percentage(share: float) -> str:
    """A share as a percentage. It is rounded down, so that 100% means every case."""
    return f"{math.floor(round(1000 * share, 9)) / 10:g}%"


def _dataset_of_epochs(runs: Sequence[BoundTerms], seeds: np.ndarray) -> xr.Dataset:
    def variables(run: BoundTerms) -> dict[str, np.ndarray]:
        models = run.models
        return {
            "start": run.start_times,
            "length": run.plays.sum((1, 2)),
            "first_state": run.starts.state[:-1],
            "plausible": checks.is_plausible(run),
            "optimistic_gain": models.gain,
            "true_gain": run.true_gains,
            "span": run.spans,
            "planning_error": run.planning_errors,
            "bias": models.bias,
            "policy": models.policy,
            "visits": run.starts.visits[:-1],
            "radii": models.radii,
            "optimistic_rewards": models.rewards,
            "optimistic_transitions": models.transitions,
        }

    each, longest = [variables(run) for run in runs], max(len(run.true_gains) for run in runs)
    dataset = xr.Dataset(coords={"seed": seeds, "epoch": np.arange(longest)})
    for name, first in each[0].items():
        table = np.full((len(runs), longest, *first.shape[1:]), np.nan if first.dtype == float else 0, first.dtype)
        for row, values in zip(table, each, strict=True):
            row[: len(values[name])] = values[name]
        dataset[name] = ("seed", "epoch", "state", "action", "next_state")[: table.ndim], table
    return dataset
