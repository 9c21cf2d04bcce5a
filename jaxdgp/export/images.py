"""Images of any size to the size that a run stored, pixel for pixel as Pillow stretches them."""

import numpy as np
from PIL import Image

from jaxdgp.export.graph import Graph, integers

IMAGE = "image"
# Pillow's weights are whole multiples of one over this.
_UNIT = np.float64(2**22)
_DOWN, _ACROSS = 1, 2
_HALF, _ONE = np.float64(0.5), np.float64(1)


def add_image(graph: Graph, shape: tuple[int, ...]) -> str:
    """Declares the input, and returns it as ``float32`` ``[n, *shape]``, from 0 to 255."""
    height, width, channels = shape
    if channels not in (1, 3):
        return graph.cast(graph.input(IMAGE, np.uint8, shape), np.float32)
    x = graph.input(IMAGE, np.uint8, ["height", "width", channels])
    if not _goes_down_first():
        return _resized(graph, x, shape, (_ACROSS, _DOWN))
    excess = graph("Sub", graph("Shape", x, start=1, end=3), integers(height, width))
    rows, columns = (graph("Gather", excess, np.int64(axis)) for axis in (0, 1))
    return graph.either(
        graph("Greater", rows, graph("Max", graph("Add", columns, columns), np.int64(0))),
        lambda branch: _resized(branch, x, shape, (_DOWN, _ACROSS)),
        lambda branch: _resized(branch, x, shape, (_ACROSS, _DOWN)),
    )


def _goes_down_first() -> bool:
    """Pillow 13 does, for an image that loses over twice as many rows as columns.

    Each of its two passes rounds, so their order moves a fifth of the pixels by one level.
    """
    tall = Image.fromarray(np.random.default_rng(0).integers(0, 256, (40, 21), np.uint8))
    at_once, in_turn = (
        each.resize((20, 20), Image.Resampling.BILINEAR).tobytes()
        for each in (tall, tall.resize((21, 20), Image.Resampling.BILINEAR))
    )
    return at_once == in_turn


def _resized(graph: Graph, x: str, shape: tuple[int, ...], axes: tuple[int, int]) -> str:
    for axis in axes:
        swap = [{axis: 3, 3: axis}.get(each, each) for each in range(4)]
        x = graph.cast(graph("Transpose", x, perm=swap), np.float64)
        x = graph("Transpose", _stretched(graph, x, shape[axis - 1]), perm=swap)
    return graph.cast(x, np.float32)


def _stretched(graph: Graph, x: str, size: int) -> str:
    """The last axis at ``size``, by a triangular filter that widens as the image shrinks."""

    def rounded(value: str) -> str:
        return graph.cast(graph("Add", value, _HALF), np.int32)

    old = graph.cast(graph("Squeeze", graph("Shape", x, start=-1)), np.float64)
    scale = graph("Div", old, np.float64(size))
    pixels = graph("Unsqueeze", graph("Range", _HALF, old, _ONE), integers(1))
    away = graph("Abs", graph("Sub", pixels, graph("Mul", np.arange(size) + 0.5, scale)))
    weights = graph("Sub", _ONE, graph("Div", away, graph("Max", scale, _ONE)))
    weights = graph("Max", weights, np.float64(0))
    weights = graph("Div", weights, graph("ReduceSum", weights, integers(0)))
    weights = graph("Div", graph.cast(rounded(graph("Mul", weights, _UNIT)), np.float64), _UNIT)
    return rounded(graph("MatMul", x, weights))
