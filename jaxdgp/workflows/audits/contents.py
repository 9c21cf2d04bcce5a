"""What a fitted model holds: all that pickling it would write, although nothing is written."""

import functools
import io
import math
from collections.abc import Iterable, Iterator
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import BaggingClassifier, BaggingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.pipeline import Pipeline
from sklearn.tree._tree import Tree
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from jaxdgp.workflows.audits.audit_input import detached
from jaxdgp.workflows.audits.inspection import FEW_RECORDS, Contents
from jaxdgp.workflows.audits.stored_rows import RowFinder

# Bytes or text this long are a file within the file, such as a booster of XGBoost's or LightGBM's.
_OPAQUE_LENGTH = 10_000
_CHANGE_INPUTS = (Pipeline, ColumnTransformer, BaggingClassifier, BaggingRegressor, RFE)
_HOLD_ROWS = ("._fit_X", ".support_vectors_", ".X_fit_", ".X_train_")


def look_inside(model: Any, X: Any, member: np.ndarray) -> Contents:
    """Searches each part of the model for the rows of ``X``, in the form that they reach it."""
    contents = Contents(np.zeros(len(member), bool))
    model = getattr(model, "__self__", model)
    if not hasattr(model, "get_params"):
        contents.foreign.add(type(model).__name__)
    if hasattr(model, "__code__") or isinstance(model, functools.partial):
        contents.unsearched.add("a function need not hold the model that it calls")
    raw = RowFinder(X, member)
    if not raw.can_compare:
        contents.unsearched.add("the rows of X are neither numbers of one shape nor text")
    _search(model, X, member, contents, raw)
    return contents


def _search(part: Any, X: Any, member: np.ndarray, contents: Contents, raw: RowFinder) -> None:
    try:
        children = []
        for child, inputs in _children(part, X):
            children.append(child)
            _search(child, inputs, member, contents, raw)
        held = _Walk(part, children)
        finders = [raw] if X is raw.X else [raw, RowFinder(X, member)]
        for place, table in held.tables:
            if (found := np.any([finder.find(table) for finder in finders], axis=0)).any():
                contents.stored |= found
                contents.holders.add(place)
            elif _looks_like_rows(place, table, member):
                contents.unsearched.add(f"{place} may hold them in a form that was not followed")
        contents.rare_categories += _count_few(_category_sizes(part, X, member))
    except Exception as error:
        # The model is the user's code. What cannot be searched is reported, and never passes.
        contents.unsearched.add(f"{type(part).__name__} raised {type(error).__name__}")
        return
    contents.unsearched |= held.unsearched
    contents.foreign |= held.foreign
    contents.small_leaves += _count_few(held.leaves)
    for nested in held.nested:
        _search(nested, X, member, contents, raw)


def _looks_like_rows(place: str, table: Any, member: np.ndarray) -> bool:
    rows, *rest = getattr(table, "shape", None) or (0,)
    return place.endswith(_HOLD_ROWS) or (rows == int(member.sum()) > 50 and math.prod(rest) > 2)


def _children(part: Any, X: Any) -> Iterator[tuple[Any, Any]]:
    """The parts of an estimator that changes its inputs, each with what it is given."""
    if isinstance(part, Pipeline):
        *steps, last = (step for _, step in part.steps)
        for step in steps:
            yield step, X
            if hasattr(step, "transform"):
                X = step.transform(X.copy() if hasattr(X, "copy") else X)
        yield last, X
    elif isinstance(part, ColumnTransformer):
        for _, step, columns in part.transformers_:
            if not isinstance(step, str) and np.size(columns):
                yield step, _columns(X, columns)
    elif isinstance(part, BaggingClassifier | BaggingRegressor):
        for each, columns in zip(part.estimators_, part.estimators_features_, strict=True):
            yield each, _columns(X, columns)
    elif isinstance(part, RFE):
        yield part.estimator_, part.transform(X)


def _columns(X: Any, columns: Any) -> Any:
    return _safe_indexing(np.array(X, object) if isinstance(X, list) else X, columns, axis=1)


def _category_sizes(part: Any, X: Any, member: np.ndarray) -> Iterator[np.ndarray]:
    """How many members have each of the values that an encoder has learnt."""
    if "vocabulary_" in getattr(part, "__dict__", ()):
        yield np.asarray((part.transform(X)[member] != 0).sum(0))
    elif "categories_" in getattr(part, "__dict__", ()):
        table = pd.DataFrame(np.asarray(X, object)[member])
        for index, values in enumerate(part.categories_):
            yield table[index].value_counts().reindex(values).dropna().to_numpy()


def _count_few(sizes: Iterable[np.ndarray]) -> int:
    return sum(int(np.sum((each > 0) & (each < FEW_RECORDS))) for each in sizes)


class _Walk(cloudpickle.Pickler):
    """Meets every object that ``part`` holds, but for ``children`` and those that are `nested`.

    Attributes:
      tables: whatever may be rows, with the attribute that holds it.
      leaves: for each tree, the records in each leaf.
      nested: fitted estimators that need their own inputs to be searched.
    """

    def __init__(self, part: Any, children: list[Any]) -> None:
        super().__init__(io.BytesIO())
        self.tables: list[tuple[str, Any]] = []
        self.leaves: list[np.ndarray] = []
        self.nested: list[Any] = []
        self.unsearched: set[str] = set()
        self.foreign: set[str] = set()
        self._part, self._place = part, type(part).__name__
        self._places: dict[int, str] = {}
        # The objects are kept, so that no other can get their id.
        self._met = {id(child): child for child in children}
        self.dump(part)

    def persistent_id(self, held: Any) -> str | None:
        """Pickle asks this of every object, and goes no further into one that gets an answer."""
        if isinstance(held, bytes | bytearray | str) and len(held) > _OPAQUE_LENGTH:
            self.unsearched.add(f"{self._place} has a format of its own")
        if isinstance(held, bytes | bytearray | str | int | float | type | None):
            return None
        if id(held) in self._met:
            return "met"
        self._met[id(held)] = held
        self._place = self._places.get(id(held), self._place)
        return None if self._goes_into(held) else "met"

    def _goes_into(self, held: Any) -> bool:
        if isinstance(held, Tree):
            self.leaves.append(held.n_node_samples[held.children_left < 0])
            return False
        if isinstance(held, np.ndarray) and {"count", "is_leaf"} <= set(held.dtype.names or ()):
            self.leaves.append(held["count"][held["is_leaf"] > 0])
            return False
        if sparse.issparse(held) or (hasattr(held, "__array__") and hasattr(held, "shape")):
            self.tables.append((self._place, detached(held)))
            return isinstance(held, np.ndarray) and held.dtype == object
        if isinstance(held, list | tuple | dict) and len(held) >= FEW_RECORDS:
            self.tables.append((self._place, list(held)))
        if held is not self._part and _has_own_inputs(held):
            self.nested.append(held)
            return False
        kind = type(held)
        if hasattr(kind, "get_params") and not kind.__module__.startswith("sklearn."):
            self.foreign.add(kind.__name__)
        for name, value in getattr(held, "__dict__", {}).items():
            self._places.setdefault(id(value), f"{kind.__name__}.{name}")
        return True


def _has_own_inputs(held: Any) -> bool:
    if not isinstance(held, _CHANGE_INPUTS):
        return not {"categories_", "vocabulary_"}.isdisjoint(getattr(held, "__dict__", ()))
    try:
        check_is_fitted(held)
    except NotFittedError:
        return False
    return True
