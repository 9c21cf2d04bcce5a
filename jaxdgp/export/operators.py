"""For each JAX primitive that models predict with, the ONNX operators that do the same.

A rule takes a `Builder`, the jaxpr's equation and its inputs, and returns the output.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from jaxdgp.export.graph import Value, integers
from jaxdgp.export.shapes import BATCH, Builder

Rule = Callable[..., Any]


class Unsupported(Exception):
    """Its text, if any, says in which form the primitive was used: " with ..."."""


def _shape(equation: Any, index: int = 0) -> tuple[int, ...]:
    return tuple(equation.invars[index].aval.shape)


def _result(equation: Any) -> Any:
    return equation.outvars[0].aval


def _number(equation: Any, value: float) -> np.ndarray:
    return np.array(value, _result(equation).dtype)


def _plain(*operators: str) -> Rule:
    """The first operator on the inputs, and each of the others on what came before."""

    def rule(b: Builder, equation: Any, *inputs: Value) -> Value:
        for operator in operators:
            inputs = (b.graph(operator, *inputs),)
        return inputs[0]

    return rule


def _reduction(operator: str) -> Rule:
    def rule(b: Builder, equation: Any, x: Value) -> Value:
        axes = integers(*equation.params["axes"])
        return b.graph(operator, x, axes, keepdims=0) if len(axes) else x

    return rule


def _maximum(b: Builder, equation: Any, x: Value, y: Value) -> Value:
    is_zero = not isinstance(y, str) and y.dtype == np.float32 and not y.shape and y == 0
    return b.graph("Relu", x) if is_zero else b.graph("Max", x, y)


def _select(b: Builder, equation: Any, which: Value, *cases: Value) -> Value:
    if equation.invars[0].aval.dtype != bool:
        raise Unsupported(" with more than two cases")
    return b.graph("Where", which, *cases[::-1])


def _reshape(b: Builder, equation: Any, x: Value) -> Value:
    if equation.primitive.name == "reshape" and equation.params["dimensions"] is not None:
        x = b.transpose(x, equation.params["dimensions"])
    return b.reshape(x, _shape(equation), _result(equation).shape)


def _broadcast(b: Builder, equation: Any, x: Value) -> Value:
    shape = _result(equation).shape
    own = dict(zip(equation.params["broadcast_dimensions"], _shape(equation), strict=True))
    padded = tuple(own.get(axis, 1) for axis in range(len(shape)))
    x = b.reshape(x, _shape(equation), padded)
    return x if padded == shape else b.graph("Expand", x, b.sizes(shape))


def _slice(b: Builder, equation: Any, x: Value) -> Value:
    params, shape = equation.params, _shape(equation)
    steps = params["strides"] or [1] * len(shape)
    return _cut(b, x, shape, params["start_indices"], params["limit_indices"], steps)


def _cut(b: Builder, x: Value, shape: Any, starts: Any, ends: Any, steps: Any) -> Value:
    cuts = [
        (start, end, axis, step)
        for axis, (start, end, step) in enumerate(zip(starts, ends, steps, strict=True))
        if (start, end, step) != (0, shape[axis], 1)
    ]
    if any(shape[axis] % BATCH == 0 for _, _, axis, _ in cuts):
        raise Unsupported(" across the rows of a batch")
    return b.graph("Slice", x, *np.array(cuts, np.int64).T) if cuts else x


def _dynamic_slice(b: Builder, equation: Any, x: Value, *starts: Value) -> Value:
    if any(isinstance(start, str) for start in starts):
        raise Unsupported(" at a place that depends on the input")
    shape, sizes = _shape(equation), np.array(_result(equation).shape)
    first = np.clip(np.array(starts), 0, shape - sizes)
    return _cut(b, x, shape, first, first + sizes, [1] * len(shape))


def _split(b: Builder, equation: Any, x: Value) -> list[Value]:
    shape, axis, parts = _shape(equation), equation.params["axis"], []
    starts, ends = [0] * len(shape), list(shape)
    for size in equation.params["sizes"]:
        ends[axis] = starts[axis] + size
        parts.append(_cut(b, x, shape, starts, ends, [1] * len(shape)))
        starts[axis] = ends[axis]
    return parts


def _pad(b: Builder, equation: Any, x: Value, value: Value) -> Value:
    before, after, between = zip(*equation.params["padding_config"], strict=True)
    if any(between):
        raise Unsupported(" between entries")
    return b.graph("Pad", x, integers(*before, *after), value)


def _gather(b: Builder, equation: Any, x: Value, indices: Value) -> Value:
    """Whole slices along one axis, as ``table[rows]`` and ``x[:, columns]`` take them."""
    numbers, shape = equation.params["dimension_numbers"], _shape(equation)
    (axis, *others), places = numbers.start_index_map, _shape(equation, 1)[:-1]
    rank = len(shape) - 1 + len(places)
    wanted = (
        (*range(axis), *range(axis + len(places), rank)),
        (*shape[:axis], 1, *shape[axis + 1 :]),
    )
    if others or (numbers.offset_dims, tuple(equation.params["slice_sizes"])) != wanted:
        raise Unsupported(" along several axes")
    indices = b.graph.cast(b.reshape(indices, (*places, 1), places), np.int64)
    within = b.graph("Clip", indices, np.int64(0), np.int64(shape[axis] - 1))
    return b.graph("Gather", x, within, axis=axis)


def _dot(b: Builder, equation: Any, x: Value, y: Value) -> Value:
    summed, paired = equation.params["dimension_numbers"]

    def matrices(side: int, value: Value) -> tuple[Value, list[int], int]:
        shape = _shape(equation, side)
        free = [axis for axis in range(len(shape)) if axis not in (*summed[side], *paired[side])]
        groups = (summed[1], free) if side else (free, summed[0])
        order = [*paired[side], *groups[0], *groups[1]]
        stack = [shape[axis] for axis in paired[side]]
        sizes = [math.prod(shape[axis] for axis in group) for group in groups]
        moved = b.transpose(value, order)
        return b.reshape(moved, [shape[axis] for axis in order], stack + sizes), stack, sizes[side]

    (x, stack, rows), (y, _, columns) = matrices(0, x), matrices(1, y)
    return b.reshape(b.graph("MatMul", x, y), [*stack, rows, columns], _result(equation).shape)


def _pads(pairs: Any) -> list[int]:
    return [int(pair[side]) for side in (0, 1) for pair in pairs]


def _convolution(b: Builder, equation: Any, x: Value, kernel: Value) -> Value:
    params = equation.params
    if set(params["lhs_dilation"]) != {1} or params["batch_group_count"] != 1:
        raise Unsupported(" as a transposed convolution")
    inputs, weights, outputs = params["dimension_numbers"]
    result = b.graph(
        "Conv",
        b.transpose(x, inputs),
        b.transpose(kernel, weights),
        strides=list(params["window_strides"]),
        pads=_pads(params["padding"]),
        dilations=list(params["rhs_dilation"]),
        group=params["feature_group_count"],
    )
    return b.transpose(result, np.argsort(outputs).tolist())


def _pooling(b: Builder, equation: Any, x: Value) -> Value:
    """Windows over all axes but the first and the last."""
    params = equation.params
    window, strides, padding = (
        params[k] for k in ("window_dimensions", "window_strides", "padding")
    )
    ends = [(window[axis], strides[axis], sum(padding[axis])) for axis in (0, -1)]
    if ends != [(1, 1, 0)] * 2 or {*params["base_dilation"], *params["window_dilation"]} != {1}:
        raise Unsupported(" across channels, or with gaps")
    order = [0, len(window) - 1, *range(1, len(window) - 1)]
    options = {"kernel_shape": window[1:-1], "strides": strides[1:-1], "pads": _pads(padding[1:-1])}
    x = b.transpose(x, order)
    if equation.primitive.name == "reduce_window_max":
        x = b.graph("MaxPool", x, **options)
    else:
        means = b.graph("AveragePool", x, count_include_pad=1, **options)
        x = b.graph("Mul", means, _number(equation, math.prod(window)))
    return b.transpose(x, np.argsort(order).tolist())


_OPERATORS = {
    "abs": "Abs",
    "add": "Add",
    "add_any": "Add",
    "and": "And",
    "cos": "Cos",
    "div": "Div",
    "eq": "Equal",
    "erf": "Erf",
    "exp": "Exp",
    "floor": "Floor",
    "ge": "GreaterOrEqual",
    "gt": "Greater",
    "le": "LessOrEqual",
    "log": "Log",
    "logistic": "Sigmoid",
    "lt": "Less",
    "min": "Min",
    "mul": "Mul",
    "ne": "Equal Not",
    "neg": "Neg",
    "not": "Not",
    "or": "Or",
    "pow": "Pow",
    "rsqrt": "Sqrt Reciprocal",
    "sign": "Sign",
    "sin": "Sin",
    "sqrt": "Sqrt",
    "sub": "Sub",
    "tanh": "Tanh",
}
RULES: dict[str, Rule] = {
    **{name: _plain(*operators.split()) for name, operators in _OPERATORS.items()},
    **dict.fromkeys(("copy", "name", "stop_gradient"), _plain()),
    **dict.fromkeys(("reshape", "squeeze"), _reshape),
    **dict.fromkeys(("reduce_window_max", "reduce_window_sum"), _pooling),
    "broadcast_in_dim": _broadcast,
    "concatenate": lambda b, e, *parts: b.graph("Concat", *parts, axis=e.params["dimension"]),
    "conv_general_dilated": _convolution,
    "convert_element_type": lambda b, e, x: b.graph.cast(x, _result(e).dtype),
    "dot_general": _dot,
    "dynamic_slice": _dynamic_slice,
    "erfc": lambda b, e, x: b.graph("Sub", _number(e, 1), b.graph("Erf", x)),
    "expm1": lambda b, e, x: b.graph("Sub", b.graph("Exp", x), _number(e, 1)),
    "gather": _gather,
    "integer_pow": lambda b, e, x: b.graph("Pow", x, _number(e, e.params["y"])),
    "log1p": lambda b, e, x: b.graph("Log", b.graph("Add", x, _number(e, 1))),
    "max": _maximum,
    "pad": _pad,
    "reduce_max": _reduction("ReduceMax"),
    "reduce_min": _reduction("ReduceMin"),
    "reduce_sum": _reduction("ReduceSum"),
    "select_n": _select,
    "slice": _slice,
    "split": _split,
    "square": lambda b, e, x: b.graph("Mul", x, x),
    "transpose": lambda b, e, x: b.transpose(x, e.params["permutation"]),
}
