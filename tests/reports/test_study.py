import csv
import io
import json

import pytest

from jaxdgp import registry
from jaxdgp.reports import names
from jaxdgp.reports.papers import COMPARED
from jaxdgp.reports.render import figures
from jaxdgp.reports.run.report import write_run_report
from jaxdgp.reports.study.figures import overview
from jaxdgp.reports.study.report import write_study_report

PAIR = [{"method": "erm"}, {"method": "irm", "values": {"accuracy/ood": [0.7, 0.8, 0.9]}}]
UNATTACKED = {
    **{f"mi/{name}/loss/accuracy": None for name in names.CONTRASTS},
    **{f"ai/domain/{name}": None for name in ("accuracy", "baseline", "chance")},
}


@pytest.fixture
def quick(monkeypatch):
    """Leaves out the figures' files, which are most of the time. The page still draws them."""
    monkeypatch.setattr(figures, "to_files", lambda figure: {"pdf": figure.stamp.encode()})


def exported(study):
    kinds = (study.folder / kind for kind in ("tables", "figures"))
    return {f.name: f.read_bytes() for kind in kinds if kind.exists() for f in kind.iterdir()}


def rows_of(study, name):
    return list(csv.DictReader(io.StringIO(exported(study)[f"{name}.csv"].decode())))


def test_files_are_whole_and_the_same_every_time(make_study):
    study = make_study(PAIR)
    page, first = write_study_report(study).read_bytes(), exported(study)
    assert first["overview.pdf"].startswith(b"%PDF")
    assert first["contrasts.png"].startswith(b"\x89PNG")
    assert {"summary.md", "summary.tex", "attributes.csv"} <= first.keys()
    irm = rows_of(study, "summary")[1]
    # 80 plus or minus hypot(4.303 * 10 / sqrt(3), 2), cut at 100.
    assert [irm[f"Target accuracy{end}"] for end in ("", " low", " high")] == [
        "80.0",
        "55.1",
        "100.0",
    ]
    assert (write_study_report(study).read_bytes(), exported(study)) == (page, first)
    assert str(study.folder).encode() not in page


def test_the_oracle_is_labelled_in_every_table_and_figure(make_study, read_page, quick):
    planned = [{"method": m, "trial": t} for m in ("erm", "irm", "csd") for t in (0, 1)]
    study = make_study(planned, seeds=2, selection="target_oracle")
    assert names.ORACLE_WARNING in read_page(write_study_report(study)).text
    found = exported(study)
    assert {"front.tex", "claims.md", "selected.csv", "tradeoff.pdf"} <= found.keys()
    unlabelled = {name for name, content in found.items() if b"Oracle" not in content}
    assert unlabelled == {"examples.csv", "examples.md", "examples.tex"}


@pytest.mark.parametrize("public", [True, False])
def test_unfinished_runs_are_listed_and_errors_quoted_only_for_public_data(
    make_study, read_page, quick, public
):
    status = {0: "failed: Patient 4711 in /home/ann/x.csv is odd.", 1: "missing"}
    study = make_study(
        [{"method": "erm"}, {"method": "irm", "status": status}], dataset={"public": public}
    )
    page = read_page(write_study_report(study))
    assert "No results for 2 of 6 runs." in page.text
    assert [row["Status"] for row in rows_of(study, "unfinished")] == ["failed", "missing"]
    assert [row["Seeds"] for row in rows_of(study, "summary")] == ["3", "1"]
    assert ("4711" in page.source) == public
    assert "/home/ann" not in page.source


def test_no_finished_run_leaves_no_stale_export(make_study, read_page, quick):
    study = make_study([{"method": "erm", "status": {0: "failed: NaN"}}], seeds=1)
    (study.folder / "figures").mkdir()
    for name in ("figures/overview.pdf", "figures/mine.pdf"):
        (study.folder / name).write_bytes(b"old")
    (study.folder / ".exports.json").write_text(json.dumps(["figures/overview.pdf", "runs.csv"]))
    assert "There are no results" in read_page(write_study_report(study)).text
    assert {name for name in exported(study) if name.endswith(".pdf")} == {"mine.pdf"}
    assert (study.folder / "runs.csv").exists()


def test_a_method_that_lacks_a_target_gets_no_mean(make_study, read_page, quick):
    planned = [{"method": m, "target": t} for m in ("erm", "irm") for t in ("x", "mean")]
    planned[-1]["status"] = {0: "missing"}
    study = make_study(planned, seeds=1)
    assert "Not compared in full: IRM." in read_page(write_study_report(study)).text
    erm, irm = rows_of(study, "left_out")
    assert [
        bool(row[key]) for row in (erm, irm) for key in ("Target x", "Target mean", "Mean")
    ] == [
        *(True, True, True),
        *(True, False, False),
    ]


SWEEP = [
    {"method": "erm"},
    *(
        {"method": m, "setting": f"method.w={w}", "overrides": {"method.w": w}}
        for m in ("irm", "mine")
        for w in (0, 0.1, 10)
    ),
]
SHAPES = {
    "unattacked": ([{"method": "erm", "values": UNATTACKED}], {"overview"}, {"contrasts"}),
    "only iid": (
        [
            {
                "method": "erm",
                "values": {
                    **UNATTACKED,
                    "mi/iid/loss/accuracy": 0.6,
                    "match/mean_rank": None,
                    "accuracy/ood": None,
                },
            }
        ],
        {"contrasts", "attacks_iid"},
        {"attacks_ood"},
    ),
    "many methods": (
        [{"method": method} for method in (*COMPARED, "$own_$ <b>")],
        {"relations", "claims", "marks", "training"},
        {"tradeoff"},
    ),
    "sweep": (SWEEP, {"tradeoff", "front", "sweep", "pairs"}, {"claims"}),
    "unattacked sweep": (
        [{**candidate, "values": UNATTACKED} for candidate in SWEEP],
        {"sweep"},
        {"front"},
    ),
}


@pytest.mark.parametrize("shape", SHAPES)
def test_each_kind_of_study_gets_the_parts_that_apply(make_study, quick, shape):
    planned, present, absent = SHAPES[shape]
    study = make_study(planned, seeds=2)
    write_study_report(study)
    stems = {name.rpartition(".")[0] for name in exported(study)}
    assert present <= stems
    assert not absent & stems


def test_an_attack_that_no_report_names_gets_its_place(make_study, read_page, quick):
    values = {"mi/iid/my_attack/auc": [0.734], "mi/iid/my_attack/tpr@0.01": [0.2]}
    study = make_study([{"method": "erm", "values": values}], seeds=1)
    write_study_report(study)
    row = rows_of(study, "attacks_iid")[-1]
    assert [row[key] for key in ("Attack", "AUC", "Found at 1%")] == ["my_attack", "73.4", "20.0"]
    page = read_page(write_run_report(study.finished[0].folder))
    assert "my_attack\N{EN DASH}73.4" in "".join(page.text.split())


def test_uneven_classes_and_any_attribute_get_their_rows(make_study, quick):
    awkward, kinds = ["../x", "X", "性別"], ("accuracy", "baseline", "chance")
    values = {f"ai/{name}/{kind}": 0.5 for name in awkward for kind in kinds}
    values |= {"balanced_accuracy/ood": 0.5, "auc/ood": 0.6}
    write_study_report(study := make_study([{"method": "erm", "values": values}], noise=0))
    assert [row["Target"] for row in rows_of(study, "accuracy")] == ["80.0", "50.0", "60.0"]
    assert [row["Attribute"] for row in rows_of(study, "attributes")] == ["domain", *awkward]


STRONG = {f"mi/iid/best{end}/tpr@0.01": 0.1 for end in ("", "_views", "_weights")}


@pytest.mark.parametrize("values", [{}, STRONG | {"privacy/epsilon": 1.0}])
def test_a_report_opens_with_its_picture_and_five_findings_at_most(make_study, quick, values):
    study = make_study([{"method": each, "values": values} for each in ("erm", "irm", "csd")])
    for path in (write_study_report(study), write_run_report(study.finished[0].folder)):
        first = path.read_text().partition("<section")[2].partition("</section>")[0]
        shown = first.partition("<details")[0]
        assert shown.index("<img") < shown.index("<li>")
        assert 2 <= shown.count("<li>") <= 5
        assert "loss attack" not in first.lower()
        assert ("reference_models" in shown) == (not values)


def test_a_lower_attack_on_ood_is_not_called_more_private(make_study):
    figure = overview(make_study(PAIR).means)
    assert [p.subtitle for p in figure.panels if "ood" in p.title] == ["memorisation and shift"]


def test_every_built_in_gives_its_own_title():
    for kind in ("method", "model", "attack"):
        assert [n for n in registry.built_in(kind) if names.title(kind, n) == n] == []
    assert [names.method(n) for n in ("vrex", "dp_sgd", "mine")] == ["V-REx", "DP-SGD", "mine"]
