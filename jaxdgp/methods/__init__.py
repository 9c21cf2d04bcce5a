"""One file a method: what to pair, and what to minimise."""
