import dataclasses
import functools
import json
import secrets

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree
from scipy import stats

import jaxdgp
from jaxdgp.errors import InputError
from jaxdgp.evaluation.leakage import evaluate_leakage
from jaxdgp.methods.dp.accounting import calibrated_noise, spent_epsilon
from jaxdgp.methods.dp.outer_products import factored
from jaxdgp.methods.dp.poisson import find_units, poisson_plan
from jaxdgp.methods.phases.phase import Sources
from jaxdgp.training.run_state import RunState
from jaxdgp.types import Dataset, Predictions
from jaxdgp.workflows.runs.outputs import members, predict_all
from jaxdgp.workflows.runs.sensitivity import sensitivity_measures
from tests.methods.private_step import NOISE, measure
from tests.support import NORMED_MODEL, finish, fit, make_setup, start_python, tiny_config


def test_the_accountant_gives_the_known_answer():
    assert spent_epsilon(0.01, 1.0, 1000, 1e-5, "rdp") == pytest.approx(2.101367, abs=1e-6)


def test_calibration_finds_the_least_noise_that_keeps_within_epsilon():
    noise = calibrated_noise(0.01, 2.101367, 1000, 1e-5, "rdp")
    assert 1 <= noise <= 1.001
    with pytest.raises(InputError, match="No amount of noise"):
        calibrated_noise(1.0, 1e-4, 1000, 1e-9, "rdp")


@pytest.mark.parametrize("devices", [1, 4])
def test_one_unit_moves_the_sum_by_at_most_the_clip_norm_and_noise_has_its_size(devices):
    if devices == 1:
        results = {unit: measure(unit) for unit in ("largest", "row")}
    else:
        process = start_python("-m", "tests.methods.private_step", devices=devices)
        results = json.loads(finish(process)[0])
    for found in results.values():
        assert found["devices"] == devices
        assert found["chunks"] > 1
        assert found["error"] < 1e-4
        assert max(found["moves"]) <= 1 + 1e-4
        np.testing.assert_allclose(found["moves"], found["wanted_moves"], atol=1e-4)
        noises = found["noise"], found["noise_of_an_empty_step"]
        for noise in noises:
            assert np.std(noise) == pytest.approx(NOISE, rel=0.05)
            assert stats.kstest(noise, stats.norm(scale=NOISE).cdf).pvalue > 0.001
        assert abs(np.corrcoef(*noises)[0, 1]) < 0.08


def test_each_unit_is_drawn_by_a_coin_of_its_own():
    # 40 objects of one to four rows, in batches with room for three rows of each.
    objects = np.random.default_rng(0).permutation(np.repeat(np.arange(40), [1, 2, 3, 4] * 10))
    sources = Sources(labels=objects, domains=objects % 3, objects=objects, num_domains=3)
    units = find_units(sources, 3, by_row=False)
    plan = poisson_plan(units, 3000, 8, np.random.default_rng(1))
    assert units.rate(8) == 0.2
    drawn = np.zeros((3000, 40), int)
    for step, row in zip(*np.nonzero(plan[..., 0] >= 0), strict=True):
        rows = plan[step, row][plan[step, row] >= 0]
        (unit,) = set(objects[rows])
        assert len(set(rows)) == len(rows) == min(3, unit % 4 + 1)
        drawn[step, unit] += 1
    assert drawn.max() == 1
    assert set(plan.ravel()) == {-1, *range(100)}
    np.testing.assert_allclose(drawn.mean(0), 0.2, atol=0.03)
    assert drawn.sum(1).var() == pytest.approx(40 * 0.2 * 0.8, rel=0.1)
    assert np.abs(np.corrcoef(drawn.T) - np.eye(40)).max() < 0.08


def test_a_batch_that_outgrows_its_padding_is_not_cut(monkeypatch):
    monkeypatch.setattr("jaxdgp.methods.dp.poisson._CHANCE_TO_OUTGROW", 1.0)
    rows = np.arange(100)
    units = find_units(
        Sources(labels=rows, domains=0 * rows, objects=None, num_domains=1), 1, False
    )
    sizes = (poisson_plan(units, 2000, 4, np.random.default_rng(0)) >= 0).sum((1, 2))
    assert sizes.mean() == pytest.approx(4, abs=0.15)


def declared(dataset=None, **options):
    found = RunState(make_setup(tiny_config("dp_sgd", **options), dataset)).declared
    return found["metrics"], " ".join(found["notes"])


def test_the_guarantee_is_that_of_the_real_sampling_and_names_its_unit():
    metrics, notes = declared(method__epsilon=3.0)
    # 8 of 42 objects a step, for three epochs of six steps.
    steps = spent_epsilon(8 / 42, metrics["privacy/noise_multiplier"], 18, 1e-5, "pld")
    assert 2.8 < steps < 2.99 < metrics["privacy/epsilon"] <= 3
    assert metrics["privacy/units"] == 42
    assert "adding or removing one object" in notes
    notes = declared(method__noise_multiplier=1.0, method__unit="row")[1]
    assert "The object is not the unit of privacy: one has up to 3 training rows" in notes
    dataset = make_setup(tiny_config("dp_sgd")).dataset
    patients = dataclasses.replace(dataset, groups=dataset.objects // 10**6)
    assert "adding or removing one patient" in declared(patients, method__noise_multiplier=1.0)[1]


def test_known_or_absent_noise_claims_no_guarantee():
    for noise, secret in ((1.0, False), (0.0, True)):
        metrics, notes = declared(method__noise_multiplier=noise, method__secret_noise=secret)
        assert "no guarantee" in notes
        assert "privacy/epsilon" not in metrics


def test_noise_and_batches_are_secret_and_the_finished_run_keeps_neither():
    setup = make_setup(tiny_config("dp_sgd", method__noise_multiplier=1.0, train__epochs=1))
    first, second = RunState(setup), RunState(setup)
    assert not np.array_equal(first.state.method["key"], second.state.method["key"])
    assert not np.array_equal(first.sample_epoch().inputs, second.sample_epoch().inputs)
    (run_state,) = fit(setup)
    values, arrays = run_state.snapshot()
    assert "secret" not in values
    assert all(name.startswith("model/") or name == "kept_seen" for name in arrays)
    assert np.ptp(arrays["kept_seen"]) == 0
    assert members(run_state).sum() == len(setup.rows)


def test_the_match_penalty_pulls_an_objects_views_together():
    spreads = []
    for options in ({}, {"method__loss": "perfect_match", "method__match_weight": 3.0}):
        quiet = {"method__noise_multiplier": 0.0, "method__secret_noise": False}
        config = tiny_config("dp_sgd", optim__learning_rate=0.05, **quiet, **options)
        predictions = predict_all(*fit(make_setup(config)))
        views = predictions.logits[predictions.member]
        views = views[np.argsort(predictions.objects[predictions.member])].reshape(42, 3, -1)
        spreads.append(views.var(1).mean())
    assert spreads[1] < spreads[0] / 2


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"method__loss": "irm"}, "couples examples"),
        ({"method__loss": "perfect_match", "method__unit": "row"}, "couples the views"),
        ({"method__match_weight": 1.0}, "no effect"),
        ({"method__epsilon": 1.0, "method__noise_multiplier": 1.0}, "not both"),
        ({"method__epsilon": 0.0}, "method.epsilon must be above 0"),
        ({"method__delta": 1.0}, "method.delta must lie between"),
        ({"train__domains_per_step": 2}, "Unset train.domains_per_step"),
    ],
)
def test_what_would_void_the_guarantee_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        make_setup(tiny_config("dp_sgd", **options))


@pytest.mark.parametrize(
    ("model", "fix"), [("resnet18", "Set model.norm=group"), (NORMED_MODEL, "Use group norm")]
)
def test_batch_norm_is_refused(model, fix):
    config = tiny_config("dp_sgd")
    config.model = tiny_config(model__name=model).model
    with pytest.raises(InputError, match=f"with batch norm.*{fix}"):
        make_setup(config)
    if model == "resnet18":
        config.model.norm = "group"
        assert make_setup(config).phases


CANARIES = 1000


def with_canaries():
    """An easy task in two features, and canaries: a feature of their own and a random label."""
    rng, plain = np.random.default_rng(0), 1200
    labels = rng.integers(2, size=CANARIES + plain)
    inputs = np.eye(CANARIES + plain, CANARIES + 2, dtype=np.float32) * 10
    inputs[CANARIES:] = 0
    inputs[CANARIES:, -2:] = rng.normal(4 * labels[CANARIES:, None] - 2, size=(plain, 2))
    planted = rng.permutation(np.resize(["train", "test"], CANARIES))
    return Dataset(
        inputs=inputs,
        labels=labels,
        domains=np.repeat(["source", "target"], [len(labels) - 100, 100]),
        splits=np.concatenate([planted, np.repeat(["train", "val", "test"], [1000, 100, 100])]),
        ids=np.arange(len(labels)),
        class_names=("a", "b"),
        sources=("source",),
        targets=("target",),
    )


def audit_canaries(**options):
    """The accountant's epsilon, if there is one, and the audit's lower bound."""
    options |= {"train__batch_size": 100, "train__epochs": 10, "optim__learning_rate": 0.3}
    config = tiny_config("dp_sgd", model__hidden=(), **options)
    (run_state,) = fit(make_setup(config, with_canaries()))
    assert run_state.kept["score"] > 0.9
    every = predict_all(run_state)
    columns = {k: getattr(every, k)[:CANARIES] for k in ("logits", "labels", "member", "domains")}
    roles = {"sources": ("source",), "targets": (), "target_objects": "all"}
    canaries = Predictions(**columns, class_names=every.class_names)
    audit = evaluate_leakage(canaries, config.attacks, seed=0, delta=1e-5, **roles)
    (bound,) = (m.value for m in audit.measures if m.metric == "privacy/epsilon_lower_bound")
    return run_state.declared["metrics"].get("privacy/epsilon"), bound


def test_an_audit_of_canaries_stays_below_epsilon_and_passes_it_without_noise(monkeypatch):
    monkeypatch.setattr(secrets, "randbits", lambda bits: 1234)
    epsilon, bound = audit_canaries(method__epsilon=2.0)
    _, without_noise = audit_canaries(method__noise_multiplier=0.0)
    print(f"epsilon {epsilon:.3f}; bound {bound:.3f}; without noise {without_noise:.3f}")
    assert bound < epsilon < without_noise


@pytest.mark.parametrize(
    "model",
    [
        {"model__name": "lenet"},
        pytest.param({"model__name": "resnet18", "model__norm": "group"}, marks=pytest.mark.slow),
    ],
    ids=lambda model: model["model__name"],
)
def test_without_noise_or_clipping_a_step_on_all_rows_is_erms(model):
    """Convolutions have gradients of their own on a CPU, which must survive `vmap`."""
    shared = {"data__per_domain": 10, "train__batch_size": 10, "train__epochs": 1}
    plain = tiny_config(optim__weight_decay=0.0, **shared, **model)
    private = plain.copy_and_resolve_references()
    options = {"method__noise_multiplier": 0.0, "method__clip_norm": 1e6, "method__unit": "row"}
    private.method = tiny_config("dp_sgd", **options).method
    first = RunState(make_setup(plain)).state.variables()
    ours, wanted = (
        ravel_pytree(fit(make_setup(config))[0].kept_variables)[0] - ravel_pytree(first)[0]
        for config in (private, plain)
    )
    assert np.linalg.norm(ours - wanted) < 0.01 * np.linalg.norm(wanted)


_DROPOUT_MODEL = """
import flax.linen as nn
from ml_collections import ConfigDict

class Dropped(nn.Module):
    @nn.compact
    def __call__(self, x, train):
        ones = self.param("ones", nn.initializers.ones, (200,)) + 0 * x.mean((1, 2))
        return nn.Dropout(0.5, deterministic=not train)(ones)

default_config = ConfigDict
build = lambda config, spec: Dropped()
"""


def test_each_unit_has_a_dropout_mask_of_its_own(tmp_path):
    (tmp_path / "dropped.py").write_text(_DROPOUT_MODEL)
    options = {"method__noise_multiplier": 0.0, "method__unit": "row", "optim__weight_decay": 0}
    config = tiny_config("dp_sgd", train__epochs=None, train__steps=1, **options)
    config.model = tiny_config(model__name=tmp_path / "dropped.py").model
    (run_state,) = fit(make_setup(config))
    # One mask for all would leave half of the entries without a gradient.
    assert np.mean(run_state.kept_variables["params"]["backbone"]["ones"] != 1) > 0.9


def test_the_private_model_holds_no_loss_and_the_history_outlives_a_new_evaluation(tmp_path):
    jaxdgp.train(tiny_config("dp_sgd", method__noise_multiplier=1.0), tmp_path)
    stored = json.loads((tmp_path / "checkpoints" / "model.json").read_text())
    assert (stored["history"], stored["losses"], stored["kept"]["score"]) == ([], {}, None)
    history = (tmp_path / "metrics.jsonl").read_text()
    again = tiny_config("dp_sgd", method__noise_multiplier=1.0, attacks__size=30)
    assert jaxdgp.train(again, tmp_path)["privacy/epsilon"] > 0
    assert (tmp_path / "metrics.jsonl").read_text() == history
    assert history.count('"loss"') == 3


def test_training_that_is_not_repeatable_does_not_pass_for_sensitivity():
    config = tiny_config("dp_sgd", method__noise_multiplier=0.0, attacks__neighbours=1)
    measures, notes = sensitivity_measures(*fit(make_setup(config)))
    found = {each.metric: each.value for each in measures}
    assert found["sensitivity/control/parameters"] > 0
    assert "sensitivity/parameters" not in found
    assert "training again on the same rows" in notes[0]


@pytest.mark.parametrize(("noise", "steps"), [(5.0, 100), (30.0, 50), (0.8, 1)])
def test_the_pld_accountant_is_exact_where_every_unit_is_drawn(noise, steps):
    # All steps together are then one Gaussian release, whose delta is known in closed form.
    mu, epsilon = steps**0.5 / noise, spent_epsilon(1.0, noise, steps, 1e-5, "pld")
    delta = stats.norm.cdf(mu / 2 - epsilon / mu)
    delta -= np.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu)
    assert 0.95e-5 < delta <= 1e-5


def test_the_pld_accountant_needs_less_noise_and_keeps_within_epsilon():
    import dp_accounting as library

    noise = calibrated_noise(0.25, 8.0, 100, 1e-5, "pld")
    assert noise < 0.95 * calibrated_noise(0.25, 8.0, 100, 1e-5, "rdp")
    step = library.PoissonSampledDpEvent(0.25, library.GaussianDpEvent(noise))
    finer = library.pld.PLDAccountant(value_discretization_interval=5e-4).compose(step, 100)
    assert 7.97 < finer.get_epsilon(1e-5) <= spent_epsilon(0.25, noise, 100, 1e-5, "pld") <= 8


def test_small_chunks_hold_the_same_units_in_the_same_order():
    zeros = np.zeros(900, int)
    units = find_units(Sources(labels=zeros, domains=zeros, objects=None, num_domains=3), 1, False)
    drawn = []
    for chunk in (64, 16):
        plan = poisson_plan(units, 5, 64, np.random.default_rng(0), chunk)
        count = plan.shape[1] // chunk
        drawn.append(np.concatenate([plan[:, j::count] for j in range(count)], 1))
    np.testing.assert_array_equal(*drawn)


def test_automatic_settings_keep_the_passes_and_are_what_is_accounted():
    keys = {"method__settings": "auto", "method__accountant": "pld", "train__epochs": 40}
    setup = make_setup(tiny_config("dp_sgd", **keys))
    (length,), (run,) = setup.lengths, fit(setup)
    # 42 objects, of which a step draws 16 on average.
    assert (length.rows, length.steps, setup.config.optim.name) == (16, 105, "adam")
    metrics = run.declared["metrics"]
    spent = spent_epsilon(16 / 42, metrics["privacy/noise_multiplier"], 105, 1e-5, "pld")
    assert 7.6 < spent < 7.98 < metrics["privacy/epsilon"] <= 8
    assert run.kept["step"] == 105
    objects = setup.sources.objects
    (half,) = setup.on_rows(setup.rows[np.isin(objects, np.unique(objects)[:21])]).lengths
    assert (half.rows, half.steps) == (8, 105)


def test_a_dense_layers_gradient_is_two_vectors_only_where_it_is_their_product():
    rng = np.random.default_rng(0)
    params = {name: rng.standard_normal((3, 3), np.float32) for name in ("once", "twice")}

    def loss(params, x):
        return jax.numpy.tanh(x @ params["once"] @ params["twice"] @ params["twice"]).sum()

    for rows, counts in ((1, [2, 1]), (2, [1, 1])):
        gradient = functools.partial(jax.grad(loss), params, rng.random((rows, 3), np.float32))
        found = factored(gradient)
        assert list(map(len, found)) == counts
        for leaf, wanted in zip(found, gradient().values(), strict=True):
            np.testing.assert_allclose(np.outer(*leaf) if leaf[1:] else leaf[0], wanted, atol=1e-6)
