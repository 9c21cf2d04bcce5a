"""`jaxdgp choose` from end to end, by way of docs/deploy.md."""

import contextlib
import io
import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.reports.render import figures
from jaxdgp.results.choice import read_choice
from jaxdgp.results.run import RunResults
from jaxdgp.workflows.choosing.candidates import make_plan
from tests.datasets.support import examples, write_tree
from tests.models.checkpoints import fake_hub
from tests.support import blocks
from tests.training.test_choosing_weights import rare_outcome

DATA, FOLDER = "heart_disease_uci.csv", Path("runs/heart_model")
SMALL = (
    "methods=logistic",
    "seeds=0,1",
    "fleet=6",
    "attacks.steps=0",
)
SMALL = tuple(f"--config.{each}" for each in SMALL)
KEYS = {"data.path": DATA, "data.label": "num", "data.domain": "dataset", "data.negative": "0"}


def guide_command():
    (line,) = (
        each
        for each in blocks("deploy.md", "bash")[0].replace("\\\n", " ").splitlines()
        if each.startswith("jaxdgp")
    )
    return shlex.split(line)[1:]


def write_hospitals(sites=("north", "south"), rows=300):
    """Some of the heart data's columns, in which age and chest pain tell of disease."""
    rng = np.random.default_rng(0)
    age, pain = rng.integers(30, 80, rows), rng.choice(["asymptomatic", "typical angina"], rows)
    table = {
        "age": age,
        "cp": pain,
        "chol": np.where(rng.random(rows) < 0.2, np.nan, rng.normal(240, 40, rows).round()),
        "dataset": np.resize(sites, rows),
        "num": 2 * (age + 15 * (pain == "asymptomatic") + rng.normal(0, 8, rows) > 62),
    }
    pd.DataFrame(table).to_csv(DATA, index=False)


def run(*words):
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        return main(words), printed.getvalue()


@pytest.fixture(scope="module", autouse=True)
def _no_drawing():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(figures, "_compose", lambda *_: None)
        patch.setattr(figures, "_save", lambda *_: b"")
        yield


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_hospitals()


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder = tmp_path_factory.mktemp("choice")
    with contextlib.chdir(folder):
        write_hospitals()
        status, printed = run(*guide_command(), *SMALL)
    assert status == 0
    return folder, printed


@pytest.fixture
def printed(made):
    shutil.copytree(made[0] / FOLDER, FOLDER)
    return made[1]


def test_the_guide_goes_from_a_csv_file_to_a_prediction(printed, capsys):
    assert "The choice is Logistic regression, a plain baseline." in printed
    exec(blocks("deploy.md", "python")[0], names := {})
    ours = jaxdgp.load_model(FOLDER / "final")
    pd.DataFrame([names["patient"]]).to_csv("new.csv", index=False)
    assert main(["predict", str(FOLDER / "final"), "new.csv", "--out=out.csv"]) == 0
    wanted = pd.read_csv("out.csv")[[f"prob_{name}" for name in ours.class_names]]
    np.testing.assert_allclose(names["probabilities"], wanted, atol=1e-4)
    assert names["probabilities"][0, 1] > 0.8


def test_the_table_holds_what_the_studies_measured(printed):
    table = pd.read_csv(FOLDER / "candidates.csv")
    assert list(table) == ["candidate", "metric", "mean", "ci_low", "ci_high", "chosen"]
    assert set(table["candidate"][table["chosen"]]) == {"logistic"}
    own = table[table["chosen"]].set_index("metric")["mean"]
    scores = []
    for path in FOLDER.glob("sites/runs/logistic-*/predictions.npz"):
        stored = np.load(path)
        unseen = ~np.isin(stored["domain"], stored["domain"][stored["member"].astype(bool)])
        scores.append(np.mean((stored["logits"].argmax(1) == stored["labels"])[unseen]))
    assert len(scores) == 4
    assert own["accuracy/ood"] == pytest.approx(np.mean(scores))
    fleets = pd.read_csv(FOLDER / "leakage/summary.csv").set_index(["method", "metric"])
    leak = fleets.loc["logistic", "mi/iid/best/tpr@0.01"]
    assert (own["mi/iid/best/tpr@0.01"], 6) == pytest.approx((leak["mean"], leak["n"]))
    final = json.loads((FOLDER / "final/run.json").read_text())["dataset"]
    assert (final["sources"], final["targets"]) == (["north", "south"], [])
    assert np.load(FOLDER / "final/predictions.npz")["member"].sum() == 300
    assert "mi/iid/best_weights/tpr@0.01" in own
    assert sum(rows for *_, rows in read_choice(FOLDER).reliability) == pytest.approx(300, abs=15)


def test_no_time_goes_to_mean_rank(printed, capsys):
    records = [json.loads(path.read_text()) for path in FOLDER.glob("*/runs/*/run.json")]
    assert {record["evaluation"]["attacks.mean_rank"] for record in records} == {False}
    assert not any("Mean rank" in note for record in records for note in record["notes"])
    capsys.readouterr()
    assert run(*guide_command(), *SMALL)[0] == 0
    said = capsys.readouterr().err
    assert "Step 1" not in said
    assert "leave_one_out" not in said


def test_the_card_is_redrawn_from_the_folder(printed):
    card = (FOLDER / "report.html").read_text(encoding="utf-8")
    for wanted in (
        "worst site",
        "Sensitivity",
        "Calibration",
        "no privacy guarantee",
        "not tested",
    ):
        assert wanted in card
    (FOLDER / "report.html").unlink()
    assert jaxdgp.report(FOLDER).read_text(encoding="utf-8") == card


def test_a_limit_that_none_meets_exports_nothing_and_trains_nothing_again(printed):
    def times():
        return {path: path.stat().st_mtime_ns for path in FOLDER.glob("[sl]*/*/**/*.npz")}

    before, model = times(), (FOLDER / "model.onnx").read_bytes()
    assert run(*guide_command())[1].split("\n\n")[:-1] == printed.split("\n\n")[:-1]
    status, printed = run(*guide_command(), *SMALL, "--max-leak=0.001")
    assert (status, times()) == (3, before)
    assert "No candidate is within the leakage limit of 0.1%" in printed
    assert not (FOLDER / "model.onnx").exists()
    assert not pd.read_csv(FOLDER / "candidates.csv")["chosen"].any()
    assert (FOLDER / "earlier/1/model.onnx").read_bytes() == model


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--max-leak=3", "a share such as 0.03"),
        ("--label=nun", "Did you mean 'num'"),
        ("--config.data.label=age", "repeats an argument"),
        ("--config.data.targets=north", "sets data.targets itself"),
        ("--config.data.sources=north", "has one site"),
        ("--config.fleet=2", "at least 6"),
        ("--config.methods=majority", "no model to deploy"),
        ("--config.methods=coral", "compares source domains"),
        ("--config.method.epsilon=1", "per_method.NAME"),
        ("--config.train.epoch=1", "Did you mean 'train.epochs'"),
    ],
)
def test_bad_input_is_refused_before_anything_is_written(flag, message, capsys):
    assert main([*guide_command(), flag]) == 2
    assert message in capsys.readouterr().err
    assert not FOLDER.exists()


def test_a_model_file_of_the_users_is_never_replaced(capsys):
    FOLDER.mkdir(parents=True)
    (FOLDER / "model.onnx").write_text("mine")
    assert main(guide_command()) == 2
    assert "holds model.onnx, which no choice wrote" in capsys.readouterr().err


def test_candidates_suit_the_data():
    plan = make_plan(KEYS | {"per_method.dp_sgd.method.epsilon": "1"})
    names = ["majority", "lda", "dp_lda:epsilon=8", "dp_lda:epsilon=2", "logistic", "forest"]
    names += ["boosting", "erm", "dp_sgd:epsilon=1"]
    assert [each.name for each in plan.candidates] == names
    method = plan.run_config(plan.candidates[-1], plan.on_every_site).method
    assert (method.epsilon, method.accountant, method.settings) == (1, "pld", "auto")


def test_with_one_site_large_enough_it_says_so_before_anything_is_written(capsys):
    write_hospitals(["north"] * 298 + ["south"] * 2)
    assert main(guide_command()) == 2
    assert "south: It has fewer than 10 records" in capsys.readouterr().err
    assert not FOLDER.exists()


@pytest.mark.slow
@pytest.mark.parametrize("method", ["erm", "dp_lda"])
def test_a_rare_outcome_tiny_sites_and_groups_need_no_flags(method):
    frame = rare_outcome(1500).assign(sex=np.resize(["f", "m", "m", "f", "x"], 1500))
    frame["domain"] = ["tiny"] * 2 + ["well"] * 30 + ["a", "b"] * 734
    frame.loc[frame["domain"] == "well", "label"] = 0
    frame.loc[30:, "sex"] = frame["sex"].replace("x", "m")
    frame.to_csv("rare.csv", index=False)
    flags = [f"--config.methods={method}", "--config.seeds=0", "--config.fleet=6"]
    status, printed = run("choose", "rare.csv", "--attributes=sex", *flags, "--workdir=out")
    choice, final = read_choice(Path("out")), RunResults(Path("out/final"))
    assert (status, choice.family, choice.limit) == (0, "auc", 0.05)
    assert (list(choice.sites), list(choice.unscored)) == (["a", "b"], ["tiny", "well"])
    assert sum(each["train"] for each in final.dataset["counts"].values()) == 1500

    stand_ins = [RunResults(each) for each in Path("out/sites/runs").glob(f"{method}*")]
    session = onnxruntime.InferenceSession("out/model.onnx")
    threshold = json.loads(session.get_modelmeta().custom_metadata_map["threshold"])
    if method == "erm":
        assert final.config["train"]["epochs"] == max(
            run.record["kept"]["epoch"] for run in stand_ins
        )
        theirs = [run.values["decision/threshold"].value for run in stand_ins]
        assert threshold == pytest.approx(np.mean(theirs))
    else:
        assert (choice.taken, final.config["train"]["threshold"]) == ({}, None)
    called = jaxdgp.load_model("out/final").predict(frame).classes == "1"
    assert called[frame["label"] == 1].mean() > 0.5 > called[frame["label"] == 0].mean()

    assert set(choice.groups) == {"sex=f", "sex=m"}
    assert {"sensitivity", "exposure/found"} < set(choice.groups["sex=f"])
    assert "sex=f" in Path("out/report.html").read_text(encoding="utf-8")
    assert run("choose", "rare.csv", "--workdir=out") == (0, printed)


@pytest.mark.slow
def test_photographs_get_frozen_features_and_a_private_model_says_what_epsilon_covers(
    tmp_path, monkeypatch
):
    fake_hub(monkeypatch, tmp_path)
    write_tree(Path("photos"), *examples(each=30, shape=(28, 28, 3)))
    flags = ["--config.methods=dp_sgd", "--config.data.image_size=28", *SMALL[1:]]
    assert main(["choose", "photos", *flags, "--workdir=out"]) == 0
    assert json.loads(Path("out/final/config.json").read_text())["model"]["freeze"] == "backbone"
    assert list(read_choice(Path("out")).inputs) == ["image"]
    assert not any("match/" in path.read_text() for path in Path("out").glob("*/results.csv"))
    assert "does not cover choosing" in Path("out/report.html").read_text(encoding="utf-8")
