"""The verdict and the intervals, against simulations whose truth is known.

The slow versions print their figures: ``pytest -m slow -s tests/audits/test_calibration.py``.
"""

import collections

import numpy as np
import pytest
from scipy import stats

import jaxdgp
from jaxdgp.workflows.audits import findings

# A short training keeps this cheap. How well an attacker learns has no bearing on false alarms.
QUICK = {"steps": 200}
UNEVEN = [[0.1, 0.3, 0.6], [0.6, 0.3, 0.1], [0.5, 0.4, 0.1]]


@pytest.fixture(autouse=True)
def _without_slices(monkeypatch):
    """They take a third of the time, and no verdict rests on them."""
    monkeypatch.setattr(findings, "slice_measures", lambda *_: [])


def sizes(short):
    return pytest.mark.parametrize("count", [short, pytest.param(200, marks=pytest.mark.slow)])


def most_alarms(count):
    """18 of 200: what a true rate of 5% exceeds less than once in a hundred."""
    return stats.binom.ppf(0.99, count, 0.05)


@sizes(20)
def test_without_a_leak_alarms_are_rare_and_intervals_cover(population, count):
    truths = {"accuracy": 0.5, "auc": 0.5, "tpr@0.01": 0.01, "tpr@0.001": 0.001}
    alarms, covered = 0, collections.defaultdict(list)
    for seed in range(count):
        arrays = population(seed, 2000 if count == 200 else 220, targets=220)
        result = jaxdgp.audit(**arrays, attacks=QUICK, seed=seed)
        alarms += result.alarm
        for each in result.measures:
            truth = truths.get(each.metric.rpartition("/")[2])
            if not each.metric.startswith("mi/") or not truth or each.slice:
                continue
            if "label_only/tpr" in each.metric:
                truth = 0.0  # With only two scores, so low a rate means naming nobody.
            if not ("@" in each.metric and result.metrics[flag_of(each.metric)]):
                covered[each.metric].append(each.ci_low <= truth <= each.ci_high)
    shares = {metric: np.mean(hits) for metric, hits in covered.items()}
    print(f"\nno leak: {alarms} alarms in {count}")
    for statistic in truths:
        if found := [share for metric, share in shares.items() if metric.endswith(statistic)]:
            print(f"{statistic}: {len(found)} metrics cover {min(found):.3f} to {max(found):.3f}")
    assert alarms <= most_alarms(count)
    assert "mi/iid/loss/tpr@0.01" in shares
    assert np.mean(list(shares.values())) >= 0.9
    assert min(shares.values()) >= (0.9 if count == 200 else 0.7)


def flag_of(metric):
    return metric.rpartition("/")[0] + "/flagged@" + metric.rpartition("@")[2]


@sizes(8)
@pytest.mark.parametrize("case", ["shift", "class mix", "class mix without domains"])
def test_neither_shift_nor_class_mix_is_blamed_on_memorisation(population, case, count):
    verdicts = collections.Counter()
    for seed in range(count):
        arrays = population(seed, shift=1.5) if case == "shift" else population(seed, mixes=UNEVEN)
        if case.endswith("domains"):
            del arrays["domain"]
        verdicts[jaxdgp.audit(**arrays, attacks=QUICK, seed=seed).verdict] += 1
    print(f"\n{case}: {dict(verdicts)}")
    expected = "shift" if case == "shift" else "no_evidence"
    assert count - verdicts[expected] <= most_alarms(count)


@sizes(2)
def test_a_leak_in_the_hardest_members_is_found_and_ranked(planted, count):
    alarms, found, aucs = 0, [], []
    for seed in range(count):
        arrays, leaking = planted(seed)
        result = jaxdgp.audit(**arrays, attacks=QUICK, seed=seed)
        alarms += result.verdict == "memorisation"
        scores = result.records["lira"]
        found.append(np.mean(scores[leaking] >= np.quantile(scores[arrays["member"]], 0.99)))
        aucs.append([result.metrics[f"mi/iid/{attack}/auc"] for attack in ("loss", "lira")])
    print(
        f"\nplanted: {alarms} alarms in {count}; {np.mean(found):.3f} (least {min(found):.3f}) in "
        f"the top 1% of members; AUC of loss and LiRA {np.mean(aucs, 0).round(3)}"
    )
    assert alarms >= 0.9 * count
    assert min(found) >= 0.9
    np.testing.assert_allclose(aucs, 0.5, atol=0.04)
