"""Lets the processes of `jax.distributed` share a study. In a single process no function waits.

They talk through the coordinator, and not through a collective: one of those gives up on a slow host after 30 minutes,
and needs the same number of devices on every host.
"""

import contextlib
import itertools
import json
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any

import jax
import numpy as np

_MILLISECONDS = 365 * 24 * 3600 * 1000  # to wait for another process. The coordinator ends the wait if one has died.
SECONDS_TO_APPEAR = 90  # NFS may show another host's new file only after a minute
_FAILED = "has failed: "
_meetings = itertools.count()


class _FailedElsewhereError(ValueError):
    pass


def is_first() -> bool:
    return jax.process_index() == 0


def is_needed_elsewhere(*, by_all: bool) -> bool:
    """Whether another process needs the results of this one, given whether all or only the first need them."""
    return jax.process_count() > 1 and (by_all or not is_first())


def share(seeds: int, cell: int) -> np.ndarray:
    """[seeds] whether this process runs each seed of a cell. Processes take turns, so added seeds are spread too."""
    return (np.arange(seeds) + cell) % jax.process_count() == jax.process_index()


def exchange(value: Any = None) -> list[Any]:
    """Waits for all processes, and returns the value that each gave. A value must be plain JSON."""
    if jax.process_count() == 1:
        return [value]
    meeting, values = _arrive(json.dumps(value)), []
    for index in range(jax.process_count()):
        if (text := _client().blocking_key_value_get(f"{meeting}/{index}", _MILLISECONDS)).startswith(_FAILED):
            raise _FailedElsewhereError(f"process {index} {text}")
        values.append(json.loads(text))
    return values


@contextlib.contextmanager
def together() -> Iterator[None]:
    """Waits for all processes at the end of a block. An error in one ends the others at their next `exchange`."""
    try:
        yield
    except Exception as error:
        if jax.process_count() > 1 and not isinstance(error, _FailedElsewhereError):
            _arrive(f"{_FAILED}{error}")
        raise
    exchange()


def from_first(compute: Callable[[], Any]) -> Any:
    """Compute a value in the first process, and give it to all. Others may see another compiler, or an older folder."""
    return exchange(compute() if is_first() else None)[0]


def _arrive(text: str) -> str:
    meeting = f"jaxregret/{next(_meetings)}"
    _client().key_value_set(f"{meeting}/{jax.process_index()}", text)
    return meeting


def require_agreement(describe: Callable[[], str], folder: Path | None = None) -> None:
    """Refuses at the start, and not after the work, if the processes mean different studies or folders."""
    if jax.process_count() == 1:
        return
    if len(set(exchange(describe()))) > 1:
        raise ValueError("the processes were given different studies, seeds or options")
    if folder is None:
        return
    mark = folder / f".shared-{from_first(time.time_ns)}"
    from_first(mark.touch)
    deadline = time.monotonic() + SECONDS_TO_APPEAR
    while mark not in folder.iterdir() and time.monotonic() < deadline:
        time.sleep(1)
    blind = [index for index, sees in enumerate(exchange(mark.exists())) if not sees]
    mark.unlink(missing_ok=True)
    if blind:
        raise ValueError(f"process {blind[0]} does not see the same {folder} as process 0: use a shared file system")


def messages_of_others(own: Iterable[bytes], *, receives: bool) -> Iterator[bytes]:
    """Hands over this process's messages, and gives those of the others, one at a time."""
    if jax.process_count() == 1:
        return
    meeting, client, index, sent = f"jaxregret/messages/{from_first(time.time_ns)}", _client(), jax.process_index(), 0
    for sent, message in enumerate(own, 1):
        client.key_value_set_bytes(f"{meeting}/{index}/{sent}", message)
    for other, count in enumerate(exchange(sent)):
        for number in range(1, count + 1) if receives and other != index else ():
            yield client.blocking_key_value_get_bytes(f"{meeting}/{other}/{number}", _MILLISECONDS)
    exchange()
    client.key_value_delete(f"{meeting}/{index}")


def _client() -> Any:
    from jax._src import distributed  # JAX has no public name for it, so only a cluster's job depends on it

    return distributed.global_state.client
