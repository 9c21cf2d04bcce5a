"""The manual's method that takes a second pass, against the same step in NumPy."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import pytest
from scipy import special

from jaxdgp.cli.main import main
from jaxdgp.training.run_state import RunState
from tests.support import blocks, fit, make_setup, tiny_config


@pytest.fixture(autouse=True)
def _sam(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (code,) = (b for b in blocks("extending.md", "python") if b.startswith("# sam.py"))
    assert len(code.splitlines()) < 40
    assert re.findall(r"jaxdgp\S*", code) == ["jaxdgp.extend"]
    Path("sam.py").write_text(code)


def test_its_command_learns_and_records_the_sharpness(capsys):
    (command,) = (b for b in blocks("extending.md", "bash") if "sam.py" in b)
    assert main([*shlex.split(command.replace("\\\n", " "))[1:], "--config.attacks.steps=0"]) == 0
    assert float(re.search(r"accuracy/val +(\S+)", capsys.readouterr().out)[1]) > 0.8
    history = map(json.loads, Path("runs/sam/metrics.jsonl").read_text().splitlines())
    assert [line["sharpness"] > 0 for line in history] == [True] * 5


def test_its_step_follows_the_gradient_at_the_worst_weights_nearby():
    keys = {"optim__momentum": 0.0, "optim__weight_decay": 0.0, "optim__learning_rate": 1.0}
    keys |= {"train__epochs": None, "train__steps": 1, "method__radius": 0.5}
    setup = make_setup(tiny_config("sam.py", model__name="linear", **keys))
    start, image = RunState(setup), setup.spec.image
    rows = setup.rows[start.sample_epoch().inputs[0].ravel()]
    x = (setup.dataset.inputs[rows].reshape(len(rows), -1) / 255 - image.mean[0]) / image.std[0]
    x, truth = np.column_stack([x, np.ones(len(x))]), np.eye(10)[setup.dataset.labels[rows]]

    def weights(variables):
        return np.vstack([variables["params"]["head"][name] for name in ("kernel", "bias")])

    def slope(w):
        return x.T @ (special.softmax(x @ w, 1) - truth) / len(x)

    first = weights(start.state.variables())
    wanted = first - slope(first + 0.5 * slope(first) / np.linalg.norm(slope(first)))
    np.testing.assert_allclose(weights(fit(setup)[0].kept_variables), wanted, atol=1e-5)
