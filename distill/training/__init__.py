"""Learners, lessons, strategies, the loop and the store."""
