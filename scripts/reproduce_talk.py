"""Measure the claims of Auer's talk "Online regret in reinforcement learning" (2007). docs/talk.md reads the results.

python scripts/reproduce_talk.py [--out results] [--seeds 32]
"""

import argparse
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import xarray as xr
from matplotlib.axes import Axes

import jaxregret as rg
from jaxregret.ingredients import EveryStep, ExtendedPolicyIteration


def ergodic_mdp() -> rg.MDP:
    """State 1 pays 1 and state 0 pays 0. From either, action a leads to state 1 with probability (a + 2) / 10."""
    chances = np.arange(2, 9) / 10
    rows = np.stack([1 - chances, chances], axis=-1)
    return rg.MDP.from_arrays([rows, rows], np.outer([0, 1], np.ones(len(chances))), layout="states-first")


def show(title: str, *results: object) -> None:
    print(f"\n== {title}", *results, sep="\n", flush=True)


def growth(study: xr.Dataset, start: float, end: float = np.inf) -> str:
    """The fits to the gap regret, with 95% intervals."""
    return "\n".join(
        f"{label}, t from {fit.start:,.0f} to {fit.end:,.0f}: exponent {fit.exponent:.3f} "
        f"± {fit.exponent_high - fit.exponent:.3f}, slope in log t {fit.log_slope:.0f} "
        f"± {fit.log_slope_high - fit.log_slope:.0f}"
        for (_, label), fit in rg.growth(study.sel(t=slice(None, end)), "gap_regret", start=start).iterrows()
    )


def logarithmic_growth(ax: Axes, seeds: int) -> None:
    mdp, times = ergodic_mdp(), np.round(np.logspace(1, 7, 61))
    study = rg.study(
        {"Slide 7: log T on an ergodic MDP": mdp}, rg.learners.ucrl(), seeds=seeds, horizon=1e7, times=times
    )
    rg.plot.regret(study, "gap_regret", ax=ax)
    rg.plot.bound(rg.bounds.burnetas_katehakis, mdp, ax=ax)
    ax.set_xscale("log")
    show(
        "log T on an ergodic MDP",
        *(growth(study, 10**power, 10 ** (power + 1)) for power in range(3, 7)),
        f"gap regret at 1e7: {study['gap_regret'].isel(t=-1).mean():.0f}",
        f"Burnetas-Katehakis constant: {rg.exact.burnetas_katehakis_constant(mdp):.2f}",
        f"the rate of slide 7 at 1e7, with its constant set to 1: {rg.bounds.auer_ortner(mdp, 1e7):.2g}",
    )


def square_root_growth(ax: Axes, seeds: int) -> None:
    """At each time, the hardest of many gaps. A single gap of c / √T would give √T even to a learner that guesses."""
    advantages = 0.64 * 2 ** (-np.arange(15) / 2)
    mdps = {f"{epsilon:.3g}": rg.envs.gadget(0.25, epsilon) for epsilon in advantages}
    study = rg.study(mdps, rg.learners.ucrl(), seeds=seeds, horizon=1e6, times=np.round(np.logspace(2, 6, 41)))
    means = study["gap_regret"].isel(learner=0, drop=True).mean("seed")
    hardest = means.argmax("env")
    worst = study[["gap_regret"]].isel(env=hardest).drop_vars(["env", "env_config"])
    worst = worst.expand_dims(env=["Slide 21: √T when the gap shrinks with T"])
    rg.plot.regret(worst.assign_coords(learner=["ucrl, on the hardest gap for each t"]), "gap_regret", log=True, ax=ax)
    for which in rg.bounds.ucrl, rg.bounds.two_thirds:
        rg.plot.bound(which, next(iter(mdps.values())), ax=ax, scale="match")
    ax.plot(means["t"], means.T, color="0.8", linewidth=0.7, zorder=1)
    ax.set_ylim(bottom=3)
    decades = [1e3, 1e4, 1e5, 1e6]
    show(
        "√T when the gap shrinks with T",
        growth(worst, 1e4),
        f"hardest ε at T = {decades}: {advantages[hardest.sel(t=decades)]}",
        f"gap regret / √(T log T): {means.max('env').sel(t=decades).values / np.sqrt(decades * np.log(decades))}",
    )


def switching(ax: Axes, seeds: int) -> None:
    def learner(known: str) -> rg.learners.ModelBased:
        return rg.learners.ucrl(known=known).replace(planner=ExtendedPolicyIteration())

    restless = learner("transitions").replace(epochs=EveryStep())
    cases = {
        "every step": (restless, "none"),
        "every step, noisy rewards": (restless, "bernoulli"),
        "every step, transitions learned": (learner("nothing").replace(epochs=EveryStep()), "none"),
        "doubling": (learner("transitions"), "none"),
    }
    title, times = "Slide 10: we cannot change policy too often", [*np.round(np.logspace(1, 4.6, 37))]
    studies = [
        rg.study({title: rg.envs.switching(noise=noise)}, {label: each}, seeds=seeds, horizon=5e4, times=times)
        for label, (each, noise) in cases.items()
    ]
    study = xr.concat([each[["gap_regret"]].reset_coords(drop=True) for each in studies], "learner")
    rg.plot.regret(study, "gap_regret", log=True, ax=ax)
    at_10_000 = study["gap_regret"].sel(t=10_000).isel(env=0).to_pandas().agg(["mean", "max"], axis=1)
    show("Switching", "gap regret at 1e4:", at_10_000.astype(float).round(1), growth(study, 5000))


def epochs(ax: Axes, seeds: int) -> None:
    mdp = rg.envs.riverswim(6)
    times = np.unique(np.round(np.logspace(0, 6, 121)))
    study = rg.study({"Slide 11: epochs on RiverSwim": mdp}, rg.learners.ucrl(), seeds=seeds, horizon=1e6, times=times)
    printed, most = mdp.mask.size * np.log2(times / mdp.mask.size), study["epochs"].max(["learner", "env", "seed"])
    rg.plot.regret(study, "epochs", ax=ax)
    rg.plot.bound(rg.bounds.epochs, mdp, ax=ax)
    ax.plot(times, printed, color="C3", linewidth=1.2, label="the slide's S A log₂(T / (S A))")
    ax.legend(fontsize="small")
    ax.set(xscale="log", ylim=(0, None))
    show(
        "Epochs",
        f"at 1e6: mean {study['epochs'].isel(t=-1).mean():.1f}, most {most[-1]:d}, "
        f"bound {rg.bounds.epochs(mdp, 1e6):.0f}, the slide's formula {printed[-1]:.0f}",
        f"last recorded time at which some run exceeds the slide's formula: {times[most > printed][-1]:.0f}",
    )


def audits(seeds: int) -> rg.Audit:
    river = rg.envs.riverswim(6)
    cases = {
        "RiverSwim": (river, rg.learners.ucrl(), 1e6),
        "RiverSwim, radii at 1%": (river, rg.learners.ucrl(scale=0.01), 1e6),
        "the ergodic MDP": (ergodic_mdp(), rg.learners.ucrl(), 1e7),
    }
    results = {}
    for title, (mdp, learner, horizon) in cases.items():
        results[title] = result = rg.audit(mdp, learner, seeds=seeds, horizon=horizon)
        final = result.ladder.isel(t=-1).mean("seed").to_pandas()
        show(f"Audit of {title}", result, final.round().to_string(), f"largest span: {result.epochs['span'].max():.2f}")
    return results["RiverSwim"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--out", type=Path, default=Path("results"), help="the folder for talk.png and audit.png")
    parser.add_argument("--seeds", type=int, default=32)
    arguments = parser.parse_args()
    if arguments.seeds < 2:
        parser.error("--seeds must be at least 2")
    np.set_printoptions(precision=3)
    arguments.out.mkdir(parents=True, exist_ok=True)

    figure, axes = plt.subplots(2, 2, figsize=(12, 8), layout="constrained")
    for ax, claim in zip(axes.flat, (logarithmic_growth, square_root_growth, switching, epochs), strict=True):
        claim(ax, arguments.seeds)
    figure.savefig(arguments.out / "talk.png", dpi=90)
    rg.plot.audit(audits(arguments.seeds))[0].figure.savefig(arguments.out / "audit.png", dpi=90)
    print(f"\nWrote talk.png and audit.png in {arguments.out}")


if __name__ == "__main__":
    main()
