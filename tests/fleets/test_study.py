"""``fleet=N`` in a study, from the command to the report."""

import csv
import json
import shutil

import numpy as np
import pytest

import jaxdgp
from jaxdgp.errors import InputError, Interrupted, RunFailed
from jaxdgp.reports.render import figures
from jaxdgp.results.rows import read_results
from jaxdgp.storage.locks import lock_for
from jaxdgp.storage.tables import write_columns
from jaxdgp.workflows.fleets import folder as fleet_folder
from jaxdgp.workflows.fleets import training
from tests.support import METHODS, tiny_overrides


@pytest.fixture(scope="module", autouse=True)
def _a_table_and_no_drawing(tmp_path_factory):
    rng, folder = np.random.default_rng(0), tmp_path_factory.mktemp("data")
    columns = {f"x{index}": rng.normal(size=600) for index in range(4)}
    columns["label"] = (columns["x0"] + rng.normal(size=600) > 0).astype(int)
    columns |= {
        "domain": np.resize(list("abc"), 600),
        "id": np.char.add("p-", np.arange(600).astype(str)),
    }
    write_columns(folder / "sites.csv", columns)
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(folder)
        patch.setattr(figures, "_save", lambda *_: b"")
        yield


def study(size, methods=("erm", "forest"), **keys):
    shared = {"data.path": "sites.csv", "data.targets": "c", "data.canaries": 8}
    shared |= {"train.epochs": 3, "attacks.steps": 0}
    keys = {f"run.{key}": value for key, value in shared.items()} | keys
    keys = {key.replace("__", "."): value for key, value in keys.items()}
    return jaxdgp.get_study_config("custom", {"methods": methods, "fleet": size} | keys)


def on_digits(methods, extra):
    shared = {f"run.{key}": value for key, value in tiny_overrides().items()}
    own = {
        f"per_method.{method}.{key}": value
        for method in methods
        for key, value in tiny_overrides(method).items()
        if shared.get(f"run.{key}") != value
    }
    keys = {"methods": methods, "fleet": 4, "run.attacks.extra": (extra,)}
    return jaxdgp.get_study_config("digits", keys | shared | own)


def table(path):
    with open(path, encoding="utf-8-sig") as file:
        return list(csv.DictReader(file))


def stamps(folder):
    return {p.relative_to(folder): p.stat().st_mtime_ns for p in folder.glob("runs/*/models/*.npz")}


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fleet")
    return folder, jaxdgp.run_study(study(6), folder)


@pytest.fixture
def copy(made, tmp_path):
    return shutil.copytree(made[0], tmp_path / "copy")


def test_methods_share_complementary_halves_and_models_are_rows(made):
    folder, summary = made
    halves = [
        np.stack([np.load(folder / f"runs/{name}-fleet/models/{k}.npz")["half"] for k in range(6)])
        for name in ("erm", "forest")
    ]
    np.testing.assert_array_equal(*halves)
    assert not (halves[0][::2] & halves[0][1::2]).any()
    assert len({each.tobytes() for each in halves[0][::2] | halves[0][1::2]}) == 1
    assert len({each.tobytes() for each in halves[0]}) == 6
    assert {row.seed for row in read_results(folder / "results.csv")} == set(range(6))
    assert {row.n for row in summary if row.metric.startswith(("accuracy", "mi/iid"))} == {6}
    assert not list(folder.glob("runs/*/report.html")) + list(folder.glob("runs/**/checkpoints"))


def test_numpy_alone_gives_a_stored_models_accuracy(made):
    folder = made[0] / "runs/forest-fleet"
    rows, model = np.load(folder / "rows.npz"), np.load(folder / "models/3.npz")
    right = (model["logits"].argmax(1) == rows["labels"])[rows["domain"] == "c"]
    found = {(r.metric, r.seed): r.value for r in read_results(folder / "results.csv")}
    assert right.mean() == pytest.approx(found["accuracy/ood", 3])
    assert rows["id"][:2].tolist() == ["p-0", "p-1"]


def test_a_forest_is_shown_to_leak_more_and_the_report_says_who_is_exposed(made):
    folder, _ = made
    rows = {(r["metric"], r["method"]): r for r in table(folder / "comparisons.csv")}
    assert rows["mi/iid/loss/auc", "forest"]["verdict"] == "higher"
    assert rows["mi/iid/loss/auc", "erm"]["verdict"] == "lower"
    assert {("mi/ood/rmia/tpr@0.01", "erm"), ("mi/canary/lira/auc", "erm")} <= set(rows)
    page = (folder / "report.html").read_text()
    for words in ("Who is exposed", "Canaries", "ROC curves on logarithmic", "half of the sources"):
        assert words in page
    assert "Leakage is not measured" not in page
    risks = table(folder / "runs/forest-fleet/record_risks.personal.csv")
    assert len(risks) == 400 - 80 - 8
    assert risks[0]["id"] not in page
    with pytest.raises(InputError, match="study's folder"):
        jaxdgp.report(folder / "runs/erm-fleet")


def test_it_grows_without_retraining_to_what_one_command_gives(copy, tmp_path):
    before = stamps(copy)
    (copy / "runs/erm-fleet/models/1.npz").write_bytes(b"cut short")
    jaxdgp.run_study(study(8, ("erm",)), copy)
    after = stamps(copy)
    assert len(after) == 16
    assert [str(path) for path in before if before[path] != after[path]] == [
        "runs/erm-fleet/models/1.npz"
    ]
    whole, whole_config = tmp_path / "whole", study(8)
    first = jaxdgp.run_study(whole_config, whole, shard=(0, 2))
    assert (first, len(stamps(whole))) == ([], 8)
    jaxdgp.run_study(whole_config, whole, shard=(1, 2))
    assert sorted(read_results(whole / "results.csv")) == sorted(read_results(copy / "results.csv"))


def test_a_stop_keeps_models_and_never_mixes_fleets_of_two_sizes(copy, monkeypatch):
    def stop(job, *rest, train=fleet_folder._train):
        if job.name == "forest-fleet":
            raise Interrupted(15)
        train(job, *rest)

    monkeypatch.setattr(fleet_folder, "_train", stop)
    with pytest.raises(Interrupted):
        jaxdgp.run_study(study(8), copy)
    jaxdgp.report(copy)
    assert {row.method for row in read_results(copy / "results.csv")} == {"erm"}
    assert len(stamps(copy)) == 14


def test_a_model_that_another_worker_holds_is_left_to_it(copy):
    lock = lock_for(copy / "runs/erm-fleet/models", ".7.lock")
    assert lock.acquire()
    summary = jaxdgp.run_study(study(8), copy)
    lock.release()
    assert {row.method for row in summary} == {"forest"}
    assert len(stamps(copy)) == 15


def test_a_model_that_diverges_fails_its_fleet_alone(tmp_path):
    with pytest.raises(RunFailed, match=r"erm-fleet: Model . of the fleet failed"):
        jaxdgp.run_study(
            study(4, ("erm", "majority"), per_method__erm__optim__learning_rate=1e30), tmp_path
        )
    assert {row.method for row in read_results(tmp_path / "results.csv")} == {"majority"}


def test_a_note_on_some_models_says_how_many(tmp_path, monkeypatch):
    notes = iter([["All.", "One."], ["All."], ["All."], ["All."]])
    monkeypatch.setattr(training, "exposure_notes", lambda run: next(notes))
    jaxdgp.run_study(study(4, ("majority",)), tmp_path)
    record = json.loads((tmp_path / "runs/majority-fleet/run.json").read_text())
    assert {"All.", "In 1 of 4 models: One."} < set(record["notes"])
    assert "In 1 of 4 models: One." in (tmp_path / "report.html").read_text()


@pytest.mark.parametrize(
    ("size", "keys", "message"),
    [
        (5, {}, "even number of at least 4"),
        (2, {}, "even number of at least 4"),
        (6, {"search__trials": 2}, "cannot be searched"),
        (6, {"run__attacks__reference_models": 4}, "each other's references"),
        (6, {"run__train__epochs": 4}, "train.epochs was 3 and is now 4"),
        (0, {}, "holds fleets of 6"),
    ],
)
def test_what_cannot_work_is_refused_and_changes_nothing(made, size, keys, message):
    before = (made[0] / "study.json").read_text()
    with pytest.raises(InputError, match=message):
        jaxdgp.run_study(study(size, **keys), made[0])
    assert (made[0] / "study.json").read_text() == before


@pytest.mark.parametrize(
    "methods", [("matchdg", "dp_sgd"), pytest.param(tuple(METHODS), marks=pytest.mark.slow)]
)
def test_it_works_for_every_method_and_a_users_attack(methods, tmp_path):
    path = tmp_path / "gap.py"
    path.write_text(
        'NEEDS = ("outputs", "references")\ndefault_config = dict\n'
        "def score(config, evidence):\n"
        "    assert len(evidence.reference_margins) == 2\n"
        "    return evidence.margins - evidence.reference_margins.mean(0)\n"
    )
    summary = jaxdgp.run_study(on_digits(methods, str(path)), tmp_path / "s")
    for metric in ("mi/iid/lira/auc", "mi/iid/gap/auc", "match/mean_rank"):
        assert {row.method for row in summary if row.metric == metric and row.n == 4} == set(
            methods
        )
    assert {row.method for row in summary if row.metric == "privacy/epsilon"} == {"dp_sgd"}
