import signal
import time

import psutil
import pytest

import jaxdgp
from jaxdgp import cores
from jaxdgp.cli.main import main
from jaxdgp.workflows.studies.study import Study
from jaxdgp.workflows.studies.worker import Crew
from jaxdgp.workflows.studies.workers import usual_workers
from tests.support import finish, start_python

KEYS = {"methods": "erm", "fleet": 8, "run.data.per_domain": 42, "run.data.sources": "15,30,45"}
KEYS |= {"run.model.hidden": 12, "run.train.epochs": 3, "run.attacks.steps": 0}


def command(folder, *flags, **keys):
    given = [f"--config.{key}={value}" for key, value in (KEYS | keys).items()]
    return ["study", "--config=digits", *given, f"--workdir={folder}", *flags]


def test_workers_give_the_results_of_one_process(tmp_path, monkeypatch):
    assert main(command(tmp_path / "one", "--workers=1")) == 0
    # The study's own process attacks the last fleet, and must find every model trained.
    monkeypatch.setattr(
        "jaxdgp.workflows.fleets.folder._train_group", lambda *_: pytest.fail("Left undone.")
    )
    assert main(command(tmp_path / "two", "--workers=2")) == 0
    one, two = ((tmp_path / name / "results.csv").read_bytes() for name in ("one", "two"))
    assert one == two


@pytest.mark.parametrize(
    ("keys", "expected"),
    [
        ({}, 2),
        ({"fleet": 64}, 3),
        ({"fleet": 0}, 1),
        ({"fleet": 64, "run.model.name": "resnet18", "run.model.hidden": None}, 1),
    ],
)
def test_only_fleets_of_small_models_get_workers_unasked(tmp_path, monkeypatch, keys, expected):
    monkeypatch.delenv("PJRT_NPROC", raising=False)
    monkeypatch.setattr(cores, "count", lambda: 3)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: type("Memory", (), {"available": 2**50}))
    keys = {key: value for key, value in (KEYS | keys).items() if value is not None}
    jobs = Study(jaxdgp.get_study_config("digits", keys), tmp_path).jobs
    assert usual_workers(list(jobs.values())) == expected


def test_a_study_that_needs_no_workers_leaves_no_process_behind(tmp_path, monkeypatch):
    started, start = [], Crew.__init__
    monkeypatch.setattr(Crew, "__init__", lambda crew: start(crew) or started.append(crew))
    assert main(command(tmp_path, "--workers=2", methods="unknown")) == 2
    assert [crew.process.returncode for crew in started] == [-signal.SIGKILL]


def test_importing_starts_no_backend_that_a_fork_would_break():
    code = "import jaxdgp.workflows.studies.run, jax._src.xla_bridge as b; assert not b._backends"
    finish(start_python("-c", code))


@pytest.mark.slow
@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 143), (signal.SIGKILL, -9)])
def test_workers_end_with_their_study(tmp_path, number, status):
    keys = {"fleet": 64, "run.train.epochs": 300}
    process = start_python("-m", "jaxdgp", *command(tmp_path, "--workers=2", **keys))
    while not list(tmp_path.rglob("models/*.npz")):
        assert process.poll() is None
        time.sleep(0.1)
    workers = psutil.Process(process.pid).children(recursive=True)
    assert len(workers) == 3  # The two, and the process that they came from.
    process.send_signal(number)
    finish(process, status)
    _, alive = psutil.wait_procs(workers, 60)
    assert all(each.status() == psutil.STATUS_ZOMBIE for each in alive)
    assert len(list(tmp_path.rglob("models/*.npz"))) < 64
