"""A JAX function of a batch as ONNX operators, read from its jaxpr."""

from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax import Array
from jax.extend.core import Literal

from jaxdgp.errors import InputError
from jaxdgp.export.graph import Graph, Value
from jaxdgp.export.operators import RULES, Unsupported
from jaxdgp.export.shapes import BATCH, Builder
from jaxdgp.models.nn.ops import force_path

# Primitives that only call the jaxpr among their parameters.
_CALLS = ("jit", "closed_call", "custom_jvp_call", "custom_vjp_call", "checkpoint", "remat2")


def add_network(
    graph: Graph, x: str, shape: Sequence[int], function: Callable[[Array], Array]
) -> str:
    """The result of ``function`` for ``x``, which is ``float32`` ``[n, *shape]``."""
    # That path has plain convolutions, where a CPU's has its own arrangements of products.
    with force_path("accelerator"):
        traced = jax.make_jaxpr(function)(jax.ShapeDtypeStruct((BATCH, *shape), np.float32))
    (result,) = _convert(Builder(graph, x), traced, [x])
    return result if isinstance(result, str) else graph.constant(result)


def _convert(builder: Builder, closed: Any, arguments: Sequence[Value]) -> list[Value]:
    jaxpr, constants = getattr(closed, "jaxpr", closed), getattr(closed, "consts", ())
    values = dict(zip((*jaxpr.constvars, *jaxpr.invars), (*constants, *arguments), strict=True))

    def read(variable: Any) -> Any:
        dtype = variable.aval.dtype
        return (
            np.asarray(variable.val, dtype) if isinstance(variable, Literal) else values[variable]
        )

    for equation in jaxpr.eqns:
        inputs = [read(each) for each in equation.invars]
        values.update(zip(equation.outvars, _apply(builder, equation, inputs), strict=True))
    return [read(each) for each in jaxpr.outvars]


def _apply(builder: Builder, equation: Any, inputs: list[Any]) -> Sequence[Value]:
    primitive, params = equation.primitive, equation.params
    if primitive.name in _CALLS:
        return _convert(builder, params.get("jaxpr") or params["call_jaxpr"], inputs)
    sizes = (size for each in equation.outvars for size in each.aval.shape)
    if not any(isinstance(each, str) for each in inputs) and all(size % BATCH for size in sizes):
        # What follows from the weights alone is worked out now.
        result = primitive.bind(*inputs, **params)
        return result if primitive.multiple_results else [result]
    try:
        if primitive.name not in RULES:
            raise Unsupported
        result = RULES[primitive.name](builder, equation, *inputs)
    except Unsupported as error:
        raise InputError(
            f"The model uses JAX's `{primitive.name}`{error}, which cannot be exported. Write that "
            "part with the operations in docs/export.md, or run the model with `jaxdgp predict`."
        ) from None
    return result if primitive.multiple_results else [result]
