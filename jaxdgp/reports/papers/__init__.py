"""A study's results beside the papers' claims and numbers."""
