"""Places the states of a diagram, so that the closest two are one unit apart."""

import math

import numpy as np
from scipy.sparse.csgraph import connected_components, shortest_path
from scipy.spatial.distance import pdist, squareform

_LONGEST_ROW = 12
_ROW_SPACING = 1.5
_UP, _RIGHT, _DOWN, _LEFT = (0, 1), (1, 0), (0, -1), (-1, 0)
_COMPASSES = np.array([(_UP, _RIGHT, _DOWN, _LEFT), (_UP, _DOWN, _LEFT, _RIGHT), (_UP, _RIGHT, _LEFT, _DOWN)])


def place(links: np.ndarray, likeliest: np.ndarray) -> np.ndarray:
    """[S, 2] the positions of the states.

    `links` is [S, S], and says which states an arrow joins. `likeliest` is [S, A], the likeliest next states.
    """
    links = (links | links.T) & ~np.eye(len(links), dtype=bool)
    if likeliest.shape[1] == 4:
        for compass in _COMPASSES:
            if (cells := _place_on_grid(likeliest, compass)) is not None:
                return cells
    is_tree = connected_components(links)[0] == 1 and links.sum() == 2 * (len(links) - 1)
    return _place_chain(links) if is_tree and links.sum(1).max() <= 2 else spaced(_place_by_stress(links))


def spaced(positions: np.ndarray) -> np.ndarray:
    return positions / pdist(positions).min() if len(positions) > 1 else positions


def _place_on_grid(likeliest: np.ndarray, compass: np.ndarray) -> np.ndarray | None:
    """The cells of a grid world whose actions go in these directions, or None if this is not one."""
    size = len(likeliest)
    # If all actions of a state lead to one state, as from a goal, that is a restart and no move to a neighbour.
    is_step = (likeliest != np.arange(size)[:, None]) & (np.ptp(likeliest, axis=1) > 0)[:, None]
    states, actions = np.nonzero(is_step)
    differences = np.eye(size)[likeliest[is_step]] - np.eye(size)[states]
    cells = np.linalg.lstsq(differences, compass[actions])[0]
    cells = np.round(cells - cells[0])
    fits = (differences @ cells == compass[actions]).all() and len(np.unique(cells, axis=0)) == size
    return cells if fits else None


def _place_chain(links: np.ndarray) -> np.ndarray:
    """Place a chain from left to right. A long one winds back and forth over several rows."""
    along = shortest_path(links, indices=links.sum(1).argmin())
    length = math.ceil(len(links) / math.ceil(len(links) / _LONGEST_ROW))
    row, column = np.divmod(along, length)
    return np.stack([np.where(row % 2, length - 1 - column, column), -_ROW_SPACING * row], axis=-1)


def _place_by_stress(links: np.ndarray) -> np.ndarray:
    """Match the distances on paper to the graph's, by stress majorisation. Rings and stars come out round."""
    wanted = shortest_path(links)
    wanted[np.isinf(wanted)] = wanted[np.isfinite(wanted)].max() + 1
    weights = squareform(squareform(wanted) ** -2.0)
    solver = np.linalg.pinv(np.diag(weights.sum(1)) - weights, hermitian=True, rtol=1e-10)

    def relaxed(positions: np.ndarray) -> np.ndarray:
        for _ in range(200):
            pulls = weights * wanted * squareform(1 / np.maximum(pdist(positions), 1e-9))
            positions = solver @ (np.diag(pulls.sum(1)) - pulls) @ positions
        return positions

    tries = map(relaxed, np.random.default_rng(0).normal(size=(8, len(links), 2)))
    best = min(tries, key=lambda positions: np.square(pdist(positions) / squareform(wanted) - 1).sum())
    level = best @ np.linalg.svd(best)[2].T
    return level * np.where(level[0] > 0, -1, 1)  # the long side is horizontal, and state 0 is on the left
