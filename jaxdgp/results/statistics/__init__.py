"""Intervals, comparisons, and the one rule for what is real. No jax."""
