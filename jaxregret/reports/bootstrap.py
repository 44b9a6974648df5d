"""The bootstrap over seeds, at a cost that hardly grows with their number.

A resample is a weight for each seed. Every sample is resampled with the same weights, so that differences are paired.
Above MOST_GROUPS seeds, they are dealt at random into that many groups, and whole groups are drawn. The groups are
independent as the seeds are, so this estimates the same distribution, with a noise of about 2% in its width.
"""

import math
from typing import NamedTuple

import numpy as np
import scipy.special

from jaxregret.reports.statistics import Statistic

MOST_GROUPS = 2048
MOST_RESAMPLES = 100_000
_BATCH = 256
_HUGE = 1e200


class Resamples(NamedTuple):
    groups: np.ndarray  # [seeds], the group of each
    weights: np.ndarray  # [resamples, groups], how often each was drawn

    @classmethod
    def draw(cls, seeds: int, resamples: int, random: np.random.Generator) -> "Resamples":
        size = min(seeds, MOST_GROUPS)
        weights = np.empty((resamples, size), np.uint8)
        for row in weights:
            row[:] = np.bincount(random.integers(size, size=size), minlength=size)
        return cls(random.permutation(seeds) % size, weights)

    def replicates(self, statistic: Statistic, sample: np.ndarray) -> np.ndarray:
        """The statistic of each resample of one sample."""
        if statistic.is_quantile and np.isinf(sample).any():  # it has an interval unless a resample's is inf
            found = self.replicates(statistic, np.clip(sample.astype(np.float64), -_HUGE, _HUGE))
            return np.where(abs(found) < math.sqrt(_HUGE), found, np.nan)
        if not np.isfinite(sample).all():
            return np.full(len(self.weights), np.nan)
        sample = statistic.sign * sample.astype(np.float64)
        if statistic == Statistic.named("mean"):
            return self._totals(self.groups, sample) / self._totals(self.groups)
        order = np.argsort(sample)
        return statistic.sign * self._of_sorted(statistic, sample[order], self.groups[order])

    def _of_sorted(self, statistic: Statistic, sample: np.ndarray, groups: np.ndarray) -> np.ndarray:
        # The rank of a resample's quantile stays within eight standard deviations of the sample's own. So only the
        # seeds in that window are weighted one by one, and those on either side of it group by group.
        level = statistic.share if statistic.is_quantile else 1 - statistic.share
        reach = 8 * math.sqrt(len(sample) * level * (1 - level)) + 32
        start, stop = max(0, int(level * len(sample) - reach)), min(len(sample), int(level * len(sample) + reach))
        window, sizes = sample[start:stop], self._totals(groups)
        below, above = self._totals(groups[:start]), self._totals(groups[stop:])
        sums_above = self._totals(groups[stop:], sample[stop:])
        results = []
        for batch in self._batches():
            weights = self.weights[batch].take(groups[start:stop], axis=1)
            counts = weights.cumsum(1, dtype=np.int32)
            if statistic.is_quantile:
                rank, part = np.divmod(level * (sizes[batch] - 1) - below[batch], 1)
                lower, upper = _values_of_rank(window, counts, rank), _values_of_rank(window, counts, rank + 1)
                results.append(lower + part * (upper - lower))
            else:
                size = statistic.share * sizes[batch]
                edge = _values_of_rank(window, counts, sizes[batch] - np.ceil(size) - below[batch])
                excess = np.einsum("rs,rs->r", weights, np.maximum(window - edge[:, None], 0))
                results.append(edge + (excess + sums_above[batch] - edge * above[batch]) / size)
        return np.concatenate(results)

    def _totals(self, groups: np.ndarray, values: np.ndarray | None = None) -> np.ndarray:
        """For each resample, the sum of these seeds' values, or the number of these seeds if no values are given."""
        by_group = np.bincount(groups, values, self.weights.shape[1]).astype(np.float64)
        return np.einsum("rg,g->r", self.weights, by_group)

    def _batches(self) -> list[slice]:
        return [slice(start, start + _BATCH) for start in range(0, len(self.weights), _BATCH)]


def _values_of_rank(window: np.ndarray, counts: np.ndarray, ranks: np.ndarray) -> np.ndarray:
    """For each row of cumulative counts, the value of that rank, from 0."""
    return window.take(np.count_nonzero(counts <= ranks.astype(np.int32)[:, None], axis=1), mode="clip")


def expanded_percentiles(replicates: np.ndarray, confidence: float, size: float) -> np.ndarray:
    """The percentile interval, widened for a small sample as Student's interval widens the normal one."""
    reach = math.sqrt(size / (size - 1)) * scipy.special.stdtrit(size - 1, (1 + confidence) / 2)
    return np.quantile(replicates, scipy.special.ndtr([-reach, reach]))
