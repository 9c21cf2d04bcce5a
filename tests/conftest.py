import os
from pathlib import Path

import pytest

# Before jax starts: tests run on the CPU unless asked otherwise.
os.environ.setdefault("JAX_PLATFORMS", "cpu")


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data. A test that asks for it is skipped where there is none."""
    folder = os.environ.get("JAXDGP_DATA_DIR")
    if not folder or not (Path(folder) / "mnist").is_dir():
        pytest.skip("set JAXDGP_DATA_DIR to a folder of real data; see docs/datasets.md")
    return Path(folder)
