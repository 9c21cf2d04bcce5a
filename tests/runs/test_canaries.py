"""Real models with canaries. The slow test prints its figures: add ``-m slow -s``."""

import secrets

import numpy as np
import pytest

import jaxdgp
from jaxdgp.config.run import resolve
from jaxdgp.workflows.audits.from_file import audit_file
from jaxdgp.workflows.runs.evaluate import evaluate
from tests.support import fit, make_setup, tiny_config

BOUND = "privacy/epsilon_one_run"
OVERFIT = {
    "data.canaries": 500,
    "data.sources": "0",
    "data.targets": "15",
    "train.keep": "last",
    "train.batch_size": 100,
    "train.epochs": 300,
    "optim.name": "adam",
    "optim.learning_rate": 0.003,
    "optim.weight_decay": 0.0,
    "model.hidden": (128,),
    "attacks.steps": 0,
}


def test_a_run_with_references_reports_them_and_its_audit_agrees(tmp_path):
    config = tiny_config(data__canaries=40, attacks__reference_models=4, model__name="mlp")
    config.train.update({"epochs": 60, "keep": "last", "validate_every": 500})
    config.optim.update({"name": "adam", "learning_rate": 0.002})
    results = jaxdgp.train(config, tmp_path / "run")
    assert min(results[f"mi/canary/{attack}/auc"] for attack in ("loss", "lira", "rmia")) > 0.95
    assert results[BOUND] > 1
    stored = np.load(tmp_path / "run" / "predictions.npz")
    assert set(stored["split"][stored["member"]]) == {"train", "canary_train"}
    page = (tmp_path / "run" / "report.html").read_text()
    assert f"The best attack finds {results['mi/iid/best/tpr@0.01']:.1%}" in page
    assert "ROC curves on logarithmic axes" in page
    assert "The canaries show that epsilon is at least 1." in page

    audit = audit_file(tmp_path / "run", tmp_path / "audit")
    shared = [name for name in results if "canary" in name or name == BOUND]
    assert [audit.metrics[name] for name in shared] == pytest.approx([results[n] for n in shared])
    assert "false positives, the best attack finds" in audit.summary
    assert "The canaries show that" in audit.report.read_text()

    config.attacks.reference_models = 0
    jaxdgp.train(config, tmp_path / "run")
    page = (tmp_path / "run" / "report.html").read_text()
    assert "--config.attacks.reference_models" in page
    assert "ROC curves" not in page


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "keys", "low", "high"),
    [
        ("erm", {}, 2, np.inf),
        ("dp_sgd", {"method.epsilon": 1.0}, 0, 1),
        ("dp_sgd", {"method.noise_multiplier": 0.0}, 1, np.inf),
    ],
)
def test_the_bound_tells_private_training_from_the_rest(method, keys, low, high, monkeypatch):
    monkeypatch.setattr(secrets, "randbits", lambda bits: 1234)
    (run,) = fit(make_setup(resolve(jaxdgp.get_config(f"digits:{method}", OVERFIT | keys))))
    found = {each.metric: each.value for each in evaluate(run).measures}
    shown = (BOUND, "mi/canary/loss/auc", "mi/iid/loss/auc", "accuracy/holdout")
    print(f"\n{method} {keys}: ", {name: round(found[name], 3) for name in shown})
    assert low <= found[BOUND] < high
