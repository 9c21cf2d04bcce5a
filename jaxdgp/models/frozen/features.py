"""A dataset's frozen features. Only those that the user's cache lacks are computed."""

import contextlib
import hashlib
import logging
import time
import weakref
from collections import deque

import numpy as np

from jaxdgp.errors import RunFailed
from jaxdgp.models.frozen.cache import Cache, discarded_if_damaged
from jaxdgp.models.frozen.extractor import Extractor, View, content_keys
from jaxdgp.progress import progress
from jaxdgp.storage import files
from jaxdgp.types import Dataset

_LOG = logging.getLogger(__name__)
# Raise it whenever the same weights and pixels would give other features.
_VERSION = 1
# The least work that is stored at a time, and so about the most that a kill loses.
_PIECE_IMAGES, _PIECE_BATCHES = 128, 4
_SECONDS_BETWEEN_LOOKS = 0.2
_KEYS: weakref.WeakKeyDictionary[Dataset, np.ndarray] = weakref.WeakKeyDictionary()


def features_of(
    dataset: Dataset,
    extractor: Extractor,
    rows: np.ndarray | None = None,
    view: View | None = None,
) -> np.ndarray:
    """The ``float32`` ``[n, width]`` features of ``rows``, by default all, or of a view of each.

    Processes that want the same images at the same time share the work.
    """
    rows = np.arange(len(dataset.inputs)) if rows is None else np.asarray(rows)
    if not len(rows):
        return np.empty((0, extractor.width), np.float32)
    keys, first, inverse = np.unique(_keys_of(dataset)[rows], True, True)
    name = "plain" if view is None else f"{_short_hash(view.name)}-{view.number}"
    folder = files.cache_folder() / "features" / f"{extractor.digest}-{_VERSION}" / name
    cache = Cache(folder, keys, extractor.width)
    cache.read()
    if not cache.found.all():
        missing = np.count_nonzero(~cache.found)
        _LOG.info("Computing the features of %d images, to be kept in %s.", missing, folder)
        _fill(cache, dataset, rows[first], extractor, view)
    return cache.features[inverse]


def _fill(
    cache: Cache, dataset: Dataset, rows: np.ndarray, extractor: Extractor, view: View | None
) -> None:
    # Cut by the keys alone, so that every process has the same pieces, whenever it arrives.
    size = extractor.batch * max(_PIECE_BATCHES, _PIECE_IMAGES // extractor.batch)
    pieces = np.split(np.arange(len(rows)), range(size, len(rows), size))
    waiting = deque(piece for piece in pieces if not cache.found[piece].all())
    with progress("features", len(rows), "image", int(cache.found.sum())) as advance:
        while waiting:
            piece = waiting.popleft()
            with cache.claim(piece) as mine:
                before = int(cache.found.sum())
                cache.read()
                advance(int(cache.found.sum()) - before)
                at = piece[~cache.found[piece]]
                if len(at) and mine:
                    features = extractor(dataset.take(rows[at]), view, advance)
                    _require_finite(features, dataset.ids[rows[at]])
                    cache.add(at, features)
                elif len(at):
                    waiting.append(piece)
                    time.sleep(_SECONDS_BETWEEN_LOOKS)


def _require_finite(features: np.ndarray, ids: np.ndarray) -> None:
    if len(bad := np.flatnonzero(~np.isfinite(features).all(1))):
        raise RunFailed(
            f"The frozen backbone gives NaN or infinity for '{ids[bad[0]]}'. Check its weights."
        )


def _keys_of(dataset: Dataset) -> np.ndarray:
    """Every row's key. Inputs that have a digest are read through only once, ever."""
    if dataset in _KEYS:
        return _KEYS[dataset]
    file = None
    if dataset.inputs_digest:
        name = _short_hash(f"{dataset.inputs_digest}{dataset.inputs.shape}")
        file = files.as_path(files.cache_folder() / "features" / f"keys-{name}.npz")
        if file.exists():
            with discarded_if_damaged(file):
                return _KEYS.setdefault(dataset, files.read_arrays(file)["keys"])
    rows = np.arange(len(dataset.inputs))
    blocks = np.split(rows, range(256, len(rows), 256))
    keys = _KEYS[dataset] = np.concatenate([content_keys(dataset.take(at)) for at in blocks])
    if file is not None:
        with contextlib.suppress(RunFailed):
            files.write_arrays(file, {"keys": keys})
    return keys


def _short_hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
