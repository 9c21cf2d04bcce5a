"""Moved to `jaxdgp.attacks.rows`."""

from jaxdgp.attacks.rows import is_correct, margins, probabilities

__all__ = ["is_correct", "margins", "probabilities"]
