"""Makes the checks one by one, and writes ``certificate.json`` after each."""

import logging
import math
import time
from collections.abc import Callable

from jaxdgp import __version__
from jaxdgp.errors import MissingExtra
from jaxdgp.storage import files
from jaxdgp.timing import Row
from jaxdgp.training.runtime import hosts
from jaxdgp.workflows.benchmarks.machine import describe_machine
from jaxdgp.workflows.certify import agreement, speed, studies
from jaxdgp.workflows.certify.check import Check, Skipped, in_miniature

FILE = "certificate.json"
_LOG = logging.getLogger(__name__)


def certify(folder: files.Path, show: Callable[[str], object]) -> Row:
    """Returns the certificate. ``show`` gets a line for each check as it ends."""
    checks = [*agreement.checks(), *studies.checks(), *speed.checks()]
    certificate = {"jaxdgp": __version__, **describe_machine(), "hosts": hosts.count()}
    certificate |= {"miniature": in_miniature(), "complete": False, "checks": []}
    show(f"{certificate['device_count']} x {certificate['device']}, jax {certificate['jax']}.")
    if in_miniature():
        show("This is a CPU, so the checks run in miniature. Their speeds say nothing of a GPU's.")
    for check in checks:
        certificate["checks"].append(result := _outcome(check))
        certificate["complete"] = check is checks[-1]
        hosts.from_leader(lambda: files.write_json(folder / FILE, certificate))
        show(f"{result['status']:<8}{check.name}: {_in_words(result)}")
    return certificate


def _outcome(check: Check) -> Row:
    started = time.monotonic()
    try:
        figures = check.run()
        error = figures.get("error", 0)
        status = "passed" if error <= figures.get("tolerance", 0) else "failed"
        if not math.isfinite(error):
            figures = {"reason": "A model's weights became NaN or infinite."}
    except (Skipped, MissingExtra) as reason:
        status, figures = "skipped", {"reason": str(reason)}
    except Exception as fault:
        if hosts.is_lost_host(fault):
            raise
        _LOG.error("%s failed:", check.name, exc_info=fault)
        status, figures = "failed", {"reason": f"{type(fault).__name__}: {fault}"}
    took = round(time.monotonic() - started, 1)
    return {"name": check.name, "status": status, **figures, "check_seconds": took}


def _in_words(result: Row) -> str:
    phrases = {
        "reason": "{reason}",
        "error": "error {error:.1e}, limit {tolerance:g}",
        "step_ms": "{step_ms:,.1f} ms a step",
        "speed": "{speed:.2f} times as fast as PyTorch ({against})",
        "goal": "the goal is {goal:g}",
        "note": "{note}",
        "seconds": "{seconds:.3g} s",
        "hours": "{hours:,.1f} hours for {runs} runs",
    }
    return "; ".join(text.format(**result) for key, text in phrases.items() if key in result)
