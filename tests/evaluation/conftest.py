import numpy as np
import pytest

from jaxdgp.config.attacks import attack_defaults
from jaxdgp.evaluation.leakage import evaluate_leakage
from jaxdgp.types import Predictions

ROLES = {"sources": ("a", "b"), "targets": ("c",)}


def _grid(leak=0.0, shift=0.0, objects=600, seed=0):
    """Every object in three domains, as in the rotated sets. Test objects favour class 0."""
    rng = np.random.default_rng(seed)
    split = rng.permutation(np.resize(["train", "test", "train", "test", "val"], objects))
    label = np.where(
        (split == "test") & (rng.random(objects) < 0.4), 0, rng.integers(3, size=objects)
    )
    domains, splits, labels = (
        np.repeat(["a", "b", "c"], objects),
        np.tile(split, 3),
        np.tile(label, 3),
    )
    member = (splits == "train") & (domains != "c")
    logits = rng.normal(size=(3 * objects, 3)) + np.tile(rng.normal(size=(objects, 3)), (3, 1))
    logits[np.arange(len(labels)), labels] += 2 + leak * member - shift * (domains == "c")
    return Predictions(
        logits=logits.astype(np.float32),
        labels=labels,
        member=member,
        class_names=("x", "y", "z"),
        ids=np.arange(len(labels)),
        domains=domains,
        splits=splits,
        objects=np.tile(np.arange(objects), 3),
    )


def _attack(predictions, *, target_objects="fresh", seed=0, references=None, **settings):
    config = attack_defaults()
    config.update({"steps": 0} | settings)
    return evaluate_leakage(
        predictions,
        config,
        **ROLES,
        target_objects=target_objects,
        seed=seed,
        references=references,
    )


@pytest.fixture(scope="session")
def grid():
    return _grid


@pytest.fixture(scope="session")
def attack():
    """Attacks a `grid`. The learnt attackers are left out unless ``steps`` is given."""
    return _attack
