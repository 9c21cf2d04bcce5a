"""Tiny runs, and real processes, for tests of several packages."""

import os
import re
import socket
import subprocess
import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.spatial.distance import cdist
from scipy.stats import rankdata

import jaxdgp
from jaxdgp import registry
from jaxdgp.config.run import resolve
from tests.conftest import quick_compilation

ROOT = Path(__file__).parents[1]
# Batch norm makes a model's outputs depend on the whole batch, so it shows sharding mistakes.
NORMED_MODEL = str(Path(__file__).with_name("normed_model.py"))
# Those that train a small model by steps, on any images. The others have tests of their own.
_OTHERS = ("causal", "associational", "majority", "logistic", "forest", "boosting", "miro")
_OTHERS += ("lda", "dp_lda")
METHODS = [name for name in registry.built_in("method") if name not in _OTHERS]


def tiny_overrides(method="erm", **extra):
    """Three sources of 42 digits: 6 steps an epoch, the last of them partly filled by repeats."""
    overrides = {
        "data.sources": "15,30,45",
        "data.per_domain": 42,
        "model.name": NORMED_MODEL,
        "train.epochs": 3,
        "train.batch_size": 8,
        "attacks.steps": 0,
        "attacks.reference_models": 0,
    }
    if method in ("matchdg", "hybrid"):
        overrides |= {
            "method.match_epochs": 3,
            "method.match_batch_size": 12,
            "method.rematch_every": 2,
        }
    if method == "irm":
        overrides["method.penalty_start_epoch"] = 1
    if method == "dp_sgd":
        overrides |= {"model.name": "mlp", "model.hidden": (12,), "method.settings": "given"}
    return overrides | {key.replace("__", "."): value for key, value in extra.items()}


def tiny_config(method="erm", **extra):
    """Keys are given with ``__`` for a dot."""
    return resolve(jaxdgp.get_config(f"digits:{method}", tiny_overrides(method, **extra)))


def tiny_command(workdir, method="erm", **extra):
    flags = [f"--config.{key}={value}" for key, value in tiny_overrides(method, **extra).items()]
    return ["train", f"--config=digits:{method}", *flags, f"--workdir={workdir}"]


def sites(rows=300, seed=0):
    """Patients of the sites a, b and c, whose label follows their dose."""
    rng = np.random.default_rng(seed)
    dose = rng.normal(5, 1.5, rows).round(3)
    return pd.DataFrame(
        {
            "domain": np.resize(list("abc"), rows),
            "label": (dose + rng.normal(0, 1, rows) > 5).astype(int),
            "dose": dose,
            "weight": rng.normal(80, 12, rows).round(2),
            "ward": rng.choice(["east", "west"], rows),
        }
    )


def table_keys(frame=None, **extra):
    """The keys of a quick run on ``frame``, which is saved as ``sites.csv``."""
    (sites() if frame is None else frame).to_csv("sites.csv", index=False)
    keys = {"data.path": "sites.csv", "data.targets": "c", "train.epochs": 2}
    keys |= {"attacks.steps": 0, "attacks.reference_models": 0}
    keys |= {key.replace("__", "."): value for key, value in extra.items()}
    return {key: value for key, value in keys.items() if value is not None}


def train_table(method="erm", frame=None, folder="run", **extra):
    return jaxdgp.train(jaxdgp.get_config(f"custom:{method}", table_keys(frame, **extra)), folder)


def study_table(folder="study", own=None, **extra):
    """``own`` has the study's keys, and ``extra`` those of its runs."""
    keys = {f"run.{key}": value for key, value in table_keys(**extra).items()}
    keys |= {"methods": "erm", "seeds": "0"} | (own or {})
    return jaxdgp.run_study(jaxdgp.get_study_config("custom", keys), folder)


def make_setup(config, dataset=None):
    from jaxdgp.data.load import load_dataset
    from jaxdgp.training.run_setup import RunSetup

    return RunSetup(config, dataset or load_dataset(config.data))


def fit(*setups):
    """Trains setups together, without folders, and returns their runs."""
    from jaxdgp.training.fit import train_in_memory

    return train_in_memory(setups, "test")


def assert_close_histories(first, second):
    for ours, theirs in zip(first, second, strict=True):
        assert ours["phase"] == theirs["phase"]
        assert ours | {"phase": 0} == pytest.approx(theirs | {"phase": 0}, rel=2e-4, abs=1e-6)


def start_python(*arguments, devices=1):
    """A Python process with its own number of simulated devices."""
    environment = {
        **os.environ,
        "JAX_PLATFORMS": "cpu",
        "JAX_NUM_CPU_DEVICES": str(devices),
        "PYTHONPATH": str(ROOT),
    }
    if devices > 1 and "XLA_FLAGS" in environment:  # These compile much, for a few tiny steps.
        environment["XLA_FLAGS"] = quick_compilation(level=0)
    return subprocess.Popen(
        [sys.executable, *map(str, arguments)],
        env=environment,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
    )


def finish(process, status=0):
    """Waits for a process, checks its exit status, and returns its output and its messages."""
    try:
        output, messages = process.communicate(timeout=900)
    finally:
        process.kill()
    assert process.returncode == status, messages
    return output, messages


def with_peak_memory(function, *arguments, **named):
    """A function's result, and the most bytes that Python and NumPy held for it."""
    tracemalloc.start()
    try:
        return function(*arguments, **named), tracemalloc.get_traced_memory()[1]
    finally:
        # Python crashes if tracing stops while one of Arrow's threads waits for the interpreter.
        time.sleep(0.2)
        tracemalloc.stop()


def resnet_tensors():
    """A ResNet-18 of three classes, written out by torchvision's names and shapes."""
    rng, found = np.random.default_rng(0), {}

    def add(conv, norm, *shape):
        found[f"{conv}.weight"] = (rng.random(shape, np.float32) - 0.5) / 20
        for name in ("weight", "bias", "running_mean", "running_var"):
            found[f"{norm}.{name}"] = rng.random(shape[0], np.float32)
        found[f"{norm}.num_batches_tracked"] = np.array(7)

    add("conv1", "bn1", 64, 3, 7, 7)
    inputs = 64
    for layer, block in np.ndindex(4, 2):
        name, outputs = f"layer{layer + 1}.{block}", 64 << layer
        add(f"{name}.conv1", f"{name}.bn1", outputs, inputs, 3, 3)
        add(f"{name}.conv2", f"{name}.bn2", outputs, outputs, 3, 3)
        if inputs != outputs:
            add(f"{name}.downsample.0", f"{name}.downsample.1", outputs, inputs, 1, 1)
        inputs = outputs
    return found | {"fc.weight": rng.random((3, 512), np.float32), "fc.bias": np.ones(3, "f2")}


def plain_ranks(queries, matches, labels):
    distances = np.where(labels[:, None] == labels, cdist(queries, matches), np.inf)
    return np.diag(rankdata(distances, axis=1))


def blocks(page, language):
    """The fenced code of a page of the manual, by its name or path."""
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    return re.findall(rf"```(?:{language})\n(.*?)```", text, re.S)


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]
