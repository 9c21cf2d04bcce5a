"""What a user's own config, dataset, model, method or attack uses. See docs/extending.md."""

from jaxdgp.attacks.core.protocol import Evidence
from jaxdgp.config.defaults import run_config
from jaxdgp.methods.phases.pairing import independent_rows, matched_rows, random_table
from jaxdgp.methods.phases.phase import (
    Batch,
    Candidate,
    Choice,
    Draw,
    Initial,
    Loss,
    Pairing,
    Phase,
    Sources,
    Start,
    Step,
)
from jaxdgp.models.nn.ops import force_path
from jaxdgp.types import Dataset, DataSpec, ImageFormat
from jaxdgp.workflows.studies.config import study_config

__all__ = [
    "Batch",
    "Candidate",
    "Choice",
    "DataSpec",
    "Dataset",
    "Draw",
    "Evidence",
    "ImageFormat",
    "Initial",
    "Loss",
    "Pairing",
    "Phase",
    "Sources",
    "Start",
    "Step",
    "force_path",
    "independent_rows",
    "matched_rows",
    "random_table",
    "run_config",
    "study_config",
]
