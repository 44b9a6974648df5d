"""Time the UCBVI of rlberry-scool. benchmark.py runs this in the peer's own environment.

Reads a JSON request from standard input, and prints steps per CPU-second.
"""

import contextlib
import json
import sys
import time

import numpy as np
from rlberry.envs import FiniteMDP
from rlberry_scool.agents import UCBVIAgent


def rate(transitions: list, rewards: list, length: int, episodes: int, is_staged: bool) -> float:
    probabilities = np.array(transitions)
    env = FiniteMDP(np.array(rewards), probabilities / probabilities.sum(-1, keepdims=True))
    env.reward_range = (0, 1)
    agent = UCBVIAgent(env, horizon=length, stage_dependent=is_staged, seeder=0)
    agent.set_writer(None)
    agent.fit(1)
    began = time.process_time()
    agent.fit(episodes)
    return length * episodes / (time.process_time() - began)


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        result = rate(**json.load(sys.stdin))
    print(result)
