"""Ranking and finding matches between domains. Both work under jit and vmap, in blocks."""

from jaxdgp.methods.matching.nearest import nearest_matches
from jaxdgp.methods.matching.ranks import match_ranks

__all__ = ["match_ranks", "nearest_matches"]
