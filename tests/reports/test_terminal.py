from jaxdgp.reports.study.terminal import summary_table
from jaxdgp.results.rows import SummaryRow


def row(method, metric, mean, target="0", variant="", selection="source_validation"):
    return SummaryRow("toy", target, method, variant, selection, metric, mean, None, None, 3)


def test_columns_align_and_gaps_show():
    rows = [
        row("erm", "accuracy/ood", 0.8),
        row("erm", "match/mean_rank", 23.44),
        row("perfect_match", "accuracy/ood", 0.9256),
    ]
    assert summary_table(rows).splitlines()[:4] == [
        "Method         Seeds  Target acc.  Mean rank",
        "-------------  -----  -----------  ---------",
        "ERM                3         80.0       23.4",
        "Perfect-Match      3         92.6          -",
    ]


def test_leaving_each_domain_out_prints_the_mean():
    rows = [
        row("erm", "accuracy/ood", 0.1, "mean", "target=mean"),
        row("erm", "accuracy/ood", 0.7, "mean"),
    ]
    assert "70.0" in summary_table(rows)
    assert "10.0" not in summary_table(rows)


def test_an_oracle_is_labelled_and_names_cannot_drive_the_terminal():
    printed = summary_table([row("a\x1b[2Jb", "accuracy/ood", 0.8, selection="target_oracle")])
    assert "Oracle" in printed
    assert "\x1b" not in printed


def test_no_rows():
    assert "No run has finished" in summary_table([])


def test_seeds_are_those_behind_each_printed_mean():
    rows = [row("erm", "accuracy/ood", 0.8), row("erm", "match/mean_rank", 2.0)._replace(n=2)]
    assert "2 to 3" in summary_table(rows)


def test_the_best_attack_leads_and_a_weak_one_is_called_weak():
    rows = [row("erm", "mi/iid/loss/accuracy", 0.51)]
    assert "Leakage is not measured" in summary_table(rows)
    printed = summary_table([*rows, row("erm", "mi/iid/best/tpr@0.01", 0.176)], fleet=True)
    assert printed.split()[:5] == ["Method", "Models", "Found", "at", "1%"]
    assert "17.6" in printed
    assert "weak" not in printed
