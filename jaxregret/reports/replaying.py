"""`replay` runs one seed of a study again, and shows what happened in each of its epochs and steps."""

import functools
import warnings
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
import xarray as xr

from jaxregret.audits.checks import ROUNDING
from jaxregret.core.checks import one_of
from jaxregret.core.tables import read
from jaxregret.engine.environment import of_phase
from jaxregret.engine.logs import EpochLog, Epochs, StepLog
from jaxregret.engine.result import EXPLANATIONS, Run
from jaxregret.engine.sampler import on_unit_scale
from jaxregret.engine.simulation import simulate
from jaxregret.engine.view import View
from jaxregret.exact.optimal import solve
from jaxregret.ingredients.planners.protocol import Plan
from jaxregret.learners.inspection import confidence_sets_of, plan_of
from jaxregret.model import rows
from jaxregret.model.mdp import MDP, reward_width
from jaxregret.reports.selection import grid_dims
from jaxregret.settings.average import as_setting
from jaxregret.studies.datasets import has_run
from jaxregret.studies.families import Fresh
from jaxregret.studies.migrations import schedules_in
from jaxregret.studies.request import Request

MOST_ENTRIES = 10**8  # numbers kept of the epochs, and of the steps
_FIRST_STEPS = 1000
_AXES = ("state", "action")


def replay(
    results: xr.Dataset,
    *,
    learner: str | None = None,
    env: str | None = None,
    seed: int | None = None,
    steps: range | None = None,
    epochs: range | None = None,
    **point: Any,
) -> xr.Dataset:
    """Run one seed of a study again, at compiled speed, and look inside it.

    It runs under the schedule that the results record. A learner of your own must be defined first. If the run does
    not repeat the stored one, a warning says so.

    Args:
        results: from `study` or `load`.
        learner, env, seed: which run. Each can be left out if the results have only one.
        steps: the steps to keep, counted from 0, such as `range(5000, 6000)`. By default the first 1,000.
        epochs: the epochs to keep, counted from 0. By default all.
        point: for a grid, the value of each of its dimensions, such as `scale=0.1`.

    Returns:
        Over `step`: `states`, `actions`, `rewards` and `next_states`, unless the run leapt.

        Over `epoch`: its `start` time, `length` and `first_state`; the `regret`, `gap_regret` and `visits` at its
        start; its own `plays` of each pair; and the learner's memory just after planning, as `memory` or
        `memory_<part>`.

        If the learner shows a `Plan`, also its `policy` and `values`, and whether it `converged` and was `optimistic`.
        For the average reward there are also its `optimistic_gain` and `residual`, and the true `optimal_gain`. For
        episodes there are its `optimistic_value` and the true `optimal_value`, from where the epoch starts. If the
        learner has confidence sets, `plausible` says whether they held the true MDP of the moment.

        For an MDP, the true optimal `gain` is there to compare with. Rewards, regrets, gains, values and residuals
        are in the MDP's units, and the memory is as the learner has it. `start`, `length` and the attribute `horizon`
        count steps, even in a study of `episodes=`, whose number is then the attribute `episodes`.

    >>> import jaxregret as rg
    >>> results = rg.study(rg.envs.riverswim(6), rg.learners.ucrl2(), seeds=4, horizon=1000, progress=False)
    >>> run = rg.replay(results, seed=3, steps=range(100, 200))
    >>> run.sizes["step"], int(run["length"].sum()), bool(run["plausible"].all())
    (100, 1000, True)
    """
    stored = _one_run(results, {"learner": learner, "env": env, "seed": seed} | point)
    request = Request.of_results(stored.assign_attrs(measures="{}"))
    if request.clock.depends_on_times and steps is not None:
        raise ValueError("a run that leapt has epochs, but no single steps to show")
    with request.clock.precision():
        replayed = _replay_run(stored, request, steps, epochs)
    return replayed.assign_coords({str(name): stored[name].item() for name in ("learner", "env", "seed", *point)})


def _replay_run(stored: xr.Dataset, request: Request, steps: range | None, epochs: range | None) -> xr.Dataset:
    [described], [player], clock = request.envs.members, request.learners.members, request.clock
    key = jax.random.key(np.uint32(request.seeds[0]))
    mdp = described(key) if isinstance(described, Fresh) else described
    has_fixed_length = clock.unit == "steps" and not player._stops_in(as_setting(mdp))
    horizon = clock.end if has_fixed_length else _steps_taken(stored)
    steps = _checked_range("steps", range(_FIRST_STEPS) if steps is None else steps, horizon)
    _require_room("steps", 3 * len(steps))

    def run(epochs: range) -> Run:
        log = EpochLog(_describe, 2 ** (len(epochs) - 1).bit_length(), epochs.start)  # few sizes, so few compilations
        measures = {"epochs": log} | ({} if clock.depends_on_times else {"path": StepLog(len(steps), steps.start)})
        options: dict[str, Any] = {"times": clock.times if clock.depends_on_times else 1, "leap": clock.leap}
        options["horizon" if clock.unit == "steps" else "episodes"] = clock.end
        options["schedule"] = schedules_in(stored, {}).to_numpy().item()
        simulated = functools.partial(simulate, mdp, player, key, measures=measures, **options)
        _require_room("epochs", sum(x.size for x in jax.tree.leaves(jax.eval_shape(simulated).measures["epochs"])))
        return jax.device_get(simulated())

    if epochs is None:
        has_count = "epochs" in stored and stored["t"].max() == clock.end
        wanted = range(int(stored["epochs"].max() if has_count else run(range(1)).epochs[-1]))
    else:
        wanted = _checked_range("epochs", epochs, horizon)
    repeated = run(wanted)
    _warn_unless_repeated(stored, repeated)
    if repeated.status:
        troubles = (text for flag, text in EXPLANATIONS.items() if repeated.status & flag.value)
        warnings.warn(f"In this run, {'; and '.join(troubles)}.", RuntimeWarning, stacklevel=3)
    kept = _checked_range("epochs", wanted, int(repeated.epochs[-1]))
    by_step = {}
    if (path := repeated.measures.get("path")) is not None:
        by_step = {"states": path.states[:-1], "actions": path.actions, "rewards": path.rewards}
        by_step |= {
            "next_states": path.states[1:] if path.next_states is None else path.next_states,
            "step": np.array(steps),
        }
    labels = {dim: list(names) for dim in _AXES if (names := getattr(mdp, f"{dim}_labels"))}
    return xr.Dataset(
        _by_epoch(repeated.measures["epochs"], len(kept), as_setting(mdp).length)
        | {name: ("step", values) for name, values in by_step.items()}
        | ({"gain": np.asarray(solve(mdp).gain)} if isinstance(mdp, MDP) else {}),
        {"epoch": np.array(kept), **labels},
        {"horizon": horizon} | ({} if clock.unit == "steps" else {"episodes": clock.end}),
    )


def _steps_taken(stored: xr.Dataset) -> int:
    if "visits" not in stored:
        raise ValueError("to replay a run that counts episodes or stops, the results must still have its visits")
    return int(stored["visits"].sum())


def _one_run(results: xr.Dataset, given: dict[str, Any]) -> xr.Dataset:
    dims = "learner", "env", "seed", *grid_dims(results)
    for name in given:
        one_of("dimension", name, [*dims, *(str(name) for name in results.coords if not results[name].ndim)])
    for name in dict.fromkeys([*dims, *given]):
        valid, value = np.ravel(results[name]).tolist(), given.get(name)
        if value is None and len(valid) > 1:
            raise ValueError(f"the results have {len(valid):,} values of {name}: choose one, as in {name}={valid[0]!r}")
        value = valid[0] if value is None else value.item() if hasattr(value, "item") else value
        if isinstance(valid[0], str):
            one_of(name, value, valid)
        elif value not in valid:
            raise ValueError(f"the results have no {name} {value!r}: theirs go from {min(valid)} to {max(valid)}")
        results = results.sel({name: value}) if name in results.dims else results
    if not has_run(results):
        raise ValueError("that learner has not run with that seed in that environment")
    return results


def _checked_range(name: str, wanted: Any, available: int) -> range:
    if not isinstance(wanted, range) or wanted.step != 1 or not 0 <= wanted.start < wanted.stop:
        raise ValueError(f"{name} must be a range without gaps, such as range(100, 200), got {wanted!r}")
    if wanted.start >= available:
        raise ValueError(f"{name}={wanted!r} starts after the end of the run, which has at most {available:,}")
    return range(wanted.start, min(wanted.stop, available))


def _require_room(name: str, entries: int) -> None:
    if entries > MOST_ENTRIES:
        raise ValueError(
            f"the {name} would take {entries:.2g} numbers, above the limit of {MOST_ENTRIES:.0g}: "
            f"choose some, as in {name}=range(1000)"
        )


def _warn_unless_repeated(stored: xr.Dataset, run: Run) -> None:
    states, actions = run.visits.shape
    if "visits" in stored and not np.array_equal(stored["visits"].to_numpy()[:states, :actions], run.visits):
        warnings.warn(
            "The replay is not the stored run: their visits differ. Either the learner's code has changed, or another "
            "device, schedule or version of jax broke a near-tie the other way. A run that leapt also needs all its "
            "recorded times.",
            RuntimeWarning,
            stacklevel=4,
        )


def _describe(view: View) -> dict[str, jax.Array]:
    found = {}
    for path, leaf in jax.tree.leaves_with_path(view.memory):
        is_key = jax.dtypes.issubdtype(leaf.dtype, jax.dtypes.prng_key)
        name = f"memory_{jax.tree_util.keystr(path, simple=True, separator='_')}".rstrip("_")
        found[name] = jax.random.key_data(leaf) if is_key else leaf
    if plan := plan_of(view.learner, view.memory, view.experience):
        found |= {"policy": plan.policy} | (
            {} if plan.converged is None else {"converged": jnp.asarray(plan.converged)}
        )
        found |= _optimism_of_values(plan, view) if plan.gain is None else _optimism_of_gain(plan, view)
    if sets := confidence_sets_of(view.learner, view.memory, view.experience):
        (rewards, region), truth = sets, of_phase(view.setting.phases, view.phase)
        true_rewards = rows.mean(truth.probabilities, on_unit_scale(truth)[0])
        holds = (region.contains(truth.transitions) & (rewards >= true_rewards - ROUNDING)) | ~truth.mask
        found["plausible"] = _in_all_states(holds.all(-1), view)
    return found


def _optimism_of_gain(plan: Plan, view: View) -> dict[str, jax.Array]:
    low, width = view.setting.reward_range[0], reward_width(view.setting.phases)[0]
    found = {"optimistic_gain": (gain := low + width * plan.gain), "residual": width * plan.residual}
    found |= {} if plan.values is None else {"values": width * plan.values}
    if hasattr(view.solution, "gains"):
        optimal = read(view.solution.gains.reshape(-1, view.setting.num_states), view.phase, view.experience.state)
        # A planner's gain is within half of its residual of the optimistic gain.
        margin = jnp.nan_to_num(found["residual"]) / 2 + ROUNDING * width + 4 * jnp.spacing(abs(optimal))
        found |= {"optimal_gain": optimal, "optimistic": gain >= optimal - margin}
    return found


def _optimism_of_values(plan: Plan, view: View) -> dict[str, jax.Array]:
    if plan.values is None or not view.setting.has_episodes:
        return {}
    setting, optimal, width = view.setting, view.solution.values, reward_width(view.setting.phases)[0]
    if jnp.shape(plan.values) != optimal.shape:
        raise TypeError(f"the plan of {view.learner.name} must have values of shape {optimal.shape}, got {plan.values}")
    values = width * plan.values
    if setting.length:  # 0 on the learner's scale is the lowest reward at each step that is left
        values += setting.reward_range[0] * jnp.arange(setting.length, 0, -1)[:, None]
    holds = values >= optimal - ROUNDING * width * (1 + abs(plan.values)) - 4 * jnp.spacing(abs(values))

    def here(table: jax.Array) -> jax.Array:
        return read(table.reshape(-1, setting.num_states), view.phase, view.experience.state)

    found = {"values": values, "optimistic_value": here(values), "optimal_value": here(optimal)}
    return found | {"optimistic": _in_all_states(holds.reshape(-1, setting.num_states).all(0), view)}


def _in_all_states(holds: jax.Array, view: View) -> jax.Array:
    """Whether something holds in all [S] states in which a step can be taken."""
    return (holds if view.setting.terminal is None else holds | view.setting.terminal).all()


def _by_epoch(log: Epochs, count: int, length: int | None) -> dict[str, Any]:
    starts, described = log.starts, log.descriptions
    times, plays = starts.visits.sum((1, 2)), np.diff(starts.visits, axis=0)
    variables = {"start": times, "length": np.diff(times), "first_state": starts.state, "regret": starts.regret}
    variables |= {"gap_regret": starts.gap_regret, "visits": starts.visits, "plays": plays} | described

    def dims(name: str, table: np.ndarray) -> tuple[str, ...]:
        """Name the axes of an array, which are guessed from a shape of [S], [S, A], [H, S] or [H, S, A]."""
        shape, pairs = table.shape[1:], plays.shape[1:]
        is_by_stage = len(shape) > 1 and shape == (length, *pairs)[: len(shape)]
        if is_by_stage and (shape != pairs or name == "values" or (name == "policy" and table.dtype.kind != "f")):
            return ("stage", *_AXES)[: len(shape)]
        is_by_state = shape == pairs[: len(shape)]
        return _AXES[: len(shape)] if is_by_state else tuple(f"{name}_{axis}" for axis in range(len(shape)))

    return {name: (("epoch", *dims(name, table)), table[:count]) for name, table in variables.items()}
