"""Whole studies, small enough to train in a moment."""

import csv
import os
import signal
import subprocess
import sys
import time

import jax
import numpy as np
import pytest

import jaxdgp
from jaxdgp import InputError, Interrupted, RunFailed, get_study_config, run_study
from jaxdgp.cli.main import main
from jaxdgp.reports.render import figures
from jaxdgp.results.rows import read_results
from jaxdgp.storage import files
from jaxdgp.storage.locks import lock_for
from jaxdgp.workflows.studies.study import Study
from tests import support
from tests.models.checkpoints import write_dinov2

TINY = {
    "methods": "erm",
    "seeds": "0",
    "run.data.per_domain": "60",
    "run.data.sources": "30,45",
    "run.model.hidden": "16",
    "run.train.epochs": "2",
    "run.attacks.steps": "0",
    "run.attacks.reference_models": "0",
}
STOPS_ITSELF = """
import dataclasses, os, signal
from jaxdgp.methods import erm

default_config = erm.default_config

def build(config, spec):
    def refresh(pairing):
        if pairing.epoch == 1 and os.environ.pop("STOP_ONCE", None):
            signal.raise_signal(signal.SIGTERM)

    return (dataclasses.replace(erm.build(config, spec)[0], refresh=refresh),)
"""


def tiny(**overrides):
    return TINY | {key.replace("__", "."): value for key, value in overrides.items()}


def study(folder, shard=(0, 1), **overrides):
    return run_study(get_study_config("digits", tiny(**overrides)), folder, shard=shard)


def command(folder, *flags, **overrides):
    settings = [f"--config.{key}={value}" for key, value in tiny(**overrides).items()]
    return ["study", "--config=digits", *settings, f"--workdir={folder}", *flags]


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


def statuses(folder):
    return {row["run"]: row["status"] for row in table(folder / "runs.csv")}


def stamps(folder, pattern="runs/*/checkpoints/*"):
    found = {path: path.stat().st_mtime_ns for path in folder.glob(pattern)}
    assert found
    return found


def touch(study):
    files.write_text(study.folder / "report.html", "")
    return study.folder / "report.html"


@pytest.fixture
def undrawn(monkeypatch):
    """Leaves the figures out: they would take most of the time."""
    monkeypatch.setattr("jaxdgp.reports.study.report.write_study_report", touch)


@pytest.mark.usefixtures("undrawn")
def test_a_failed_run_is_listed_while_the_rest_go_on(tmp_path, capsys):
    assert main(command(tmp_path, "--sweep=optim.learning_rate=1e30,0.01")) == 1
    out, err = capsys.readouterr()
    failed = "erm-optim.learning_rate=1e+30-seed0"
    assert out.splitlines()[-1] == str(tmp_path / "report.html")
    assert "ERM" in out
    assert f"1 run failed. The report has the others.\n  {failed}: The " in err
    assert list(statuses(tmp_path).values()) == ["failed", "finished"]
    variants = {row["variant"] for row in table(tmp_path / "summary.csv")}
    assert variants == {"optim.learning_rate=0.01"}

    summary = (tmp_path / "summary.csv").read_text()
    for name in ("report.html", "summary.csv"):
        (tmp_path / name).unlink()
    code = (
        "import sys; from jaxdgp.cli.main import main\n"
        "assert main(['report', sys.argv[1]]) == 0 and 'jax' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, str(tmp_path)], check=True)
    assert (tmp_path / "summary.csv").read_text() == summary
    assert "optim.learning_rate=1e+30" in (tmp_path / "report.html").read_text()


def test_cut_results_are_left_out_by_report_and_redone_by_study(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(figures, "to_files", lambda figure: {})
    assert main(command(tmp_path, seeds="0,1,2")) == 0
    whole, cut = (tmp_path / "summary.csv").read_text(), tmp_path / "runs/erm-seed1/results.csv"
    cut.write_text("".join(cut.read_text().splitlines(keepends=True)[:8]))
    # Rows about persons may be deleted before a folder is passed on.
    (tmp_path / "runs/erm-seed0/predictions.npz").unlink()
    capsys.readouterr()

    assert main(["report", str(tmp_path)]) == 0
    assert "1 of 3 runs (damaged): erm-seed1" in capsys.readouterr().err
    assert {row["n"] for row in table(tmp_path / "summary.csv")} == {"2"}
    assert table(tmp_path / "tables/summary.csv")[0]["Seeds"] == "2"
    assert "2 seeds \N{MIDDLE DOT} 2 of 3 runs" in (tmp_path / "report.html").read_text()
    assert main(["report", str(cut.parent)]) == 2
    assert "results.csv changed" in capsys.readouterr().err

    monkeypatch.setattr("jaxdgp.reports.study.report.write_study_report", touch)
    assert main(command(tmp_path, seeds="0,1,2")) == 0
    assert "erm-seed1" in capsys.readouterr().err
    assert (tmp_path / "summary.csv").read_text() == whole


@pytest.mark.usefixtures("undrawn")
class TestUndrawn:
    def test_python_raises_after_writing_the_results(self, tmp_path):
        with pytest.raises(RunFailed, match="1 run failed"):
            study(tmp_path, sweep="optim.learning_rate=1e30,0.01")
        assert read_results(tmp_path / "results.csv")

    def test_a_study_gains_runs_and_redoes_none(self, tmp_path):
        study(tmp_path)
        before = stamps(tmp_path, "runs/**/*")
        assert {row.n for row in study(tmp_path, seeds="1")} == {2}
        study(tmp_path, methods="irm")
        study(tmp_path, methods="irm")
        assert list(statuses(tmp_path)) == ["erm-seed0", "erm-seed1", "irm-seed0"]
        assert before.items() <= stamps(tmp_path, "runs/**/*").items()

    @pytest.mark.parametrize("seeds", ["0", "1"])
    def test_runs_of_other_settings_never_join(self, tmp_path, seeds):
        study(tmp_path)
        before = stamps(tmp_path, "**/*")
        with pytest.raises(InputError, match=r"train\.epochs was 2 and is now 3"):
            study(tmp_path, seeds=seeds, run__train__epochs=3)
        assert stamps(tmp_path, "**/*") == before

    def test_the_stored_config_runs_again(self, tmp_path):
        study(tmp_path / "a", sweep="optim.momentum=0.5", per_method__erm__train__epochs=1)
        run_study(get_study_config(tmp_path / "a/config.json"), tmp_path / "b")
        for name in ("config.json", "results.csv", "summary.csv", "runs.csv"):
            assert (tmp_path / "a" / name).read_text() == (tmp_path / "b" / name).read_text()

    def test_every_run_is_checked_before_any_trains(self, tmp_path):
        with pytest.raises(InputError, match="penalty_weight must be at least 0"):
            study(tmp_path / "out", methods="erm,irm", sweep="method.penalty_weight=1,-1")
        assert not (tmp_path / "out").exists()

    def test_a_runs_folder_is_refused(self, tmp_path):
        study(tmp_path)
        with pytest.raises(InputError, match="results of one run"):
            study(tmp_path / "runs/erm-seed0")

    def test_a_search_attacks_only_its_choice_and_compiles_nothing_for_more_trials(self, tmp_path):
        def attacked():
            rows = read_results(tmp_path / "results.csv")
            return {row.run for row in rows if row.metric.startswith("mi/")}

        summary = study(tmp_path, methods="irm", search__trials=3)
        (choice,) = table(tmp_path / "selected.csv")
        assert attacked() == {choice["run"]}
        assert "mi/iid/loss/accuracy" in {row.metric for row in summary}

        before, compiled = stamps(tmp_path), []

        def listen(event, *_, **__):
            compiled.extend([event] * event.endswith("backend_compile_duration"))

        jax.monitoring.register_event_duration_secs_listener(listen)
        try:
            study(tmp_path, methods="irm", search__trials=6, search__attack_all=True)
            assert not compiled
            jax.jit(lambda x: x + 1)(1)
            assert compiled
        finally:
            jax.monitoring.unregister_event_duration_listener(listen)
        assert len(attacked()) == 6
        assert before.items() < stamps(tmp_path).items()

    def test_a_plain_study_becomes_trial_zero_of_a_search(self, tmp_path):
        study(tmp_path)
        before = stamps(tmp_path, "runs/**/*")
        study(tmp_path, search__trials=2, selection="leave_one_source_out")
        assert before.items() < stamps(tmp_path, "runs/**/*").items()
        assert list(statuses(tmp_path).values()) == ["finished"] * 6
        assert {row.variant for row in read_results(tmp_path / "results.csv")} == {
            "trial=0",
            "trial=1",
        }
        assert table(tmp_path / "selected.csv")[0]["trials"] == "2"

    def test_leaving_each_domain_out(self, tmp_path):
        summary = study(tmp_path, leave_one_out=True, run__data__targets="60")
        accuracy = {row.target: row.mean for row in summary if row.metric == "accuracy/ood"}
        assert list(accuracy) == ["30", "45", "60", "mean"]
        assert accuracy.pop("mean") == pytest.approx(sum(accuracy.values()) / 3)

    def test_shards_make_the_study_that_one_worker_makes(self, tmp_path):
        study(tmp_path / "one", search__trials=3)
        study(tmp_path / "two", (1, 2), search__trials=3)
        assert list(statuses(tmp_path / "two").values()) == ["missing", "finished", "missing"]
        study(tmp_path / "two", (2, 2), search__trials=3)
        for name in ("results.csv", "summary.csv", "selected.csv", "runs.csv"):
            assert (tmp_path / "one" / name).read_text() == (tmp_path / "two" / name).read_text()

    def test_a_run_that_another_worker_holds_is_left_to_it(self, tmp_path):
        lock = lock_for(files.make_workdir(tmp_path / "runs/erm-seed0"))
        assert lock.acquire()
        study(tmp_path, seeds="0,1")
        lock.release()
        assert statuses(tmp_path) == {"erm-seed0": "missing", "erm-seed1": "finished"}

    def test_attacks_that_a_dead_worker_began_on_anothers_run_are_completed(self, tmp_path):
        study(tmp_path, search__trials=2)
        expected = (tmp_path / "summary.csv").read_text()
        name = table(tmp_path / "selected.csv")[0]["run"]
        path = files.as_path(tmp_path / "runs" / name / "run.json")
        files.write_json(path, files.read_json(path) | {"status": "running", "attacked": False})
        study(tmp_path, (int(name == "erm-seed0"), 2), search__trials=2)
        assert (tmp_path / "summary.csv").read_text() == expected

    def test_a_signal_stops_the_whole_study_and_it_goes_on(self, tmp_path, monkeypatch):
        (tmp_path / "stops.py").write_text(STOPS_ITSELF)
        monkeypatch.setenv("STOP_ONCE", "1")
        methods = (str(tmp_path / "stops.py"), "erm")
        with pytest.raises(Interrupted):
            study(tmp_path / "out", methods=methods, run__train__epochs=4)
        jaxdgp.report(tmp_path / "out")
        assert statuses(tmp_path / "out") == {"stops-seed0": "interrupted", "erm-seed0": "missing"}
        summary = study(tmp_path / "out", methods=methods, run__train__epochs=4)
        stops, erm = ([row.mean for row in summary if row.method == m] for m in ("stops", "erm"))
        assert stops == erm

    def test_a_dry_run_lists_and_writes_nothing(self, tmp_path, capsys):
        study(tmp_path)
        before = stamps(tmp_path, "**/*")
        assert main(command(tmp_path, "--dry-run", search__trials=2)) == 0
        first, second, total = capsys.readouterr().out.splitlines()
        assert first.split() == ["erm-seed0", "finished"]
        assert second.split()[:3] == ["erm-trial=1-seed0", "to", "do"]
        assert "optim.learning_rate=" in second
        assert total.startswith("2 runs: 1 finished, 1 to do. Estimated time: 0")
        assert stamps(tmp_path, "**/*") == before


def test_a_study_takes_the_plain_baselines(tmp_path, capsys, monkeypatch):
    monkeypatch.setattr(figures, "to_files", lambda figure: {"pdf": b""})
    rng = np.random.default_rng(0)
    lines = (f"{x:.3f},{int(x > 0)},{'abc'[i % 3]}" for i, x in enumerate(rng.normal(size=300)))
    (tmp_path / "t.csv").write_text("\n".join(["x,label,domain", *lines]))
    settings = {
        "methods": "majority,forest",
        "seeds": 0,
        "search.trials": 2,
        "run.attacks.steps": 0,
    }
    settings |= {"run.data.path": tmp_path / "t.csv", "run.data.targets": "c"}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    flags = ["study", "--config=custom", *flags, f"--workdir={tmp_path / 'out'}"]
    assert main([*flags, "--dry-run"]) == 0
    assert "3 runs: 0 finished, 3 to do. Estimated time: 0" in capsys.readouterr().out
    assert main(flags) == 0
    scores = {row["Method"]: float(row["c"]) for row in table(tmp_path / "out/tables/paper.csv")}
    assert scores["Majority"] < 65 < 95 < scores["Random forest"]
    assert not (tmp_path / "out/figures/training.pdf").exists()
    page = (tmp_path / "out/report.html").read_text()
    assert "MLP" not in page.partition("Findings")[0]
    assert "No plain baseline" not in page

    config = get_study_config("custom", settings | {"methods": "erm", "search.trials": 0})
    advice = Study(config, tmp_path / "alone").record.advice
    assert "--config.methods=boosting,dp_lda,forest,lda,logistic,majority`" in advice
    assert not Study(config, tmp_path / "out").record.advice


def test_a_dry_run_on_a_frozen_backbone_keeps_the_baselines_and_computes_no_features(
    tmp_path, capsys, monkeypatch
):
    monkeypatch.setattr(files, "cache_folder", lambda: tmp_path / "cache")
    model = {"name": "vit", "pretrained": write_dinov2(tmp_path / "weights"), "freeze": "backbone"}
    settings = {f"run.model.{key}": value for key, value in model.items()}
    settings |= {"methods": "erm,logistic", "default_methods": "erm,logistic", "seeds": 0}
    settings |= {"run.data.per_domain": 60, "run.data.image_size": 14, "run.attacks.steps": 0}
    flags = [f"--config.{key}={value}" for key, value in settings.items()]
    assert main(["study", "--config=digits", *flags, "--dry-run"]) == 0
    last = capsys.readouterr().out.splitlines()[-1]
    assert last.startswith("2 runs: 0 finished")
    assert "frozen features that are not cached yet: up to 0" in last
    assert not (tmp_path / "cache/features").exists()


def test_a_warning_that_holds_for_several_methods_is_given_once(sandbox, tmp_path, caplog):
    keys = {"methods": ("erm", "logistic", "forest", "majority"), "seeds": (0, 1)}
    shared = support.table_keys(train__average="ema")
    Study(
        get_study_config("custom", keys | {f"run.{k}": v for k, v in shared.items()}),
        tmp_path / "study",
    )
    (line,) = (each for each in caplog.messages if "takes no steps" in each)
    assert line.startswith("logistic takes")
    assert line.endswith(" The same goes for forest, majority.")


@pytest.mark.parametrize("shard", ["3/2", "0/0", "1", "a/b", "-1/2"])
def test_a_bad_shard_is_refused(tmp_path, capsys, shard):
    assert main(command(tmp_path, f"--shard={shard}")) == 2
    assert "I/N" in capsys.readouterr().err


@pytest.mark.parametrize(("name", "message"), [("", "no study.json"), ("none", "no folder")])
def test_report_refuses_other_folders(tmp_path, capsys, name, message):
    assert main(["report", str(tmp_path / name)]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize("sharded", [True, False], ids=["sharded", "unsharded"])
def test_three_workers_one_of_them_killed_give_the_study_of_one(tmp_path, sharded):
    settings = {"methods": "erm,matchdg", "seeds": "0,1", "search__trials": 2}
    settings |= {"run__train__epochs": 30, "run__checkpoint__every_steps": 10}

    def worker(folder, *flags):
        arguments = command(tmp_path / folder, *flags, **settings)
        return subprocess.Popen([sys.executable, "-m", "jaxdgp", *arguments])

    flags = [[f"--shard={index}/3"] * sharded for index in range(3)]
    workers = [worker("three", *flags[0])]
    try:
        # Stopped in the middle of its first run, it holds that run's lock until it is killed.
        first = tmp_path / "three/runs/erm-seed0"
        while not list(first.glob("checkpoints/*.json")):
            assert workers[0].poll() is None
            time.sleep(0.005)
        os.kill(workers[0].pid, signal.SIGSTOP)
        assert not (first / "results.csv").exists()
        workers += [worker("three", *each) for each in flags[1:]]
        while len(list(tmp_path.glob("three/runs/*/run.json"))) < 3:
            assert all(each.poll() is None for each in workers)
            time.sleep(0.05)
        workers[0].kill()
        workers += [worker("three", *flags[0]), worker("one")]
        assert [each.wait() for each in workers] == [-signal.SIGKILL, 0, 0, 0, 0]
    finally:
        for each in workers:
            each.kill()
    for name in ("results.csv", "summary.csv", "selected.csv", "runs.csv", "study.json"):
        assert (tmp_path / "three" / name).read_text() == (tmp_path / "one" / name).read_text()
    assert set(statuses(tmp_path / "three").values()) == {"finished"}


@pytest.mark.slow
def test_two_hosts_select_and_report_as_one_does(tmp_path):
    settings = {"seeds": "0,1", "search__trials": 2}
    cluster = [f"--coordinator=127.0.0.1:{support.free_port()}", "--num-processes=2"]
    hosts = [
        support.start_python(
            "-m", "jaxdgp", *command(tmp_path / str(i), *cluster, f"--process-id={i}", **settings)
        )
        for i in range(2)
    ]
    outputs = [support.finish(host)[0] for host in hosts]
    assert outputs[0].splitlines()[-1] == str(tmp_path / "0/report.html")
    assert "report.html" not in outputs[1]
    assert not (tmp_path / "1").exists()
    alone = {row.metric: row.mean for row in study(tmp_path / "alone", **settings)}
    together = {row["metric"]: float(row["mean"]) for row in table(tmp_path / "0/summary.csv")}
    assert together == pytest.approx(alone, abs=0.02)
