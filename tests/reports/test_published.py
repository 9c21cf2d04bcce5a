import json

import pytest

from jaxdgp.config.given import flatten
from jaxdgp.config.run import get_config
from jaxdgp.reports.papers.published import load_published, published_section
from jaxdgp.reports.render import text
from jaxdgp.reports.render.tables import ReportTable

SETTINGS = load_published()["settings"]
MNIST = {"name": "rotated_mnist", "sources": ["15", "30", "45", "60", "75"], "targets": ["0", "90"]}
AS_PUBLISHED = {
    "model": {"name": "resnet18"},
    "data": {"image_size": 224, "per_domain": 2000, "target_objects": "same"},
    "train": {"epochs": 25},
}
ERM = [{"method": "erm", "values": {"accuracy/ood": [0.905], "match/mean_rank": None}}]


def table_of(study):
    return next(
        block for block in published_section(study).blocks if isinstance(block, ReportTable)
    )


@pytest.mark.parametrize("setting", SETTINGS, ids=lambda setting: setting["dataset"])
def test_every_value_has_a_method_and_a_source(setting):
    rows = [column["row"] for column in setting["values"]] + [*setting.get("marks", {}).values()]
    assert {len(row) for row in rows} == {len(setting["methods"])}
    assert {column["source"] for column in setting["values"]} <= load_published()["sources"].keys()


@pytest.mark.parametrize(
    "setting",
    [s for s in SETTINGS if "differences" in s or "in_turn" not in s["domains"]],
    ids=lambda s: s["dataset"],
)
def test_our_configs_are_the_published_settings(setting):
    ours = json.loads(json.dumps(flatten(get_config(setting["dataset"]))))
    differing = {key for key, value in setting["config"].items() if ours[key] != value}
    # We split X-rays by patient on purpose.
    assert differing <= {"data.split_by"}


@pytest.mark.parametrize(
    "setting", [s for s in SETTINGS if "in_turn" in s["domains"]], ids=lambda s: s["dataset"]
)
def test_the_published_means_are_the_means_of_the_published_cells(setting):
    assert [column["target"] for column in setting["values"]] == [
        *setting["domains"]["in_turn"],
        "mean",
    ]
    for *cells, mean in zip(*(column["row"] for column in setting["values"]), strict=True):
        assert not any(cells) or sum(cells) / len(cells) == pytest.approx(mean, abs=0.1)


def test_ours_stands_beside_theirs_with_the_difference(make_study):
    table = table_of(make_study(ERM, seeds=1, dataset=MNIST, config=AS_PUBLISHED))
    _, accuracy, _, rank, _ = table.cells[0]
    assert accuracy[:2] == ("90.5", f"(92.0, {text.MINUS}1.5)")
    assert rank[:2] == (text.MISSING, "(76.2)")
    assert "Not like for like" not in table.caption


def test_a_smaller_setting_says_how_it_differs(make_study):
    config = AS_PUBLISHED | {"model": {"name": "lenet"}}
    caption = table_of(make_study(ERM, seeds=1, dataset=MNIST, config=config)).caption
    assert caption.endswith("Not like for like: `model.name` is lenet here and resnet18 there.")


@pytest.mark.parametrize("change", [{"name": "digits"}, {"sources": ["30", "45"]}])
def test_other_data_is_compared_with_nothing(make_study, change):
    assert published_section(make_study(ERM, seeds=1, dataset=MNIST | change)) is None


def test_each_left_out_angle_meets_its_own_column(make_study):
    angles = ["0", "15", "30", "45", "60", "75"]
    planned = [
        {
            "method": "matchdg",
            "target": angle,
            "dataset": {"name": "rotated_mnist", "sources": [a for a in angles if a != angle]},
            "values": {"accuracy/ood": [0.9 + index / 100]},
        }
        for index, angle in enumerate(angles)
    ]
    _, *cells = table_of(make_study(planned, seeds=1)).cells[0]
    assert [cell.value for cell in cells] == [
        "90.0",
        "91.0",
        "92.0",
        "93.0",
        "94.0",
        "95.0",
        "92.5",
    ]
    assert (cells[0].detail[:5], cells[-1].detail[:5]) == ("(93.0", "(97.4")


def test_a_published_variant_meets_its_own_row(make_study):
    planned = [
        {"method": "erm", "values": {"accuracy/ood": [0.2]}},
        {"method": "erm", "setting": "grayscale", "values": {"accuracy/ood": [0.74]}},
    ]
    rows = table_of(make_study(planned, seeds=1, dataset={"name": "colored_mnist"})).cells
    assert [(row[0].value, row[2].detail) for row in rows] == [
        ("ERM", "(17.1, +2.9)"),
        ("ERM (grayscale)", "(73.0, +1.0)"),
    ]
