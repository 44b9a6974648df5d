"""Learners for shortest paths. On the scale [0, 1], a step costs 1 less its reward."""
