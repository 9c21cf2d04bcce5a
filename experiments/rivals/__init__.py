"""What `jaxdgp bench --against=torch` sets us against. Needs the ``bench`` extra.

``models``, ``step``, ``jobs`` and ``workloads`` do our work in PyTorch, Opacus and NumPy, and
``plain_jax`` in JAX alone. ``against_torch`` and ``whole_jobs`` time both sides.
"""
