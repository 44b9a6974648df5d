"""PSRL and TSDE, which plan in an MDP drawn from their posterior."""

from jaxregret.core.checks import Number, number, one_of
from jaxregret.ingredients.confidence.posterior import BetaPosterior, DirichletPosterior
from jaxregret.ingredients.confidence.protocol import KnownRewards
from jaxregret.ingredients.epochs import DynamicEpisodes, EpochRule, as_epoch_rule
from jaxregret.ingredients.planners.value_iteration import ExtendedValueIteration
from jaxregret.learners.arguments import posterior_scale
from jaxregret.learners.model_based import ModelBased


def dirichlet_posterior(prior: Number | str, scale: Number) -> DirichletPosterior:
    if isinstance(prior, str):
        return DirichletPosterior(one_of("prior", prior.upper().replace(" ", ""), ("1/S",)), posterior_scale(scale))
    return DirichletPosterior(number("prior", prior, "[1e-6, 1e9]"), posterior_scale(scale))


def psrl(*, prior: Number | str = "1/S", scale: Number = 1.0, epochs: EpochRule | str = "doubling") -> ModelBased:
    """Posterior sampling (Osband, Russo and Van Roy, NIPS 2013), for the average reward.

    In each epoch it draws one MDP and follows its optimal policy. For each pair,

        p ~ Dirichlet(prior + N(s, a, ·))   and   r ~ Beta(1 + Σ r, 1 + N(s, a) − Σ r).

    Departures: the paper, and its bound on the Bayesian regret, are for episodes of a fixed length that end in a
    reset. Here epochs double, as is usual without resets, and no guarantee is claimed. The MDP drawn is solved by
    value iteration, from the last plan, to a precision of 1/√t. If that does not settle, as happens with small priors,
    it is solved with a discount of 0.9998. A draw costs O(S² A) however sparse the true MDP is.

    Args:
        prior: the prior's count for each successor. Smaller values expect sparser rows. "1/S" is the paper's
            choice. A count of 1, the uniform prior, has far more regret on a large sparse MDP.
        scale: each observation counts 1 / scale² times, which makes both posteriors about `scale` times as wide.
        epochs: an epoch rule, or "doubling", "vanishing", "dynamic" or "every_step".
    """
    transitions = dirichlet_posterior(prior, scale)
    planner = ExtendedValueIteration(warm_start=True)
    return ModelBased(transitions, BetaPosterior(scale=transitions.scale), as_epoch_rule(epochs), planner, name="psrl")


def tsde(*, prior: Number | str = 0.1, rewards: str = "known", scale: Number = 1.0) -> ModelBased:
    """Thompson sampling with dynamic episodes (Ouyang, Gagrani, Nayyar and Jain, NIPS 2017).

    In each epoch it draws transitions p ~ Dirichlet(prior + N(s, a, ·)) and follows their optimal policy. The epoch
    ends once it is one step longer than the last, or once a count has more than doubled. If the span of the bias is
    at most H on the prior's support, the regret averaged over the prior is O(H S √(A T log(A T))). Nothing is
    promised for one fixed MDP.

    Departures: a Dirichlet prior does not bound the span, and a draw with a large span is not rejected. The MDP drawn
    is solved by value iteration, from the last plan, to a precision of 1/√t.

    Args:
        prior: as in `psrl`. The default is that of the authors' code.
        rewards: "known" to be told the mean rewards, or "sampled" to draw them as `psrl` does.
        scale: as in `psrl`. The guarantee is for 1.
    """
    transitions = dirichlet_posterior(prior, scale)
    is_told = one_of("rewards", rewards, ("known", "sampled")) == "known"
    means = KnownRewards() if is_told else BetaPosterior(scale=transitions.scale)
    return ModelBased(transitions, means, DynamicEpisodes(), ExtendedValueIteration(warm_start=True), name="tsde")
