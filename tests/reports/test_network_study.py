"""A small `bayes_net` study, from the command's entry point to its report."""

import numpy as np
import pytest
from scipy import special

import jaxdgp
from jaxdgp.evaluation.predictions import read_predictions
from jaxdgp.reports.papers.network_entries import sort_entries
from jaxdgp.results.rows import read_results
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files
from jaxdgp.workflows.studies.config import resolve_study
from jaxdgp.workflows.studies.plan import plan, run_config_of
from tests.network_support import write_garden

VARIANTS = (
    {"name": "base", "attacks.neighbours": 1},
    {"name": "true", "method.true_table": True, "methods": ("causal",)},
    {"name": "extra", "method.extra_parents": 1, "methods": ("causal",)},
    {"name": "small", "data.rows": 3000, "methods": ("causal",)},
    {"name": "mild", "data.noise": 0.5, "methods": ("causal",)},
    {"name": "tight", "method.epsilon": 0.1, "methods": ("causal",)},
    {"name": "loose", "method.epsilon": 10.0, "methods": ("causal",)},
)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("networks")
    overrides = {
        "seeds": (0,),
        "variants": VARIANTS,
        "run.data.network": str(write_garden(folder)),
        "run.data.outcome": "Wet",
        "run.data.rows": 4000,
        "run.train.steps": 40,
        "run.attacks.steps": 600,
        "run.attacks.learning_rate": 0.01,
        "per_method.associational.model.hidden": (32,),
        "per_method.associational.optim.learning_rate": 0.03,
    }
    jaxdgp.run_study(jaxdgp.get_study_config("bayes_net", overrides), folder / "study")
    return files.as_path(folder / "study")


def results(folder, method):
    rows = read_results(folder / "runs" / f"{method}-base-seed0" / "results.csv")
    return {f"{row.metric}:{row.slice}".removesuffix(":"): row.value for row in rows}


def test_only_the_associational_model_tells_more_of_a_child_than_the_parents_do(folder):
    causal, associational = results(folder, "causal"), results(folder, "associational")
    baseline = causal["ai/Slip/parents_baseline"]
    assert baseline == associational["ai/Slip/parents_baseline"] > 0.55
    assert causal["ai/Slip/accuracy"] < baseline + 0.02
    assert associational["ai/Slip/accuracy"] > baseline + 0.2


def test_the_loss_gap_is_the_plain_one_and_yeoms_advantage_estimates_it(folder):
    values = results(folder, "associational")
    p = read_predictions(folder / "runs" / "associational-base-seed0" / "predictions.npz")
    losses = 1 - special.softmax(p.logits, 1)[np.arange(len(p.labels)), p.labels]
    gap = losses[(p.domains == "P*") & (p.splits == "test")].mean() - losses[p.member].mean()
    assert values["loss_gap/ood:unmatched"] == pytest.approx(gap, abs=1e-6)
    assert values["loss_gap/ood"] > 0.03
    assert values["mi/ood/bounded_loss/advantage"] == pytest.approx(
        values["loss_gap/ood"], abs=0.03
    )


def test_arms_are_sorted_by_what_they_are(folder):
    entries = sort_entries(StudyResults(folder))
    assert entries.base == ("garden: Wet", 4000, 1.0)
    assert [data.rows for data in entries.by_rows] == [3000, 4000]
    assert [data.noise for data in entries.by_noise] == [0.5, 1.0]
    found = entries.get(entries.base, "Associational", "accuracy/ood").value
    assert found == results(folder, "associational")["accuracy/ood"]
    assert {"True table", "Causal + 1", "Causal, Laplace 0.1"} < {e.label for e in entries.all}


def test_the_report_keeps_estimates_and_guarantees_apart(folder):
    drawn = {path.stem for path in (folder / "figures").iterdir()}
    assert drawn == {"sweeps", "networks", "contrasts", "laplace"}
    tables = {path.stem: path.read_text() for path in (folder / "tables").glob("*.md")}
    assert "none is a guarantee" in tables["sensitivity"]
    assert "Not true parents: Slip" in tables["parents"]
    assert f"{100 * results(folder, 'causal')['ai/Slip/accuracy']:.1f}" in tables["attributes"]
    page = (folder / "report.html").read_text()
    assert "This epsilon is a guarantee" in page
    assert str(folder.parent) not in page


def test_a_saved_causal_model_predicts_from_named_states(folder):
    run = folder / "runs" / "causal-true-seed0"
    rows = {"Sprinkler": ["on", "off", ""], "Slip": ["no", "", "no"], "Rain": ["no", "yes", "no"]}
    found = jaxdgp.load_model(run).predict(rows).probabilities
    np.testing.assert_allclose(found, [[0.3, 0.5, 0.2], [0.1, 0.6, 0.3], [1 / 3] * 3], atol=1e-6)


def test_the_shipped_studies_plan_the_papers_runs():
    config = resolve_study(jaxdgp.get_study_config("colored_mnist", {"seeds": (0,)}))
    runs = {run.name: run_config_of(config, run) for run in plan(config).runs}
    assert {name: (c.data.grayscale, c.model.hidden[0]) for name, c in runs.items()} == {
        "erm-seed0": (False, 256),
        "erm-grayscale-seed0": (True, 83),
        "irm-seed0": (False, 390),
    }
    config = resolve_study(jaxdgp.get_study_config("bayes_net", {"seeds": (0,)}))
    configs = [run_config_of(config, run) for run in plan(config).runs]
    assert {(c.method.name, c.model.name) for c in configs} == {
        ("causal", "count_table"),
        ("associational", "mlp"),
    }
    assert {c.data.network for c in configs} == {"child", "sachs", "alarm", "water"}
