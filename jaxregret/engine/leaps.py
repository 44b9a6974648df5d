"""The stepper for `leap=True`. It draws the counts of a whole epoch at once.

Its runs have the same distribution as runs by single steps, and their cost hardly grows with their length.
Within an epoch a committed policy makes a Markov chain. A leap draws how often each move is made, and then the rewards
given those counts. The chain's states are the MDP's states, or its state-action pairs if the policy is random.
"""

import jax.numpy as jnp

from jaxregret.core.tables import gather, pick, read, row_sum
from jaxregret.engine.environment import of_phase
from jaxregret.engine.leap_rewards import PhaseModel, with_moves
from jaxregret.engine.measures import watches_steps
from jaxregret.engine.result import Status
from jaxregret.engine.schedule import Schedule
from jaxregret.engine.state import Job, RunState, StepState
from jaxregret.engine.times import Stop
from jaxregret.ingredients.rows import Rows
from jaxregret.leaping.excursions import draw
from jaxregret.leaping.samplers import Source
from jaxregret.leaping.walks import walk_until_spent
from jaxregret.learners.protocol import Commitment
from jaxregret.noise import Gaussian
from jaxregret.settings.setting import Setting

MOST_STATES = 2048  # of the Markov chain. For n states a leap takes O(n³) time and several n × n tables.


def can_leap(setting: Setting) -> bool:
    """Whether runs in a setting can leap, which needs one Markov chain to hold for long stretches of time."""
    has_stretches = setting.num_phases == 1 or setting.changes is not None
    return has_stretches and not setting.has_episodes and not setting._pays_by_time


def require_leapable(setting: Setting) -> None:
    if not can_leap(setting):
        raise ValueError(
            f"leap=True is for one MDP or for Changing, and not for {setting!r}, whose episodes or phases are short"
        )
    _require_small(setting.num_states, "states")


def take_leaps(schedule: Schedule, job: Job, run: RunState, end_of_round: Stop) -> StepState:
    state, environment, stop = run.step, job.environment, end_of_round.steps
    policy, limits = _required_commitment(job, state)
    mdp, sampler = of_phase((environment.setting.phases, environment.sampler), environment.phase(state))
    now, here, visits = run.steps, state.position.state, state.counts.visits
    (states, actions), source = mdp.mask.shape, Source.of(run.streams.leap_stream(now))
    # In an invalid MDP every move is a self-loop, so that its runs end. Their status says what is wrong.
    transitions = jnp.where(
        environment.is_valid, Rows(mdp.successors, mdp.probabilities).dense(), jnp.eye(states)[:, None]
    )
    budgets, steps = (limits - visits).astype(float), (stop - now).astype(float)

    if policy.ndim == 1:
        action = jnp.clip(policy, 0, actions - 1).astype(int)
        # An epoch's first step is taken whatever its limit, or the run could plan for ever.
        budgets = jnp.maximum(pick(budgets, action), jnp.arange(states) == here)
        walk, is_over, is_exact = walk_until_spent(
            source, pick(transitions, action), here, budgets, steps, looks_back=False
        )
        moves = jnp.where((action[:, None] == jnp.arange(actions)[None])[..., None], walk.moves[:, None], 0)
        is_wrong, end = action != policy, walk.state
    else:
        is_wrong = ~(row_sum(policy) > 0)
        weights = jnp.where(is_wrong[:, None], 1.0, policy)
        weights /= row_sum(weights)[:, None]
        chain = (transitions[..., None] * weights[None, None]).reshape(states * actions, -1)
        first, budgets = here * actions + draw(source.uniform(), read(weights, here)), jnp.maximum(budgets, 1).ravel()
        walk, is_over, is_exact = walk_until_spent(source.after(1), chain, first, budgets, steps, looks_back=True)
        moves, end = row_sum(walk.moves.reshape(states, actions, states, actions)), walk.state // actions

    pairs = jnp.arange(states * actions).reshape(states, actions, 1)
    by_slot = jnp.where(mdp.probabilities > 0, gather(moves.ravel(), pairs * states + mdp.successors), 0)
    model = PhaseModel(mdp, sampler, environment.layout)
    counts, has_rewards = with_moves(model, state.counts, jnp.where(is_exact, by_slot, 0), walk.source)
    status = Status.INVALID_ACTION.added_if((is_wrong[:, None] & (counts.visits > visits)).any(), state.status)
    return state.replace(
        position=state.position._replace(steps=stop - jnp.where(is_exact, walk.left[-1], 0).astype(int), state=end),
        counts=counts,
        epoch_over=is_over,
        status=Status.LEAP_NOT_EXACT.added_if(~(is_exact & has_rewards), status),
    )


def _required_commitment(job: Job, state: StepState) -> Commitment:
    environment = job.environment
    commitment, noise = job.learner._commitment(state.memory, environment.mask), environment.sampler.noise
    if state.is_done is not None:
        raise ValueError(f"{job.learner.name} cannot leap, since it may stop after any step")
    if commitment is None:
        raise ValueError(
            f"{job.learner.name} cannot leap, since it does not commit to a policy until a count reaches its limit. "
            "The UCRL family, scal, psrl, epsilon_greedy, fixed and uniform do, with epochs that double, and so does a "
            "CommittedLearner"
        )
    for name in (name for name, measure in job.measures.items() if watches_steps(measure)):
        what = "a trajectory" if name == "trajectory" else f"the measure {name!r}"
        raise ValueError(f"{what} needs to see every step, so it cannot be recorded with leap=True")
    if noise not in ("none", "bernoulli") and type(noise) is not Gaussian:
        raise ValueError(
            f"a run with {noise if isinstance(noise, str) else type(noise).__name__} noise cannot leap: the sum of "
            'many rewards and of their squares has a known law only with "none", "bernoulli" or gaussian'
        )
    _require_small(commitment.policy.size, "states" if commitment.policy.ndim == 1 else "pairs under a random policy")
    return commitment


def _require_small(size: int, kind: str) -> None:
    if size > MOST_STATES:
        raise ValueError(f"a leap over {size:,} {kind} is above the limit of {MOST_STATES:,}")
