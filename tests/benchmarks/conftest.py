import sys

import pytest


@pytest.fixture(autouse=True)
def _subnormals_again():
    """The PyTorch rival flushes subnormal floats in its whole thread, which other tests share."""
    yield
    if "torch" in sys.modules:
        sys.modules["torch"].set_flush_denormal(False)
