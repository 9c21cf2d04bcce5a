"""Files to arrays: the benchmarks, and readers for a user's own images and tables."""
