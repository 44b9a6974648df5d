"""What the sections of benchmark.py share: compiled contenders, turns, and Markdown tables."""

import functools
import statistics
import time
from collections.abc import Callable

import jax

import jaxregret as rg


def keys(seeds: int) -> jax.Array:
    return jax.random.split(jax.random.key(0), seeds)


def river(states: int) -> rg.MDP:
    return rg.envs.riverswim(states, noise="bernoulli")


class Compiled:
    """A function compiled ahead of time. Calling it runs it and gives its rate."""

    def __init__(self, steps: float, function: Callable, *arguments: object) -> None:
        jax.clear_caches()
        began = time.perf_counter()
        self.program = jax.jit(function).lower(*arguments).compile()
        self.seconds, self.steps, self.arguments = time.perf_counter() - began, steps, arguments

    def __call__(self, clock: Callable[[], float] = time.process_time) -> float:
        began = clock()
        self.result = jax.block_until_ready(self.program(*self.arguments))
        return self.steps / (clock() - began)


def compiled_sweep(mdp: rg.MDP, learner: rg.learners.Learner, horizon: float, seeds: int, times: int = 100) -> Compiled:
    sweep = functools.partial(rg.sweep, horizon=horizon, times=times)
    return Compiled(horizon * seeds, sweep, mdp, learner, keys(seeds))


def take_turns(rounds: int, *contenders: Callable[[], float]) -> list[float]:
    turns = [[contender() for contender in contenders] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*turns, strict=True)]


def row(*cells: object) -> None:
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def header(title: str, *columns: str) -> None:
    print(f"\n## {title}\n")
    row(*columns)
    row(*["---"] * len(columns))
