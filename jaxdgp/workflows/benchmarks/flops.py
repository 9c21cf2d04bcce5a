"""Counts a program's arithmetic. XLA's own count misses what it hands to cuDNN and cuBLAS."""

import math
from typing import Any

from jax.extend.core import jaxprs_in_params


def count_flops(jaxpr: Any) -> float:
    """The multiplications and additions of its matrix products and convolutions.

    A loop of unknown length counts once.
    """
    total = 0.0
    for equation in jaxpr.eqns:
        inner = sum(map(count_flops, jaxprs_in_params(equation.params)))
        total += _own(equation) + inner * equation.params.get("length", 1)
    return total


def _own(equation: Any) -> float:
    name, params = equation.primitive.name, equation.params
    if name == "dot_general":
        (summed, _), _ = params["dimension_numbers"]
        terms = math.prod(equation.invars[0].aval.shape[axis] for axis in summed)
    elif name == "conv_general_dilated":
        kernel = equation.invars[1].aval
        outputs = kernel.shape[params["dimension_numbers"].rhs_spec[0]]
        # The gradient of a strided convolution puts zeros between its inputs, which cost nothing.
        terms = kernel.size / outputs / math.prod(params["lhs_dilation"])
    else:
        return 0
    return 2 * terms * equation.outvars[0].aval.size
