"""What every method must do. A new method inherits these tests by existing."""

import dataclasses
import secrets

import jax
import numpy as np
import pytest

from jaxdgp.training import step
from jaxdgp.training.layout import make_layout
from jaxdgp.training.loop import InMemory, train_together
from jaxdgp.training.run_state import RunState
from tests.support import METHODS, fit, make_setup, tiny_config


@pytest.fixture(autouse=True)
def known_secret(monkeypatch):
    monkeypatch.setattr(secrets, "randbits", lambda bits: 1234)


def assert_same_model(first, second):
    assert first.error is None
    assert first.history == second.history
    jax.tree.map(np.testing.assert_array_equal, first.kept_variables, second.kept_variables)


@pytest.mark.parametrize("method", METHODS)
def test_one_trace_a_phase_serves_all_seeds_and_numbers(method, monkeypatch):
    monkeypatch.setattr("jaxdgp.training.program._UPDATES", {})
    traces, update = [], step.Update.__call__

    def counted(self, *arguments):
        traces.append(self.phase_index)
        return update(self, *arguments)

    monkeypatch.setattr(step.Update, "__call__", counted)
    (first,) = fit(make_setup(tiny_config(method)))
    # 14 steps end within an epoch.
    other = tiny_config(
        method, seed=1, optim__learning_rate=0.02, train__epochs=None, train__steps=14
    )
    if "penalty_weight" in other.method:
        other.method.penalty_weight *= 2
    (second,) = fit(make_setup(other))
    assert traces == list(range(len(first.setup.phases)))
    assert second.history[-1]["step"] == 14
    assert first.history[0]["loss"] != second.history[0]["loss"]


@pytest.mark.parametrize("method", METHODS)
def test_poisoned_targets_leave_the_weights_unchanged(method):
    setup = make_setup(tiny_config(method))
    clean, rng = setup.dataset, np.random.default_rng(0)
    unseen = np.isin(clean.domains, clean.targets) | (clean.splits == "test")
    inputs, labels = clean.inputs.copy(), clean.labels.copy()
    inputs[unseen] = rng.integers(256, size=inputs[unseen].shape)
    labels[unseen] = rng.integers(10, size=unseen.sum())
    poisoned = dataclasses.replace(clean, inputs=inputs, labels=labels)
    assert_same_model(*fit(setup), *fit(make_setup(setup.config, poisoned)))


@pytest.mark.parametrize("method", METHODS)
def test_resuming_from_any_checkpoint_changes_nothing(method):
    setup, snapshots = make_setup(tiny_config(method, checkpoint__every_steps=7)), []
    saver = InMemory(RunState(setup))
    saver.save = lambda: snapshots.append(saver.run.snapshot())
    train_together([saver], make_layout(setup, 1), "test")
    assert_same_model(saver.run, *fit(make_setup(tiny_config(method))))
    assert len(snapshots) >= 3
    for snapshot in snapshots:
        resumed = InMemory(RunState(setup, snapshot))
        train_together([resumed], make_layout(setup, 1), "test")
        if snapshot is snapshots[-1] and "privacy/epsilon" in saver.run.declared["metrics"]:
            assert resumed.run.history == []  # It had no noise, so a private model leaves it out.
            resumed.run.history = saver.run.history
        assert_same_model(saver.run, resumed.run)


@pytest.mark.parametrize("method", [name for name in METHODS if name != "dp_sgd"])
def test_only_perfect_match_pairs_an_object_with_itself(method):
    run_state = RunState(make_setup(tiny_config(method, data__per_domain=500)))
    objects = run_state.setup.sources.objects[run_state.sample_epoch().inputs]
    same = np.mean(objects[..., 0] == objects[..., 1])
    assert same == 1 if method == "perfect_match" else same < 0.05
