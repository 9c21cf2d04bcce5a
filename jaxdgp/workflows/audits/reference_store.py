"""Keeps reference models' outputs in an audit's folder, so that a second call goes on from there.

Only arrays are stored: never a model, and never a pickle.
"""

import contextlib
import hashlib
from collections.abc import Iterator
from typing import Any

import joblib
import numpy as np
import pandas as pd

from jaxdgp.storage import files
from jaxdgp.storage.outputs import read_outputs, reference_path, write_outputs
from jaxdgp.workflows.audits.audit_input import detached

_SAMPLED_SCORES = 20_000
_NO_BEARING = ("n_jobs", "verbose", "verbosity", "memory")


class ReferenceStore:
    """A file's name follows from the data, the settings and the half that was trained on.

    The audited model is known by its outputs. They are compared to within rounding, since a
    second call on several cores or a GPU need not give the same bits.

    Nothing shows what a user's function does, so a `fit` is known by its outputs too: those of the
    first reference, which every call trains.
    """

    def __init__(self, folder: files.Path, model: Any, X: Any, y: Any, logits: np.ndarray) -> None:
        self.folder = folder
        self._audited = _sample(logits)
        self._digest = hashlib.sha256(repr(_settings(model)).encode())
        for chunk in (*_chunks(X), *_chunks(y)):
            self._digest.update(hashlib.sha256(chunk).digest())

    def witness(self, logits: np.ndarray) -> None:
        """From now on, takes only the files of calls whose first reference gave these outputs."""
        self._audited = np.concatenate([self._audited, _sample(logits)])

    def _path(self, trained: np.ndarray, seed: int) -> files.Path:
        digest = self._digest.copy()
        digest.update(f"{seed}".encode() + np.packbits(trained).tobytes())
        return reference_path(self.folder, digest.hexdigest()[:24])

    def read(self, trained: np.ndarray, seed: int) -> dict[str, np.ndarray] | None:
        if not (stored := read_outputs(self.folder, self._path(trained, seed), ["audited"])):
            return None
        audited = stored.pop("audited")
        same = audited.shape == self._audited.shape and np.allclose(
            audited, self._audited, 1e-4, 1e-4
        )
        return stored if same else None

    def write(self, trained: np.ndarray, seed: int, arrays: dict[str, np.ndarray]) -> None:
        arrays = arrays | {"member": trained, "audited": self._audited}
        write_outputs(self._path(trained, seed), arrays)


def _sample(logits: np.ndarray) -> np.ndarray:
    return logits[:: max(logits.size // _SAMPLED_SCORES, 1)]


def _settings(model: Any) -> list[tuple[str, str]]:
    """An estimator's settings. Objects among them count by their type: an address would differ."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    return [
        (key, repr(value) if isinstance(value, str | int | float) else type(value).__name__)
        for key, value in sorted(params.items())
        if key.split("__")[-1] not in _NO_BEARING
    ]


def _chunks(data: Any) -> Iterator[Any]:
    """Bytes that equal data gives in every process."""
    if isinstance(data, pd.DataFrame | pd.Series):
        yield repr(list(getattr(data, "columns", ()))).encode()
        with contextlib.suppress(TypeError):
            data = pd.util.hash_pandas_object(data, index=False)
        yield from _chunks(data.to_numpy())
    elif hasattr(data, "tocsr"):
        matrix = data.tocsr()
        yield from _chunks([matrix.data, matrix.indices, matrix.indptr])
    elif isinstance(data, str | int | float | None):
        yield repr(data).encode()
    elif hasattr(data, "shape"):
        array = np.asarray(detached(data))
        yield f"{array.dtype}{array.shape}".encode()
        if array.dtype.kind in "OT":
            yield from _chunks(array.ravel().tolist())
        else:
            yield np.ascontiguousarray(array).reshape(-1).view(np.uint8)
    elif isinstance(data, dict):
        yield from _chunks(list(data.items()))
    elif hasattr(data, "__len__") and not isinstance(data, bytes | set):
        for index in range(len(data)):
            yield from _chunks(data[index])
    else:
        yield joblib.hash(data).encode()
