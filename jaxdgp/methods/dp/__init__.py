"""Differential privacy: accounting, clipping, Poisson sampling and audit bounds."""
