"""What a user's own config, dataset, model, method or attack uses. See docs/extending.md."""

from jaxdgp.attacks.protocol import Evidence
from jaxdgp.config.defaults import run_config
from jaxdgp.nn.ops import force_path
from jaxdgp.phases.pairing import independent_rows, matched_rows, random_table
from jaxdgp.phases.phase import (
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
from jaxdgp.studies.config import study_config
from jaxdgp.types import Dataset, DataSpec, ImageFormat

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
