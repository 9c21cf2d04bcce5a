"""The hooks of a phase, and the wrappers that are built on them."""

import dataclasses
import textwrap

import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from jaxdgp.errors import InputError
from jaxdgp.methods.phases.averaging import follow_valley
from jaxdgp.methods.phases.phase import Candidate
from jaxdgp.training import program
from jaxdgp.training.layout import make_layout
from jaxdgp.training.loop import InMemory, train_together
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.runs.notes import setting_notes
from tests.support import METHODS, fit, make_setup, tiny_config

_METHOD = """
import jax, optax
from ml_collections import ConfigDict
from jaxdgp.extend import Choice, Initial, Loss, Phase
from jaxdgp.losses import cross_entropy

def default_config():
    return ConfigDict({"weight": 1.0})

def risk(step, batch):
    return cross_entropy(step.forward(batch.inputs).logits, batch.labels, batch.mask)

def build(config, spec):
"""


@pytest.fixture
def method(tmp_path):
    """Writes a user's method, given the body of its `build`."""

    def write(body):
        (tmp_path / "mine.py").write_text(_METHOD + textwrap.indent(textwrap.dedent(body), "    "))
        return str(tmp_path / "mine.py")

    return write


def flat(variables):
    return np.asarray(ravel_pytree(variables)[0], np.float64)


def snapshots_of(config):
    """Trains a run, and returns it with each of its checkpoints."""
    setup, snapshots = make_setup(config), []
    saver = InMemory(RunState(setup))
    saver.save = lambda: snapshots.append(saver.run.snapshot())
    train_together([saver], make_layout(setup, 1), "test")
    return saver.run, snapshots


def every_step(name="erm"):
    """The variables before the first step and after each of 18, with no averaging."""
    config = tiny_config(name, checkpoint__every_steps=1, train__keep="last")
    run, snapshots = snapshots_of(config)
    runs = [RunState(run.setup), *(RunState(run.setup, each) for each in snapshots[:-1])]
    return np.array([*(flat(each.state.variables()) for each in runs), flat(run.kept_variables)])


def test_ema_of_a_users_method_is_the_recurrence_on_its_weights(method):
    name = method("return (Phase(loss=risk),)")
    average, *weights = every_step(name)
    for index, each in enumerate(weights):
        decay = min(0.5, (index + 1) / (index + 10))
        average = decay * average + (1 - decay) * each
    config = tiny_config(name, train__average="ema", train__ema_decay=0.5, train__keep="last")
    (run,) = fit(make_setup(config))
    np.testing.assert_allclose(flat(run.kept_variables), average, atol=1e-6)
    assert np.abs(average - weights[-1]).max() > 1e-3


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[] if name in ("matchdg", "dp_sgd") else pytest.mark.slow)
        for name in METHODS
    ],
)
def test_ema_changes_what_every_method_keeps_and_not_how_it_trains(name):
    known = {"method__secret_noise": False} if name == "dp_sgd" else {}
    plain, averaged = (
        fit(make_setup(tiny_config(name, train__average=kind, train__keep="last", **known)))[0]
        for kind in ("none", "ema")
    )
    losses = [[line["loss"] for line in run.history] for run in (plain, averaged)]
    np.testing.assert_allclose(*losses, rtol=1e-4)
    assert np.abs(flat(plain.kept_variables) - flat(averaged.kept_variables)).max() > 1e-4


def swad_interval(losses):
    """The first and last step of SWAD's mean, when step t has weight t and 10 come between."""
    state, kept = None, None
    for index, loss in enumerate(losses):
        steps = np.arange(10 * index + 1, 10 * index + 11.0)
        candidate = Candidate(
            variables=np.array([steps.mean(), (steps**2).mean()]),
            latest=np.array([steps[-1], steps[-1] ** 2]),
            logits=None,
            labels=None,
            domains=None,
            new_steps=10,
            is_last=index == len(losses) - 1,
            state=state,
        )
        choice = follow_valley(candidate, loss)
        state, kept = choice.state, choice.variables if choice.keep else kept
    # Of n whole numbers in a row, the variance is (n^2 - 1) / 12.
    reach = (np.sqrt(12 * (kept[1] - kept[0] ** 2) + 1) - 1) / 2
    return round(kept[0] - reach), round(kept[0] + reach)


@pytest.mark.parametrize(
    ("losses", "interval"),
    [
        # The low point is the third; the valley's ceiling is 1.3 * 1.1, and six lie above it.
        ([3, 2, 1, 1.1, 1.2, 1.4, 1.5, 2, 2, 2, 2, 2, 0.1], (30, 60)),
        # A rise of five is not lasting.
        ([3, 1, 1, 1, 2, 2, 2, 2, 2, 1, 2, 2, 2, 2, 2, 2], (20, 100)),
        # A low that is beaten within two validations is none; one beaten later stands.
        ([2, 2.5, 1, 1.1, 1.1, 0.5, 0.4], (30, 70)),
        # Training ends within a rise, or while the loss still falls.
        ([1, 1, 1, 2, 2], (10, 50)),
        ([4, 3, 2, 1], (40, 40)),
    ],
)
def test_swad_chooses_the_papers_interval(losses, interval):
    assert swad_interval(losses) == interval


def test_swad_keeps_the_mean_of_every_steps_weights(monkeypatch):
    losses = iter([2.0, 1.0, 1.1, 1.1, 1.1])
    monkeypatch.setattr(
        "jaxdgp.methods.phases.averaging.follow_valley",
        lambda each, _: follow_valley(each, next(losses)),
    )
    (run,) = fit(make_setup(tiny_config(train__average="swad", train__validate_every=4)))
    assert [line["step"] for line in run.history] == [4, 8, 12, 16, 18]
    np.testing.assert_allclose(flat(run.kept_variables), every_step()[8:].mean(0), atol=1e-6)


@pytest.mark.parametrize("average", ["ema", "swad"])
def test_a_run_stopped_while_augmenting_and_averaging_ends_the_same(average):
    keys = {"train__average": average, "train__augment": "crop", "train__validate_every": 4}
    run, snapshots = snapshots_of(tiny_config(checkpoint__every_steps=5, **keys))
    for snapshot in snapshots[:-1]:
        resumed = InMemory(RunState(run.setup, snapshot))
        train_together([resumed], make_layout(run.setup, 1), "test")
        assert resumed.run.history == run.history
        np.testing.assert_array_equal(flat(resumed.run.kept_variables), flat(run.kept_variables))
    (plain,) = fit(make_setup(tiny_config(train__validate_every=4)))
    assert plain.history[0]["loss"] != run.history[0]["loss"]


def test_validating_by_steps_leaves_training_as_it_is():
    by_epoch, by_step = (
        fit(make_setup(tiny_config("matchdg", train__keep="last", **keys)))[0]
        for keys in ({"train__validate_every": None}, {"train__validate_every": 2})
    )
    assert [line["step"] for line in by_step.history][-9:] == list(range(2, 19, 2))
    first = [[h for h in run.history if h["phase"] == "match"] for run in (by_epoch, by_step)]
    assert first[0][-1]["match/top10"] == first[1][-1]["match/top10"]


def test_proportional_sampling_shows_every_row_equally_often():
    def shown(name, sampling):
        config = tiny_config(name, train__sampling=sampling, train__keep="last")
        data = make_setup(config).dataset
        splits = data.splits.copy()
        splits[data.rows("15", "train")[12:]] = "test"
        setup = make_setup(config, dataclasses.replace(data, splits=splits))
        (run,) = fit(setup)
        means = np.bincount(setup.sources.domains, run.kept_seen) / [12, 42, 42]
        return means.tolist(), " ".join(setting_notes(setup))

    assert shown("erm", "proportional") == ([3, 3, 3], "")
    assert shown("erm", "balanced")[0][0] == 12
    assert shown("coral", "proportional") == ([3, 3, 3], "")


def test_parameters_that_do_not_train_escape_weight_decay_too(method):
    setup = make_setup(
        tiny_config(method('return (Phase(loss=risk, trains=lambda p: p[0] == "head"),)'))
    )
    first, last = (
        RunState(setup).state.variables()["params"],
        fit(setup)[0].kept_variables["params"],
    )
    np.testing.assert_array_equal(flat(first["backbone"]), flat(last["backbone"]))
    assert (flat(first["head"]) != flat(last["head"])).all()


def test_a_pass_at_other_parameters_leaves_the_batch_statistics_alone(method):
    name = method("""
        def loss(step, batch):
            zeros = optax.tree.zeros_like(step.model_params)
            other = step.forward(batch.inputs + 9, params=zeros).logits
            step.forward(batch.inputs + 9, train=False)
            return Loss(risk(step, batch), metrics={"other": abs(other).max()})
        return (Phase(loss=loss),)
    """)
    (ours,), (erm,) = (fit(make_setup(tiny_config(each))) for each in (name, "erm"))
    np.testing.assert_allclose(flat(ours.kept_variables), flat(erm.kept_variables), atol=1e-6)
    assert ours.history[0]["other"] == 0


def test_a_callable_select_keeps_its_highest_score(method):
    name = method("""
        scores = iter([-2.0, -1.0, -3.0])
        def select(candidate):
            assert len(candidate.logits(candidate.variables)) == len(candidate.labels)
            return next(scores)
        return (Phase(loss=risk, select=select),)
    """)
    assert fit(make_setup(tiny_config(name)))[0].kept == {"epoch": 2, "step": 12, "score": -1.0}


def test_a_restart_and_a_rate_factor_act_on_the_optimiser(method):
    name = method("""
        hooks = {"restart": lambda step: step.index >= 0, "rate_factor": lambda step: 1 / 1.9}
        return (Phase(loss=risk, **hooks),)
    """)
    # Without memory, Nesterov's step at momentum 0.9 is 1.9 plain ones.
    (ours,) = fit(make_setup(tiny_config(name)))
    (plain,) = fit(make_setup(tiny_config(optim__momentum=0.0)))
    np.testing.assert_allclose(flat(ours.kept_variables), flat(plain.kept_variables), atol=1e-5)


@pytest.mark.parametrize("source", ["config.weight", "built", 'step.numbers["weight"]'])
def test_a_sweep_trains_each_value_wherever_the_method_reads_it(method, source):
    name = method(f"""
        built = config.weight
        loss = lambda step, batch: Loss(risk(step, batch), metrics={{"used": 1.0 * {source}}})
        return (Phase(loss=loss, numbers={{"weight": config.weight}}),)
    """)
    setups = [make_setup(tiny_config(name, method__weight=w, train__epochs=1)) for w in (1, 2, 3)]
    runs = [*fit(*setups[:2]), *fit(setups[2])]
    assert [run.history[0]["used"] for run in runs] == [1, 2, 3]
    steps = {RunState(setup).update() for setup in setups}
    assert len(steps) == (1 if "step" in source else 3)


@pytest.mark.parametrize("name", METHODS)
def test_a_built_in_method_reads_its_numbers_from_the_step(name, monkeypatch):
    """Built-in methods share a step unchecked, so the check that a user's gets is made here."""
    configs = [tiny_config(name), tiny_config(name)]
    for key in {key for phase in make_setup(configs[0]).phases for key in phase.numbers}:
        if type(configs[1].method.get(key)) is float and key != "match_weight":
            configs[1].method[key] = 0.9 * configs[1].method[key] + 1e-6
    monkeypatch.setattr(program, "_UPDATES", {})
    setups = [make_setup(config) for config in configs]
    assert setups[0].signature == setups[1].signature
    monkeypatch.setattr("jaxdgp.registry.is_users", lambda each: "." in each or each == name)
    for phase in range(len(setups[0].phases)):
        steps = set()
        for run in map(RunState, setups):
            if phase:
                run.kept_variables, run.phase = run.state.variables(), phase
                run.start_phase()
            steps.add(run.update())
        assert len(steps) == 1


def test_keys_that_a_method_does_not_heed_are_named(method):
    name = method("return (Phase(loss=risk, optimizer=optax.adam),)")
    assert "optim.weight_decay has no effect" in setting_notes(make_setup(tiny_config(name)))[0]
    assert not setting_notes(make_setup(tiny_config(name, optim__weight_decay=0)))

    def notes_with_flip(name, **keys):
        setup = make_setup(tiny_config(name, **keys))
        with setup.config.data.unlocked():
            setup.config.data.flip = True
        return setting_notes(setup)

    assert "data.flip lets augmentation mirror" in notes_with_flip("erm")[0]
    assert notes_with_flip("hybrid") == notes_with_flip("erm", train__augment="crop") == []


@pytest.mark.parametrize(
    ("name", "keys", "message"),
    [
        ("erm", {"train__average": "swad", "train__keep": "last"}, "train.keep=last has another"),
        ("dp_sgd", {"train__average": "swad"}, "dp_sgd has another rule"),
        ("erm", {"train__average": "EMA2"}, "Unknown train.average"),
        ("vrex", {"method__penalty_start_step": 18}, "would never start"),
    ],
)
def test_keys_that_cannot_work_are_refused(name, keys, message):
    with pytest.raises(InputError, match=message):
        make_setup(tiny_config(name, **keys))


def test_a_penalty_starts_at_its_step_or_its_share():
    keys = {"train__validate_every": 1, "method__penalty_weight": 0.5}
    for start in (9, 0.5):
        (run,) = fit(make_setup(tiny_config("vrex", method__penalty_start_step=start, **keys)))
        has_penalty = [line["loss"] > line["cross_entropy"] for line in run.history]
        assert has_penalty == [False] * 9 + [True] * 9


def test_a_loss_can_look_up_its_rows_objects(tmp_path):
    (path := tmp_path / "by_object.py").write_text(
        "import jax.numpy as jnp, numpy as np, ml_collections\n"
        "from jaxdgp import extend, losses\n"
        "default_config = ml_collections.ConfigDict\n"
        "def build(config, spec):\n"
        "    def init(start):\n"
        "        assert len(set(start.sources.ids)) == len(start.sources.labels)\n"
        "        return extend.Initial(state=start.sources.objects.astype(np.float32))\n"
        "    def loss(step, batch):\n"
        "        value = losses.cross_entropy(step.forward(batch.inputs).logits, batch.labels)\n"
        "        seen = jnp.mean(step.state[batch.rows], where=batch.mask)\n"
        "        return extend.Loss(value, metrics={'object': seen})\n"
        "    return (extend.Phase(loss=loss, init=init),)\n"
    )
    setup = make_setup(tiny_config(str(path), train__batch_size=7, train__epochs=1))
    (run,) = fit(setup)
    assert run.history[0]["object"] == pytest.approx(setup.sources.objects.mean())
