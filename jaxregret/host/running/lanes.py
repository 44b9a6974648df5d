"""The compiled programs of a study. Each works on a fixed number of lanes, with one seed in each."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import lax
from jax.sharding import Mesh, PartitionSpec

from jaxregret.core import bits
from jaxregret.core.native import native
from jaxregret.engine import loop
from jaxregret.engine.measures import Measure
from jaxregret.engine.result import Run
from jaxregret.engine.world import World, prepare
from jaxregret.host.setup.families import Fresh
from jaxregret.model.mdp import MDP

# For one device: the most lanes, and the most lanes × numbers in a lane, which bounds the memory of a call.
_CPU_LIMITS, _LOCKSTEP_LIMITS = (256, 2**20), (2**16, 2**27)


@dataclasses.dataclass(frozen=True)
class Lanes:
    """How lanes execute. A `job` whose world is None gets a world and measures for each lane from `own`."""

    lockstep: bool
    devices: tuple[Any, ...]

    def width(self, mdp: MDP, seeds: int, times: int) -> int:
        """The number of lanes. On a CPU an idle lane is free, so any number of seeds compiles the same."""
        if self.lockstep:
            most, room = _LOCKSTEP_LIMITS
            most, table = min(most, 2 ** ((seeds - 1) // len(self.devices)).bit_length()), mdp.successors.size
        else:
            # Only short runs on small MDPs gain from many lanes, so there is room for a learner that keeps dense rows.
            (most, room), table = _CPU_LIMITS, mdp.mask.size * mdp.num_states
        return len(self.devices) * max(1, min(most, room // (table + times)))

    def seats(self, seeds: int, width: int) -> np.ndarray:
        """The lane of each seed. They are dealt round the devices, so that all get the same load."""
        return np.arange(width).reshape(len(self.devices), -1).T.ravel()[:seeds]

    @functools.partial(jax.jit, static_argnums=(0, 1))
    def draw(self, env: Fresh, measures: dict[str, Measure], keys: jax.Array) -> tuple[World, dict[str, Measure]]:
        return self._each(lambda measures, key: prepared(env(bits.as_key(key)), measures), measures, keys)

    @functools.partial(jax.jit, static_argnums=0)
    def start(self, job: loop.Job, own: Any, keys: jax.Array) -> loop.Progress:
        return self._each(lambda job, own, key: loop.start(_with(job, own), key), job, own, keys)

    @functools.partial(jax.jit, static_argnums=0, donate_argnums=3)
    def advance(self, job: loop.Job, own: Any, progress: loop.Progress, until: jax.Array) -> loop.Progress:
        def advance(job: loop.Job, own: Any, progress: loop.Progress, until: jax.Array) -> loop.Progress:
            return loop.advance(_with(job, own), progress, until, lockstep=self.lockstep)

        return self._each(advance, job, own, progress, until, as_one_kernel=True)

    @functools.partial(jax.jit, static_argnums=0)
    def finish(self, job: loop.Job, own: Any, progress: loop.Progress) -> tuple[Run, jax.Array]:
        """Each lane's run, and the gain of its MDP."""

        def finish(job: loop.Job, own: Any, progress: loop.Progress) -> tuple[Run, jax.Array]:
            return loop.finish(_with(job, own), progress), _with(job, own).world.solution.gain

        return self._each(finish, job, own, progress)

    def _each(self, function: Callable[..., Any], shared: Any, *per_lane: Any, as_one_kernel: bool = False) -> Any:
        def over_lanes(shared: Any, per_lane: tuple) -> Any:
            def lane(arguments: tuple) -> Any:
                return function(shared, *arguments)

            return jax.vmap(lane)(per_lane) if self.lockstep else lax.map(lane, per_lane)

        # Otherwise XLA hands the slicing of each lane to other threads, which can cost as much as a short run.
        on_one_device = native(over_lanes) if as_one_kernel and not self.lockstep else over_lanes
        if len(self.devices) == 1:
            return on_one_device(shared, per_lane)
        mesh, split = Mesh(np.array(self.devices), "lanes"), PartitionSpec("lanes")
        sharded = jax.shard_map(
            on_one_device, mesh=mesh, in_specs=(PartitionSpec(), split), out_specs=split, check_vma=False
        )
        return sharded(shared, per_lane)


def prepared(mdp: MDP, measures: dict[str, Measure]) -> tuple[World, dict[str, Measure]]:
    world = prepare(mdp)
    return world, _prepare_measures(measures, world)


_prepare_measures = jax.jit(loop.prepare_measures)


def _with(job: loop.Job, own: Any) -> loop.Job:
    return job if own is None else job.replace(world=own[0], measures=own[1])
