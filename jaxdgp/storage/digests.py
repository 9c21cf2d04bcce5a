"""Digests of a finished run's files, by which a change to one is noticed."""

import hashlib
from collections.abc import Iterable

from jaxdgp.storage import files

# In a fleet's folder. It names records, and its own name says so.
RISKS = "record_risks.personal.csv"
# In a fleet's folder too: the rows that its models' outputs are of.
ROWS = "rows.npz"
# A checkpoint has a digest of its own, and a user may edit config.json to run it again.
CHECKED = (
    *("results.csv", "errors.npz", "roc.csv", "predictions.npz", RISKS, ROWS),
    *("examples.npz", "metrics.jsonl", "model.json"),
)


def digests(folder: files.Path, names: Iterable[str] = CHECKED) -> dict[str, str]:
    """The ``files`` entry of ``run.json``."""
    contents = {name: files.read_if_there(folder / name) for name in names}
    return {
        name: hashlib.sha256(data).hexdigest()[:32]
        for name, data in contents.items()
        if data is not None
    }
