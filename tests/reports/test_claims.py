import pytest

from jaxdgp.reports.papers import claims
from jaxdgp.reports.papers.claims import FAILS, FEW, HOLDS, NOISY
from jaxdgp.reports.papers.claims_section import claims_section, verdict_table
from jaxdgp.results.metrics import Metric

OOD, IID, RANK = map(Metric, ("mi/ood/loss/accuracy", "mi/iid/loss/accuracy", "match/mean_rank"))
METHODS = ("erm", "random_match", "irm", "csd", "matchdg", "perfect_match")
# A world in which the paper is right on `ood` and `shift`, and exactly wrong on `iid`.
WORLD = {
    OOD: (0.75, 0.80, 0.72, 0.62, 0.59, 0.55),
    "mi/shift/loss/accuracy": (0.73, 0.78, 0.70, 0.60, 0.57, 0.53),
    IID: (0.55, 0.51, 0.57, 0.66, 0.68, 0.71),
    RANK: (75.0, 85.0, 68.0, 32.0, 26.0, 20.0),
    "accuracy/ood": (0.80, 0.90, 0.82, 0.88, 0.84, 0.86),
    "accuracy/ood_permuted": (0.20, 0.40, 0.10, 0.50, 0.60, 0.85),
    "ai/color/logit_accuracy": (0.90, 0.85, 0.95, 0.80, 0.75, 0.60),
    "ai/domain/logit_accuracy": (0.30, 0.20, 0.28, 0.32, 0.22, 0.18),
}
# Two more, for the correlations: a little short of IRM and of CSD in everything.
WORLD = {metric: (*row, 0.98 * row[2], 0.98 * row[3]) for metric, row in WORLD.items()}


def study_of(make_study, world, **options):
    planned = [
        {"method": method, "values": {metric: row[index] for metric, row in world.items()}}
        for index, method in enumerate([*METHODS, "coral", "mmd"])
        if all(index < len(row) for row in world.values())
    ]
    return make_study(planned, **options)


def outcomes(study):
    judged = claims.judge(study.means)
    return [tuple(verdict.outcome for verdict in claim.verdicts.values()) for claim in judged]


def test_claims_can_hold_on_one_contrast_and_fail_on_the_other(make_study):
    assert outcomes(study_of(make_study, WORLD)) == [(HOLDS, HOLDS, FAILS)] * 4 + [(HOLDS,)] * 2


@pytest.mark.parametrize("count", [6, 7])
def test_no_claim_rests_on_a_correlation_over_fewer_than_eight_methods(make_study, count):
    study = study_of(make_study, {metric: row[:count] for metric, row in WORLD.items()})
    found = outcomes(study)
    assert (found[0], found[2], found[5]) == ((HOLDS, HOLDS, FAILS), (FEW,) * 3, (FEW,))
    assert "correlation" not in str(verdict_table(claims.judge(study.means)).cells)


def test_lira_gets_a_verdict_of_its_own(make_study):
    study = study_of(make_study, WORLD | {"mi/iid/lira/auc": WORLD[OOD]})
    assert outcomes(study)[:4] == [(HOLDS, HOLDS, FAILS, HOLDS)] * 4
    table = verdict_table(claims.judge(study.means))
    assert (table.header[-1], table.cells[0][-1].value) == ("On iid, by LiRA", HOLDS)


def test_the_shift_alone_gets_a_verdict_of_its_own(make_study):
    study = study_of(make_study, WORLD | {"mi/shift/loss/accuracy": WORLD[IID]})
    table = verdict_table(claims.judge(study.means))
    assert table.header[1:] == ["As in the paper", "On shift", "On iid"]
    assert [cell.value for cell in table.cells[0][1:]] == [HOLDS, FAILS, FAILS]


def test_attribute_claims_can_fail(make_study):
    flipped = {metric: [1 - x for x in row] for metric, row in WORLD.items() if metric[:3] == "ai/"}
    assert outcomes(study_of(make_study, WORLD | flipped))[-2:] == [(FAILS,)] * 2


@pytest.mark.parametrize(("world", "seeds"), [(WORLD, 1), ({m: [0.6] * 8 for m in WORLD}, 3)])
def test_one_seed_or_pure_noise_gives_no_verdict(make_study, world, seeds):
    found = outcomes(study_of(make_study, world, seeds=seeds, noise=0.03))
    assert found == [(NOISY, NOISY, NOISY)] * 4 + [(NOISY,)] * 2


def test_marks_split_at_the_midpoint(make_study):
    means = study_of(make_study, {RANK: (10.0, 90.0, 45.0, 55.0, [40.0, 49.0, 55.0], 20.0)}).means
    marks = claims.marks(means, RANK, -1).values()
    assert [mark.good for mark in marks] == [True, False, True, False, True, True]
    assert [mark.firm for mark in marks] == [True, True, True, True, False, True]


def test_claims_need_the_papers_methods_as_configured(make_study):
    swept = [{"method": method, "setting": "optim.learning_rate=1"} for method in METHODS]
    assert claims.contenders(make_study(swept, seeds=1).means) is None
    assert (
        claims.contenders(make_study([{"method": m} for m in ("erm", "mmd", "dann")]).means) is None
    )


def test_a_claim_about_an_absent_method_is_left_out(make_study):
    means = claims.contenders(make_study([{"method": m} for m in ("erm", "irm", "hybrid")]).means)
    statements = [claim.statement for claim in claims.judge(means)]
    assert statements[0] == "Hybrid leaks least"
    assert not any("Random-Match" in each or "CSD" in each for each in statements)


def test_where_all_methods_leak_the_same_no_claim_about_leakage_holds(make_study):
    study = study_of(make_study, WORLD | {IID: [0.5] * 8}, noise=0.0002)
    assert outcomes(study)[:4] == [(HOLDS, HOLDS, FAILS)] * 4


def test_an_order_that_every_seed_repeats_is_no_proof_where_the_records_could_explain_it(
    make_study,
):
    study = study_of(make_study, WORLD | {OOD: [0.6 + x / 20 for x in WORLD[OOD]]}, noise=1e-5)
    assert outcomes(study)[2][0] == HOLDS
    for run in study.finished:
        (run.folder / "errors.npz").unlink()
    assert outcomes(type(study)(study.folder))[2][0] == NOISY


def test_no_claim_is_judged_among_canaries(make_study):
    study = study_of(make_study, WORLD, config={"data": {"name": "toy", "canaries": 5}})
    (why,) = claims_section(study).blocks
    assert "not judged" in why
