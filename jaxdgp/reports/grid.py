"""Old names, until the audit's report has moved."""

from jaxdgp.results.rows import estimates_of

__all__ = ["estimates_of"]
