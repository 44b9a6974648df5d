"""Starts a process of a cluster's job, and gives it its share of the host's GPUs."""

import collections
import functools
import json
import os
import socket
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import jax

_DEVICE_FILES = {"CUDA_VISIBLE_DEVICES": "nvidia[0-9]*", "ROCR_VISIBLE_DEVICES": "dri/renderD*"}
_MILLISECONDS = 3600 * 1000  # to wait for a process that has already connected


def initialize_distributed(**options: Any) -> None:
    """Call `jax.distributed.initialize(**options)`, and share out each host's GPUs among the processes that see them.

    JAX alone gives process n of a host the GPU n. That leaves cards idle with one process for each host, and fails
    where the launcher shows a process only some of the cards. Every process of the job must call this before anything
    else uses JAX. One that passes `local_device_ids`, or sets JAX_LOCAL_DEVICE_IDS, keeps that choice.
    """
    jax.distributed.initialize(**options)
    share = _own_share()
    if share and options.get("local_device_ids") is None and "JAX_LOCAL_DEVICE_IDS" not in os.environ:
        for name in ("jax_cuda_visible_devices", "jax_rocm_visible_devices"):
            jax.config.update(name, ",".join(map(str, share)))


def visible_gpus(devices: Path = Path("/dev")) -> list[str]:
    """A name for each GPU that the launcher shows this process. Every process has the same name for the same card."""
    for variable, pattern in _DEVICE_FILES.items():
        if listed := os.environ.get(variable):
            # A control group hides the other cards, and the numbers in the variable then count only those it allows.
            allowed = sorted(path.name for path in devices.glob(pattern) if os.access(path, os.R_OK))
            files = {str(number): name for number, name in enumerate(allowed)}
            return [f"{socket.gethostname()}/{files.get(entry, entry)}" for entry in listed.split(",")]
    return []


def share_out(seen: Sequence[Sequence[str]]) -> list[list[int]]:
    """Given the GPUs that each process sees, the positions in its own list of those that it should use."""
    shares: list[list[int]] = [[] for _ in seen]
    viewers = collections.defaultdict(list)
    for process, cards in enumerate(seen):
        for card in cards:
            viewers[card].append(process)
    for card, processes in viewers.items():
        taker = min(processes, key=lambda process: (len(shares[process]), len(seen[process])))
        shares[taker].append(seen[taker].index(card))
    users = dict.fromkeys(viewers, 1)
    for cards, share in zip(seen, shares, strict=True):
        if cards and not share:  # there are more processes than cards
            card = min(cards, key=users.__getitem__)
            users[card] += 1
            share.append(cards.index(card))
    return shares


@functools.cache
def _own_share() -> list[int]:
    """This process's GPUs. The processes tell one another what they see, since no launcher says who shares a card."""
    # `jax.process_index` would start the backend, which must wait until its GPUs are chosen.
    from jax._src.distributed import global_state

    job: Any = global_state
    job.client.key_value_set(f"jaxregret/gpus/{job.process_id}", json.dumps(visible_gpus()))
    keys = (f"jaxregret/gpus/{process}" for process in range(job.num_processes))
    return share_out([json.loads(job.client.blocking_key_value_get(key, _MILLISECONDS)) for key in keys])[
        job.process_id
    ]


def warn_of_idle_gpus() -> None:
    """Warn if this process uses fewer GPUs than its share. Every process of the job must call this."""
    own, share = jax.local_devices(), _own_share()
    if own[0].platform == "gpu" and len(own) < len(share):
        message = f"This process uses {len(own)} of its {len(share)} GPUs: start it with rg.initialize_distributed()."
        warnings.warn(message, RuntimeWarning, stacklevel=4)
