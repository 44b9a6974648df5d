"""A cache on disk for files that are slow to make, so that later processes reuse them. Any of them may be deleted.

A file's name holds a digest of its inputs and a digest of its contents, so a damaged file is noticed and made again.
"""

import collections
import contextlib
import hashlib
import os
import re
import shutil
import tempfile
import threading
import time
from collections.abc import Callable
from pathlib import Path

MOST_BYTES = 500 * 10**6
_LEAST_BYTES_OF_FILE = 2**15  # a smaller file counts as this large, so that the number of files is bounded too
_OWN_FILE = re.compile(r"[0-9a-f]{32}(-[0-9a-f]{16})?\.\w+")  # the user may keep other things in the folder
_DRAFT_PREFIX = ".jaxregret-making-"
_SECONDS_UNTIL_ABANDONED = 24 * 3600

_being_made: dict[str, threading.Lock] = collections.defaultdict(threading.Lock)


def folder() -> Path:
    """The cache's folder: JAXREGRET_CACHE if that is set, or else jaxregret in the user's cache folder."""
    users = Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
    try:
        path = Path(os.environ.get("JAXREGRET_CACHE") or users / "jaxregret").expanduser().absolute()
    except RuntimeError:
        raise FileNotFoundError("this user has no home folder") from None
    path.mkdir(mode=0o700, parents=True, exist_ok=True)
    return path


def cached(suffix: str, make: Callable[[Path], object], *inputs: str) -> Path:
    """The path of the file that `make` writes, which is made only once. `inputs` must determine its contents."""
    key, place = hashlib.sha256(repr(inputs).encode()).hexdigest()[:32], folder()

    def by_contents(file: Path) -> Path:
        return place / f"{key}-{hashlib.sha256(file.read_bytes()).hexdigest()[:16]}{suffix}"

    with _being_made[key]:
        for name in (name for name in os.listdir(place) if name.startswith(key) and name.endswith(suffix)):
            with contextlib.suppress(OSError):  # another process may be deleting it
                if (path := place / name) == by_contents(path):
                    with contextlib.suppress(OSError):  # a read-only cache is still used
                        os.utime(path)
                    return path
                path.unlink()
        # The file is renamed into place, so other processes see all of it or none.
        with tempfile.TemporaryDirectory(dir=place, prefix=_DRAFT_PREFIX) as private:
            make(draft := Path(private, key + suffix))
            path = draft.replace(by_contents(draft))
    _trim(place, keep=path)
    return path


def _trim(place: Path, keep: Path) -> None:
    """Delete the files that were used longest ago. It takes no file locks, which a cluster may lack."""
    files = []
    for path in place.iterdir():
        with contextlib.suppress(OSError):
            if _OWN_FILE.fullmatch(path.name):
                status = path.stat()
                files.append((path == keep, status.st_mtime, max(status.st_size, _LEAST_BYTES_OF_FILE), path))
            elif path.name.startswith(_DRAFT_PREFIX) and time.time() - path.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
                shutil.rmtree(path)
    room = MOST_BYTES
    for is_kept, _, size, path in sorted(files, reverse=True):
        room -= size
        if room < 0 and not is_kept:
            with contextlib.suppress(OSError):
                path.unlink()
