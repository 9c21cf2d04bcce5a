"""The few images that a report may show."""

import numpy as np

from jaxdgp.types import PERMUTED, Dataset

_EXAMPLES_PER_DOMAIN = 8
_EXAMPLE_SIDE = 96


def example_images(dataset: Dataset) -> dict[str, np.ndarray]:
    """A few small images of each domain: of the same objects, where domains share them."""
    order = dataset.ids if dataset.objects is None else dataset.objects
    rows = []
    for domain in (*dataset.sources, *dataset.targets):
        own = np.flatnonzero((dataset.domains == domain) & (dataset.splits != PERMUTED))
        own = own[np.argsort(order[own], kind="stable")]
        # One of each class first, then a second of each, and so on.
        labels = dataset.labels[own]
        by_class = np.argsort(labels, kind="stable")
        turn = np.arange(len(own)) - np.searchsorted(labels[by_class], labels[by_class])
        rows += own[by_class[np.argsort(turn, kind="stable")]][:_EXAMPLES_PER_DOMAIN].tolist()
    stride = -(-max(dataset.inputs.shape[1:3]) // _EXAMPLE_SIDE)
    return {
        "images": dataset.take(np.array(rows))[:, ::stride, ::stride],
        "domains": dataset.domains[rows].astype(str),
        "labels": np.array(dataset.class_names)[dataset.labels[rows]],
    }
