"""Bayesian networks: their files, sampling, counts and structure."""
