import os
import re
import signal
import threading

import numpy as np
import pytest
from etils.epath import gpath
from gcsfs.retry import HttpError

import jaxdgp
from jaxdgp.errors import InputError, Interrupted, RunFailed
from jaxdgp.storage import files
from jaxdgp.storage.locks import Lease, lock_for
from jaxdgp.training.run_state import RunState
from jaxdgp.workflows.studies.run import work
from jaxdgp.workflows.studies.study import Study
from tests.support import tiny_config


def test_a_run_stops_and_resumes_in_a_bucket(bucket, tmp_path, monkeypatch):
    config, pause = tiny_config(model__name="mlp", model__hidden=12), RunState.pause
    with monkeypatch.context() as patch:
        stop = lambda *given: (pause(*given), os.kill(os.getpid(), signal.SIGTERM))  # noqa: E731
        patch.setattr(RunState, "pause", stop)
        with pytest.raises(Interrupted):
            jaxdgp.train(config, "gs://lab/run")
    assert "lab/run/checkpoints/step-00-000000012.json" in bucket.objects
    jaxdgp.train(config, "gs://lab/run")
    jaxdgp.train(config, tmp_path)
    assert bucket.objects["lab/run/results.csv"] == (tmp_path / "results.csv").read_bytes()
    assert not [name for name in bucket.objects if "step-" in name or "/." in name]
    images = np.zeros((2, 16, 16, 1), np.uint8)
    np.testing.assert_equal(
        *(jaxdgp.load_model(f).predict(images).logits for f in ("gs://lab/run", tmp_path))
    )


def test_a_study_lives_in_a_bucket(bucket):
    keys = {"data.per_domain": 42, "data.sources": "15,30,45", "model.hidden": 12}
    keys |= {"train.epochs": 3, "train.batch_size": 8, "attacks.steps": 0}
    overrides = {"methods": "erm", "seeds": "0", **{f"run.{key}": v for key, v in keys.items()}}
    summary = jaxdgp.run_study(jaxdgp.get_study_config("digits", overrides), "gs://lab/study")
    assert "accuracy/ood" in {row.metric for row in summary}
    report = bucket.objects.pop("lab/study/report.html")
    assert str(jaxdgp.report("gs://lab/study")) == "gs://lab/study/report.html"
    assert bucket.objects["lab/study/report.html"] == report


def test_a_live_lease_holds_and_a_dead_one_is_taken_over(bucket, monkeypatch):
    folder = files.as_path("gs://lab/run")
    first, second = lock_for(folder), lock_for(folder)
    assert first.acquire()
    with monkeypatch.context() as patch:
        patch.setattr(Lease, "EXPIRY", 600)
        assert not second.acquire()
    first._released.set()
    first._keeper.join()
    assert second.acquire()
    with pytest.raises(RunFailed, match="took over"):
        first.check()
    first.release()
    second.check()
    second.release()
    assert not bucket.objects


def test_other_addresses_are_refused():
    with pytest.raises(InputError, match="gs://BUCKET"):
        files.as_path("ftp://localhost/runs")


def test_a_fault_of_the_client_does_not_end_the_renewals(bucket, monkeypatch):
    lease, write, renewed = lock_for(files.as_path("gs://lab/run")), Lease._write, threading.Event()
    assert lease.acquire()
    faults = [HttpError({"code": 503, "message": "Backend Error"})]

    def failing_once(self):
        if faults:
            raise faults.pop()
        write(self)
        renewed.set()

    monkeypatch.setattr(Lease, "_write", failing_once)
    assert renewed.wait(30)
    lease.release()
    faults.append(HttpError({"code": 503, "message": "Backend Error"}))
    with pytest.raises(RunFailed, match="Backend Error"):
        lock_for(files.as_path("gs://lab/run")).acquire()


@pytest.mark.parametrize(("keys", "together"), [({"seeds": "0,1,2,3"}, 3), ({"fleet": 6}, 2)])
def test_a_group_waits_for_its_leases_all_at_once(bucket, monkeypatch, keys, together):
    """Taken one by one, no lease would get past the barrier."""
    barrier, take = threading.Barrier(together, timeout=30), Lease._take
    waiting = r"seed[123]/|\.[01]\.lock"

    def taken_together(self):
        if re.search(waiting, str(self._path)):
            barrier.wait()
        return take(self)

    monkeypatch.setattr(Lease, "_take", taken_together)
    monkeypatch.setattr(
        "jaxdgp.workflows.runs.jobs._make", lambda group: sizes.append(len(group)) or ()
    )
    monkeypatch.setattr(
        "jaxdgp.workflows.fleets.folder._train_group", lambda _, s, *rest: sizes.append(len(s))
    )
    overrides = {
        "methods": "erm",
        "run.parallel.runs_at_once": 4,
        "run.data.per_domain": 42,
        **keys,
    }
    study, sizes = Study(jaxdgp.get_study_config("digits", overrides), "gs://lab/study"), []
    work(list(study.jobs.values()), "runs")
    assert sizes[0] == 4
    assert not [name for name in bucket.objects if name.endswith(".lock")]


def test_a_bucket_is_never_reached_through_tensorflow(monkeypatch):
    monkeypatch.delenv("EPATH_USE_TF", raising=False)
    files.as_path("gs://lab/run")
    assert not gpath._epath_use_tf()
