"""The parts that learners are made of. All are pure and are written for one run."""

from jaxregret.core.pytree import static
from jaxregret.ingredients.bernstein import BernsteinBox, BernsteinRewards, MaurerPontilBox, MaurerPontilRewards
from jaxregret.ingredients.choice import choose, choose_best
from jaxregret.ingredients.confidence import (
    ConfidenceSet,
    EmpiricalTransitions,
    HoeffdingBox,
    KnownTransitions,
    WeissmanBall,
)
from jaxregret.ingredients.divergence import FilippiBall, FilippiRewards, KLBall
from jaxregret.ingredients.epochs import Doubling, DynamicEpisodes, EpochRule, EveryStep, VanishingMultiplicative
from jaxregret.ingredients.exact_planner import ExtendedPolicyIteration
from jaxregret.ingredients.experience import Experience, Rows, Transition
from jaxregret.ingredients.peeling import PeelingBox, PeelingRewards
from jaxregret.ingredients.planners import DiscountedValueIteration, ExtendedValueIteration, Plan, Planner
from jaxregret.ingredients.posterior import BetaPosterior, DirichletPosterior
from jaxregret.ingredients.regions import Box, L1Ball, Point, Region
from jaxregret.ingredients.rewards import AuerRewards, EmpiricalRewards, HoeffdingRewards, KnownRewards, RewardBound
from jaxregret.ingredients.span import SpanConstrained
from jaxregret.ingredients.support import NearOptimisticSupport

__all__ = [
    "AuerRewards",
    "BernsteinBox",
    "BernsteinRewards",
    "BetaPosterior",
    "Box",
    "ConfidenceSet",
    "DirichletPosterior",
    "DiscountedValueIteration",
    "Doubling",
    "DynamicEpisodes",
    "EmpiricalRewards",
    "EmpiricalTransitions",
    "EpochRule",
    "EveryStep",
    "Experience",
    "ExtendedPolicyIteration",
    "ExtendedValueIteration",
    "FilippiBall",
    "FilippiRewards",
    "HoeffdingBox",
    "HoeffdingRewards",
    "KLBall",
    "KnownRewards",
    "KnownTransitions",
    "L1Ball",
    "MaurerPontilBox",
    "MaurerPontilRewards",
    "NearOptimisticSupport",
    "PeelingBox",
    "PeelingRewards",
    "Plan",
    "Planner",
    "Point",
    "Region",
    "RewardBound",
    "Rows",
    "SpanConstrained",
    "Transition",
    "VanishingMultiplicative",
    "WeissmanBall",
    "choose",
    "choose_best",
    "static",
]
