"""One file a method, and nothing else: what to pair, and what to minimise."""
