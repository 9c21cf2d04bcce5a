"""The manual stays true: its links lead somewhere, its tables are current, its examples run."""

import json
import re
import runpy
import shlex
from pathlib import Path

import numpy as np
import pytest

from jaxdgp import timing
from jaxdgp.cli.main import main
from jaxdgp.config.attacks import USUAL_REFERENCES
from jaxdgp.config.given import flatten
from jaxdgp.reports.render import figures
from jaxdgp.storage.tables import write_columns
from jaxdgp.workflows.benchmarks.rivals import against_torch, whole_jobs
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from jaxdgp.workflows.certify import agreement, speed, studies
from jaxdgp.workflows.certify.check import Check
from tests.doc_checks import check_command, check_snippet
from tests.models.checkpoints import fake_hub
from tests.support import ROOT, blocks

STUDIES = ROOT / "experiments" / "results" / "README.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")), STUDIES]
# These have tests of their own, which write the files that the pages show.
RUN_ELSEWHERE = ("extending.md", "own-data.md", "own-images.md", "auditing.md", "models.md")
RUN_ELSEWHERE += ("audit-reference.md", "deploy.md", "export.md", "scikit-learn.md")
NEED_DATA = ("README.md", "checks.md", "causal.md", "performance.md", "studies.md")
# CI itself runs `make test`, and tests/test_packaging.py installs a copy and runs the demo's study.
NOT_OURS = ("make demo", "make test", "pip install .", "wait")
SMALLEST = {"data.per_domain": 50, "data.rows": 200, "train.batch_size": 10, "train.epochs": 1}
SMALLEST |= {"train.steps": 2, "attacks.steps": 0, "attacks.reference_models": 2}
# A match penalty rises over the run, so a shrunk run meets a large weight untrained and diverges.
SMALLEST |= {"optim.learning_rate": 1e-4}


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.M)
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for link in re.findall(r"\]\((?!http)([^)\s]+)\)", page.read_text(encoding="utf-8")):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_no_example_is_refused_for_the_folder_of_another():
    examples = {}
    for path in (*PAGES, *ROOT.glob("configs/*.py"), *ROOT.glob("experiments/*.py")):
        text = path.read_text(encoding="utf-8").replace("\\\n", " ")
        found = re.findall(r"jaxdgp (\w+ \S+) .*--workdir=([a-z]+/\w+)", text)
        for example, folder in found + re.findall(r'jaxdgp\.(\w+)\(config, "(.+?)"', text):
            assert examples.setdefault(folder, example) == example, folder
    assert len(examples) > 30


def test_the_tables_are_those_of_the_stored_results():
    rewritten = runpy.run_path(str(ROOT / "docs" / "tables.py"))["rewritten"]
    for page in PAGES:
        assert rewritten(page) == page.read_text(encoding="utf-8"), "run python docs/tables.py"
    shown = "".join(re.findall(r"<!-- table: command.*", "".join(map(Path.read_text, PAGES))))
    for source in (ROOT / "experiments" / "results").glob("*/source.json"):
        assert f" {source.parent.name} " in shown


def smaller(words, capsys):
    """Flags that shrink a command's data and training. As printed, its config must resolve too."""
    if "--certify" in words:
        return []
    if words[0] == "bench":
        only = "--suite" in words and not any(word.startswith("--only") for word in words)
        return ["--repeats=1", *["--only=devices"] * only]
    if words[0] == "audit":
        return ["--config.attacks.steps=0"]
    if words[0] not in ("train", "study"):
        return []
    capsys.readouterr()
    assert main([*words, "--print-config"]) == 0
    config = json.loads(capsys.readouterr().out)
    run, prefix = (config["run"], "run.") if "run" in config else (config, "")
    values = flatten(run)
    if values["train.steps"]:
        del values["train.epochs"]
    plain = not config.get("fleet") and not config.get("search", {}).get("trials")
    if values["attacks.reference_models"] is None and values["model.name"] == "mlp" and plain:
        values["attacks.reference_models"] = USUAL_REFERENCES
    flags = {prefix + k: size for k, size in SMALLEST.items() if (values.get(k) or 0) > size}
    if "run" in config:
        flags |= {"seeds": 0, "variants": "()", "search.trials": min(config["search"]["trials"], 2)}
        flags["fleet"] = min(config["fleet"], 6)
        if not any(word.startswith("--config.methods") for word in words):
            flags["methods"] = config["methods"][-1 if config["sweep"] else 0]
        elif "matchdg" in config["methods"]:
            flags["per_method.matchdg.method.match_epochs"] = 1
    return [f"--config.{key}={value}" for key, value in flags.items()]


def write_audit_inputs():
    rng, rows = np.random.default_rng(0), 400
    ids, logits = np.arange(rows), rng.normal(size=(3, rows, 2))
    columns = {"id": ids, "label": ids % 2, "member": ids // 2 % 2, "sex": ids // 4 % 2}
    columns |= {
        "domain": np.full(rows, "a"),
        "logit_0": logits[0, :, 0],
        "logit_1": logits[0, :, 1],
    }
    write_columns("predictions.csv", columns)
    np.savez("references.npz", logits=logits[1:], member=[ids < 200, ids >= 200], id=ids)


@pytest.fixture
def small_world(tmp_path, monkeypatch):
    """No hub, no long timing, and the files that the reader is assumed to have."""
    monkeypatch.chdir(tmp_path)
    write_audit_inputs()
    # Drawing would take most of the time, and tests/reports covers it.
    monkeypatch.setattr(figures, "_compose", lambda *_: None)
    monkeypatch.setattr(figures, "_save", lambda *_: b"")
    monkeypatch.setattr(timing, "_SECONDS_A_REPEAT", 0)

    def small_setup(model, method="erm", overrides=None, size=None):
        return synthetic_setup("lenet", method, overrides, per_domain=20)

    monkeypatch.setattr(against_torch, "synthetic_setup", small_setup)
    # tests/benchmarks has these at their own size.
    monkeypatch.setattr(agreement, "checks", lambda: [Check("resume", agreement.stop_and_resume)])
    monkeypatch.setattr(speed, "checks", list)
    monkeypatch.setattr(studies, "checks", list)
    monkeypatch.setattr(whole_jobs, "ROWS", 100)
    fake_hub(monkeypatch, tmp_path)


def commands_of(page):
    """The words after ``jaxdgp``."""
    for line in "".join(blocks(page, "bash")).replace("\\\n", " ").splitlines():
        words = shlex.split(line.removesuffix("&"), comments=True)
        if " ".join(words) not in NOT_OURS:
            yield words[words.index("jaxdgp") + 1 :]


def test_the_commands_of_the_results_name_valid_configs(capsys):
    """Running them all, even shrunk, is left to the slow tests."""
    for words in commands_of(STUDIES):
        assert main([*words, "--print-config"]) == 0, words
        assert json.loads(capsys.readouterr().out)["name"]


@pytest.mark.usefixtures("small_world")
@pytest.mark.parametrize(
    "page",
    [
        pytest.param(page, marks=[pytest.mark.slow] * (page == STUDIES))
        for page in PAGES
        if page.name not in RUN_ELSEWHERE and blocks(page, "bash|python")
    ],
    ids=lambda page: page.name,
)
def test_commands_and_snippets_run(page, capsys, request):
    if page.name in NEED_DATA:
        request.getfixturevalue("data_dir")
    for snippet in blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", snippet):
            Path(name[1]).write_text(snippet)
    for words in commands_of(page):
        if re.search("pacs|chest_xray", " ".join(words)):  # These need images, and real weights.
            continue
        words += smaller(words, capsys)
        capsys.readouterr()
        assert main(words) == 0, words
        check_command(words, capsys.readouterr().out)
    for snippet in blocks(page, "python"):
        if name := re.match(r"# (\w+\.py)\n", snippet):  # A file that a command has run.
            assert name[1] in "".join(blocks(page, "bash"))
            continue
        exec(snippet, names := {})
        check_snippet(snippet, names, capsys)
