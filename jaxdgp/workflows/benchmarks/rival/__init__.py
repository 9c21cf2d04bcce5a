"""The same models, losses and workloads in PyTorch. Needs the ``bench`` extra."""
