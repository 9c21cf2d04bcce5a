import dataclasses

import jax
import numpy as np
import optax
import pytest

from jaxdgp.training import run_group, run_state
from jaxdgp.training.feed import Feed
from jaxdgp.training.layout import can_join, make_layout
from jaxdgp.training.loop import InMemory, train_together
from jaxdgp.training.run_state import RunState
from tests.support import fit, make_setup, tiny_config


def losses(trained):
    return [line["loss"] for line in trained.history]


def test_the_best_validation_epoch_is_kept(monkeypatch):
    scores, models = iter([0.6, 0.9, 0.8]), []

    def validate(setup, variables, metric):
        models.append(variables)
        return {metric: next(scores)}, None

    monkeypatch.setattr(run_state, "validate", validate)
    (trained,) = fit(make_setup(tiny_config()))
    assert trained.kept == {"epoch": 2, "step": 12, "score": 0.9}
    assert trained.kept_variables is models[1]
    assert trained.kept_seen.sum() == 12 * 8 * 3


def test_the_latest_of_equal_epochs_is_kept(monkeypatch):
    monkeypatch.setattr(run_state, "validate", lambda *_: ({"accuracy/val": 1.0}, None))
    assert fit(make_setup(tiny_config()))[0].kept["epoch"] == 3


def test_nothing_comes_to_the_host_within_an_epoch(monkeypatch):
    monkeypatch.setattr(run_group, "steps_per_dispatch", lambda *_: 2)
    events, fetch, dispatch = [], run_group.fetch, run_group.RunGroup.dispatch

    def watched(self, *arguments):
        before = self.state
        dispatch(self, *arguments)
        events.append("d" if all(leaf.is_deleted() for leaf in jax.tree.leaves(before)) else "kept")

    monkeypatch.setattr(run_group, "fetch", lambda tree: events.append("f") or fetch(tree))
    monkeypatch.setattr(run_group.RunGroup, "dispatch", watched)
    fit(make_setup(tiny_config()))
    # Three donated dispatches; only then their metrics, and the model for validation.
    assert "".join(events) == "dddff" * 3


def test_runs_trained_together_match_those_trained_alone():
    configs = [tiny_config("matchdg", seed=s, method__penalty_weight=0.1 + s) for s in range(3)]
    setups = [make_setup(config) for config in configs]
    assert can_join(setups[0], setups[2])
    assert not can_join(setups[0], make_setup(tiny_config("matchdg", train__epochs=2)))
    for together, setup in zip(fit(*setups), setups, strict=True):
        np.testing.assert_allclose(losses(together), losses(*fit(setup)), rtol=1e-4)


def test_runs_that_resume_at_different_steps_end_the_same():
    setups = [make_setup(tiny_config(seed=seed, checkpoint__every_steps=4)) for seed in (0, 1)]
    savers, snapshots = [InMemory(RunState(setup)) for setup in setups], []
    savers[0].save = lambda: snapshots.append(savers[0].run.snapshot())
    train_together(savers, make_layout(setups[0], 2), "test")
    resumed = [InMemory(RunState(setups[0], snapshots[1])), InMemory(RunState(setups[1]))]
    train_together(resumed, make_layout(setups[0], 2), "test")
    assert [k.run.history for k in resumed] == [k.run.history for k in savers]


def test_a_diverging_run_names_its_step_and_spares_its_neighbour():
    sound = make_setup(tiny_config())
    broken, neighbour = fit(make_setup(tiny_config(optim__learning_rate=1e30)), sound)
    assert "at step 2 of the phase 'train'" in broken.error
    assert "optim.learning_rate" in broken.error
    assert not broken.done
    np.testing.assert_allclose(losses(neighbour), losses(*fit(sound)), rtol=1e-4)


def test_streamed_data_trains_as_resident_data_does(tmp_path):
    resident = make_setup(tiny_config("perfect_match"))
    np.save(tmp_path / "inputs.npy", resident.dataset.inputs)
    mapped = dataclasses.replace(resident.dataset, inputs=np.load(tmp_path / "inputs.npy", "r"))
    streamed = make_setup(tiny_config("perfect_match", parallel__data_memory_mb=0.008), mapped)
    mesh = make_layout(resident, 1).mesh
    assert Feed([streamed], mesh).store is None
    assert Feed([resident], mesh).store is not None
    assert mapped.fingerprint == resident.dataset.fingerprint
    np.testing.assert_allclose(losses(*fit(streamed)), losses(*fit(resident)), rtol=1e-5)


def test_a_step_may_take_only_some_domains():
    setup = make_setup(tiny_config("matchdg", train__domains_per_step=2, data__per_domain=300))
    dealer = RunState(setup)
    dealer.phase = 1
    dealer.start_phase()
    epoch = dealer.sample_epoch()
    assert epoch.inputs.shape == (38, 8, 4)
    assert (setup.sources.domains[epoch.inputs] == epoch.domains[:, None]).all()
    assert (epoch.domains[:, :2] == epoch.domains[:, 2:]).all()
    assert set(map(tuple, epoch.domains[:, :2])) == {(0, 1), (0, 2), (1, 2)}


def test_a_source_that_lacks_a_class_still_trains():
    setup = make_setup(tiny_config("random_match"))
    data = setup.dataset
    splits = np.where((data.domains == "15") & (data.labels < 4), "test", data.splits)
    setup = make_setup(setup.config, dataclasses.replace(data, splits=splits))
    assert not RunState(setup).sample_epoch().mask.all()
    (trained,) = fit(setup)
    assert trained.kept_seen.min() > 0
    assert np.isfinite(losses(trained)).all()


@pytest.mark.parametrize("hook", ["gradient", "optimizer"])
def test_a_phase_may_replace_the_gradient_or_the_optimiser(hook, monkeypatch):
    def no_gradient(objective, params, batch, step):
        return objective(params, batch), optax.tree.zeros_like(params)

    monkeypatch.setattr("jaxdgp.training.program._UPDATES", {})
    hooks = {"gradient": no_gradient, "optimizer": lambda rate: optax.sgd(0 * rate)}
    setup = make_setup(tiny_config(optim__weight_decay=0))
    setup.phases = (dataclasses.replace(setup.phases[0], **{hook: hooks[hook]}),)
    (trained,) = fit(setup)
    start = RunState(setup).state.params["model"]
    jax.tree.map(np.testing.assert_array_equal, trained.kept_variables["params"], start)
