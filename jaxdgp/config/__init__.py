"""Finding, overriding and checking configs. No jax."""
