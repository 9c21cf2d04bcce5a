"""``comparisons.csv``, on study folders written by hand."""

import json

import numpy as np
import pytest
from scipy import stats

import jaxdgp
from jaxdgp.errors import InputError
from jaxdgp.results.errors import read_errors, write_errors
from jaxdgp.results.margins import Margins
from jaxdgp.results.metrics import Metric
from jaxdgp.results.rows import ComparisonRow, read_rows, read_summary
from jaxdgp.storage import files
from jaxdgp.types import GROUPS, Errors
from jaxdgp.workflows.studies.config import resolve_study
from jaxdgp.workflows.studies.gather import gather
from tests.reports.conftest import write_study

ACCURACY = "accuracy/ood"


def compared(study, metric=ACCURACY):
    rows = read_rows(study.folder / "comparisons.csv", ComparisonRow)
    found = {(r.target, r.variant, r.method, r.other): r for r in rows if r.metric == metric}
    assert len(found) == sum(row.metric == metric for row in rows)
    return found


def test_every_pair_stands_in_both_orders_with_its_verdict(tmp_path):
    values = {"erm": 0.8, "irm": 0.9, "csd": 0.805, "mmd": [0.7, 0.8, 0.95]}
    planned = [{"method": m, "values": {ACCURACY: v}} for m, v in values.items()]
    study = write_study(tmp_path, planned, noise=0.0002)
    header = (tmp_path / "comparisons.csv").read_text().splitlines()[0]
    assert header == (
        "dataset,target,variant,metric,method,other,difference,ci_low,ci_high,verdict,"
        "p_value,verdict_corrected"
    )
    rows = {key[2:]: row for key, row in compared(study).items()}
    assert len(rows) == 12
    assert [rows[m, "erm"].verdict for m in ("irm", "csd", "mmd")] == ["higher", "same", "open"]
    assert rows["csd", "erm"].ci_low > 0
    forth, back = rows["irm", "erm"], rows["erm", "irm"]
    assert forth.difference == pytest.approx(0.1, abs=0.001)
    assert back[6:10] == (-forth.difference, -forth.ci_high, -forth.ci_low, "lower")

    files.write_json(study.folder / "config.json", {"margins": {"accuracy": 0.001}})
    gather(study.folder, study.record)
    assert compared(study)["c", "", "csd", "erm"].verdict == "higher"


def test_the_correction_is_holms_over_the_methods_against_one_other(tmp_path):
    values = {"erm": [0.8] * 3, "irm": [0.82, 0.83, 0.84], "sd": [0.899, 0.9, 0.901]}
    values |= {"csd": [0.81, 0.79, 0.8]}
    planned = [{"method": m, "values": {ACCURACY: v}} for m, v in values.items()]
    rows = compared(write_study(tmp_path, planned))
    irm, sd = (rows["c", "", method, "erm"] for method in ("irm", "sd"))
    # IRM's is the second smallest of three, so it must be under 0.05 / 2.
    assert irm.p_value == pytest.approx(stats.ttest_1samp([2, 3, 4], 0).pvalue, rel=1e-3)
    assert 0.025 < irm.p_value < 0.05
    assert (irm.verdict, irm.verdict_corrected) == ("higher", "open")
    assert (sd.verdict, sd.verdict_corrected) == ("higher", "higher")


def test_one_seed_gives_differences_and_no_verdict(tmp_path):
    study = write_study(tmp_path, [{"method": "erm"}, {"method": "irm"}], seeds=1)
    assert {row[7:] for row in compared(study).values()} == {(None, None, "open", 1.0, "open")}


def test_a_method_without_the_swept_key_stands_in_every_variant_on_its_data(tmp_path):
    planned = [
        {"method": "erm"},
        *({"method": m, "setting": f"method.w={w}"} for m in ("irm", "mmd") for w in (1, 2)),
        {"method": "csd", "setting": "data.rows=9", "overrides": {"data.rows": 9}},
    ]
    pairs = {
        key[1:] for key in compared(write_study(tmp_path, planned, seeds=2)) if key[2] < key[3]
    }
    rivals = (("erm", "irm"), ("erm", "mmd"), ("irm", "mmd"))
    assert pairs == {(f"method.w={w}", *pair) for w in (1, 2) for pair in rivals}


def test_each_target_and_their_mean_are_compared(tmp_path):
    scores = {("erm", "a"): 0.5, ("erm", "b"): 0.7, ("irm", "a"): 0.6, ("irm", "b"): 0.6}
    planned = [{"method": m, "target": t, "values": {ACCURACY: v}} for (m, t), v in scores.items()]
    rows = compared(write_study(tmp_path, planned, noise=0.0002))
    verdicts = {key[:2]: row.verdict for key, row in rows.items() if row.method == "irm"}
    assert verdicts == {
        ("a", "target=a"): "higher",
        ("b", "target=b"): "lower",
        ("mean", ""): "same",
    }


@pytest.mark.parametrize(
    ("metric", "values", "margin"),
    [
        ("mi/iid/lira/auc", (0.6, 0.7), 0.02),
        ("accuracy/ood", (0.6, 0.7), 0.01),
        ("mi/iid/lira/tpr@0.01", (0.3, 0.2), 0.05),
        ("mi/iid/lira/tpr@0.01", (0.0, 0.02), 0.0025),
        ("match/mean_rank", (20, 30), 2),
    ],
)
def test_margins_are_points_or_ratios(metric, values, margin):
    assert Margins(auc=0.02).between(Metric(metric), *values) == pytest.approx(margin)


@pytest.mark.parametrize(("key", "value"), [("accuracy", 1), ("auc", -0.1), ("tpr", 0.25)])
def test_a_margin_in_the_wrong_unit_is_refused(key, value):
    with pytest.raises(InputError, match=f"margins.{key} is a"):
        resolve_study(
            jaxdgp.get_study_config("digits", {"methods": "erm", f"margins.{key}": value})
        )


def test_errors_come_back_as_written_and_damage_is_named(tmp_path):
    folder, errors = files.as_path(tmp_path), Errors(np.arange(GROUPS), 7)
    write_errors(folder, {(3, "a"): errors}, {"a": [0.5, 0.25]}, paired=True)
    stored = read_errors(folder)
    np.testing.assert_equal(stored.errors["a"][3], errors)
    assert stored[1:] == ({"a": [0.5, 0.25]}, True)
    write_errors(folder, {})
    assert read_errors(folder) == ({}, {}, False)
    files.write_arrays(folder / "errors.npz", {"seed": np.arange(2)})
    with pytest.raises(InputError, match="is damaged"):
        read_errors(folder)


@pytest.mark.parametrize(("old", "expected"), [(0, (0.2, 3)), (1, (0.3, 2)), (3, (0.2, 3))])
def test_rmia_with_ties_is_never_averaged_with_later_figures(tmp_path, old, expected):
    rmia, evaluation = "mi/iid/rmia/tpr@0.01", {"attacks.reference_models": 2}
    planned = [{"method": "erm", "values": {rmia: [0.0, 0.3, 0.3]}}]
    study = write_study(tmp_path, planned, evaluation=evaluation)
    for run in study.finished[:old]:
        run.record["not_comparable"] = ["/rmia/"]
        (run.folder / "run.json").write_text(json.dumps(run.record))
    gather(study.folder, study.record)
    summary = {row.metric: (row.mean, row.n) for row in read_summary(study.folder / "summary.csv")}
    assert summary[rmia] == pytest.approx(expected)
    assert summary[ACCURACY][1] == 3
