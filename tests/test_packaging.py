"""An installed copy, away from the checkout, holds the configs, experiments and templates."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import ROOT


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_installed_copy_runs_the_demo(source, tmp_path):
    pip = [sys.executable, "-m", "pip"]
    package = f"git+{ROOT.as_uri()}"
    if source == "wheel":
        # From a copy, so that the build leaves nothing in the checkout.
        litter = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "tests")
        for name in ("jaxdgp", "configs", "experiments"):
            shutil.copytree(ROOT / name, tmp_path / "source" / name, ignore=litter)
        for name in ("setup.py", "pyproject.toml", "README.md", "LICENSE"):
            shutil.copy(ROOT / name, tmp_path / "source")
        run(*pip, "wheel", "--no-deps", "--no-build-isolation", "-w", tmp_path, tmp_path / "source")
        (package,) = tmp_path.glob("*.whl")
    site, away = tmp_path / "site", tmp_path / "away"
    run(
        *pip,
        "install",
        "--no-deps",
        "--no-build-isolation",
        "--no-index",
        "--target",
        site,
        package,
    )
    away.mkdir()
    there = {"cwd": away, "env": {**os.environ, "PYTHONPATH": str(site)}}
    where = "from jaxdgp.workflows.benchmarks.rivals import plain_jax; print(plain_jax.__file__)"
    assert run(sys.executable, "-c", where, **there).startswith(str(site / "jaxdgp/experiments"))
    small = ["methods=erm", "fleet=4", "run.train.epochs=1", "run.attacks.steps=0"]
    flags = ["--config=demo", "--workdir=out", *(f"--config.{key}" for key in small)]
    output = run(site / "bin" / "jaxdgp", "study", *flags, **there)
    assert output.splitlines()[-1].endswith("report.html")
    assert list(away.glob("out/figures/*"))
