"""Ranks and finds matches between domains. `jaxdgp.matching` exports the public functions."""
