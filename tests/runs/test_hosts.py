import json
import signal

import pytest

import jaxdgp
from jaxdgp.cli.main import main
from tests.runs.processes import checkpoints, history, results, start, start_hosts, wait_for
from tests.support import (
    METHODS,
    assert_close_histories,
    finish,
    free_port,
    start_python,
    tiny_command,
    tiny_config,
)


def assert_close_runs(folder, alone):
    assert_close_histories(history(folder), history(alone))
    assert results(folder) == pytest.approx(results(alone), rel=1e-3, abs=2e-3, nan_ok=True)


# Each host trains every case in turn, since starting a process costs more than a tiny run.
HOST = """
import sys
import jaxdgp
from jaxdgp.training.runtime import hosts
from tests.runs.test_hosts import case_config, fleet_config

port, index, folder, *cases = sys.argv[1:]
hosts.start(f"127.0.0.1:{port}", 2, int(index), 600)
for case in cases:
    jaxdgp.train(case_config(case), f"{folder}/{case}")
jaxdgp.run_study(fleet_config(), f"{folder}/fleet")
"""


def fleet_config():
    keys = {"data.per_domain": 42, "model.hidden": (12,), "train.epochs": 2, "attacks.steps": 0}
    keys = {f"run.{key}": value for key, value in (keys | {"attacks.weights": True}).items()}
    return jaxdgp.get_study_config("digits", {"methods": "erm", "fleet": 6, "snapshots": 1, **keys})


def case_config(case):
    if case == "streamed":
        return tiny_config("irm", parallel__data_memory_mb=0.008)
    return tiny_config(case, **({"method__secret_noise": False} if case == "dp_sgd" else {}))


@pytest.mark.parametrize(
    "cases",
    [["irm", "matchdg", "streamed"], pytest.param(METHODS, marks=pytest.mark.slow)],
    ids=["some", "all"],
)
def test_two_hosts_of_two_devices_match_one_process(cases, tmp_path):
    port = free_port()
    # The second host is given a folder of its own, which it must never touch.
    hosts = [
        start_python("-c", HOST, port, index, tmp_path / name, *cases, devices=2)
        for index, name in enumerate(("first", "second"))
    ]
    for process in hosts:
        finish(process)
    assert not (tmp_path / "second").exists()
    for case in cases:
        jaxdgp.train(case_config(case), tmp_path / case)
        assert_close_runs(tmp_path / "first" / case, tmp_path / case)
        devices = json.loads((tmp_path / "first" / case / "run.json").read_text())["devices"]
        assert (devices["hosts"], devices["per_run"]) == (2, 4)
    jaxdgp.run_study(fleet_config(), tmp_path / "fleet")
    both, alone = (each / "fleet/runs/erm-fleet" for each in (tmp_path / "first", tmp_path))
    assert_close_runs(both, alone)


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1])
def test_a_dead_host_ends_the_other_and_both_resume(victim, tmp_path):
    keys = {"train__epochs": 12, "checkpoint__every_steps": 9}
    folder = tmp_path / "killed"
    commands = [tiny_command(tmp_path / name, "irm", **keys) for name in ("killed", "second")]
    hosts = start_hosts(*([*command, "--host-timeout=75"] for command in commands))
    wait_for(lambda: checkpoints(folder), hosts[0])
    hosts[victim].kill()
    finish(hosts[victim], -signal.SIGKILL)
    assert "contact with another host" in finish(hosts[1 - victim], 1)[1].splitlines()[-1]
    leader, other = map(finish, start_hosts(*commands))
    assert "resumes at step" in leader[1]
    assert "report.html" in leader[0]
    assert not other[0].count("report.html")
    calm = tiny_command(tmp_path / "calm", "irm", train__epochs=12)
    for process in start_hosts(calm, calm):
        finish(process)
    assert (folder / "results.csv").read_bytes() == (tmp_path / "calm" / "results.csv").read_bytes()


@pytest.mark.slow
def test_a_signal_to_one_host_saves_and_stops_both(tmp_path):
    command = tiny_command(tmp_path, train__epochs=200, checkpoint__every_steps=10)
    hosts = start_hosts(command, command)
    wait_for(lambda: checkpoints(tmp_path), hosts[0])
    hosts[1].terminate()
    for process in hosts:
        assert "Progress is saved" in finish(process, 143)[1]


@pytest.mark.slow
def test_a_study_spreads_its_runs_over_hosts(tmp_path):
    def command(name, *extra):
        keys = ["data.per_domain=42", "model.hidden=12", "train.epochs=2", "attacks.steps=20"]
        flags = [f"--config.run.{key}" for key in (*keys, "attacks.reference_models=2", *extra)]
        return [
            "study",
            "--config=digits",
            "--config.methods=irm",
            *flags,
            f"--workdir={tmp_path / name}",
        ]

    both = [command(name, "parallel.devices_per_run=1") for name in ("first", "second")]
    for process in start_hosts(*both):
        finish(process)
    assert main(command("alone")) == 0
    runs = list((tmp_path / "first" / "runs").iterdir())
    assert len(runs) == 3
    for run in runs:
        assert json.loads((run / "run.json").read_text())["devices"]["runs_at_once"] == 3
        assert_close_histories(history(run), history(tmp_path / "alone" / "runs" / run.name))
    assert not (tmp_path / "second").exists()


def test_hosts_with_different_configs_or_data_are_refused(tmp_path):
    for process in start_hosts(tiny_command(tmp_path), tiny_command(tmp_path, data__seed=1)):
        assert "differ in data.seed, ids and attributes, the data" in finish(process, 2)[1]
    assert not list(tmp_path.iterdir())


def test_a_host_that_never_arrives_ends_the_other(tmp_path):
    flags = [f"--coordinator=127.0.0.1:{free_port()}", "--num-processes=2", "--process-id=0"]
    process = start([*tiny_command(tmp_path), *flags, "--host-timeout=1"])
    assert "Not all hosts arrived within 1 s" in finish(process, 1)[1]
