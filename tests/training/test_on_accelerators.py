"""What training does for an accelerator's sake, shown on a CPU."""

import dataclasses

import jax
import numpy as np
import pytest

from jaxdgp.errors import Interrupted, RunFailed
from jaxdgp.evaluation.fleets.attack import attack_fleet
from jaxdgp.evaluation.membership import Membership
from jaxdgp.methods.phases.pairing import independent_rows
from jaxdgp.models.nn import ops
from jaxdgp.training import run_group
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.layout import make_layout
from jaxdgp.training.loop import InMemory, train_together
from jaxdgp.training.run_group import RunGroup
from jaxdgp.training.run_state import RunState
from jaxdgp.training.runtime import cache, hosts
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from jaxdgp.workflows.fleets.training import model_setups
from tests.fleets.support import train_fleet
from tests.support import assert_close_histories, fit, make_setup, tiny_config

# Unlike the tests' own model, it takes many steps a dispatch.
MLP = {"model__name": "mlp", "model__hidden": 12}


def setups(method="erm", seeds=(0, 1), **keys):
    # The rate is too high for the last epoch to be the best.
    keys = {"train__epochs": 6, "optim__learning_rate": 0.3, **keys}
    return [make_setup(tiny_config(method, seed=seed, **keys)) for seed in seeds]


def assert_same_runs(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        assert ours.done
        assert ours.kept == theirs.kept
        assert_close_histories(ours.history, theirs.history)
        np.testing.assert_array_equal(ours.kept_seen, theirs.kept_seen)
        jax.tree.map(
            lambda a, b: np.testing.assert_allclose(a, b, atol=1e-4),
            ours.kept_variables,
            theirs.kept_variables,
        )


class StopsAtEachSave(InMemory):
    def save(self):
        if not self.run.done:
            raise Interrupted(15)


@pytest.mark.parametrize(
    ("method", "keys"),
    [
        ("erm", {}),
        ("erm", {"train__average": "ema", "train__ema_decay": 0.5, "train__validate_every": 4}),
        ("vrex", {"method__penalty_start_epoch": 4, "method__penalty_weight": 0.1}),
        ("erm", {"train__validate_every": 5, **MLP}),
        ("matchdg", {**MLP, "optim__learning_rate": 0.05}),
        pytest.param("erm", {"train__keep": "last"}, marks=pytest.mark.slow),
    ],
)
def test_the_devices_keep_the_model_that_the_host_would(method, keys):
    expected = fit(*setups(method, **keys))
    assert keys or any(run.kept["epoch"] < 6 for run in expected)
    with ops.force_path("accelerator"):
        assert_same_runs(fit(*setups(method, **keys)), expected)
        (setup,) = setups(method, [0], checkpoint__every_steps=7, **keys)
        run = RunState(setup)
        while not run.done:
            try:
                train_together([StopsAtEachSave(run)], make_layout(setup, 1), "test")
            except Interrupted:
                run = RunState(setup, run.snapshot())
    assert_same_runs([run], expected[:1])


def count_work(monkeypatch, models, epochs):
    """The compilations, and the arrays that came to the host: in training, and under attack."""
    keys = {"train__epochs": epochs, "parallel__runs_at_once": models, "attacks__steps": 20}
    setup, counts = make_setup(tiny_config(model__name="mlp", model__hidden=12, **keys)), [0, 0]
    array = type(jax.numpy.zeros(1))

    def compiled(event, *_, **__):
        counts[0] += event.endswith("backend_compile_duration")

    def counted(function):
        def count(given, *rest, **named):
            parts = given if isinstance(given, list | tuple) else [given]
            counts[1] += sum(isinstance(each, array) for each in parts)
            return function(given, *rest, **named)

        return count

    jax.clear_caches()
    jax.monitoring.register_event_duration_secs_listener(compiled)
    with monkeypatch.context() as patch, ops.force_path("accelerator"):
        # On a CPU, NumPy can read a device's array in place, without calling any method of it.
        for name in ("array", "asarray", "concatenate", "stack"):
            patch.setattr(np, name, counted(getattr(np, name)))
        patch.setattr(array, "_value", property(counted(array._value.fget)))
        fleet = train_fleet(setup, models)
        in_training = counts.copy()
        attack_fleet(fleet, setup.config.attacks)
    jax.monitoring.unregister_event_duration_listener(compiled)
    return in_training, np.subtract(counts, in_training)


def test_a_fleets_compilations_and_transfers_grow_with_neither_epochs_nor_models(monkeypatch):
    add = Membership.add

    def with_one_winner(self, sides, scores, rivals, **named):
        """Each attack that happens to be best at something is measured once more."""
        lira = {title: [a for a in each if a.name == "lira"] for title, each in rivals.items()}
        add(self, sides, scores, {title: each for title, each in lira.items() if each}, **named)

    monkeypatch.setattr(Membership, "add", with_one_winner)
    few, many = count_work(monkeypatch, 16, 2), count_work(monkeypatch, 64, 5)
    assert np.all(many)
    assert np.less_equal(many, few).all(), (few, many)


def test_a_long_training_hears_of_its_losses_on_the_way(monkeypatch):
    expected = fit(*setups(**MLP))
    monkeypatch.setattr(run_group, "_MOST_STEPS_OWED", 1)
    monkeypatch.setattr(run_group, "steps_per_dispatch", lambda *_: 4)
    with ops.force_path("accelerator"):
        assert_same_runs(fit(*setups(**MLP)), expected)


def test_a_fleet_on_a_cpu_takes_many_epochs_a_dispatch_and_keeps_the_same_models(monkeypatch):
    models, dispatch, counts = model_setups(setups(**MLP)[0], range(2)), RunGroup.dispatch, []
    alone = [each.on_rows(each.rows, each.seed) for each in models]
    expected = [fit(each)[0] for each in alone]
    monkeypatch.setattr(RunGroup, "dispatch", lambda *given: counts.append(dispatch(*given)))
    assert_same_runs([fit(each)[0] for each in models], expected)
    assert len(counts) == 2


def test_a_dispatch_ends_where_a_samplers_batches_change_their_size():
    def growing(draw):
        return np.tile(independent_rows(draw), (1, draw.rng.integers(1, 3), 1))

    def trained():
        (setup,) = setups(seeds=[0], **MLP)
        setup.phases = (dataclasses.replace(setup.phases[0], sampler=growing),)
        return fit(setup)

    expected = trained()
    assert 6 < expected[0].seen.min() < 12
    with ops.force_path("accelerator"):
        assert_same_runs(trained(), expected)


def test_a_run_that_diverges_on_the_devices_spares_its_neighbour():
    with ops.force_path("accelerator"):
        good, bad = fit(*setups(seeds=[0]), *setups(seeds=[1], optim__learning_rate=1e30))
    assert "Lower optim.learning_rate" in bad.error
    assert_same_runs([good], fit(*setups(seeds=[0])))


@pytest.mark.parametrize(("fits", "kind"), [(1, ValueError), (0, jax.errors.JaxRuntimeError)])
def test_a_group_that_runs_out_of_memory_goes_on_in_halves(monkeypatch, caplog, fits, kind):
    expected, dispatch = fit(*setups(seeds=(0, 1))), RunGroup.dispatch

    def limited(group, *given):
        if len(group.runs) > fits and group.step + given[0].labels.shape[1] > 12:
            raise kind("RESOURCE_EXHAUSTED: Out of memory allocating 9 GB")
        dispatch(group, *given)

    monkeypatch.setattr(RunGroup, "dispatch", limited)
    if fits:
        assert_same_runs(fit(*setups(seeds=(0, 1))), expected)
    else:
        with pytest.raises(RunFailed, match=r"Lower train\.batch_size"):
            fit(*setups(seeds=(0, 1)))
    assert "runs_at_once=1" in caplog.text


def test_an_epoch_of_one_step_moves_one_step():
    step = BareStep(synthetic_setup("mlp", overrides={"train.batch_size": 20}, per_domain=20))
    assert step.arguments()[2].labels.shape == (1, 1, 20, 5)


@pytest.mark.parametrize("form", ["auto", "products"])
def test_convolutions_can_be_matrix_products_on_an_accelerator(form):
    setup = synthetic_setup("lenet", overrides={"parallel.convolutions": form}, per_domain=20)
    with ops.force_path("accelerator"):
        step = BareStep(setup, runs=4)
        export = jax.export.export(step.group.program.run, platforms=("cuda", "tpu"))
        text = export(*step.arguments()).mlir_module()
    assert ("stablehlo.convolution" in text) == (form == "auto")


@pytest.mark.parametrize("count", [1, 2])
def test_several_hosts_keep_no_compilation_caches_of_their_own(monkeypatch, tmp_path, count):
    class Settings(dict):
        update = dict.__setitem__
        values = property(lambda self: self)

    settings = Settings(jax_compilation_cache_dir=None, jax_enable_compilation_cache=True)
    monkeypatch.setattr(cache, "jax", type("Jax", (), {"config": settings}))
    monkeypatch.setattr(cache, "cache_folder", lambda: tmp_path)
    monkeypatch.setattr(hosts, "count", lambda: count)
    cache.enable_compilation_cache()
    assert bool(settings["jax_compilation_cache_dir"]) == (count == 1)
