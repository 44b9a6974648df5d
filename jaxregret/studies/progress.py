"""The progress line of a study."""

import threading
import warnings
from collections.abc import Iterable
from typing import Self

from tqdm import TqdmWarning

# In a notebook without ipywidgets tqdm falls back to a bar of text, which needs no warning.
with warnings.catch_warnings(action="ignore", category=TqdmWarning):
    from tqdm.auto import tqdm

SECONDS_BEFORE_ESTIMATE = 0.5  # the first calls are so short that their overhead would set the pace


class Progress:
    """A progress bar that names the schedules. It says "compiling" until the first steps, and times only those."""

    def __init__(self, schedules: Iterable[str], steps: int, unit: str = "step", *, is_shown: bool) -> None:
        self.names, self.steps, self.is_shown = " and ".join(sorted(set(schedules))), steps, is_shown
        self.unit, self.is_stepping, self.lock = unit, False, threading.Lock()

    def __enter__(self) -> Self:
        self.line = tqdm(desc=f"{self.names}: compiling", bar_format="{desc}", disable=not self.is_shown, leave=False)
        return self

    def __exit__(self, *_: object) -> None:
        self.line.close()

    def add(self, steps: int) -> None:
        """Counts steps that were just taken, from any thread."""
        with self.lock:
            if self.is_stepping:
                self.line.update(steps)
                return
            self.line.close()
            self.is_stepping = True
            looks = {"unit": self.unit, "unit_scale": True, "smoothing": 0, "mininterval": SECONDS_BEFORE_ESTIMATE}
            self.line = tqdm(
                desc=self.names, total=self.steps, leave=False, initial=steps, disable=not self.is_shown, **looks
            )
