"""Several hosts as one program: starting them, and keeping them in step.

Every host runs the same code. Only the leader touches the work folder, and it tells the others
what it found, so hosts need share no disk. On a single host all of this costs nothing, and does
not import jax.
"""

import ctypes
import json
import os
import signal
import sys
import threading
from collections.abc import Callable, Mapping
from typing import Any, NoReturn, TypeVar

import numpy as np

from jaxdgp.errors import InputError, RunFailed

T = TypeVar("T")


def abandon(cause: str) -> NoReturn:
    """Exits at once with status 1, because an orderly exit would wait for the other hosts."""
    advice = "Start the same command again on every host: it goes on from the last checkpoint."
    os.write(2, f"error: {cause}. {advice}\n".encode())
    os._exit(1)


# JAX answers a lost heartbeat by aborting from C++, which only a C signal handler outlives.
@ctypes.CFUNCTYPE(None, ctypes.c_int)
def _on_abort(_: int) -> None:
    abandon("JAX ended this process, as it does when it has lost contact with another host")


def start(
    coordinator: str | None, num_processes: int | None, process_id: int | None, timeout: int
) -> None:
    """Joins this process to the others. Without a coordinator, JAX detects the cluster."""
    import jax

    def give_up() -> None:
        print(
            f"error: Not all hosts arrived within {timeout} s. Start the same command on each, "
            "with one coordinator that all can reach, or raise --host-timeout.",
            file=sys.stderr,
            flush=True,
        )
        os._exit(1)

    # On its own timeout JAX aborts the process from C++, without a word on what to do.
    watchdog = threading.Timer(timeout, give_up)
    watchdog.daemon = True
    watchdog.start()
    # The loop handles SIGTERM itself, and agrees on it between hosts.
    jax.config.update("jax_enable_preemption_service", False)
    try:
        jax.distributed.initialize(
            coordinator,
            num_processes,
            process_id,
            cluster_detection_method="deactivate" if coordinator else None,
            coordinator_bind_address=coordinator if _is_loopback(coordinator) else None,
            initialization_timeout=timeout + 30,
            heartbeat_timeout_seconds=max(10, timeout // 5),
        )
        jax.devices()
    except ValueError as error:
        raise InputError(
            f"Cannot tell which hosts take part ({error}). Outside Cloud TPU, Slurm and MPI, "
            "give --coordinator, --num-processes and --process-id."
        ) from error
    finally:
        watchdog.cancel()
    ctypes.CDLL(None).signal(signal.SIGABRT, _on_abort)


def _is_loopback(address: str | None) -> bool:
    return address is not None and address.startswith(("127.", "localhost:", "[::1]"))


def count() -> int:
    return sys.modules["jax"].process_count() if "jax" in sys.modules else 1


def is_leader() -> bool:
    return count() == 1 or sys.modules["jax"].process_index() == 0


def is_lost_host(error: BaseException) -> bool:
    """Whether an error came from the link between hosts, after which none can go on."""
    words = ("gloo", "nccl", "coordination service", "connection")
    foreign = not isinstance(error, InputError | RunFailed)
    return foreign and count() > 1 and any(word in str(error).lower() for word in words)


def largest(*values: int) -> tuple[int, ...]:
    """The maximum of each value over all hosts."""
    if count() == 1:
        return values
    from jaxdgp.training.runtime.mesh import maximum_over_hosts

    return tuple(maximum_over_hosts(np.array(values, np.uint32)).tolist())


def share_bytes(data: bytes) -> bytes:
    """The leader's ``data``, on every host."""
    if count() == 1:
        return data
    from jaxdgp.training.runtime.mesh import maximum_over_hosts

    (size,) = largest(len(data) if is_leader() else 0)
    # A few sizes, for few compilations. The other hosts give zeros, so the maximum is the leader's.
    buffer = np.zeros(1 << max(12, size.bit_length()), np.uint8)
    if is_leader():
        buffer[:size] = np.frombuffer(data, np.uint8)
    return maximum_over_hosts(buffer.view(np.uint32)).tobytes()[:size]


def from_leader(work: Callable[[], T]) -> T:
    """Does ``work`` on the leader alone. Every host gets its JSON result, or its error."""
    if count() == 1:
        return work()
    message: dict[str, Any] = {}
    failure = None
    if is_leader():
        try:
            message = {"result": work()}
        except Exception as error:
            failure = error
            message = {"error": str(error), "input": isinstance(error, InputError)}
    message = json.loads(share_bytes(json.dumps(message).encode()))
    if "error" in message:
        raise failure or (InputError if message["input"] else RunFailed)(message["error"])
    return message["result"]


def require_same(values: Mapping[str, Any]) -> None:
    """Refuses, on every host, JSON values in which any host differs from the leader."""
    if count() == 1:
        return
    own = json.loads(json.dumps(values))
    leaders = from_leader(lambda: own)
    keys = sorted(leaders)
    *differs, other_keys = largest(
        *(own.get(key) != leaders[key] for key in keys), set(own) != set(leaders)
    )
    names = [key for key, flag in zip(keys, differs, strict=True) if flag]
    if names or other_keys:
        raise InputError(
            f"The hosts differ in {', '.join(names) or 'their config keys'}. "
            "Give every host the same command and the same data."
        )
