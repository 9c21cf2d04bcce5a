"""One row's gradient of a dense layer, kept as the two vectors whose outer product it is.

Its norm is the product of theirs, and a batch's weighted sum is one matrix product, so no row's
gradient is ever written out. Goodfellow, Efficient Per-Example Gradient Computations, 2015.
"""

from collections.abc import Callable
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import ClosedJaxpr, Var, jaxpr_as_fun

# A whole array, or two vectors.
Factors = tuple[Array, ...]
_OVER_ROWS = (((0,), (0,)), ((), ()))


def factored(function: Callable[[], Any]) -> list[Factors]:
    """The leaves of ``function()``. They are read from its jaxpr, so any model's layers count."""
    traced = jax.make_jaxpr(function)()
    makers = {out: equation for equation in traced.jaxpr.eqns for out in equation.outvars}
    parts = [_factors(out, makers) for out in traced.jaxpr.outvars]
    jaxpr = traced.jaxpr.replace(outvars=[each for part in parts for each in part])
    values = iter(jaxpr_as_fun(ClosedJaxpr(jaxpr, traced.consts))())
    return [
        (next(values),) if len(part) == 1 else (next(values)[0], next(values)[0]) for part in parts
    ]


def _factors(out: Any, makers: dict[Any, Any]) -> list[Any]:
    maker, order = makers.get(out) if isinstance(out, Var) else None, 1
    if maker and maker.primitive.name == "transpose" and maker.params["permutation"] == (1, 0):
        maker, order = makers.get(maker.invars[0]), -1
    is_outer = (
        maker is not None
        and maker.primitive.name == "dot_general"
        and maker.params["dimension_numbers"] == _OVER_ROWS
        and all(each.aval.shape[:-1] == (1,) for each in maker.invars)
        and all(each.aval.dtype == np.float32 for each in (out, *maker.invars))
    )
    return maker.invars[::order] if maker and is_outer else [out]
