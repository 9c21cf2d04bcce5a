"""Audits any model from its predictions: checks the input, attacks it, and gives a verdict."""
