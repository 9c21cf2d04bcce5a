"""Selection and summaries, on hand-made run folders."""

import csv
import math

import numpy as np
import pytest
from scipy import stats

from jaxdgp.evaluation.predictions import write_predictions
from jaxdgp.results.means import mean_of
from jaxdgp.results.metrics import Metric
from jaxdgp.results.record import PlannedRun, Record
from jaxdgp.results.rows import ResultRow, read_results, read_summary, write_results
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.storage import files, formats
from jaxdgp.storage.digests import digests
from jaxdgp.types import Predictions
from jaxdgp.workflows.studies.gather import gather

# By trial: source validation, target, and the validation splits of the held-out sources a and b.
TRIALS = [(0.9, 0.5, 0.9, 0.1), (0.8, 0.6, 0.6, 0.7), (0.7, 0.7, 0.5, 0.5)]


@pytest.fixture
def folder(tmp_path):
    return files.as_path(tmp_path)


def store(folder, metrics, status="finished", **fields):
    name = "-".join(map(str, fields.values()))
    run = PlannedRun(name=name, method="erm", **fields)
    labels = (name, "toy", run.target or "t", "erm", "", run.seed)
    rows = [ResultRow(*labels, metric, "", value, 0.1, 0.95) for metric, value in metrics.items()]
    sliced = [row._replace(slice="class=1", value=1 - row.value) for row in rows]
    write_results(run.folder(folder) / "results.csv", rows + sliced)
    record = {"status": status, "error": "NaN at 3", "files": digests(run.folder(folder))}
    formats.write_record(run.folder(folder) / "run.json", record)
    return run


def store_search(folder, trials=TRIALS, seed=0):
    runs = []
    for trial, (val, ood, *folds) in enumerate(trials):
        runs.append(
            store(folder, {"accuracy/val": val, "accuracy/ood": ood}, seed=seed, trial=trial)
        )
        for source, accuracy in zip("ab", folds, strict=True):
            runs.append(
                store(folder, {"accuracy/ood": val}, seed=seed, trial=trial, held_out=source)
            )
            # Only the first ten rows may count. The others would reverse the order of the trials.
            right = np.arange(10) < round(10 * accuracy)
            predictions = Predictions(
                logits=np.eye(2)[np.concatenate([right, *[~right] * 4]).astype(int)],
                labels=np.ones(50, int),
                member=np.zeros(50, bool),
                class_names=("0", "1"),
                domains=np.repeat([source, source, source, "c", "c"], 10),
                splits=np.repeat(["val", "test", "test", "val", "val"], 10),
            )
            write_predictions(runs[-1].folder(folder) / "predictions.npz", predictions)
    return runs


def gathered(folder, runs, rule="source_validation"):
    gather(folder, Record(name="toy", selection=rule, runs=tuple(runs)))
    return {(row.target, row.metric): row for row in read_summary(folder / "summary.csv")}


def table(path):
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize(
    ("rule", "trial", "score"),
    [("source_validation", 0, 0.9), ("leave_one_source_out", 1, 0.65), ("target_oracle", 2, 0.7)],
)
def test_the_three_rules_pick_three_different_trials(folder, rule, trial, score):
    row = gathered(folder, store_search(folder), rule)["t", "accuracy/ood"]
    assert (row.mean, row.selection, row.variant, row.n) == (TRIALS[trial][1], rule, "", 1)
    (choice,) = table(folder / "selected.csv")
    assert (choice["run"], choice["trials"], choice["left_out"]) == (f"0-{trial}", "3", "")
    assert float(choice["score"]) == pytest.approx(score)
    variants = {row.variant for row in read_results(folder / "results.csv")}
    assert variants == {"trial=0", "trial=1", "trial=2"}


def test_each_seed_selects_for_itself(folder):
    runs = store_search(folder) + store_search(folder, [(0.1, 0.2, 0, 0), (0.3, 0.9, 0, 0)], seed=1)
    row = gathered(folder, runs)["t", "accuracy/ood"]
    assert (row.mean, row.n) == (0.7, 2)
    assert [choice["run"] for choice in table(folder / "selected.csv")] == ["0-0", "1-1"]


def test_of_equal_trials_the_first_is_selected(folder):
    runs = store_search(folder, [(0.9, 0.1, 0, 0), (0.9, 0.2, 0, 0)])
    assert gathered(folder, runs[::-1])["t", "accuracy/ood"].mean == 0.1


def test_failed_missing_and_damaged_trials_are_listed(folder):
    runs = store_search(folder, [*TRIALS, (0.6, 0.3, 0, 0)])
    store(folder, {"accuracy/val": 1.0}, "failed", seed=0, trial=0)
    (folder / "runs/0-1").rmtree()
    (folder / "runs/0-2/results.csv").write_text("run\n")
    assert gathered(folder, runs)["t", "accuracy/ood"].mean == 0.3
    (choice,) = table(folder / "selected.csv")
    assert (choice["trials"], choice["left_out"]) == ("1", "0-0 0-1 0-2")
    listed = {row["run"]: row for row in table(folder / "runs.csv")}
    assert [listed[f"0-{i}"]["status"] for i in range(4)] == [
        "failed",
        "missing",
        "damaged",
        "finished",
    ]
    assert listed["0-0"]["error"] == "NaN at 3"
    assert "results.csv" in listed["0-2"]["error"]


def test_a_trial_that_lost_its_hard_fold_does_not_win_on_the_easy_one(folder):
    runs = store_search(folder)
    (folder / "runs/0-0-b").rmtree()
    gathered(folder, runs, "leave_one_source_out")
    (choice,) = table(folder / "selected.csv")
    assert (choice["run"], choice["trials"], choice["left_out"]) == ("0-1", "2", "0-0-b")


def test_a_search_with_no_result_is_listed_and_summarised_nowhere(folder):
    runs = [PlannedRun(name=str(trial), method="erm", seed=0, trial=trial) for trial in (0, 1)]
    assert gathered(folder, runs) == {}
    (choice,) = table(folder / "selected.csv")
    assert (choice["run"], choice["left_out"]) == ("", "0 1")


def test_the_mean_over_targets_uses_only_seeds_that_have_every_target(folder):
    accuracies = {0: (0.9, 0.5), 1: (0.8, 0.4), 2: (1.0, 0.0)}
    runs = [
        store(
            folder,
            dict.fromkeys(("accuracy/ood", "accuracy/ood_worst", f"accuracy/ood/{target}"), value),
            "finished" if value else "failed",
            seed=seed,
            target=target,
        )
        for seed, values in accuracies.items()
        for target, value in zip("ab", values, strict=True)
    ]
    summary = gathered(folder, runs)
    assert [summary[target, "accuracy/ood"].n for target in ("a", "b", "mean")] == [3, 2, 2]
    assert summary["a", "accuracy/ood"].variant == "target=a"
    assert summary["mean", "accuracy/ood"].mean == pytest.approx(0.65)
    assert summary["mean", "accuracy/ood_worst"].mean == pytest.approx(0.45)
    assert ("mean", "accuracy/ood/a") not in summary


def test_a_value_that_is_not_a_number_lowers_n(folder):
    values = (0.2, math.nan, 0.4)
    runs = [store(folder, {"auc/ood": value}, seed=seed) for seed, value in enumerate(values)]
    row = gathered(folder, runs)["t", "auc/ood"]
    assert (row.mean, row.n) == (pytest.approx(0.3), 2)


def interval(metric, values):
    return mean_of(Metric(metric), dict(enumerate(map(Estimate, values))))


@pytest.mark.parametrize("count", [2, 3, 10])
def test_intervals_of_values_that_no_records_enter_are_students(count):
    values = np.random.default_rng(count).normal(50, 1, count).tolist()
    expected = stats.ttest_1samp(values, 0).confidence_interval()
    assert interval("match/mean_rank", values) == pytest.approx((np.mean(values), *expected))


@pytest.mark.parametrize(
    ("metric", "values", "expected"),
    [
        ("accuracy/ood", [0.5, 0.5, 0.5], (0.5, 0.5, 0.5)),
        ("accuracy/ood", [0.25, 0.75], (0.5, 0, 1)),
        ("mi/iid/loss/advantage", [-0.25, 0.25], (0, -1, 1)),
        ("match/mean_rank", [2, 4], (3, 1, pytest.approx(15.7062, abs=1e-4))),
        ("privacy/epsilon", [math.inf, 1], (math.inf, None, None)),
    ],
)
def test_intervals_stay_in_the_metrics_range(metric, values, expected):
    assert interval(metric, values) == expected
