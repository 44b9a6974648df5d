from xml.etree import ElementTree

import jax
import numpy as np
import pytest

import jaxregret as rg

MACHINE = rg.MDP.from_arrays(
    [[[0.75, 0.25], [0, 0]], [[0, 1], [0.5, 0.5]]],
    [[[4, 4], [0, 0]], [[0, 0], [-1, -2]]],
    mask=[[True, False], [True, True]],
    start=[0.5, 0.5],
    reward_range=(-2, 4),
    state_labels=["new", "worn"],
    action_labels=["run", "mend"],
)


def cells(mdp):
    page = ElementTree.fromstring(f"<div>{mdp._repr_html_().replace('<br>', '')}</div>")
    return [["".join(cell.itertext()) for cell in row] for row in page.iter("tr")]


def test_a_row_for_each_action_that_exists():
    assert str(MACHINE).splitlines() == [
        "MDP(states=2, actions=2, noise='none')",
        "rewards in [-2, 4], start in new (0.5), worn (0.5)",
        "state  action  reward  next state (probability)",
        "new    run     4       new (0.75), worn (0.25)",
        "worn   run     0       worn",
        "worn   mend    -1.5    new (0.5, pays -1), worn (0.5, pays -2)",
    ]
    assert [" ".join(row).split() for row in cells(MACHINE)] == [line.split() for line in str(MACHINE).splitlines()[2:]]


def test_labels_stay_short_text():
    mdp = MACHINE.replace(state_labels=("<b>$x$&", "two\nlines\x1b"), action_labels=("a" * 500 + "z", ""))
    assert [row[:2] for row in cells(mdp)[1:]] == [
        ["<b>$x$&", "aaaaaaaaaaa…aaaaaaaaaaaz"],
        [r"'two\nlines\x1b'", "aaaaaaaaaaa…aaaaaaaaaaaz"],
        [r"'two\nlines\x1b'", "''"],
    ]
    assert "$x$" not in mdp._repr_html_()


def test_a_huge_mdp_shows_its_ends_and_likeliest_moves(compilations):
    successors = (np.arange(10_000)[:, None, None] + np.arange(6)[None, None]) % 10_000
    chances = np.broadcast_to(np.array([1, 8, 2, 4, 3, 2]) / 20, successors.shape)
    mdp = rg.MDP.from_successors(successors, chances, np.zeros((10_000, 1)))
    with compilations() as compiled:
        rows = cells(mdp)[1:]
    assert not compiled
    assert [row[0] for row in rows] == [*map(str, range(10)), "…", *map(str, range(9990, 10_000))]
    assert rows[0][-1] == "1 (0.4), 2 (0.1), 3 (0.2), 4 (0.15), 2 more (0.15)"
    assert rows[10][-1] == "9,980 more rows"


@pytest.mark.parametrize(
    "leaf", [lambda x: np.stack([x, x]), lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), lambda x: 0, np.isnan]
)
def test_batches_and_trees_of_other_things_print_one_line(leaf):
    mdp = jax.tree.map(leaf, MACHINE)
    assert str(mdp) == repr(mdp)
    assert mdp._repr_html_() is None


def test_printing_while_tracing():
    seen = []
    jax.eval_shape(lambda traced: seen.extend([str(traced), str(MACHINE)]), MACHINE)
    assert seen == [repr(MACHINE), str(MACHINE)]
