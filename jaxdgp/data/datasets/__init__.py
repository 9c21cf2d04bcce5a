"""One file a built-in dataset, and nothing else."""
