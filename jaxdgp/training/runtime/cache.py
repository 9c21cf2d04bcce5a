"""The persistent compilation cache."""

import os

import jax

from jaxdgp.storage.files import cache_folder
from jaxdgp.training.runtime import hosts


def enable_compilation_cache() -> None:
    """Keeps compiled programs between processes, unless the user has set up JAX's cache.

    A cache runs what it holds, so it lies in the user's own folder and never in a work folder.
    Several hosts get none. Only the first would write to it, and on GPUs a host that finds a
    program there skips the tuning in which the others wait for it (openxla/xla#28959).
    """
    if hosts.count() > 1:
        return
    settings = jax.config.values
    if settings["jax_compilation_cache_dir"] or not settings["jax_enable_compilation_cache"]:
        return
    folder = cache_folder() / "compiled"
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError:
        return
    if os.access(folder, os.W_OK):
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.05)
