"""An audit's folder holds one whole audit, whatever stops the next."""

import errno
import itertools
import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.reports.render import figures
from jaxdgp.results.rows import read_results
from jaxdgp.storage import files, swap
from jaxdgp.storage.locks import Lease
from jaxdgp.workflows.audits import audit as audit_module
from jaxdgp.workflows.audits import folder as folder_module
from tests.storage.conftest import bucket  # noqa: F401

STORED = Path(__file__).parents[1] / "fixtures" / "audit_format_1"
MINE = {"notes.txt": b"mine", "tables/mine.csv": b"mine too"}


@pytest.fixture(autouse=True)
def _no_drawing(monkeypatch):
    monkeypatch.setattr(figures, "_compose", lambda *_: None)
    monkeypatch.setattr(figures, "_save", lambda *_: b"")


@pytest.fixture(params=["disk", "bucket"])
def folder(request, tmp_path):
    if request.param == "bucket":
        request.getfixturevalue("bucket")
    folder = files.as_path(tmp_path / "out" if request.param == "disk" else "gs://lab/out")
    for name, data in MINE.items():
        files.write_bytes(folder / name, data)
    return folder


def audit(workdir, seed, domain=None):
    rng = np.random.default_rng(seed)
    given = {"logits": rng.normal(size=80), "labels": np.arange(80) % 2}
    given |= {"member": np.arange(80) < 40, "domain": domain}
    return jaxdgp.audit(**given, attacks={"steps": 0}, workdir=workdir)


def contents(folder):
    names = set(swap._names_in(files.as_path(folder))) - {".lock"}
    return {name: (folder / name).read_bytes() for name in names}


def test_a_second_audit_leaves_nothing_of_the_first_and_all_of_the_users(folder, tmp_path):
    audit(folder, 0, domain=["a"] * 80)
    audit(folder, 1)
    audit(tmp_path / "alone", 1)
    assert contents(folder) == contents(tmp_path / "alone") | MINE


def test_a_users_file_with_the_name_of_an_export_is_kept(folder):
    files.write_bytes(folder / "tables" / "checks.csv", b"my own checks")
    audit(folder, 0)
    assert b"my own checks" in contents(folder).values()


def test_a_second_audit_at_once_is_refused(folder, tmp_path, monkeypatch):
    audit(tmp_path / "alone", 0)
    write_records = folder_module.write_records

    def meanwhile(*given):
        with monkeypatch.context() as patch:
            patch.setattr(folder_module, "write_records", write_records)
            patch.setattr(Lease, "EXPIRY", 600)
            with pytest.raises(jaxdgp.InputError, match="Another process is writing"):
                audit(folder, 1)
        write_records(*given)

    monkeypatch.setattr(folder_module, "write_records", meanwhile)
    audit(folder, 0)
    assert contents(folder) == contents(tmp_path / "alone") | MINE


@pytest.mark.usefixtures("bucket")
def test_an_audit_that_lost_its_lease_writes_nothing(monkeypatch):
    folder, examine = files.as_path("gs://lab/out"), audit_module.examine
    audit(folder, 0)
    before = contents(folder)
    monkeypatch.setattr(Lease, "RENEWAL", 600)

    def stalled(*given, **named):
        (folder / ".lock").write_text("another")
        return examine(*given, **named)

    monkeypatch.setattr(audit_module, "examine", stalled)
    with pytest.raises(jaxdgp.RunFailed, match="took over"):
        audit(folder, 1)
    assert contents(folder) == before


@pytest.mark.parametrize("last", ["records.csv", "report.html"])
def test_a_full_disk_keeps_the_earlier_audit(folder, monkeypatch, capsys, last):
    audit(folder, 0)
    before, write = contents(folder), type(folder).write_bytes

    def full(path, data):
        if last in path.name:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return write(path, data)

    monkeypatch.setattr(type(folder), "write_bytes", full)
    flags = ["--config.attacks.steps=0", f"--workdir={folder}"]
    assert main(["audit", str(STORED / "scores.csv"), *flags]) == 1
    assert capsys.readouterr().err.splitlines()[-1] == (
        f"error: Cannot write to {folder}: No space left on device. What it held is unchanged. "
        "Free some space or mend the folder, then run the same command again."
    )
    assert contents(folder) == before


class Killed(BaseException):
    pass


def test_a_kill_at_any_step_leaves_one_audit_and_never_a_mix(folder, monkeypatch):
    def version(word, export):
        texts = {"results.csv": word, "report.html": word, f"tables/{export}.csv": word}
        texts["audit.json"] = json.dumps({"format": 1, "status": "finished", "name": word})
        return {name: text.encode() for name, text in texts.items()}

    def put(new, old):
        with swap.locked(folder, "audit") as mine:
            mine.replace(old, lambda draft: [files.write_bytes(draft / n, new[n]) for n in new])

    old, new, outcomes = version("old", "a"), version("new", "b"), []
    monkeypatch.setattr(Lease, "SETTLE", 0)
    for steps in itertools.count():
        put(old, [*old, *new])
        left = iter(range(steps))

        def mortal(function, left=left):
            # Once it is killed, a process does nothing more: no clean-up either.
            def step(*given, **named):
                if not str(given[0]).endswith(".lock") and next(left, None) is None:
                    raise Killed
                return function(*given, **named)

            return step

        with monkeypatch.context() as patch:
            for name in ("write_bytes", "unlink"):
                patch.setattr(type(folder), name, mortal(getattr(type(folder), name)))
            for name in ("move", "rmtree"):
                patch.setattr(shutil, name, mortal(getattr(shutil, name)))
            try:
                put(new, old)
                break
            except Killed:
                pass
        shown = {data for name, data in contents(folder).items() if name in old | new}
        assert not {b"old", b"new"} <= shown
        with swap.locked(folder, "audit"):
            found = {k: v for k, v in contents(folder).items() if not k.endswith(".tmp")}
        outcomes.append([old | MINE, new | MINE].index(found))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


def test_a_fault_while_moving_in_says_how_to_finish(folder, tmp_path, monkeypatch):
    audit(tmp_path / "alone", 1)
    audit(folder, 0)

    def broken(*_):
        raise OSError(errno.EIO, os.strerror(errno.EIO))

    with monkeypatch.context() as patch:
        patch.setattr(swap, "_move", broken)
        with pytest.raises(jaxdgp.RunFailed, match=r"stored whole.*`jaxdgp report"):
            audit(folder, 1)
    with swap.locked(folder, "audit"):
        pass
    jaxdgp.report(folder)
    assert contents(folder) == contents(tmp_path / "alone") | MINE


def test_a_released_audit_opens_redraws_and_is_replaced(tmp_path):
    stored = shutil.copytree(STORED, tmp_path / "stored")
    before = contents(stored / "audit")
    page = jaxdgp.report(stored / "audit").read_text()
    assert "The model leaks who was in its training data." in page
    assert "sex=F" in page or "sex: F" in page
    for name in ("audit.json", "results.csv", "records.csv"):
        assert (stored / "audit" / name).read_bytes() == before[name]

    def loss_aucs():
        rows = read_results(stored / "audit" / "results.csv")
        return {(r.metric, r.slice): r.value for r in rows if r.metric.endswith("/loss/auc")}

    released, flags = loss_aucs(), ["--attribute=sex", "--config.attacks.steps=0"]
    flags += [f"--reference={stored / 'references.npz'}", f"--workdir={stored / 'audit'}"]
    assert main(["audit", str(stored / "scores.csv"), *flags]) == 0
    assert loss_aucs() == pytest.approx(released)
