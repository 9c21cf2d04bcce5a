"""What each kind of command and each snippet of the manual must print and write."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from jaxdgp import registry
from jaxdgp.cli.main import main


def flag(words, name):
    """The last value of a flag, or None."""
    values = [word.partition("=")[2] for word in words if word.startswith(f"--{name}=")]
    return values[-1] if values else None


def check_command(words, printed):
    if "--print-config" in words:
        config = json.loads(printed)
        assert config["method"]["name"] == flag(words, "config").partition(":")[2]
        assert config["train"]["epochs"] == int(flag(words, "config.train.epochs"))
    elif "--dry-run" in words:
        runs, left = re.search(r"(\d+) runs: 0 finished, (\d+) to do. Estimated", printed).groups()
        assert int(runs) == int(left) == len(re.findall(r"^\S+ +to do", printed, re.M))
    elif words[0] == "list":
        assert set(registry.built_in("method")) < set(printed.split())
    elif "--certify" in words:
        stored = json.loads(Path(flag(words, "out"), "certificate.json").read_text())
        assert {each["status"] for each in stored["checks"]} == {"passed"}
        assert printed.count("passed") == len(stored["checks"])
    elif words[0] == "bench":
        assert "step ms" in printed or "seconds" in printed
        assert re.search(r"\d \([\d.,]+-[\d.,]+\)", printed)
        assert not flag(words, "trace") or any(Path(flag(words, "trace")).rglob("*.json.gz"))
    else:
        folder = Path(flag(words, "workdir") or words[1])
        assert str(folder.absolute() / "report.html") in printed
        assert "</html>" in (folder / "report.html").read_text(encoding="utf-8")
        kind = next(k for k in ("study", "run", "audit") if (folder / f"{k}.json").exists())
        {"study": check_study, "run": check_run, "audit": check_audit}[kind](folder, words, printed)


def results(folder):
    table = pd.read_csv(folder / "results.csv", dtype={"slice": str})
    return table[table["slice"].isna()]


def check_run(folder, words=(), printed=""):
    """The accuracy on the training rows follows from the predictions, and is what is printed."""
    stored = np.load(folder / "predictions.npz")
    sources = json.loads((folder / "run.json").read_text())["dataset"]["sources"]
    trained = np.isin(stored["domain"], sources) & (stored["split"] == "train")
    accuracy = np.mean((stored["logits"].argmax(1) == stored["labels"])[trained])
    values = results(folder).set_index("metric")["value"]
    assert values["accuracy/train"] == pytest.approx(accuracy)
    assert "train" not in words or re.search(rf"accuracy/train +{accuracy:.3f}\n", printed)
    return accuracy


def check_fleet(folder):
    """Every model is stored and has results, and a pair's halves share no row."""
    rows = results(folder).query("metric == 'accuracy/train'")
    halves = np.stack([np.load(folder / "models" / f"{at}.npz")["half"] for at in rows["seed"]])
    assert halves.any(1).all()
    assert not (halves[::2] & halves[1::2]).any()
    return {
        (folder.name, seed): value for seed, value in zip(rows["seed"], rows["value"], strict=True)
    }


def check_study(folder, words, printed):
    """Every finished run is in the study's results, and every mean lies among its runs."""
    finished = [path.parent for path in folder.glob("runs/*/results.csv")]
    accuracies = {}
    for run in finished:
        accuracies |= (
            check_fleet(run) if (run / "models").exists() else {(run.name,): check_run(run)}
        )
    assert accuracies or flag(words, "shard")
    rows = results(folder).query("metric == 'accuracy/train'")
    assert len(rows) or not accuracies
    for name, seed, value in zip(rows["run"], rows["seed"], rows["value"], strict=True):
        assert value == pytest.approx(accuracies.get((name,), accuracies.get((name, seed))))
    summary = pd.read_csv(folder / "summary.csv").query("metric == 'accuracy/train'")
    assert set(summary["method"]) == set(rows["method"])
    for method, mean in zip(summary["method"], summary["mean"], strict=True):
        own = rows["value"][rows["method"] == method]
        assert own.min() - 1e-9 <= mean <= own.max() + 1e-9


def check_audit(folder, words, printed):
    """The manual's stand-in file has random scores, so no attack may do well on it."""
    found = results(folder).set_index("metric")["value"]
    assert found["mi/iid/loss/auc"] == pytest.approx(0.5, abs=0.1)
    assert len(pd.read_csv(folder / "records.csv")) == 400


def check_snippet(snippet, names, capsys):
    printed = capsys.readouterr().out.split()
    if "get_config" in names:
        Path("study.py").write_text(snippet)
        assert main(["study", "--config=study.py", "--print-config"]) == 0
        config = json.loads(capsys.readouterr().out)
        assert [variant["name"] for variant in config["variants"]] == ["usual", "narrow", "late"]
    elif "results" in names:
        stored = results(Path("runs/first")).set_index("metric")["value"]
        wanted = stored[["accuracy/ood", "mi/iid/best/tpr@0.01"]].tolist()
        assert list(map(float, printed)) == pytest.approx(wanted)
        assert wanted[0] > 0.5
    elif "row" in names:
        assert printed[::4] == ["erm", "coral"]
        for mean, low, high in np.reshape(printed, (2, 4))[:, 1:].astype(float):
            assert 0.3 < low < mean < high < 1
    elif "leakage" in names:
        # Members' margins are 2 higher, and a margin's deviation is about 1.06.
        assert names["result"][0] == pytest.approx(stats.norm.cdf(2 / 1.06 / 2**0.5), abs=0.03)
    else:
        # The gradients of both losses add up to 0 over a row's classes and domains.
        np.testing.assert_allclose(names["gradient"].sum((1, 2)), 0, atol=1e-6)
        assert np.abs(names["gradient"]).max() > 0
        assert 1 < names["mean_rank"] < 8
