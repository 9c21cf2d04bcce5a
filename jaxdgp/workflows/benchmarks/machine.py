"""What the hardware is, and what it can do at best."""

import functools
import os
import platform
import re
import resource
import sys
from pathlib import Path

import jax
import jax.numpy as jnp

from jaxdgp.timing import Row, alternate


def describe_machine() -> Row:
    on_cpu = jax.default_backend() == "cpu"
    return {
        "backend": jax.default_backend(),
        "device": _processor() if on_cpu else jax.devices()[0].device_kind,
        "device_count": jax.device_count(),
        "cpu_cores": len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count(),
        "jax": jax.__version__,
    }


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    found = re.search(r"^model name\s*: (.+)$", info.read_text() if info.exists() else "", re.M)
    return f"cpu ({found[1] if found else platform.machine()})"


@functools.cache
def matmul_peak(dtype: str) -> float:
    """The best FLOP/s seen in large matrix products on one device."""
    side, count = (1536, 1) if jax.default_backend() == "cpu" else (8192, 16)
    matrix, product = jnp.full((side, side), 1 / side, dtype), jax.jit(jnp.matmul)

    def work() -> float:
        result = matrix
        for _ in range(count):
            result = product(result, matrix)
        result.block_until_ready()
        return count * 2 * side**3

    return float(1 / alternate({"product": work}, 3)["product"].seconds.min())


def peak_memory() -> int:
    """The most bytes held so far: by the fullest accelerator, or else by this process."""
    stats = [device.memory_stats() or {} for device in jax.local_devices()]
    on_device = max(each.get("peak_bytes_in_use", 0) for each in stats)
    resident = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return on_device or resident * (1 if sys.platform == "darwin" else 1024)
