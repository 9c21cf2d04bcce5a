import numpy as np
import pytest

from jaxdgp.evaluation.stability import find_matches, stability_measures
from jaxdgp.types import Predictions
from tests.support import plain_ranks


def measure(logits, targets, objects=True, augmented=None):
    """Three domains of the same 60 objects, in a shuffled order."""
    order = np.random.default_rng(1).permutation(180)
    predictions = Predictions(
        logits=logits.reshape(180, -1).astype(np.float32)[order],
        labels=order % 3,
        member=np.zeros(180, bool),
        class_names=("x", "y", "z"),
        domains=np.repeat(["a", "b", "c"], 60)[order],
        splits=np.full(180, "test"),
        objects=order % 60 if objects else None,
    )
    matches = find_matches(
        predictions,
        sources=sorted({"a", "b", "c"} - set(targets)),
        targets=targets,
        target_objects="fresh",
        augmented_logits=augmented and (lambda rows: augmented(predictions.logits[rows])),
    )
    return {each.metric: each.value for each in stability_measures([matches])[0]}, matches.notes


@pytest.mark.parametrize(
    ("targets", "pairs"), [(("b", "c"), [(1, 2), (2, 1)]), (("c",), [(2, 0), (2, 1)])]
)
def test_the_mean_rank_pairs_the_right_domains(targets, pairs):
    rng = np.random.default_rng(0)
    logits = rng.normal(size=(60, 4)) + rng.normal(size=(3, 60, 4))
    ranks = np.concatenate([plain_ranks(logits[i], logits[j], np.arange(60) % 3) for i, j in pairs])
    found, _ = measure(logits, targets)
    assert found["match/mean_rank"] == pytest.approx(ranks.mean())
    assert found["match/top1"] == pytest.approx(np.mean(ranks == 1))
    assert found["match/top10"] == pytest.approx(np.mean(ranks <= 10))


def test_a_constant_model_scores_chance():
    found, _ = measure(np.full((3, 60, 4), 0.37), ("b", "c"))
    assert found["match/mean_rank"] == found["match/chance_rank"] == 10.5


def test_without_objects_an_image_is_ranked_against_its_augmentation():
    logits = np.random.default_rng(0).normal(size=(3, 60, 4))
    found, notes = measure(logits, ("c",), objects=False, augmented=lambda own: own + 1e-3)
    assert found["match/mean_rank"] == 1
    assert "augmentation" in notes[0]
    assert measure(logits, ("c",), objects=False)[0] == {}
