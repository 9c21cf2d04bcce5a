"""Converted estimators give scikit-learn's own probabilities."""

import jax
import numpy as np
import pytest
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.linear_model import LogisticRegression

from jaxdgp.methods.baselines import parameters
from jaxdgp.models.mlp import MLP
from jaxdgp.models.nn.classifier import Classifier
from jaxdgp.models.trees import Trees

ESTIMATORS = {
    "majority": DummyClassifier,
    "logistic": LogisticRegression,
    "forest": lambda: RandomForestClassifier(7, random_state=0),
    "boosting": lambda: HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=2),
}


def probabilities(name, inputs, labels, classes, queries):
    """Our logits, and scikit-learn's probabilities with zeros for the classes that it never saw."""
    estimator = ESTIMATORS[name]().fit(inputs, labels)
    params = getattr(parameters, f"from_{name}")(estimator, classes)
    model = Classifier(MLP((), "float32") if name == "logistic" else Trees(), classes)
    logits = jax.jit(model.apply, static_argnums=2)({"params": params}, queries, False).logits
    theirs = np.zeros(logits.shape)
    theirs[:, estimator.classes_] = estimator.predict_proba(queries)
    assert np.isfinite(logits).all()
    return np.asarray(jax.nn.softmax(logits)), theirs


@pytest.mark.parametrize("name", ESTIMATORS)
@pytest.mark.parametrize(("seen", "classes"), [([0, 1], 2), ([0, 1, 3], 4), ([1, 2], 4)])
def test_probabilities_are_scikit_learns(name, seen, classes):
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(200, 5)).astype(np.float32)
    labels = np.array(seen)[np.argmax(inputs[:, : len(seen)] + rng.random((200, len(seen))), 1)]
    ours, theirs = probabilities(name, inputs[:100], labels[:100], classes, inputs)
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    assert name != "forest" or (theirs[:, seen] == 0).any()


@pytest.mark.parametrize("name", ["forest", "boosting"])
def test_a_threshold_between_neighbouring_float32_values_still_parts_them(name):
    values = np.float32(1000) + np.arange(8, dtype=np.float32) * np.spacing(np.float32(1000))
    inputs, labels = np.repeat(values, 10)[:, None], np.repeat(np.arange(8) % 2, 10)
    ours, theirs = probabilities(name, inputs, labels, 2, inputs)
    assert (theirs.argmax(1) == labels).all()
    np.testing.assert_allclose(ours, theirs, atol=1e-6)


@pytest.mark.parametrize("platform", ["cuda", "tpu"])
def test_trees_lower_for_accelerators(platform):
    model, inputs = Classifier(Trees(), 2), np.eye(4, dtype=np.float32)
    params = parameters.from_forest(ESTIMATORS["forest"]().fit(inputs, [0, 1, 0, 1]), 2)
    apply = jax.jit(lambda params, inputs: model.apply({"params": params}, inputs, False).logits)
    assert jax.export.export(apply, platforms=[platform])(params, inputs).out_avals[0].shape == (
        4,
        2,
    )
