"""Who an audit says is exposed. The slow version prints its figures: add ``-m slow -s``."""

import numpy as np
import pytest
from scipy import stats

import jaxdgp
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.results.statistics.subgroups import exposed_groups


def hospital(seed, leak=0.0, extra=0.0, size=2000):
    """One large ward, ten of 60 rows and five of 15. A quarter of the rows are non-members."""
    rng = np.random.default_rng(seed)
    ward = np.repeat(np.arange(16), [size - 675, *[60] * 10, *[15] * 5])
    member, labels = rng.random(size) < 0.75, rng.integers(2, size=size)
    margins = rng.normal(1 + ward % 3) + member * (leak + extra * (ward == 7))
    return {
        "logits": margins * (2 * labels - 1),
        "labels": labels,
        "member": member,
        "attributes": {"ward": np.char.add("w", ward.astype(str))},
        "random_split": True,
        "attacks": {"steps": 0},
        "seed": seed,
    }


def by_group(result, statistic):
    return {
        each.slice: Estimate(each.value, each.ci_low, each.ci_high)
        for each in result.measures
        if each.metric == f"mi/iid/loss/{statistic}" and each.slice.startswith(("ward", "class"))
    }


@pytest.mark.parametrize("count", [50, pytest.param(400, marks=pytest.mark.slow)])
def test_without_a_leak_few_audits_name_a_group_or_put_a_rate_above_chance(count):
    naming, above = 0, []
    for seed in range(count):
        result = jaxdgp.audit(**hospital(seed))
        naming += bool(exposed_groups(by_group(result, "auc")))
        above.append([each.low > 0.01 for each in by_group(result, "tpr@0.01").values()])
    rates, audits = np.mean(np.concatenate(above)), sum(map(any, above))
    print(
        f"\n{naming} of {count} audits name a group; {rates:.2%} of rates, in {audits}, seem real"
    )
    # A rate of 25% would pass the short version once in fifty times.
    assert naming <= (0.08 * count if count == 400 else stats.binom.ppf(0.98, count, 0.05))
    assert rates <= 0.025


def test_an_even_leak_does_not_single_out_the_largest_group():
    results = [by_group(jaxdgp.audit(**hospital(seed, leak=0.7)), "auc") for seed in range(10)]
    assert all(aucs["ward=w0"].low > 0.6 for aucs in results)
    assert sum(bool(exposed_groups(aucs)) for aucs in results) <= 1


def test_a_small_group_that_leaks_more_is_named_and_its_rate_withheld(tmp_path):
    page = jaxdgp.audit(**hospital(0, 0.3, extra=4.0), workdir=tmp_path).report.read_text()
    assert "More exposed than the rest: ward=w7." in page
    (row,) = (tmp_path / "tables" / "most_exposed.csv").read_text().splitlines()[1:]
    assert row.endswith("too few,too few")
