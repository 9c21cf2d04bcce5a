"""Random streams on the host."""

import zlib

import numpy as np


def generator(seed: int, purpose: str) -> np.random.Generator:
    """A stream of its own for each purpose, so that adding one never changes another."""
    return np.random.default_rng([seed, zlib.crc32(purpose.encode())])
