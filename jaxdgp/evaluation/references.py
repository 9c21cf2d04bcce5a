"""Reference models: what they train on, and whether to trust them."""

from typing import Any

import numpy as np

from jaxdgp.attacks.core.references import compare_all
from jaxdgp.attacks.core.rows import margins
from jaxdgp.data.canaries import canary_halves
from jaxdgp.evaluation.columns import encode, first_rows, unit_codes
from jaxdgp.evaluation.contrasts import Design, Sample
from jaxdgp.evaluation.panels import Panels
from jaxdgp.seeding import generator
from jaxdgp.types import TEST, TRAIN, Dataset, Predictions, References


def reference_members(dataset: Dataset, count: int, seed: int) -> np.ndarray:
    """``[count, rows]``: which rows each reference model trains on.

    Models come in pairs, on complementary halves of the source domains' training and test objects
    together. Each such row is so in exactly half of the models, whether or not it is a member.
    A larger ``count`` keeps the earlier models as they are.
    """
    rows = np.sort(np.concatenate([dataset.source_rows(TRAIN), dataset.source_rows(TEST)]))
    units = encode(unit_codes(dataset)[rows])[0]
    first = rows[first_rows(units)]
    cells = encode(dataset.domains[first])[0] * len(dataset.class_names) + dataset.labels[first]
    member = np.zeros((count, len(dataset.labels)), bool)
    member[:, rows] = paired_halves(cells, count, seed)[:, units]
    return member | canary_halves(dataset, count, seed) & np.isin(dataset.domains, dataset.sources)


def paired_halves(cells: np.ndarray, count: int, seed: int) -> np.ndarray:
    """``[count, units]``: pairs of complementary halves. ``cells`` holds a code for each unit."""
    halves = np.zeros((count, len(cells)), bool)
    for model in range(count):
        rng = generator(seed, f"reference pair {model // 2}")
        # Dealing in turn within each cell leaves no model short of any.
        place = np.argsort(np.lexsort((rng.random(len(cells)), cells)))
        halves[model] = (place + rng.integers(2) + model) % 2 == 0
    return halves


def reference_evidence(
    predictions: Predictions,
    references: References,
    own: np.ndarray,
    design: Design,
    notes: list[str],
) -> tuple[dict[str, Any], bool]:
    """The references' parts of an attack's evidence, and whether they give membership away.

    ``own`` holds the audited model's margins, and ``online`` is that of the design's home contrast.
    """
    theirs = np.stack([margins(logits, predictions.labels) for logits in references.logits])
    other = np.array([not np.allclose(row, own, rtol=1e-5, atol=1e-5) for row in theirs])
    if not other.all():
        notes.append(
            f"{np.count_nonzero(~other)} of the {len(other)} reference models gave the audited "
            "model's own outputs and were left out: a model is never its own reference."
        )
    if not other.any():
        return {}, False
    if not other.all():
        references = References(
            logits=references.logits[other],
            member=references.member[other],
            signals={name: each[other] for name, each in references.signals.items()},
        )
        theirs = theirs[other]
    parts = reference_parts(theirs, references.member)
    parts |= {"reference_logits": references.logits, "online": False}
    parts["panel"] = Panels.of_one(predictions, references, design, notes)
    if design.home is None:
        return parts, False
    share, rows = references.member.mean(0), design.home.whole.rows
    parts["online"] = bool(np.mean((share[rows] > 0) & (share[rows] < 1)) >= 0.5)
    if not parts["online"]:
        notes.append(
            "Most rows lack a reference model trained with them or one trained without them, so "
            "only the offline attacks were run."
        )
    notes += (bias := _bias_note(share, design.home.whole))
    return parts, bool(bias)


def reference_parts(margins: np.ndarray, member: np.ndarray) -> dict[str, Any]:
    """Those parts of the evidence that follow from the references' margins."""
    inside, outside = compare_all(margins, member)
    given = {"reference_margins": margins, "reference_member": member}
    return given | {"trained_with": inside, "trained_without": outside}


def _bias_note(share: np.ndarray, sample: Sample) -> list[str]:
    """Warns if the share of references trained on a row differs by side beyond chance."""
    if not (means := sample.means_if_unlike(share, 0.005)):
        return []
    return [
        f"The reference models were trained on {means[0]:.1%} of the members and "
        f"{means[1]:.1%} of the non-members, so their scores give membership away by "
        "themselves. Their attacks are shown, but count for neither the verdict nor epsilon. "
        "Train each reference on a random half of all rows."
    ]
