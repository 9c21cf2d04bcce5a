"""Run and study folders written by hand, with results that a test chooses."""

import html.parser
import json
import zlib

import numpy as np
import pytest

from jaxdgp.results.errors import write_errors
from jaxdgp.results.record import PlannedRun, Record, write_record
from jaxdgp.results.rows import ResultRow, write_results
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files, formats
from jaxdgp.storage.digests import digests
from jaxdgp.types import GROUPS, Errors
from jaxdgp.workflows.studies.gather import gather

TYPICAL = {
    "accuracy/train": 0.99,
    "accuracy/val": 0.95,
    "accuracy/holdout": 0.95,
    "accuracy/ood": 0.80,
    "match/mean_rank": 20.0,
    "match/chance_rank": 50.0,
    "mi/ood/loss/accuracy": 0.66,
    "mi/iid/loss/accuracy": 0.50,
    "mi/shift/loss/accuracy": 0.65,
    "ai/domain/accuracy": 0.45,
    "ai/domain/baseline": 0.33,
    "ai/domain/chance": 1 / 3,
}


def write_run(folder, method="erm", seed=0, values=None, *, dataset=None, config=None, **record):
    """A finished run with the `TYPICAL` results, changed by ``values``. None removes a metric."""
    folder = files.as_path(folder)
    dataset = {
        "name": "toy",
        "title": "Toy data",
        "fingerprint": "0123",
        "sources": ["a", "b"],
        "targets": ["c"],
        "class_names": ["no", "yes"],
        "target_objects": "fresh",
        "public": True,
        **(dataset or {}),
    }
    domains = dataset["sources"] + dataset["targets"]
    dataset["counts"] = {name: {"train": 80, "val": 16, "test": 80} for name in domains}
    stored = {"seed": seed, "data": {"name": "toy"}, "model": {"name": "mlp"}}
    files.write_json(
        folder / "config.json", {**stored, "method": {"name": method}, **(config or {})}
    )
    defaults = {"status": "finished", "attacked": True, "versions": {"jaxdgp": "0"}, "notes": []}
    lines = [{"phase": "train", "epoch": e, "loss": 1 / e, "accuracy/val": 0.9} for e in (1, 2)]
    files.write_text(folder / "metrics.jsonl", "\n".join(map(json.dumps, lines)))
    images = np.full((len(domains), 4, 4, 1), 200, np.uint8)
    files.write_arrays(folder / "examples.npz", {"images": images, "domains": np.array(domains)})
    labels = folder.name, dataset["name"], "+".join(dataset["targets"]), method, "", seed
    rows = []
    for name, value in (TYPICAL | (values or {})).items():
        metric, _, part = name.partition(":")
        if value is not None:
            numbers = value if isinstance(value, tuple) else (value, value - 0.02, value + 0.02)
            rows.append(ResultRow(*labels, metric, part, *numbers))
    write_results(folder / "results.csv", rows)
    # Every model errs on the same records, so these widen a mean and cancel in a difference.
    reach = {r.metric: r.ci_high - r.value for r in rows if r.ci_high is not None and not r.slice}
    unit = np.resize([1, -1], GROUPS) / GROUPS**0.5 / 1.98
    write_errors(folder, {(seed, m): Errors(unit * each, 10**6) for m, each in reach.items()})
    record = {**defaults, "dataset": dataset, "files": digests(folder), **record}
    formats.write_record(folder / "run.json", record)
    return folder


@pytest.fixture
def make_run(tmp_path):
    return lambda *args, **options: write_run(tmp_path / "run", *args, **options)


def write_study(folder, candidates, seeds=3, noise=0.001, selection="source_validation", **options):
    """A gathered study.

    A candidate is a dict with a ``method``, any other fields of a planned run, and ``values``. A
    list there has one value a seed; a number gets noise. ``status`` by seed leaves runs unfinished.
    """
    folder, planned = files.as_path(folder), []
    for index, candidate in enumerate(candidates):
        fields = {k: v for k, v in candidate.items() if k not in ("values", "status", "dataset")}
        for seed in range(seeds):
            run = PlannedRun(name=f"run{index}-{seed}", seed=seed, **fields)
            planned.append(run)
            values = {}
            for metric, value in (TYPICAL | candidate.get("values", {})).items():
                draw = np.random.default_rng([index, seed, zlib.crc32(metric.encode())]).normal()
                if isinstance(value, list):
                    value = value[seed]
                elif value is not None and "chance" not in metric:
                    value += noise * draw * (100 if metric.endswith("rank") else 1)
                values[metric] = value
            status, _, error = candidate.get("status", {}).get(seed, "finished").partition(": ")
            own = {
                **options,
                "dataset": {**options.get("dataset", {}), **candidate.get("dataset", {})},
            }
            if run.target is not None:
                own["dataset"] |= {"targets": [run.target]}
            if status != "missing":
                place = run.folder(folder)
                write_run(place, run.method, seed, values, status=status, error=error, **own)
    record = Record(name="toy", selection=selection, runs=tuple(planned))
    write_record(folder, record)
    files.write_json(folder / "config.json", {"name": "toy", "run": options.get("config", {})})
    gather(folder, record)
    return StudyResults(folder)


@pytest.fixture
def make_study(tmp_path_factory):
    return lambda *args, **options: write_study(tmp_path_factory.mktemp("study"), *args, **options)


class Page(html.parser.HTMLParser):
    """What a browser would make of a report: its text and its elements."""

    def __init__(self, path):
        super().__init__()
        self.source, self.text, self.elements = path.read_text(), "", []
        self.feed(self.source)

    def handle_starttag(self, tag, attrs):
        self.elements.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def read_page():
    return Page
