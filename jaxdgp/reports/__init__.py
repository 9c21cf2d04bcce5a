"""Result rows to pages, figures and tables. Nothing here imports jax."""
