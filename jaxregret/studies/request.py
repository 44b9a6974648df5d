"""What a study is to run: its arguments, checked and labelled."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import jax
import numpy as np
import xarray as xr

from jaxregret.core.checks import count
from jaxregret.engine.answers import with_answers
from jaxregret.engine.measures import Measure, Measures, as_measures
from jaxregret.engine.readings import Reading, with_readings
from jaxregret.engine.times import Clock, Times
from jaxregret.learners.protocol import Learner
from jaxregret.settings.average import as_setting
from jaxregret.settings.setting import Problem
from jaxregret.studies.cautions import warn
from jaxregret.studies.configuration import as_json, from_json
from jaxregret.studies.datasets import has_leapt, require_results, unit_of
from jaxregret.studies.families import Fresh, Varied
from jaxregret.studies.grid import Grid, ignored_attribute, refuse_repeats
from jaxregret.studies.machine import joined_versions, memory_limit, precision, versions

Env: TypeAlias = Problem | Fresh | Varied
Envs: TypeAlias = Env | Sequence[Env] | Mapping[str, Env]
Learners: TypeAlias = Learner | Varied | Sequence[Learner | Varied] | Mapping[str, Learner | Varied]
Seeds: TypeAlias = int | Sequence[int]

SEED_LIMIT = 2**32  # without x64, key(2**32) is key(0)
NAME_ADVICE = "use printable text that has no slash and is not only dots"
NAMES_IN_USE = """
    learner env seed t state action learner_config env_config num_states num_actions
    gain regret gap_regret epochs status visits has_run
""".split()  # noqa: SIM905


@dataclasses.dataclass(frozen=True)
class Request:
    """The environments, learners, seeds, clock and measures of a study.

    Attributes:
        counts_times: whether the user gave only the number of times.
        repeated: the coordinates and attributes of the results that this request runs again, if it does.
    """

    envs: Grid
    learners: Grid
    seeds: np.ndarray
    clock: Clock
    measures: dict[str, Measure]
    counts_times: bool = False
    repeated: xr.Dataset | None = None

    @classmethod
    def of(
        cls,
        envs: Envs,
        learners: Learners,
        seeds: Seeds,
        horizon: float | None,
        times: Times = 100,
        measures: Measures | None = None,
        leap: bool = False,
        episodes: float | None = None,
    ) -> "Request":
        grids, clock = (Grid.of_envs(envs), Grid.of_learners(learners)), Clock.of(horizon, episodes, times, leap)
        with clock.precision():
            request = cls._in_precision(*grids, seeds, clock, as_measures(measures))
            measures = with_readings(request.measures, request.examples, clock.unit)
            learners = [member.value for member in request.learners.distinct]
            measures = with_answers(measures, request.examples, learners, clock.unit)
        request = dataclasses.replace(request, measures=measures, counts_times=np.ndim(times) == 0)
        names = [
            *NAMES_IN_USE,
            *request._episode_coordinate,
            *request.envs.axes,
            *request.learners.axes,
            *request.measures,
        ]
        for name in names:
            if names.count(name) > 1:
                raise ValueError(f"two things in the study are named {name!r}: rename a grid's argument or a measure")
            if not isinstance(name, str) or not is_storable(name):
                raise ValueError(f"a saved study cannot hold the name {name!r}: {NAME_ADVICE}")
        return request

    @classmethod
    def of_results(cls, dataset: xr.Dataset, seeds: Seeds | None = None) -> "Request":
        """The request that gave a study's results."""
        times = np.union1d(require_results(dataset)["t"], [dataset.attrs["horizon"]])
        clock, its_seeds = Clock(times, unit_of(dataset), has_leapt(dataset)), np.ravel(dataset["seed"])
        with clock.precision():
            if (stored := dataset.attrs["precision"]) != precision():
                raise ValueError(f"the study ran in {stored}, so it needs jax.enable_x64({stored == 'float64'})")
            grids = Grid.of_results(dataset, "env"), Grid.of_results(dataset, "learner")
            measures = from_json(dataset.attrs["measures"])
            request = cls._in_precision(*grids, its_seeds if seeds is None else seeds, clock, measures)
        return dataclasses.replace(request, repeated=dataset.drop_vars(dataset.data_vars))

    @classmethod
    def _in_precision(cls, envs: Grid, learners: Grid, seeds: Any, clock: Clock, measures: dict) -> "Request":
        grids = envs.with_clock(clock), learners.with_clock(clock)
        request = cls(*grids, np.arange(0), clock, clock.in_precision(measures))
        request.refuse_unless_it_fits(runs := _number_of_seeds(seeds))
        is_count = not isinstance(seeds, range) and np.ndim(seeds) == 0
        return dataclasses.replace(request, seeds=_seed_numbers(np.arange(runs) if is_count else seeds))

    @property
    def times(self) -> np.ndarray:
        return self.clock.times

    @property
    def horizon(self) -> int:
        """The last recorded time, in the unit of the clock."""
        return self.clock.end

    @property
    def examples(self) -> list[Problem]:
        """For each member of `envs`, an MDP of its size."""
        return [env.example if isinstance(env, Fresh) else env for env in self.envs.members]

    @property
    def _episode_coordinate(self) -> dict[str, Any]:
        """The coordinate `episode`, t / H, for a study of episodes that counts steps. It is NaN if lengths vary."""
        if not isinstance(self.measures.get("episodes"), Reading):
            return {}
        lengths = [x.length if x.length and x.terminal is None else np.nan for x in map(as_setting, self.examples)]
        return {"episode": ((*self.envs.dims, "t"), self.times / np.reshape(lengths, (*self.envs.shape, 1)))}

    def skeleton(self) -> xr.Dataset:
        """The labels and the configuration of the results, with no data yet."""
        sizes = {
            name: (self.envs.dims, np.reshape([getattr(mdp, name) for mdp in self.examples], self.envs.shape))
            for name in ("num_states", "num_actions")
        }
        coords = (
            self.learners.coords
            | self.envs.coords
            | sizes
            | self._episode_coordinate
            | {"seed": self.seeds, "t": self.times}
        )
        for dim in ("state", "action"):
            labels = {getattr(mdp, f"{dim}_labels") for mdp in self.examples}
            coords |= {dim: list(*labels)} if len(labels) == 1 and None not in labels else {}
        attrs = {"horizon": self.horizon, "measures": as_json(self.measures), **joined_versions([versions()])}
        attrs |= {"precision": precision()} | ({"leap": 1} if self.clock.leap else {})
        attrs |= {} if self.clock.unit == "steps" else {"time_unit": self.clock.unit}
        attrs |= ignored_attribute(self.learners.ignored | self.envs.ignored)
        return xr.Dataset(coords=coords, attrs=attrs)

    def refuse_unless_it_fits(self, seeds: int, numbers: int = 0) -> None:
        """Refuse results that exceed the memory. Unless a run's `numbers` are given, each measure is a scalar."""
        if not numbers:
            pairs = max(mdp.num_states for mdp in self.examples) * max(mdp.num_actions for mdp in self.examples)
            numbers = (3 + len(self.measures)) * len(self.times) + pairs + 2
        runs = len(self.envs.members) * len(self.learners.members) * seeds
        needed = runs * numbers * np.dtype(precision()).itemsize
        if needed > (limit := 0.8 * memory_limit()):
            raise ValueError(
                f"the results of {runs:,} runs would take {needed / 1e9:,.1f} GB, and this machine has room for "
                f"{limit / 1e9:,.1f}: ask for fewer seeds (at most {int(seeds * limit / needed):,}) or recorded times"
            )


def is_storable(name: str) -> bool:
    """Whether netCDF can store a name. It reads a slash as a group, and a dot as the current group."""
    return name.isprintable() and "/" not in name and bool(name.strip(". "))


def _number_of_seeds(seeds: Any) -> int:
    # The two words of `jax.random.PRNGKey(3)` would otherwise run as the seeds 0 and 3.
    if isinstance(seeds, jax.Array) and (is_key(seeds) or (seeds.dtype, seeds.shape) == (np.uint32, (2,))):
        raise TypeError("seeds takes a count, such as 1000, or a range or list of numbers, and not a random key")
    if seeds > SEED_LIMIT if isinstance(seeds, int | float) else isinstance(seeds, range) and seeds[SEED_LIMIT:]:
        raise ValueError(f"there are only 2**32 seeds: ask for fewer seeds than {seeds!r}")
    is_pair = isinstance(seeds, list | tuple) and len(seeds) == 2 and all(isinstance(seed, int) for seed in seeds)
    if is_pair and 0 <= (first := seeds[0]) < (last := seeds[1]) - 1:
        warn(
            f"seeds={seeds!r} is the two seeds {first} and {last}. For those in between write range({first}, {last}), "
            f'or "{first}:{last}" in TOML and on the command line. For just the two, a NumPy array gives no warning.',
            category=UserWarning,
        )
    return len(seeds) if isinstance(seeds, range) or np.ndim(seeds) else count("seeds", seeds)


def is_key(array: jax.Array) -> bool:
    return jax.dtypes.issubdtype(array.dtype, jax.dtypes.prng_key)


def _seed_numbers(seeds: Any) -> np.ndarray:
    numbers = np.asarray(seeds)
    if numbers.ndim != 1 or not numbers.size or numbers.dtype.kind not in "iu":
        raise ValueError(f"seeds must be a count, or a range or list of integers that is not empty, got {seeds!r}")
    if numbers.min() < 0 or numbers.max() >= SEED_LIMIT:
        raise ValueError(f"seeds must lie between 0 and 2**32 - 1, got {numbers.min()} to {numbers.max()}")
    if len(np.unique(numbers)) < len(numbers):
        refuse_repeats("seed", numbers.tolist())
    return numbers.astype(np.int64)
