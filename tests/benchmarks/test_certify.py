import functools
import json

import jax
import numpy as np
import pytest

from jaxdgp import timing
from jaxdgp.cli.main import main
from jaxdgp.errors import import_extra
from jaxdgp.models.nn import ops
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.certify import agreement, speed, studies
from jaxdgp.workflows.certify.check import Check
from tests.support import METHODS, finish, free_port, start_python


def read(folder):
    return json.loads((folder / "certificate.json").read_text())


def test_a_failed_check_costs_none_of_the_others(monkeypatch, tmp_path, capsys):
    seen = []

    def sees_the_file():
        seen.append(read(tmp_path))
        return {"error": 0.5, "tolerance": 1}

    checks = [
        Check("crashes", lambda: 1 / 0),
        Check("is off", lambda: {"error": 2, "tolerance": 1}),
        Check("diverges", lambda: {"error": np.nan, "tolerance": 1}),
        Check("one device", agreement.devices_against_one),
        Check("lacks an extra", lambda: import_extra("no_such_module", "dp", "It")),
        Check("is right", sees_the_file),
    ]
    monkeypatch.setattr(agreement, "checks", lambda: checks)
    monkeypatch.setattr(speed, "checks", list)
    monkeypatch.setattr(studies, "checks", list)
    assert main(["bench", "--certify", f"--out={tmp_path}"]) == 1
    found, printed = read(tmp_path), capsys.readouterr()
    assert [each["status"] for each in found["checks"]] == [
        *["failed"] * 3,
        *["skipped"] * 2,
        "passed",
    ]
    assert found["complete"]
    assert found["device"].startswith("cpu")
    assert not seen[0]["complete"]
    assert seen[0]["checks"] == found["checks"][:5]
    assert "in miniature" in printed.out
    assert "failed: crashes; is off; diverges." in printed.err


def test_a_step_agrees_with_the_cpus_until_a_convolution_is_wrong(monkeypatch):
    found = agreement.step_against_cpu("erm")
    assert found["error"] < found["tolerance"]
    pool = ops._window_maximum
    # No later test may be given the wrong step.
    monkeypatch.setattr("jaxdgp.training.program._UPDATES", {})
    monkeypatch.setattr(ops, "_window_maximum", lambda *given: 1.05 * pool(*given))
    ops.pooled_convolutions.clear_cache()
    found = agreement.step_against_cpu("erm")
    ops.pooled_convolutions.clear_cache()
    assert found["error"] > found["tolerance"]


def test_resuming_passes_until_a_checkpoint_loses_something(monkeypatch):
    assert agreement.stop_and_resume()["error"] == 0
    restore = RunState._restore

    def forgetful(run, snapshot):
        restore(run, snapshot)
        run.state = run.state._replace(optimiser=jax.tree.map(np.zeros_like, run.state.optimiser))

    monkeypatch.setattr(RunState, "_restore", forgetful)
    found = agreement.stop_and_resume()
    assert found["error"] > found["tolerance"]


@pytest.mark.slow
def test_the_compiled_attacks_agree_with_numpys_until_a_product_loses_digits(monkeypatch):
    found = studies.attacks_against_numpy()
    assert found["error"] < found["tolerance"]
    product = jax.numpy.matmul
    with monkeypatch.context() as patch:
        # XLA would drop a conversion to bfloat16 and back.
        short = functools.partial(jax.lax.reduce_precision, exponent_bits=8, mantissa_bits=7)
        patch.setattr(jax.numpy, "matmul", lambda a, b, **_: product(a, short(b)))
        jax.clear_caches()
        found = studies.attacks_against_numpy()
    jax.clear_caches()
    assert found["error"] > found["tolerance"]


def test_the_papers_study_is_its_examples_over_the_measured_speed(monkeypatch):
    monkeypatch.setattr(speed, "resnet", lambda _: {"examples_per_second": 100})
    monkeypatch.setattr(
        "jaxdgp.workflows.studies.plan.load_dataset", lambda _: pytest.fail("It needs data.")
    )
    found = speed.paper_study()
    assert found["runs"] == 21
    # Each run takes at least 25 epochs of 10,000 images.
    assert found["examples"] > 21 * 25 * 10_000
    assert found["hours"] == pytest.approx(found["examples"] / 100 / 3600)


def test_lenets_are_timed_beside_pytorch(monkeypatch):
    pytest.importorskip("torch")
    monkeypatch.setattr(timing, "_SECONDS_A_REPEAT", 0)
    found = speed.lenets("products")
    assert found["examples_per_step"] == 2 * 80
    assert found["speed_min"] <= found["speed"] <= found["speed_max"]


@pytest.mark.slow
@pytest.mark.parametrize(("devices", "hosts"), [(1, 1), (8, 1), (1, 2)])
def test_the_whole_certificate(tmp_path, devices, hosts):
    command = ["-m", "jaxdgp", "bench", "--certify", f"--out={tmp_path}"]
    joined = [f"--coordinator=127.0.0.1:{free_port()}", f"--num-processes={hosts}"]
    flags = [[*joined, f"--process-id={host}"] * (hosts > 1) for host in range(hosts)]
    for process in [start_python(*command, *own, devices=devices) for own in flags]:
        finish(process)
    checks = read(tmp_path)["checks"]
    assert set(METHODS) <= {each["name"].split()[0] for each in checks}
    skipped = sum(each["status"] == "skipped" for each in checks)
    assert skipped == (7 if hosts > 1 else devices == 1)
