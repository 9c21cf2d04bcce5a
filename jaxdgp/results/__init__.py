"""Results as types: read, written and averaged here alone. No jax."""
