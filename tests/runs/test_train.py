import dataclasses
import json
import shutil

import numpy as np
import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import jaxdgp
from jaxdgp.errors import InputError, RunFailed
from jaxdgp.storage import files, formats
from jaxdgp.storage.locks import lock_for
from jaxdgp.storage.outputs import read_references
from jaxdgp.training.fit import fit
from jaxdgp.training.run_group import RunGroup
from jaxdgp.workflows.runs import run
from jaxdgp.workflows.runs.evaluate import evaluate
from jaxdgp.workflows.runs.identity import differences, training_identity
from tests.support import NORMED_MODEL, tiny_config


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    jaxdgp.train(tiny_config(), folder)
    return folder


@pytest.fixture
def finished(original, tmp_path):
    return shutil.copytree(original, tmp_path / "copy")


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(RunGroup, "dispatch", lambda *_: pytest.fail("It trained again."))


def record(folder):
    return json.loads((folder / "run.json").read_text())


def test_the_results_follow_from_the_stored_predictions(finished):
    results = jaxdgp.train(tiny_config(), finished)
    stored = np.load(finished / "predictions.npz")
    right = stored["logits"].argmax(1) == stored["labels"]
    on_source = np.isin(stored["domain"], ["15", "30", "45"])
    assert (stored["member"] == (on_source & (stored["split"] == "train"))).all()
    assert results["accuracy/train"] == pytest.approx(right[stored["member"]].mean())
    fresh = (stored["domain"] == "90") & (stored["split"] == "test")
    assert results["accuracy/ood/90"] == pytest.approx(right[fresh].mean())
    history = [json.loads(line) for line in (finished / "metrics.jsonl").read_text().splitlines()]
    assert results["accuracy/val"] == pytest.approx(max(line["accuracy/val"] for line in history))
    header = (finished / "results.csv").read_text().splitlines()[0]
    assert header == "run,dataset,target,method,variant,seed,metric,slice,value,ci_low,ci_high"


def test_the_same_seed_gives_the_same_results(original, tmp_path):
    for name, seed in (("a", 0), ("b", 0), ("c", 1)):
        jaxdgp.train(tiny_config(seed=seed, attacks__steps=20), tmp_path / name)
    a, b, c = ((tmp_path / name / "results.csv").read_bytes() for name in "abc")
    assert a == b != c.replace(b"seed1", b"seed0").replace(b",,1,", b",,0,")


def test_a_finished_run_is_not_redone_when_only_paths_and_timing_change(finished, tmp_path):
    model = shutil.copy(NORMED_MODEL, tmp_path)
    before = (finished / "results.csv").stat().st_mtime_ns
    jaxdgp.train(tiny_config(model__name=model, checkpoint__every_seconds=1), finished)
    jaxdgp.train(jaxdgp.get_config(finished / "config.json"), finished)
    assert (finished / "results.csv").stat().st_mtime_ns == before


@pytest.mark.usefixtures("no_training")
def test_changed_attack_keys_redo_only_the_evaluation(finished):
    before = jaxdgp.train(tiny_config(), finished)
    after = jaxdgp.train(tiny_config(attacks__steps=20), finished)
    assert "mi/iid/classifier/accuracy" in set(after) - set(before)
    assert after["accuracy/ood"] == before["accuracy/ood"]


@pytest.mark.usefixtures("no_training")
def test_renamed_classes_redo_only_the_evaluation(finished, monkeypatch):
    data = dataclasses.replace(
        run.load_dataset(tiny_config().data), class_names=tuple("abcdefghij")
    )
    monkeypatch.setattr(run, "load_dataset", lambda _: data)
    jaxdgp.train(tiny_config(), finished)
    assert record(finished)["dataset"]["class_names"] == list("abcdefghij")


def test_another_run_is_refused_with_the_keys_that_differ(finished, tmp_path, monkeypatch):
    before = record(finished)
    with pytest.raises(InputError, match=r"train\.epochs was 3 and is now 4"):
        jaxdgp.train(tiny_config(train__epochs=4), finished)
    with open(edited := shutil.copy(NORMED_MODEL, tmp_path), "a") as file:
        file.write("# Edited.\n")
    with pytest.raises(InputError, match=r"model\.name was 'normed_model"):
        jaxdgp.train(tiny_config(model__name=edited), finished)
    data = run.load_dataset(tiny_config().data)
    monkeypatch.setattr(
        run, "load_dataset", lambda _: dataclasses.replace(data, inputs=~data.inputs)
    )
    with pytest.raises(InputError, match="the data has changed"):
        jaxdgp.train(tiny_config(), finished)
    assert record(finished) == before


def test_a_newer_format_is_refused(finished):
    (finished / "run.json").write_text(
        json.dumps(record(finished) | {"format": formats.FORMAT + 1})
    )
    for attempt in (lambda: jaxdgp.train(tiny_config(), finished), lambda: jaxdgp.report(finished)):
        with pytest.raises(InputError, match="Upgrade jaxdgp"):
            attempt()


def test_a_nan_never_becomes_a_result_and_the_folder_takes_another_try(tmp_path):
    with pytest.raises(RunFailed, match="at step 2"):
        jaxdgp.train(tiny_config(optim__learning_rate=1e30), tmp_path)
    assert record(tmp_path)["status"] == "failed"
    assert not (tmp_path / "results.csv").exists()
    jaxdgp.train(tiny_config(), tmp_path)
    assert record(tmp_path)["status"] == "finished"


def test_a_folder_in_use_is_refused(tmp_path):
    lock = lock_for(files.as_path(tmp_path))
    assert lock.acquire()
    with pytest.raises(InputError, match="Another process"):
        jaxdgp.train(tiny_config(), tmp_path)
    lock.release()


def test_rows_that_were_never_shown_are_not_members(tmp_path):
    jaxdgp.train(tiny_config("random_match", method__matches="with_replacement"), tmp_path)
    assert 0.6 < np.load(tmp_path / "predictions.npz")["member"].sum() / (3 * 42) < 0.9
    assert any("never shown" in note for note in record(tmp_path)["notes"])


def test_reference_models_are_added_without_training_any_twice(finished, monkeypatch):
    jaxdgp.train(tiny_config(attacks__reference_models=2), finished)
    first = read_references(files.as_path(finished), 2)
    seeds, start = [], RunGroup.__init__

    def watched(self, runs, *rest):
        seeds.extend(run_state.setup.seed for run_state in runs)
        start(self, runs, *rest)

    monkeypatch.setattr(RunGroup, "__init__", watched)
    results = jaxdgp.train(
        tiny_config(attacks__reference_models=4, parallel__runs_at_once=2), finished
    )
    references = read_references(files.as_path(finished), 4)
    own = np.load(finished / "predictions.npz")
    assert len(set(seeds) - {0}) == len(seeds) == 2
    np.testing.assert_array_equal(references.logits[:2], first.logits)
    eligible = np.isin(own["domain"], ["15", "30", "45"]) & (own["split"] != "val")
    assert (references.member.sum(0) == 2 * eligible).all()
    assert {"mi/iid/lira/auc", "mi/ood/lira_offline/auc", "mi/iid/rmia/auc"} <= set(results)


def test_tensorboard_reads_the_history(finished):
    events = EventAccumulator(str(finished / "tensorboard")).Reload()
    found = [(event.step, event.value) for event in events.Scalars("train/loss")]
    history = [json.loads(line) for line in (finished / "metrics.jsonl").read_text().splitlines()]
    np.testing.assert_allclose(found, [(line["step"], line["loss"]) for line in history], rtol=1e-6)


def test_attacks_find_memorised_labels_and_nothing_in_an_untrained_model(tmp_path, monkeypatch):
    keys = {
        "model__name": "mlp",
        "data__per_domain": 300,
        "train__keep": "last",
        "attacks__steps": 500,
    }
    untrained = tiny_config(optim__learning_rate=1e-30, train__epochs=1, **keys)
    data = run.load_dataset(untrained.data)
    _, objects = np.unique(data.objects, return_inverse=True)
    labels = np.random.default_rng(0).integers(10, size=objects.max() + 1)[objects]
    monkeypatch.setattr(run, "load_dataset", lambda _: dataclasses.replace(data, labels=labels))
    memoriser = tiny_config(optim__name="adam", optim__learning_rate=1e-3, train__epochs=60, **keys)
    blind, leaky = jaxdgp.train(untrained, tmp_path / "a"), jaxdgp.train(memoriser, tmp_path / "b")
    assert leaky["accuracy/train"] > 0.9 > 0.2 > leaky["accuracy/holdout"]
    for attack in ("classifier", "loss", "entropy", "modified_entropy"):
        assert blind[f"mi/iid/{attack}/accuracy"] == pytest.approx(0.5, abs=0.07)
    for attack, least in {"loss": 0.85, "modified_entropy": 0.85, "entropy": 0.6}.items():
        assert leaky[f"mi/iid/{attack}/accuracy"] > least


def test_a_folder_of_weights_counts_by_its_content(tmp_path):
    save_file = pytest.importorskip("safetensors.numpy").save_file
    config = tiny_config(model__name="resnet18", model__pretrained=tmp_path)
    data, identities = run.load_dataset(config.data), []
    for size in (1, 2):
        save_file({"w": np.zeros(size)}, tmp_path / "model.safetensors")
        identities.append(training_identity(config, data))
    (difference,) = differences(*identities)
    assert difference.startswith("model.pretrained was 'sha256:")


def test_fitting_and_evaluating_need_no_folder(tmp_path, monkeypatch):
    config = tiny_config(attacks__reference_models=2)
    stored = jaxdgp.train(config, tmp_path)
    monkeypatch.setattr(files, "drafted", lambda *_: pytest.fail("It wrote a file."))
    measures = evaluate(fit(config, run.load_dataset(config.data))).measures
    assert {each.metric: each.value for each in measures if not each.slice} == stored
