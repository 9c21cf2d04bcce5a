import json
import signal

import pytest

from jaxdgp.cli.main import main
from tests.runs.processes import checkpoints, history, results, start, start_hosts, wait_for
from tests.support import METHODS, assert_close_histories, finish, free_port, tiny_command


def assert_close_runs(folder, alone):
    assert_close_histories(history(folder), history(alone))
    assert results(folder) == pytest.approx(results(alone), rel=1e-3, abs=2e-3, nan_ok=True)


def assert_two_hosts_match_one(method, tmp_path, **keys):
    if method == "dp_sgd":
        keys["method__secret_noise"] = False
    # The second host is given a folder of its own, which it must never touch.
    commands = [tiny_command(tmp_path / name, method, **keys) for name in ("first", "second")]
    outputs = [finish(process)[0] for process in start_hosts(*commands)]
    assert main(tiny_command(tmp_path / "alone", method, **keys)) == 0
    assert_close_runs(tmp_path / "first", tmp_path / "alone")
    devices = json.loads((tmp_path / "first" / "run.json").read_text())["devices"]
    assert (devices["hosts"], devices["per_run"]) == (2, 4)
    assert ["report.html" in output for output in outputs] == [True, False]
    assert not (tmp_path / "second").exists()


def test_two_hosts_match_one_on_matchdg(tmp_path):
    assert_two_hosts_match_one("matchdg", tmp_path)


def test_two_hosts_match_one_on_irm_with_streamed_data(tmp_path):
    assert_two_hosts_match_one("irm", tmp_path, parallel__data_memory_mb=0.008)


@pytest.mark.slow
@pytest.mark.parametrize("method", [name for name in METHODS if name != "matchdg"])
def test_two_hosts_match_one(method, tmp_path):
    assert_two_hosts_match_one(method, tmp_path)


@pytest.mark.parametrize("victim", [1, pytest.param(0, marks=pytest.mark.slow)])
def test_a_dead_host_ends_the_other_and_both_resume(victim, tmp_path):
    keys = {"train__epochs": 12, "checkpoint__every_steps": 9}
    folder = tmp_path / "killed"
    commands = [tiny_command(tmp_path / name, "irm", **keys) for name in ("killed", "second")]
    hosts = start_hosts(*([*command, "--host-timeout=75"] for command in commands))
    wait_for(lambda: checkpoints(folder), hosts[0])
    hosts[victim].kill()
    finish(hosts[victim], -signal.SIGKILL)
    assert "contact with another host" in finish(hosts[1 - victim], 1)[1].splitlines()[-1]
    messages = [finish(process)[1] for process in start_hosts(*commands)]
    assert "resumes at step" in messages[0]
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
        assert "The hosts differ in data.seed, the data" in finish(process, 2)[1]
    assert not list(tmp_path.iterdir())


def test_a_host_that_never_arrives_ends_the_other(tmp_path):
    flags = [f"--coordinator=127.0.0.1:{free_port()}", "--num-processes=2", "--process-id=0"]
    process = start([*tiny_command(tmp_path), *flags, "--host-timeout=1"])
    assert "Not all hosts arrived within 1 s" in finish(process, 1)[1]
