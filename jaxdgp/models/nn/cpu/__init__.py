"""Convolution and pooling as copies and matrix products, which XLA runs well on a CPU."""
