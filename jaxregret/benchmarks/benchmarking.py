"""`benchmark` tunes a learner on a suite, and ranks it among the built-in ones."""

import functools
import json
import sys
import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import xarray as xr

import jaxregret
from jaxregret.benchmarks import suites
from jaxregret.benchmarks.suites import SCORING_SEEDS, TUNING_SEEDS, Suite
from jaxregret.benchmarks.tuning import BUDGET, Tuning, label_of, points_of, tune
from jaxregret.core import cache
from jaxregret.core.text import aligned
from jaxregret.engine.cautions import check_runs
from jaxregret.engine.times import Clock
from jaxregret.learners.baselines import uniform
from jaxregret.learners.protocol import Learner, require_learner
from jaxregret.reports.ranking import BENCHMARK, ranking, scores
from jaxregret.settings.average import as_setting
from jaxregret.studies.configuration import as_json, digest
from jaxregret.studies.families import Fresh, Varied
from jaxregret.studies.machine import precision, versions
from jaxregret.studies.merging import merge
from jaxregret.studies.migrations import read_study
from jaxregret.studies.netcdf import save
from jaxregret.studies.progress import tqdm

_OF_THE_MODEL = ("rewards", "rewards_by_stage", "transitions", "support")  # what a learner can be told of the answer


def benchmark(
    learner: Learner | Varied | Mapping[str, Learner | Varied] | None = None,
    *,
    suite: str = "average",
    progress: bool = True,
) -> xr.Dataset:
    """Rank a learner among the built-in ones, each at its best, on a fixed suite of problems.

    The runs are kept in the cache's folder as they are done. So the built-in learners are computed only once, and a
    call that was interrupted goes on where it stopped.

    Args:
        learner: a learner; or a grid from `vary`, which is first tuned with the budget that the built-in ones had;
            or a dict from a label to either. Without one, the built-in learners are ranked alone.
        suite: "bandits", "average", "episodic" or "paths". `rg.suite` returns its problems and its learners.
        progress: whether to show progress bars, and to print the table of `ranking` at the end.

    Returns:
        An ordinary study, with one more variable, `score`. Along `learner`, the coordinate `arguments` has what
        tuning chose, and `told` says what a learner is told of the true model.
    """
    chosen = suites.suite(suite)
    label, grid = _label_and_grid(learner, chosen) if learner is not None else (None, None)
    # They run one at a time, so that an interrupted call has no need to compile the finished ones again.
    learners, title = chosen.learners, "The built-in learners, which are computed only once"
    with tqdm(learners.items(), title, unit="learner", leave=False, disable=not progress) as bar:
        studies = [_study_of_built_in(chosen, name, each, SCORING_SEEDS) for name, each in bar]
    arguments, notes = {name: label_of(each) for name, each in chosen.arguments.items()}, []
    if label is not None and grid is not None:
        folder, best = _folder(chosen) / digest(label), {}
        if grid.axes:
            _say(progress, f"Tuning {label} with up to {BUDGET} points, on {len(TUNING_SEEDS)} other seeds")
            tuning = tuned(grid, chosen, folder / "tuning", progress=progress)
            best, notes = tuning.best, _tuning_in_words(label, tuning)
        learners[label], arguments[label] = grid.factory(**best), label_of(_fixed_arguments(grid) | best)
        _say(progress, f"Scoring {label}")
        studies.insert(
            0, _study_in_folder(chosen, {label: learners[label]}, SCORING_SEEDS, folder / "scoring", progress)
        )

    results = merge(studies)
    labels = results["learner"].to_numpy().tolist()
    results["score"] = scores(results).transpose(*results["gap_regret"].dims).variable
    results.coords["arguments"] = "learner", [arguments[name] for name in labels]
    results.coords["told"] = "learner", [", ".join(x for x in learners[y].knows if x in _OF_THE_MODEL) for y in labels]
    results.attrs[BENCHMARK] = json.dumps({"suite": suite, "version": chosen.version, "learner": label, "notes": notes})
    if progress:
        print(report(results))
    return results


def report(results: xr.Dataset) -> str:
    """The ranking of a benchmark as text, under a line that says what it shows."""
    described, table = json.loads(results.attrs[BENCHMARK]), ranking(results)
    heading = (
        f"Suite {described['suite']}, version {described['version']}: {results.sizes['env']} problems, "
        f"{results.sizes['seed']} seeds. A score of 0 is optimal, and 1 is uniform play."
    )
    score, low, high, mean = (table[name].map("{:.3g}".format) for name in ("score", "low", "high", "mean"))
    columns = {"rank": table["rank"], "learner": table.index, "score": score, "95% interval": low + " to " + high}
    columns |= {"mean": mean} | {name: table[name].map("{:.0%}".format) for name in table if name.startswith("≤")}
    columns |= {name: table[name] for name in ("verdict", "arguments", "told") if name in table and any(table[name])}
    rows = zip(*([name, *map(str, cells)] for name, cells in columns.items()), strict=True)
    return "\n\n".join([heading, aligned(rows), *table.attrs.get("notes", ())])


def tuned(grid: Varied, suite: Suite, folder: Path, *, progress: bool = True) -> Tuning:
    """Tunes a grid on a suite, with the seeds that no score uses.

    It minimises the plain mean of the scores. The interquartile mean ignores the worst quarter of the runs, so it would
    choose nearly greedy settings, with several times the expected regret.
    """
    of_uniform = _study_of_built_in(suite, "uniform", uniform(), TUNING_SEEDS)

    def scores_of(learners: dict[str, Learner]) -> list[float]:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # most points are meant to be poor
            results = _study_in_folder(suite, learners, TUNING_SEEDS, folder, progress)
        return scores(results, of_uniform).isel(t=-1).astype(float).mean(["env", "seed"], skipna=False).values.tolist()

    return tune(grid, scores_of)


def _label_and_grid(given: Any, suite: Suite) -> tuple[str, Varied]:
    """The label and the grid of a user's learner. Whatever can be refused is refused before the first run."""
    if isinstance(given, Mapping) and len(given) != 1:
        raise ValueError(f"benchmark ranks one learner at a time, got {len(given)}. rg.suite has the problems")
    [(label, entry)] = given.items() if isinstance(given, Mapping) else [(None, given)]
    grid = Varied.of(entry)
    learners = [require_learner(grid.factory(**dict(zip(grid.axes, x, strict=True)))) for x in points_of(grid)]
    for problem in (x.example if isinstance(x, Fresh) else x for x in suite.problems.values()):
        if any(learner._stops_in(as_setting(problem)) for learner in learners):
            raise ValueError(f"{learners[0].name} stops, so its regret says nothing. Compare stopping times in a study")
        with warnings.catch_warnings(action="ignore"):  # the study gives them
            check_runs(problem, learners, Clock.of(suite.horizon, suite.episodes, 1, False))
    if label is not None and str(label) in suite.arguments:
        raise ValueError(f"the label {label!r} is that of a built-in learner: choose another")
    name = learners[0].name
    return (f"{name} (yours)" if name in suite.arguments else name) if label is None else str(label), grid


def _fixed_arguments(grid: Varied) -> dict[str, Any]:
    return {name: x for name, x in getattr(grid.factory, "keywords", {}).items() if isinstance(x, int | float | str)}


def _folder(suite: Suite) -> Path:
    return cache.folder() / "benchmarks" / f"{suite.name}-{suite.version}-{precision()}"


def _study_in_folder(
    suite: Suite, learners: dict[str, Learner], seeds: range, folder: Path, progress: bool
) -> xr.Dataset:
    """The folder is only a cache, so the runs of a learner that was edited since are replaced."""
    return suite.study(learners, seeds=seeds, out=folder, overwrite=True, keep_states=False, progress=progress)


def _study_of_built_in(suite: Suite, name: str, learner: Learner, seeds: range) -> xr.Dataset:
    """A folder would trace the learner again to look for edits, so the finished study is kept as a file too."""

    def write(path: Path) -> None:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # none of them is the user's to mend
            folder = _folder(suite) / "built-in" / f"{name}-{seeds.start}"
            save(_study_in_folder(suite, {name: learner}, seeds, folder, progress=False), path)

    described = as_json([suite.name, suite.version, name, learner, list(seeds), versions(), precision()])
    return read_study(cache.cached(".nc", write, described, _source_digest()))


@functools.cache
def _source_digest() -> str:
    files = sorted(Path(jaxregret.__file__).parent.rglob("*.py"))
    return digest("".join(file.read_text(encoding="utf-8") for file in files))


def _tuning_in_words(label: str, tuning: Tuning) -> list[str]:
    tried = "; ".join(f"{point}: {score:.3g}" for point, score in tuning.scores.items())
    advice = "lies at an end of the values tried, and the budget is spent: start the grid nearer to it."
    return [
        f"The mean scores of {label} on the seeds for tuning: {tried}.",
        *(f"Its best {x} {advice}" for x in tuning.at_end),
    ]


def _say(progress: bool, line: str) -> None:
    if progress:
        print(line, file=sys.stderr)
