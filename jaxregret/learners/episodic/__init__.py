"""Learners for episodes of a finite length."""
