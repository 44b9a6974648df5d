"""Reshape a RiverSwim's currents to raise UCRL2's regret, with the diameter held, and check it on fresh seeds.

python scripts/hardest_mdp.py [--figure sensitivity.png]
"""

import argparse
import functools
import time

import jax
import jax.numpy as jnp
import numpy as np

import jaxregret as rg


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--states", type=int, default=4)
    parser.add_argument("--scale", type=float, default=0.3, help="multiplies UCRL2's radii")
    parser.add_argument("--horizon", type=float, default=1e4)
    parser.add_argument("--iterations", type=int, default=40)
    parser.add_argument("--seeds", type=int, default=2048, help="runs in each iteration, and fresh runs at the end")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--figure", help="where to draw the first MDP's sensitivity to every transition")
    options, began = parser.parse_args(), time.process_time()

    river, learner = rg.envs.riverswim(options.states), rg.learners.ucrl2(scale=options.scale)
    search_key, figure_key = jax.random.split(jax.random.key(options.seed))
    runs = {"horizon": options.horizon, "seeds": options.seeds}
    found = rg.sensitivity.hardest_mdp(
        functools.partial(rg.sensitivity.tilt, river),
        jnp.zeros_like(river.probabilities),
        learner,
        search_key,
        iterations=options.iterations,
        fresh_seeds=options.seeds,
        **runs,
    )
    for name, mdp, regret in ("First", river, found.before), ("Last", found.mdp, found.after):
        print(f"{name} MDP: regret {regret}, diameter {rg.diameter(mdp):.3f}. Swimming right:")
        print(np.array2string(np.asarray(mdp.transitions[:, 1]), precision=3, suppress_small=True))
    print(f"Change on {options.seeds:,} fresh seeds: {found.change}, in {time.process_time() - began:.0f} CPU-seconds")
    if options.figure:
        gradient = rg.sensitivity.transition_gradient(river, learner, figure_key, **runs | {"seeds": 8 * options.seeds})
        np.ravel(rg.plot.sensitivity(gradient))[0].figure.savefig(options.figure, dpi=110)
    if found.status or not found.change.mean > 3 * found.change.stderr:
        raise SystemExit(f"The regret is not clearly higher, or some runs failed: {found.status!r}")


if __name__ == "__main__":
    main()
