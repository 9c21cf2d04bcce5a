"""An ONNX graph, built one operator at a time."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from jaxdgp import __version__

OPSET, ML = 21, "ai.onnx.ml"
OUTPUT = "probabilities"
# A value of the graph by its name, or a constant.
Value = str | np.ndarray | np.generic


def element_type(dtype: Any) -> int:
    return helper.np_dtype_to_tensor_dtype(np.dtype(dtype))


def integers(*values: int) -> np.ndarray:
    """Axes, shapes and indices, in the type that operators want them in."""
    return np.array(values, np.int64)


class Graph:
    """Calling it adds an operator, and returns the name of its output."""

    def __init__(self) -> None:
        self.proto = onnx.GraphProto(name="jaxdgp")
        self._numbers = itertools.count()

    def name(self, kind: str) -> str:
        """A new name. Inputs bear their columns' names, so it must be unlike any column's."""
        return f"jaxdgp/{kind}_{next(self._numbers)}"

    def input(self, name: str, dtype: Any, shape: Sequence[int | str]) -> str:
        """Declares an input ``[n, *shape]``. A size that is a name may be any."""
        info = helper.make_tensor_value_info(name, element_type(dtype), ["n", *shape])
        self.proto.input.append(info)
        return name

    def constant(self, values: Any) -> str:
        name = self.name("constant")
        self.proto.initializer.append(numpy_helper.from_array(np.asarray(values), name))
        return name

    def __call__(self, operator: str, *inputs: Value, **attributes: Any) -> str:
        names = [each if isinstance(each, str) else self.constant(each) for each in inputs]
        output = self.name(operator)
        self.proto.node.append(helper.make_node(operator, names, [output], output, **attributes))
        return output

    def cast(self, value: Value, dtype: Any) -> str:
        return self("Cast", value, to=element_type(dtype))

    def either(self, condition: str, *builds: Callable[["Graph"], str]) -> str:
        """The ``float32`` value that the first function builds if it holds, else the second's."""
        branches = {}
        for key, build in zip(("then_branch", "else_branch"), builds, strict=True):
            branch = Graph()
            branch._numbers = self._numbers
            output = helper.make_tensor_value_info(build(branch), onnx.TensorProto.FLOAT, None)
            branch.proto.output.append(output)
            branches[key] = branch.proto
        return self("If", condition, **branches)

    def finish(self, logits: str, classes: int, metadata: Mapping[str, str]) -> onnx.ModelProto:
        """The model that gives the softmax of ``logits``."""
        self.proto.node.append(helper.make_node("Softmax", [logits], [OUTPUT], axis=1))
        output = helper.make_tensor_value_info(OUTPUT, onnx.TensorProto.FLOAT, ["n", classes])
        self.proto.output.append(output)
        versions = [helper.make_opsetid("", OPSET)]
        if any(node.domain == ML for node in self.proto.node):
            versions.append(helper.make_opsetid(ML, 3))
        # This states the oldest file version that will do, which older runtimes then accept.
        model = helper.make_model_gen_version(
            self.proto, opset_imports=versions, producer_name="jaxdgp", producer_version=__version__
        )
        helper.set_model_props(model, dict(metadata))
        return model
