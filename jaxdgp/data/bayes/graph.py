"""How a network's nodes lie in a dataset's features, and which of them cause the outcome."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from jaxdgp.data.bayes.networks import Network, strides

KEY = "network"


@dataclasses.dataclass(frozen=True, eq=False)
class Graph:
    """The features are the one-hot states of ``nodes``, one node after another.

    Attributes:
      nodes: all but the outcome.
      parents: the outcome's, as indices into ``nodes``.
      table: the outcome's true ``[combinations, classes]`` probabilities.
    """

    outcome: str
    nodes: Sequence[str]
    states: Sequence[Sequence[str]]
    parents: Sequence[int]
    table: Sequence[Sequence[float]]

    @classmethod
    def of(cls, network: Network, outcome: int) -> "Graph":
        others = [node for node in range(len(network.names)) if node != outcome]
        return cls(
            outcome=network.names[outcome],
            nodes=[network.names[node] for node in others],
            states=[list(network.states[node]) for node in others],
            parents=[others.index(parent) for parent in network.parents[outcome]],
            table=network.tables[outcome].tolist(),
        )

    @classmethod
    def from_encoding(cls, encoding: Mapping[str, Any]) -> "Graph | None":
        """None for a dataset that is not a network's."""
        return cls(**encoding[KEY]) if KEY in encoding else None

    @property
    def sizes(self) -> np.ndarray:
        return np.array([len(states) for states in self.states])

    @property
    def starts(self) -> np.ndarray:
        """Each node's first feature."""
        return np.cumsum(self.sizes) - self.sizes

    def one_hot(self, states: np.ndarray) -> np.ndarray:
        """From ``[n, nodes]`` states to ``[n, features]``."""
        inputs = np.zeros((len(states), self.sizes.sum()), np.float32)
        np.put_along_axis(inputs, states + self.starts, 1, 1)
        return inputs

    def states_of(self, inputs: np.ndarray) -> np.ndarray:
        """The inverse of `one_hot`."""
        return np.nonzero(inputs)[1].reshape(len(inputs), -1) - self.starts

    def addresses(self, parents: Sequence[int]) -> np.ndarray:
        """``[features]`` weights whose sum over a row is its combination of ``parents``."""
        weights, sizes = np.zeros(self.sizes.sum(), np.float32), self.sizes[list(parents)]
        for node, size, stride in zip(parents, sizes, strides(sizes.tolist()), strict=True):
            weights[self.starts[node] :][:size] = stride * np.arange(size)
        return weights

    def presence(self, parents: Sequence[int]) -> np.ndarray:
        """``[features]`` weights whose sum over a row is the number of ``parents`` with a state."""
        return np.repeat(np.isin(np.arange(len(self.nodes)), parents), self.sizes).astype(
            np.float32
        )
