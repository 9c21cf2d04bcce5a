"""A user's own attack: the example of docs/extending.md, and the mistakes that one can make."""

import csv
import json
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import special
from sklearn.metrics import roc_auc_score

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.errors import InputError
from jaxdgp.reports.render import figures
from jaxdgp.storage.tables import write_columns
from tests.support import blocks, tiny_command

(EXAMPLE,) = [block for block in blocks("extending.md", "python") if "def score(" in block]
HEAD = "import numpy as np\ndef default_config(): return {'k': 1}\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("by_class.py").write_text(EXAMPLE)
    monkeypatch.setattr(figures, "_compose", lambda *_: None)
    monkeypatch.setattr(figures, "_save", lambda *_: b"")


def table(path):
    with Path(path).open() as file:
        return list(csv.DictReader(file))


def outputs(rows=3000):
    """Classes differ so much in ease that the loss hides a leak."""
    rng = np.random.default_rng(0)
    labels, member = rng.integers(2, size=rows), rng.random(rows) < 0.5
    margin = np.where(labels, 12, 1) + rng.normal(size=rows) + member
    return {"logits": margin * (2 * labels - 1), "labels": labels, "member": member}


def test_the_example_is_short_and_needs_only_extend():
    assert len(EXAMPLE.splitlines()) < 40
    assert [line.split()[1] for line in EXAMPLE.splitlines() if "jaxdgp" in line] == [
        "jaxdgp.extend"
    ]


def test_the_example_gets_everything_in_an_audit():
    given = outputs()
    columns = {"label": given["labels"], "member": given["member"].astype(int)}
    write_columns(
        "predictions.csv", columns | {"logit_0": np.zeros(3000), "logit_1": given["logits"]}
    )
    (command,) = blocks("extending.md", "sh")
    words = shlex.split(command.replace("\\\n", " "))[1:]
    assert main([*words, "--config.attacks.steps=0"]) == 0

    folder = Path(words[-1].removeprefix("--workdir="))
    found = {(r["metric"], r["slice"]): r for r in table(folder / "results.csv")}
    ours = found["mi/iid/by_class/auc", ""]
    assert float(ours["ci_low"]) < special.ndtr(0.5**0.5) < float(ours["ci_high"])
    assert float(ours["ci_low"]) > float(found["mi/iid/loss/auc", ""]["ci_high"])
    assert found["mi/iid/best/auc", ""]["value"] == ours["value"]
    assert {("mi/iid/by_class/accuracy", ""), ("mi/iid/by_class/auc", "class=1")} < set(found)

    records = table(folder / "records.csv")
    scores = [float(record["by_class"]) for record in records]
    member = [record["member"] == "1" for record in records]
    assert roc_auc_score(member, scores) == pytest.approx(float(ours["value"]), abs=0.03)
    record = json.loads((folder / "audit.json").read_text())
    assert record["settings"]["attacks"]["options"] == {"by_class": {"least_rows": 50}}
    assert "by_class" in {check["attack"] for check in record["verdict"]["checks"]}
    page = (folder / "report.html").read_text()
    assert "known non-members of its class" in page
    assert (folder / "tables" / "slices_iid_by_class.csv").exists()


def test_a_run_evaluates_again_when_the_file_changes():
    def train():
        assert main(tiny_command("run", train__epochs=1, attacks__extra="mine.py")) == 0
        return {row["metric"]: float(row["value"]) for row in table("run/results.csv")}

    Path("mine.py").write_text(HEAD + "def score(c, e): return e.margins")
    found = train()
    assert found["mi/ood/mine/auc"] == found["mi/ood/loss/auc"]
    assert not any("/best/" in metric or "/label_only/" in metric for metric in found)
    assert "mine" in Path("run/report.html").read_text()
    Path("mine.py").write_text(HEAD + "def score(c, e): return -e.margins")
    assert train()["mi/ood/mine/auc"] == pytest.approx(1 - found["mi/ood/loss/auc"])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("def score(c, e): return e.logits", "one a row"),
        ("NEEDS = ('references',)\ndef score(c, e): ...", "attacks.reference_models"),
        ("NEEDS = ('covariates',)\ndef score(c, e): ...", "only an audit"),
    ],
)
def test_a_mistake_stops_a_run_before_training(body, message, capsys):
    Path("mine.py").write_text(HEAD + body)
    assert main(tiny_command("run", attacks__extra="mine.py")) == 2
    assert message in capsys.readouterr().err
    assert not list(Path().glob("run/checkpoints/*"))


@pytest.mark.parametrize(
    ("name", "body", "message"),
    [
        ("mine", "", r"must define score\(\)"),
        ("loss", "def score(c, e): ...", "Rename the file"),
        ("mine", "NEEDS = 'outputs'\ndef score(c, e): ...", "must be a tuple"),
        ("mine", "NEEDS = ('output',)\ndef score(c, e): ...", "Did you mean 'outputs'"),
        ("mine", "ACCESS = 'weight'\ndef score(c, e): ...", "Did you mean 'weights'"),
        ("mine", "ACCESS = ('views',)\ndef score(c, e): ...", "Unknown ACCESS"),
        ("mine", "ACCESS = 'weights'\ndef score(c, e): ...", "Add 'panel' to its NEEDS"),
        ("mine", "def default_config(): return 3\ndef score(c, e): ...", "dict of options"),
        ("mine", "def score(c, e): return 1 / 0", "'mine' failed. ZeroDivisionError"),
        ("mine", "def score(c, e): return e.correct", "must name 'top_class'"),
        ("mine", "def score(c, e): return e.member", "has no 'member'"),
        ("mine", "def score(c, e): e.margins[:] = 0", "read-only"),
        ("mine", "def score(c, e): return e.margins * np.nan", "NaN or infinity for 200"),
        ("mine", "def score(c, e): return e.margins\ndef decide(c, s, cut): return s", "0 to 1"),
    ],
)
def test_a_bad_attack_gets_one_message(name, body, message):
    Path(f"{name}.py").write_text(HEAD + body)
    with pytest.raises(InputError, match=message):
        jaxdgp.audit(**outputs(200), attacks={"steps": 0, "extra": f"{name}.py"})


def test_an_attack_without_its_evidence_is_said_not_to_have_run():
    Path("mine.py").write_text(HEAD + "NEEDS = ('references',)\ndef score(c, e): ...")
    result = jaxdgp.audit(**outputs(200), attacks={"steps": 0, "extra": "mine.py"})
    assert "The attack 'mine' did not run: it needs references." in result.notes


def test_an_attack_that_remembers_its_fitting_half_gains_nothing():
    body = "NEEDS = ('outputs', 'fitting_half')\ndef score(c, e): return e.known_members"
    Path("mine.py").write_text(HEAD + body)
    result = jaxdgp.audit(**outputs(400), attacks={"steps": 0, "extra": "mine.py"})
    assert result.metrics["mi/all/mine/auc"] == 0.5
    assert not result.records["mine"].any()


def test_it_can_ask_for_each_rows_patient(tmp_path):
    (path := tmp_path / "pooled.py").write_text(
        "import numpy as np\n"
        "NEEDS, default_config = ('outputs', 'records'), dict\n"
        "def score(config, evidence):\n"
        "    assert evidence.objects is None\n"
        "    return np.bincount(evidence.groups, evidence.margins)[evidence.groups]\n"
    )
    rng, patients = np.random.default_rng(0), np.arange(1600) // 8
    member, labels = patients % 2 == 0, patients // 2 % 2
    logits = np.eye(2)[labels] * rng.normal(2 + 0.5 * member)[:, None]
    attacks = {"steps": 0, "extra": str(path)}
    found = jaxdgp.audit(
        logits=logits, labels=labels, member=member, group=patients, attacks=attacks
    )
    assert found.metrics["mi/all/pooled/auc"] > found.metrics["mi/all/loss/auc"] + 0.1
