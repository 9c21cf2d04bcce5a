import collections
import dataclasses

import numpy as np
import pytest

from jaxdgp.evaluation.contrasts import Sample


def sides(sample):
    return sample.rows[sample.positive], sample.rows[~sample.positive]


@pytest.mark.parametrize("target_objects", ["fresh", "same"])
def test_each_contrast_holds_the_rows_of_its_definition(grid, attack, target_objects):
    p = grid()
    leakage = attack(p, target_objects=target_objects)
    source, test = p.domains != "c", p.splits == "test"
    outside = ~source & (test if target_objects == "fresh" else p.splits == "train")
    expected = {
        "ood": (p.member, outside),
        "iid": (p.member, source & test),
        "shift": (source & test, ~source & test),
    }
    for name, masks in expected.items():
        for rows, mask in zip(sides(leakage.design.contrasts[name].whole), masks, strict=True):
            np.testing.assert_array_equal(rows, np.flatnonzero(mask))
    assert any("'same'" in note for note in leakage.notes) == (target_objects == "same")


def test_an_object_with_a_member_row_and_a_skipped_training_row_are_not_unseen(grid, attack):
    p = grid()
    leaked, skipped = np.flatnonzero(p.splits == "test")[0], np.flatnonzero(p.member)[0]
    member = p.member & (p.objects != p.objects[skipped])
    member[leaked] = True
    for contrast in attack(dataclasses.replace(p, member=member)).design.contrasts.values():
        rows = contrast.whole.rows
        assert not np.isin(p.objects[rows[~member[rows]]], p.objects[[leaked, skipped]]).any()


@pytest.mark.parametrize("grouped", [False, True])
def test_attack_sets_are_balanced_matched_and_share_no_unit(grid, attack, grouped):
    p = grid()
    p = dataclasses.replace(p, groups=p.objects // 3 if grouped else None)
    units = p.groups if grouped else p.objects
    for name, contrast in attack(p, size=60).design.contrasts.items():
        assert not set(units[contrast.fitting.rows]) & set(units[contrast.scoring.rows])
        for drawn, half in (
            (contrast.fit_set, contrast.fitting),
            (contrast.score_set, contrast.scoring),
        ):
            assert drawn.sizes == (60, 60)
            assert len(set(drawn.rows) & set(half.rows)) == 120
            first, second = (
                collections.Counter((p.labels[r], p.domains[r] * (name == "iid")) for r in rows)
                for rows in sides(drawn)
            )
            assert first == second


def test_fewer_rows_than_asked_for_are_said_aloud(grid, attack):
    assert any("fewer than the 2,000" in note for note in attack(grid()).notes)
    assert not any("fewer than" in note for note in attack(grid(), size=60).notes)


def test_a_model_that_shows_only_the_domain_scores_chance_on_iid(grid, attack):
    p = grid()
    kept = ~((p.domains == "b") & (p.splits == "test") & (p.objects % 4 > 0))
    columns = {f: getattr(p, f)[kept] for f in ("labels", "member", "domains", "splits", "objects")}
    logits = np.eye(3)[p.labels] * np.where(p.domains == "b", 5, 1)[:, None]
    leakage = attack(dataclasses.replace(p, logits=logits[kept], ids=None, **columns))
    values = {each.metric: each.value for each in leakage.measures}
    assert values["mi/iid/loss/auc"] == values["mi/iid/loss/accuracy"] == 0.5
    assert values["mi/ood/loss/auc"] > 0.6


def test_a_sample_can_be_weighted_to_the_class_mix_of_its_scoring_set():
    strata = np.array([0] * 90 + [1] * 10 + [0] * 4 + [1] * 6)
    whole = Sample(np.arange(110), np.arange(110) < 100, strata, np.arange(110))
    weights = whole.weights_like(whole.draw(100, np.random.default_rng(0)))
    for side in (whole.positive, ~whole.positive):
        assert np.average(strata[side], weights=weights[side]) == pytest.approx(0.6)
