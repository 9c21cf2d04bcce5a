import pytest
from scipy import stats

from jaxdgp.reports.render.tables import to_latex, to_markdown
from jaxdgp.reports.study.target_tables import paper_table

PACS = ("art_painting", "cartoon", "photo", "sketch")
PROTOCOL = {
    "model": {"name": "resnet50", "freeze": "norm"},
    "data": {"image_size": 224},
    "train": {"steps": 5000, "augment": "standard"},
}
SCORES = ([0.80, 0.82, 0.87], [0.7, 0.7, 0.7], [0.95, 0.96, 0.97], [0.75, 0.72, 0.78])


def pacs(method="erm"):
    return [
        {
            "method": method,
            "target": target,
            "dataset": {"name": "pacs", "sources": [name for name in PACS if name != target]},
            "values": {"accuracy/ood": scores},
        }
        for target, scores in zip(PACS, SCORES, strict=True)
    ]


def lines(table):
    return to_markdown(table).splitlines()[2:]


def test_a_row_has_each_targets_mean_and_standard_error_above_the_published_rows(make_study):
    table = paper_table(make_study(pacs("mine"), config=PROTOCOL))
    header, _, ours, erm, *others = lines(table)
    assert header == "| Method | art\\_painting | cartoon | photo | sketch | Mean |"
    assert ours == "| mine | 83.0 ± 2.1 | 70.0 ± 0.0 | 96.0 ± 0.6 | 75.0 ± 1.7 | 81.0 ± 1.0 |"
    assert 100 * stats.sem(SCORES[0]) == pytest.approx(2.1, abs=0.05)
    assert erm.startswith("| ERM, published | 84.7 ± 0.4 |")
    assert erm.endswith("| 85.5 ± 0.2 |")
    assert others[-1].endswith("\N{EN DASH} | 88.4 |")
    assert "over 3 seeds" in table.caption
    assert "best of 20 trials" in table.caption
    assert r"83.0 {\scriptsize $\pm$ 2.1}" in to_latex(table)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"config": PROTOCOL | {"model": {"name": "vit"}}}, "is vit here and resnet50 there"),
        ({"config": PROTOCOL, "selection": "target_oracle"}, "selected on the targets"),
    ],
)
def test_another_protocol_gets_no_published_row_and_is_told_why(make_study, options, cause):
    table = paper_table(make_study(pacs(), **options))
    assert len(table.rows) == 1
    assert cause in table.caption


def test_the_caption_counts_the_seeds_that_were_averaged(make_study):
    planned = pacs()
    planned[0]["status"] = {2: "failed"}
    table = paper_table(make_study(planned))
    assert "over 2 to 3 seeds" in table.caption
    assert table.cells[0][-1][:2] == ("80.0", "± 0.0")


def test_fixed_targets_get_a_column_each(make_study):
    values = {"accuracy/ood/a/1": [0.6], "accuracy/ood/mean": [0.8], "accuracy/ood": [0.7]}
    table = paper_table(make_study([{"method": "irm", "values": values}], seeds=1))
    assert lines(table)[::2] == ["| Method | a/1 | mean | Mean |", "| IRM | 60.0 | 80.0 | 70.0 |"]
    assert "no standard error" in table.caption


def test_a_single_target_meets_the_published_figure(make_study):
    planned = [{"method": "erm", "values": {"accuracy/ood/c": [0.6], "accuracy/ood": [0.6]}}]
    config = {"data": {"targets": ["7"], "sources": []}}
    table = paper_table(make_study(planned, seeds=1, dataset={"name": "diabetes"}, config=config))
    assert lines(table)[2:4] == ["| ERM | 60.0 |", "| MLP, published | 61.2 |"]
