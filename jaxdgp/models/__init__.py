"""One file a model, and nothing else."""
