import numpy as np
from matplotlib.figure import Figure

from jaxdgp.reports.render.panels import name_points
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.reports.study.answer import answer_figure
from jaxdgp.reports.study.figures import relations
from jaxdgp.reports.study.tradeoff import pareto_front, tradeoff_section

OOD = "mi/ood/loss/accuracy"


def trials(*points):
    return [
        {
            "method": "irm",
            "trial": trial,
            "overrides": {"method.penalty_weight": 10.0**trial},
            "values": {"accuracy/ood": accuracy, OOD: leaked, "accuracy/val": 0.9 - trial / 10},
        }
        for trial, (accuracy, leaked) in enumerate(points)
    ]


def front_of(study):
    (table,) = (block for block in tradeoff_section(study).blocks if isinstance(block, ReportTable))
    return [row[0].value for row in table.cells if row[3].strong]


def test_the_front_by_hand():
    points = [(0.9, 0.7), (0.8, 0.6), (0.8, 0.65), (0.7, 0.6), (0.6, 0.5), (0.9, 0.7)]
    assert pareto_front(points) == [4, 1, 0, 5]


def test_the_front_is_the_running_minimum_from_the_most_accurate():
    for points in np.random.default_rng(0).random((20, 15, 2)):
        order = np.argsort(-points[:, 0])
        lowest = points[order, 1] == np.minimum.accumulate(points[order, 1])
        assert pareto_front(list(map(tuple, points))) == order[lowest][::-1].tolist()


def test_a_search_shows_the_front_of_all_trials_and_not_only_the_selected(make_study):
    study = make_study(trials((0.7, 0.7), (0.9, 0.65), (0.8, 0.55)), seeds=2)
    assert front_of(study) == [
        "IRM (trial 1, penalty_weight 10)",
        "IRM (trial 2, penalty_weight 100)",
    ]


def test_a_search_that_attacked_only_its_selection_has_one_point_a_method(make_study):
    assert front_of(make_study(trials((0.7, 0.7), (0.9, None)), seeds=2)) == ["IRM"]


def test_every_figure_of_a_study_with_references_takes_the_headline_attack(make_study):
    planned = trials((0.7, 0.7), (0.9, 0.65), (0.8, 0.55))
    for each, found in zip(planned, (0.02, 0.04, 0.06), strict=True):
        each["setting"] = f"method.penalty_weight={each.pop('trial')}"
        each["values"]["mi/iid/best/tpr@0.01"] = found
    study = make_study(planned, seeds=2)
    _, tradeoff, front, sweep = tradeoff_section(study).blocks
    assert [row[2].value[:2] for row in front.cells] == ["90", "70"]
    for panel in (*tradeoff.panels, sweep.panels[-1], *relations(study.means).panels):
        panel.draw(axes := Figure().add_subplot())
        assert axes.get_ylabel() == "Members found at 1% false positives (%)"


def test_a_plain_study_has_no_trade_off(make_study):
    assert tradeoff_section(make_study([{"method": "erm"}, {"method": "irm"}], seeds=1)) is None


def test_the_answer_rings_the_best_trade_offs_by_the_strongest_attack(make_study):
    points = {"erm": (0.8, 0.05), "irm": (0.78, 0.1), "csd": (0.85, 0.2)}
    planned = [
        {"method": method, "values": {"accuracy/ood": accuracy, "mi/iid/best/tpr@0.01": found}}
        for method, (accuracy, found) in points.items()
    ]
    strong, weak = make_study(planned), make_study([{"method": method} for method in points])
    figure = answer_figure(strong)
    assert "the best trade-offs, ERM and CSD:" in figure.caption
    figure.panels[0].draw(axes := Figure().add_subplot())
    assert axes.get_ylabel() == "Members found at 1% false positives (%)"
    assert {each.get_text() for each in axes.texts} == {"ERM", "IRM", "CSD", "chance"}
    assert axes.get_xlim()[0] < 76 < 87 < axes.get_xlim()[1]
    assert "This attack is weak" in answer_figure(weak).caption


def test_erm_is_named_however_crowded_the_picture(make_study):
    crowd = [{"method": "irm", "setting": f"method.w={w}"} for w in range(22)]
    for planned in (crowd, crowd[:9]):
        study = make_study([*planned, {"method": "erm"}], seeds=1, noise=0.01)
        figures = answer_figure(study), relations(study.means), tradeoff_section(study).blocks[1]
        for panel in (panel for figure in figures for panel in figure.panels):
            panel.draw(axes := Figure().add_subplot())
            assert "ERM" in {each.get_text() for each in axes.texts}


def test_a_name_stands_nearest_to_its_own_point_and_off_the_lines():
    rng = np.random.default_rng(0)
    places = {"Alone": (0.5, 0.8), **{f"M{at}": rng.normal(0.4, 0.06, 2) for at in range(20)}}
    axes = Figure().add_subplot(xlim=(0, 1), ylim=(0, 1))
    axes.plot([0, 1], [0.85, 0.85])
    name_points(axes, places)
    written = {each.get_text(): each for each in axes.texts}
    assert 3 < len(written) < len(places)
    assert written["Alone"].get_position()[1] < 0.8
    for name, label in written.items():
        box = label.get_window_extent().transformed(axes.transAxes.inverted()).get_points()
        gaps = {key: np.linalg.norm(at - np.clip(at, *box)) for key, at in places.items()}
        assert min(gaps, key=gaps.get) == name


def test_a_first_name_that_could_be_anothers_gets_a_line_to_its_point():
    around = {f"M{at}": (0.5 + 0.03 * np.cos(at), 0.5 + 0.03 * np.sin(at)) for at in range(12)}
    axes = Figure().add_subplot(xlim=(0, 1), ylim=(0, 1))
    name_points(axes, {"ERM": (0.5, 0.5), **around})
    (line,) = axes.lines
    np.testing.assert_allclose(line.get_xydata()[-1], (0.5, 0.5))
