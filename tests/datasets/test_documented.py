"""Runs what docs/extending.md, own-data.md and own-images.md show, and the X-ray study."""

import json
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.data.load import load_dataset
from jaxdgp.evaluation.predictions import read_predictions
from jaxdgp.results.rows import read_results, read_summary
from tests.datasets.support import (
    examples,
    section,
    write_dicom,
    write_table,
    write_tree,
    write_xrays,
)
from tests.models.checkpoints import fake_hub
from tests.support import blocks


@pytest.fixture(autouse=True)
def _elsewhere(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(block, *extra):
    """Runs a block's commands. The learnt attacks, which are slow to compile, are left out."""
    quick = {"train": ["--config.attacks.steps=0"], "study": ["--config.run.attacks.steps=0"]}
    for line in block.replace("\\\n", " ").splitlines():
        _, *words = shlex.split(line)
        assert main([*words, *quick.get(words[0], []), *extra]) == 0


def run_example(file):
    (code,) = (b for b in blocks("extending.md", "python") if b.startswith(f"# {file}"))
    Path(file).write_text(code)
    run(*(b for b in blocks("extending.md", "bash") if file in b))


def accuracy(folder, metric="accuracy/ood"):
    return {
        r.method: r.value for r in read_results(Path(folder, "results.csv")) if r.metric == metric
    }


def test_own_method():
    Path("confidence.py").write_text(*blocks("compare.md", "python"))
    run(
        "jaxdgp study --config=digits --config.methods=erm,confidence.py --config.seeds=0",
        "--config.per_method.confidence.method.penalty_weight=1",
        "--config.run.train.epochs=5",
        "--workdir=runs/own",
    )
    assert accuracy("runs/own", "accuracy/val")["confidence"] > 0.8
    folders = sorted(Path("runs/own/runs").iterdir())
    penalised, plain = (
        np.abs(read_predictions(f / "predictions.npz").logits).mean() for f in folders
    )
    assert penalised < plain / 2


def test_own_model_predicts_from_its_stored_code_only_when_trusted():
    run_example("wide.py")
    assert accuracy("runs/wide", "accuracy/val")["erm"] > 0.7
    Path("wide.py").unlink()
    with pytest.raises(jaxdgp.InputError, match="--trust-code"):
        jaxdgp.load_model("runs/wide")
    logits = (
        jaxdgp.load_model("runs/wide", trust_code=True)
        .predict(load_dataset(section("digits")).inputs[:50])
        .logits
    )
    np.testing.assert_allclose(
        logits, read_predictions("runs/wide/predictions.npz").logits[:50], atol=1e-5
    )


def test_own_dataset():
    run_example("moons.py")
    assert accuracy("runs/moons", "accuracy/val")["erm"] > 0.85
    Path("moons.py").unlink()
    assert jaxdgp.load_model("runs/moons").predict([[0, 1], [1, -0.3]]).classes.tolist() == [
        "upper",
        "lower",
    ]


def test_the_heart_walk_through(data_dir, capsys):
    shutil.copy(data_dir / "heart" / "heart_disease_uci.csv", ".")
    study, train = blocks("own-data.md", "bash")
    run(study, "--config.methods=erm", "--config.seeds=0", "--config.run.train.epochs=2")
    said = capsys.readouterr().err
    assert all(
        line in said
        for line in blocks("own-data.md", "text")[0].replace("  ...\n", "").splitlines()
    )
    targets = {row.target for row in read_summary(Path("runs/heart/summary.csv"))}
    assert targets == {"Cleveland", "Hungary", "Switzerland", "VA Long Beach", "mean"}
    run(train)
    exec(blocks("own-data.md", "python")[0], names := {})
    assert names["result"].ids.tolist() == ["1", "2", "3"]


SITES = ("north", "south", "west")


def test_own_photographs_on_frozen_features(tmp_path, monkeypatch):
    fake_hub(monkeypatch, tmp_path)
    write_tree(Path("photos"), *examples(each=10, shape=(20, 24, 3), domains=SITES))
    study, train, predict = blocks("own-images.md", "bash")[0].replace("\\\n", " ").splitlines()
    run(study, "--config.methods=logistic", "--config.seeds=0", "--config.run.data.targets=west")
    assert accuracy("runs/photos", "accuracy/val")["logistic"] > 0.7
    run(train, "--config.train.epochs=2")
    run(predict)
    assert len(Path("west.csv").read_text().splitlines()) == 21


def test_own_slides_and_scans():
    images, labels, sites = examples(each=10, domains=SITES)
    for row, (image, label, site) in enumerate(zip(images, labels, sites, strict=True)):
        write_dicom(Path(f"ct/{site}/{label}/{row}.dcm"), image.astype(np.int16) - 100, 12)
        Path(f"slides/patches/patient_{row // 2}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"slides/patches/patient_{row // 2}/x_{row}_y_7.png")
    rows = np.arange(60)
    columns = {"patient": rows // 2, "x_coord": rows, "y_coord": [7] * 60, "center": rows // 20}
    write_table("slides/metadata.csv", **columns, tumor=labels)
    for block in blocks("own-images.md", "bash")[1:]:
        run(block, "--config.model.name=linear")
    assert accuracy("runs/slides")["erm"] == accuracy("runs/ct")["erm"] == 1


def xray_study(tmp_path, *flags):
    root = write_xrays(tmp_path / "xrays", patients=24)
    keys = [f"data.path={root}", "data.image_size=32", "model.pretrained=None", "train.epochs=1"]
    run(
        "jaxdgp study --config=chest_xray --config.seeds=0 --workdir=study",
        *(f"--config.run.{key}" for key in keys),
        *flags,
    )
    metrics = {row.metric for row in read_results(Path("study/results.csv"))}
    assert {"accuracy/ood", "auc/ood", "match/mean_rank", "mi/iid/loss/accuracy"} <= metrics
    report = Path("study/report.html").read_text(encoding="utf-8")
    assert "Chest X-ray" in report
    assert "patient0" not in report
    return [json.loads(file.read_text()) for file in Path("study/runs").glob("*/config.json")]


def test_chest_xray_trains_and_reports(tmp_path):
    assert len(xray_study(tmp_path, "--config.methods=erm", "--config.run.model.name=lenet")) == 1


@pytest.mark.slow
def test_chest_xray_trains_and_reports_with_densenet(tmp_path):
    configs = xray_study(tmp_path, "--config.methods=erm")
    assert [config["model"]["name"] for config in configs] == ["densenet121"]


def test_the_spurious_shift_costs_erm_accuracy_on_the_stand_ins_target(data_dir):
    scores = {}
    for shift in (True, False):
        overrides = {"data.shift": shift, "train.epochs": 5, "attacks.steps": 0}
        scores[shift] = jaxdgp.train(jaxdgp.get_config("pneumonia_sites", overrides), f"{shift}")
    assert scores[True]["accuracy/holdout"] > 0.95
    assert scores[True]["accuracy/ood"] < 0.6 < 0.8 < scores[False]["accuracy/ood"]
