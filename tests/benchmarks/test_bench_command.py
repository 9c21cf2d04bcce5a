import json
import sys

import numpy as np
import pytest

from jaxdgp import timing
from jaxdgp.cli.main import main
from jaxdgp.training.bare_step import BareStep
from jaxdgp.training.program import Program
from jaxdgp.workflows.benchmarks import suite, workloads
from jaxdgp.workflows.benchmarks.synthetic import synthetic_setup
from tests.support import METHODS

SMALL = ["--config.data.per_domain=40", "--config.model.hidden=64,32", "--repeats=2"]


@pytest.fixture(autouse=True)
def _short_turns(monkeypatch):
    monkeypatch.setattr(timing, "_SECONDS_A_REPEAT", 0)


def bench(capsys, *flags):
    assert main(["bench", *flags, "--json"]) == 0
    return json.loads(capsys.readouterr().out)


def test_one_config_gives_the_promised_figures_and_a_trace(capsys, tmp_path):
    result = bench(capsys, "--config=digits", *SMALL, f"--trace={tmp_path}")
    assert result["step_ms_min"] <= result["step_ms"] <= result["step_ms_max"]
    assert result["examples_per_second"] == pytest.approx(80 / result["step_ms"] * 1e3)
    # Three products a layer, of which the first layer needs two.
    products = 2 * 80 * (2 * 256 * 64 + 3 * 64 * 32 + 3 * 32 * 10)
    assert result["flops_per_step"] == products
    assert result["peak_memory_bytes"] > result["program_memory_bytes"] > 2 * 4 * 256 * 64
    assert result["compile_seconds"] > 0
    assert result["device_count"] >= 1
    assert result["device"]
    assert list(tmp_path.rglob("perfetto_trace.json.gz"))


def test_the_table_sets_pytorch_beside_us(capsys):
    pytest.importorskip("torch")
    assert main(["bench", "--config=digits", *SMALL, "--against=torch"]) == 0
    printed = capsys.readouterr().out
    for text in ("digits:erm train", "against eager", "against tuned", "PyTorch ms", "Peak memory"):
        assert text in printed


def test_it_times_the_program_that_training_runs(monkeypatch):
    traces, run = [], Program._run
    monkeypatch.setattr(Program, "_run", lambda *args: traces.append(1) or run(*args))
    setup = synthetic_setup("mlp", "erm", {"model.hidden": (3,), "train.epochs": 2}, per_domain=40)
    step = BareStep(setup)
    step.compile()
    assert step() == 3
    assert step.group.state.index[0] == 3
    assert workloads.train_loop(setup) == 6
    assert len(traces) == 1


def test_every_phase_is_timed(capsys):
    result = bench(capsys, "--config=digits:matchdg", *SMALL)
    assert [row["phase"] for row in (*result["earlier_phases"], result)] == ["match", "train"]


def test_the_suite_runs_the_sections_asked_for(capsys):
    result = bench(capsys, "--suite", "--only=devices", "--repeats=1")
    assert list(result["sections"]) == ["devices"]
    assert result["sections"]["devices"][0]["speed"] == 1


def test_rematching_finds_objects_more_often_than_chance():
    table = workloads.rematch(workloads.noisy_views(300, 6))
    assert np.mean(table[:, 1:] % 300 == table[:, :1]) > 2 / 30


@pytest.mark.slow
def test_the_whole_suite(capsys):
    pytest.importorskip("torch")
    sections = bench(capsys, "--suite", "--against=torch", "--repeats=1")["sections"]
    assert set(suite.SECTIONS) < set(sections)
    assert {row["case"] for row in sections["methods"]} == {f"lenet {name}" for name in METHODS}
    assert all(sections.values())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ([], "either --config=NAME or --suite"),
        (["--suite", "--config=digits"], "either --config=NAME or --suite"),
        (["--certify"], "--out is missing"),
        (["--certify", "--out=x", "--full"], "takes only --out"),
        (["--certify", "--out=x", "--repeats=2"], "takes only --out"),
        (["--suite", "--out=x"], "go with --certify"),
        (["--suite", "--config.seed=1"], "go with --config"),
        (["--config=digits", "--full"], "go with --suite"),
        (["--suite", "--repeats=0"], "--repeats must be at least 1"),
        (["--suite", "--only=method"], "Did you mean 'methods'"),
        (["--suite", "--only=torch_steps"], "needs --against=torch"),
        (["--config=digits", f"--trace={__file__}/trace"], "Choose another --trace"),
        (["--config=digits:mmd", "--against=torch"], "erm, irm, csd"),
        (["--config=digits", "--config.optim.name=adam", "--against=torch"], "optim.name=sgd"),
    ],
)
def test_refusals(capsys, flags, message):
    assert main(["bench", *flags]) == 2
    assert message in capsys.readouterr().err


def test_a_missing_pytorch_names_the_extra(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    assert main(["bench", "--suite", "--against=torch"]) == 2
    assert 'pip install ".[bench]"' in capsys.readouterr().err
