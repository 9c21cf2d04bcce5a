"""The examples of the manual run as they are printed."""

import pytest

from tests.support import blocks


@pytest.fixture
def example(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(page, word):
        (code,) = [each for each in blocks(page, "python") if word in each]
        names = {}
        exec(code, names)
        return code, names["result"]

    return run


def test_a_scikit_learn_model_is_audited_in_under_ten_lines(example):
    code, result = example("auditing.md", "RandomForestClassifier")
    assert len(code.splitlines()) < 10
    assert result.alarm
    assert result.metrics["mi/all/loss/auc"] > 0.7
    assert "Shift cannot be ruled out" in result.report.read_text()


def test_a_pytorch_model_is_audited(example):
    _, result = example("auditing.md", "import jaxdgp, torch")
    assert result.metrics["mi/iid/loss/auc"] > 0.55
    assert result.report is None


def test_the_array_functions(example):
    _, (auc, found) = example("attacks.md", "@jax.jit")
    assert auc > 0.85
    assert found > 0.1
