"""Does a model that generalises to new domains also leak less about its training data?

The public interface is the names below and those that ``jaxdgp.losses``, ``jaxdgp.matching``,
``jaxdgp.attacks`` and ``jaxdgp.extend`` export. Every other module is internal. The names load on
first use, so importing the package does not import jax.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jaxdgp.config.run import get_config
    from jaxdgp.errors import InputError, Interrupted, RunFailed
    from jaxdgp.workflows.audits.audit import audit
    from jaxdgp.workflows.audits.audit_model import audit_model
    from jaxdgp.workflows.estimator.classifier import Classifier
    from jaxdgp.workflows.runs.model import load_model
    from jaxdgp.workflows.runs.train import train
    from jaxdgp.workflows.studies.config import get_study_config
    from jaxdgp.workflows.studies.redraw import report
    from jaxdgp.workflows.studies.run import run_study

__version__ = "0.1.0"
__all__ = [
    "Classifier",
    "InputError",
    "Interrupted",
    "RunFailed",
    "audit",
    "audit_model",
    "get_config",
    "get_study_config",
    "load_model",
    "report",
    "run_study",
    "train",
]

_HOMES = {
    "Classifier": "workflows.estimator.classifier",
    "InputError": "errors",
    "Interrupted": "errors",
    "RunFailed": "errors",
    "audit": "workflows.audits.audit",
    "audit_model": "workflows.audits.audit_model",
    "get_config": "config.run",
    "get_study_config": "workflows.studies.config",
    "load_model": "workflows.runs.model",
    "report": "workflows.studies.redraw",
    "run_study": "workflows.studies.run",
    "train": "workflows.runs.train",
}


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(importlib.import_module(f"jaxdgp.{_HOMES[name]}"), name)
    if name in ("attacks", "extend", "losses", "matching"):
        return importlib.import_module(f"jaxdgp.{name}")
    raise AttributeError(f"module 'jaxdgp' has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
