"""Timings of the real step and workloads, alone and beside PyTorch."""
