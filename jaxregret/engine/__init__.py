"""Simulates one run or a batch of runs. The engine knows the protocol of a learner, and no particular learner."""
