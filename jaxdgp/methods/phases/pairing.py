"""Match tables, and the samplers that draw an epoch's batches.

A table is ``[matches, domains]`` indices into the sources: a row's examples share a class, and -1
stands where a domain has none. Each class gets as many rows as the domain with most examples of it.
"""

import math
from collections.abc import Iterator

import numpy as np

from jaxdgp.methods.matching.by_class import nearest_rows
from jaxdgp.methods.phases.phase import Draw, Plan, Sources

# A domain's risk or covariance needs several rows, so a small domain sits some steps out.
_FEWEST_A_STEP = 8


def _cycle(items: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """``count`` items in random order; none comes again before all have come."""
    rounds = np.tile(np.arange(len(items)), (-(-count // len(items)), 1))
    return items[rng.permuted(rounds, axis=1).ravel()[:count]]


def independent_rows(draw: Draw) -> Plan:
    """A sampler that shuffles each domain on its own. Smaller domains repeat."""
    columns = [
        _cycle(np.flatnonzero(draw.sources.domains == domain), draw.steps * draw.rows, draw.rng)
        for domain in range(draw.sources.num_domains)
    ]
    return np.stack(columns, 1).reshape(draw.steps, draw.rows, -1)


def pooled_rows(draw: Draw) -> Plan:
    """A sampler that shuffles all sources together, so a slot no longer stands for a domain."""
    shape = (draw.steps, draw.rows, draw.sources.num_domains)
    return _cycle(np.arange(len(draw.sources.labels)), math.prod(shape), draw.rng).reshape(shape)


def sized_rows(draw: Draw) -> Plan:
    """A sampler that shows each row once, and leaves the spare slots of smaller domains empty."""
    plan = np.full((draw.steps, draw.rows, draw.sources.num_domains), -1)
    for domain in range(draw.sources.num_domains):
        rows = draw.rng.permutation(np.flatnonzero(draw.sources.domains == domain))
        turns = min(draw.steps, max(len(rows) // _FEWEST_A_STEP, -(-len(rows) // draw.rows)))
        steps = ((np.arange(turns) + draw.rng.random()) * draw.steps / turns).astype(int)
        places, turn = np.divmod(np.arange(len(rows)), turns)
        plan[steps[turn], places, domain] = rows
    return plan


def without_repeats(plan: Plan, draw: Draw) -> Plan:
    """Empties slots until no domain has more turns than rows. Repeats are the first to go."""
    sizes = np.bincount(draw.sources.domains)
    slots = plan.reshape(-1, plan.shape[-1]).copy()
    for slot, rows in enumerate(slots.T):
        filled = draw.rng.permutation(np.flatnonzero(rows >= 0))
        filled = filled[np.argsort(rows[filled], kind="stable")]
        repeats = np.arange(len(filled)) - np.searchsorted(rows[filled], rows[filled])
        order = np.argsort(repeats + draw.rng.random(len(filled)))
        rows[filled[order[sizes[slot % len(sizes)] :]]] = -1
    return slots.reshape(plan.shape)


def matched_rows(draw: Draw) -> Plan:
    """A sampler that shuffles the rows of the match table."""
    if draw.table is None:
        raise ValueError("matched_rows needs a table: give the phase a `refresh` that makes one.")
    return _cycle(draw.table, draw.steps * draw.rows, draw.rng).reshape(draw.steps, draw.rows, -1)


def _classes(sources: Sources) -> Iterator[tuple[list[np.ndarray], int]]:
    """For each class, its rows in each domain, and the domain that has most."""
    for label in np.unique(sources.labels):
        rows = np.flatnonzero(sources.labels == label)
        by_domain = [rows[sources.domains[rows] == d] for d in range(sources.num_domains)]
        yield by_domain, int(np.argmax([len(each) for each in by_domain]))


def random_table(
    sources: Sources, rng: np.random.Generator, *, replace: bool = False
) -> np.ndarray:
    """Random matches within each class: a permutation, cycled where a domain has fewer.

    With ``replace``, matches are drawn with replacement, so about a third of the rows are left out.
    """
    blocks = []
    for by_domain, base in _classes(sources):
        block = np.full((len(by_domain[base]), sources.num_domains), -1)
        for domain, rows in enumerate(by_domain):
            if replace and len(rows) and domain != base:
                block[:, domain] = rng.choice(rows, len(block))
            elif len(rows):
                block[:, domain] = _cycle(rows, len(block), rng)
        blocks.append(block)
    return np.concatenate(blocks)


def perfect_table(sources: Sources, rng: np.random.Generator, fraction: float) -> np.ndarray:
    """A row for each base object. All but ``fraction`` of a class's rows are then matched anew.

    An object with several views in one domain gets as many rows, so that no example is left out.
    """
    assert sources.objects is not None
    _, objects = np.unique(sources.objects, return_inverse=True)
    blocks = []
    for by_domain, _ in _classes(sources):
        rows = np.concatenate(by_domain)
        rows = rows[np.lexsort((objects[rows], sources.domains[rows]))]
        cell = sources.domains[rows] * len(objects) + objects[rows]
        view = np.arange(len(rows)) - np.searchsorted(cell, cell)
        _, match = np.unique(view * len(objects) + objects[rows], return_inverse=True)
        block = np.full((match.max() + 1, sources.num_domains), -1)
        block[match, sources.domains[rows]] = rows
        loose = rng.permutation(len(block))[round(fraction * len(block)) :]
        block[loose] = rng.permuted(block[loose], axis=0)
        blocks.append(block[(block >= 0).any(1)])
    return np.concatenate(blocks)


def unit_length(features: np.ndarray) -> np.ndarray:
    """Rows scaled so that L2 distance orders them as cosine similarity does."""
    return features / np.maximum(np.linalg.norm(features, axis=1, keepdims=True), 1e-12)


def nearest_table(sources: Sources, features: np.ndarray) -> np.ndarray:
    """Each example of a class's largest domain, with its nearest by cosine in every other."""
    unit = unit_length(features)
    classes = list(_classes(sources))
    largest = max(len(by_domain[base]) for by_domain, base in classes)
    blocks = []
    for by_domain, base in classes:
        anchors = by_domain[base]
        block = np.full((len(anchors), sources.num_domains), -1)
        for domain, rows in enumerate(by_domain):
            if domain == base:
                block[:, domain] = anchors
            elif len(rows):
                block[:, domain] = nearest_rows(unit, anchors, rows, largest)
        blocks.append(block)
    return np.concatenate(blocks)
