"""How a batch of runs executes. Only this code asks which device it is on, and no run's distribution depends on it."""

import math
import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, TypeVar

import jax
import jax.numpy as jnp
from jax import lax
from jax.custom_batching import sequential_vmap

from jaxregret.compiler import host
from jaxregret.compiler.kernel import any_lane, as_kernel, require_compiler
from jaxregret.compiler.program import UnsupportedError
from jaxregret.core.checks import one_of
from jaxregret.core.native import Function, native
from jaxregret.core.pytree import PyTree, Tree, static
from jaxregret.engine.state import Job
from jaxregret.engine.times import Stop
from jaxregret.engine.vetting import kernel_agrees_with_lockstep

Result = TypeVar("Result")

NAMES = ("auto", "map", "vmap", "kernel")

# The most runs and bytes in one device's batch, if the runs execute in turn. Only short runs gain from a large batch.
_MOST_IN_TURN, _BYTES_IN_TURN = 256, 2**24
_MOST_AT_ONCE = 2**18  # about as many threads as the largest GPUs hold
_BYTES_AT_ONCE = 2**30  # for a device that does not report its free memory
_RUNS_IN_LANES = 16  # the lanes of one AVX-512 register, and a multiple of the lanes of two narrower registers
_LARGEST_FOR_A_THREAD = 2**12  # entries of a table
_MOST_STATES_TO_LEAP = 64
_FEW_IN_TURN = 4
_LONGEST_WAIT = 128  # steps
_LARGE_TABLE = 2**16  # bytes. XLA's limit is four times this, for all that one operation reads and writes.


class StepBlocks(NamedTuple):
    """How a run takes its steps in blocks of some length. The three functions take the state of those steps.

    Attributes:
        take: gives the state after a block, and changes nothing unless the run is live.
        is_live: whether the run has a step left in this round.
    """

    length: int
    take: Callable[[Any], Any]
    is_live: Callable[[Any], jax.Array]
    is_epoch_over: Callable[[Any], jax.Array]


class Schedule(PyTree):
    """The base class of the schedules. A schedule holds no arrays, so as an argument of `jax.jit` it is static."""

    device: Any = static()

    # Whether a learner that commits to a policy takes the fast loop of `committed_steps.py`.
    takes_committed_steps = True

    name: ClassVar[str]

    @property
    def is_on_host(self) -> bool:
        return self.device.platform == "cpu"

    @property
    def is_parallel(self) -> bool:
        """Whether the runs of a batch execute at once, and not in turn."""
        raise NotImplementedError

    @property
    def in_xla(self) -> "Schedule":
        """The schedule for the work before and after the steps, and for a run that this one cannot execute."""
        return self

    @property
    def width(self) -> int:
        """How many runs a core takes in the time of one. A batch wastes least if it has a multiple of that."""
        return 1

    def for_job(self, job: Job) -> "Schedule":
        """The schedule that a job gets. It depends on the shapes of the environment, and on whether the runs leap."""
        return self

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        """One run, as `function(schedule, *arguments)`. The schedule decides what a `vmap` over this becomes."""
        raise NotImplementedError

    def fused(self, function: Function) -> Function:
        """A function with loops, compiled as a whole if this schedule gains from that."""
        return function

    def block_length(self, suggested: int) -> int:
        """The number of steps whose random bits are hashed together."""
        return suggested

    def round_end(self, job: Job, now: jax.Array, stop: Stop) -> Stop:
        """The latest point at which the current round ends, after which a run can plan again."""
        return stop

    def take_blocks(self, blocks: StepBlocks, state: Tree) -> Tree:
        """The steps of one round. It takes at least one block, and may end before the run has stopped being live."""
        return lax.while_loop(blocks.is_live, blocks.take, state)

    def step_if(self, is_live: jax.Array, step: Callable[[Tree, jax.Array], Tree], state: Tree) -> Tree:
        """`step(state, is_live)`, for a step that changes nothing unless the run is live."""
        return lax.cond(is_live, lambda state: step(state, jnp.array(True)), lambda state: state, state)

    def stage(
        self, is_live: jax.Array, table_bytes: int, function: Callable[[], Result], otherwise: Any = None
    ) -> Result:
        """`function()`, as one stage of a step. `otherwise` holds the tables that it changes, if there are any."""
        return function()

    def batch_size(self, runs: int, bytes_per_run: int) -> int:
        """How many of the runs one device takes in a call. Few sizes are used, since each compiles anew."""
        if not self.is_parallel:  # an unused place in a batch costs next to nothing, so `runs` does not matter
            return max(1, min(_MOST_IN_TURN, _BYTES_IN_TURN // bytes_per_run))
        memory = self.device.memory_stats() or {}
        room = (memory["bytes_limit"] - memory["bytes_in_use"]) // 2 if "bytes_limit" in memory else _BYTES_AT_ONCE
        fitting = 2 ** (max(1, room // bytes_per_run).bit_length() - 1)
        return min(_MOST_AT_ONCE, fitting, 2 ** (runs - 1).bit_length())


class Map(Schedule):
    """One run after another."""

    name = "map"
    is_parallel = False

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return sequential_vmap(function)(self, *arguments)  # every vmap becomes a loop, a user's own included

    def fused(self, function: Function) -> Function:
        return native(function) if self.is_on_host else function

    def stage(
        self, is_live: jax.Array, table_bytes: int, function: Callable[[], Result], otherwise: Any = None
    ) -> Result:
        # jax 0.12 gives up a native kernel in which two operations on large tables could run at once. It does not
        # see that across branches, so each stage gets a branch of its own.
        if not self.is_on_host or table_bytes < _LARGE_TABLE:
            return function()
        otherwise = jax.tree.map(jnp.zeros_like, jax.eval_shape(function)) if otherwise is None else otherwise
        return lax.cond(is_live, function, lambda: otherwise)


class Lockstep(Schedule):
    """All runs at once, under `vmap`: each operation is applied to the whole batch before the next."""

    name = "vmap"
    is_parallel = True
    takes_committed_steps = False

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        return function(self, *arguments)

    def round_end(self, job: Job, now: jax.Array, stop: Stop) -> Stop:
        # Every run pays for planning in every round, and waits for the run with the most steps. Rounds about as long as
        # an epoch keep both costs in proportion to the number of epochs.
        return _after_about_an_epoch(job, now, job.learner.steps_per_block, stop)

    def step_if(self, is_live: jax.Array, step: Callable[[Tree, jax.Array], Tree], state: Tree) -> Tree:
        return step(state, is_live)  # under vmap a branch would copy every table


class Kernel(Schedule):
    """All runs in one kernel, each with its own clock. A run has a thread of a GPU, or a lane of a CPU's vectors.

    Attributes:
        is_automatic: whether "auto" chose it. It then falls back to `in_xla` without a warning.
        may_fall_back: if not, a program that has no kernel raises `UnsupportedError` when it is traced or lowered.
    """

    is_automatic: bool = static(default=False)
    may_fall_back: bool = static(default=True)

    name = "kernel"

    @property
    def is_parallel(self) -> bool:
        return not self.is_on_host

    @property
    def in_xla(self) -> Schedule:
        return Map(self.device) if self.is_on_host else Lockstep(self.device)

    @property
    def width(self) -> int:
        return _RUNS_IN_LANES if self.is_on_host else 1

    def for_job(self, job: Job) -> Schedule:
        problem = job.environment.problem
        if self.is_on_host:  # with many states a leap is mostly products of matrices, for which XLA has a library
            is_for_xla = job.clock.leap and problem.num_states > _MOST_STATES_TO_LEAP
        else:  # XLA spreads a leap or a large table over many threads, where the kernel leaves it to one
            is_for_xla = (
                job.clock.leap or max(math.prod(jnp.shape(x)) for x in jax.tree.leaves(problem)) > _LARGEST_FOR_A_THREAD
            )
        return self.in_xla if self.is_automatic and is_for_xla else self

    def run(self, function: Callable[..., Result], *arguments: Any) -> Result:
        def otherwise(error: UnsupportedError) -> Callable[..., Result]:
            if not self.may_fall_back:
                raise error
            schedule = self.fall_back(error)
            return lambda _, *arguments: schedule.run(function, *arguments)

        return as_kernel(function, self, *arguments, otherwise=otherwise, device=self.device)

    def block_length(self, suggested: int) -> int:
        return suggested if self.is_on_host else 1  # a GPU's thread has no vector unit to gain from hashing ahead

    def round_end(self, job: Job, now: jax.Array, stop: Stop) -> Stop:
        # The threads of a warp wait for the one with the most steps before they plan.
        return stop if self.is_on_host else _after_about_an_epoch(job, now, 32, stop)

    def take_blocks(self, blocks: StepBlocks, state: Tree) -> Tree:
        if not self.is_on_host:
            return super().take_blocks(blocks, state)

        # A lane whose epoch has ended waits a little, so that others may join its plan. Then all lanes end the round.
        def goes_on(carry: tuple[Tree, jax.Array]) -> jax.Array:
            return any_lane(blocks.is_live(carry[0])) & (carry[1] < _LONGEST_WAIT)

        def one_more(carry: tuple[Tree, jax.Array]) -> tuple[Tree, jax.Array]:
            state = blocks.take(carry[0])
            return state, carry[1] + blocks.length * any_lane(blocks.is_epoch_over(state))

        return lax.while_loop(goes_on, one_more, (state, jnp.zeros((), int)))[0]

    def batch_size(self, runs: int, bytes_per_run: int) -> int:
        if not self.is_on_host:
            return super().batch_size(runs, bytes_per_run)
        # The size of a batch tells the compiler how many lanes to use. Only a large study gains from two registers.
        if runs < host.FEWEST_IF_OFTEN_ALONE:  # small batches, so that all cores get some
            return 1 if runs < host.FEWEST_IN_LANES else min(_FEW_IN_TURN, super().batch_size(runs, bytes_per_run))
        is_large = runs >= 4 * host.FEWEST_IN_TWO_WIDE_REGISTERS
        most = _MOST_IN_TURN if is_large else host.FEWEST_IN_TWO_WIDE_REGISTERS // 2
        fitting = super().batch_size(runs, bytes_per_run)
        return min(most, fitting // self.width * self.width or fitting)

    def fall_back(self, error: UnsupportedError) -> Schedule:
        if not self.is_automatic:
            message = f'schedule="kernel" falls back to "{self.in_xla.name}", because {error}'
            warnings.warn(message, RuntimeWarning, stacklevel=2)
        return self.in_xla


def _after_about_an_epoch(job: Job, now: jax.Array, least: int, stop: Stop) -> Stop:
    length = jnp.maximum(least, now // (2 * job.environment.mask.size))
    return stop._replace(steps=now + jnp.minimum(length, stop.steps - now))


def schedule_named(name: str, device: Any = None) -> Schedule:
    """The schedule for a device, by default the one that JAX computes on."""
    device = device or jax.config.jax_default_device  # type: ignore[attr-defined]
    if device is None or isinstance(device, str):
        device = jax.local_devices(backend=device)[0]
    kernel = Kernel(device, is_automatic=name == "auto")
    match one_of("schedule", name, NAMES):
        case "map":
            return Map(device)
        case "vmap":
            return Lockstep(device)
        case "auto" if jax.config.jax_disable_jit:  # type: ignore[attr-defined]
            return kernel.in_xla  # the user wants to watch the learner's own Python run
    try:
        require_compiler(device)
    except UnsupportedError as error:
        return kernel.fall_back(error)
    is_trusted = name == "kernel" or kernel.is_on_host or kernel_agrees_with_lockstep(device)
    return kernel if is_trusted else kernel.in_xla
