import gc
import os
import shutil
import tempfile
from importlib.metadata import version
from pathlib import Path

import pytest

# Before jax starts: tests run on the CPU unless asked otherwise.
os.environ.setdefault("JAX_PLATFORMS", "cpu")


def quick_compilation(level):
    """Quick tests spend longer compiling than computing. The slow ones compile as users do."""
    flags = f"--xla_backend_optimization_level={level}"
    if version("jaxlib").startswith("0.10."):  # Later ones have dropped these.
        flags += " --xla_cpu_use_fusion_emitters=false --xla_cpu_parallel_codegen_split_count=1"
    return flags


def pytest_configure(config):
    """One compilation cache for the session and all its processes, apart from the user's own."""
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ:
        folder = os.environ["JAX_COMPILATION_CACHE_DIR"] = tempfile.mkdtemp(prefix="jaxdgp-tests-")
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0")
    if config.option.markexpr == "not slow":
        os.environ.setdefault("XLA_FLAGS", quick_compilation(level=1))


def pytest_collection_finish():
    """As the command does: the libraries' many objects are not searched for garbage again."""
    gc.set_threshold(50_000)
    gc.freeze()


@pytest.fixture(scope="session")
def data_dir():
    """The folder of real data. A test that asks for it is skipped where there is none."""
    folder = os.environ.get("JAXDGP_DATA_DIR")
    if not folder or not (Path(folder) / "mnist").is_dir():
        pytest.skip("set JAXDGP_DATA_DIR to a folder of real data; see docs/datasets.md")
    return Path(folder)


@pytest.fixture
def sandbox(tmp_path, monkeypatch):
    """An empty folder to work in, a cache of its own, and reports without their slow drawing."""
    from jaxdgp.data.checks import warn_once
    from jaxdgp.reports.render import figures

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("platformdirs.user_cache_dir", lambda name: str(tmp_path / "cache" / name))
    monkeypatch.setattr(figures, "_compose", lambda *_: None)
    monkeypatch.setattr(figures, "_save", lambda *_: b"")
    warn_once.cache_clear()
