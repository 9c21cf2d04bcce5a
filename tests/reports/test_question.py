import pytest
from matplotlib.figure import Figure
from scipy import stats

from jaxdgp.reports.study.answer import answer_figure
from jaxdgp.reports.study.findings import findings
from jaxdgp.reports.study.question import both_counts, correlation, correlations
from jaxdgp.results.metrics import ACCURACY, RANK, leakage

LEAK = leakage("iid", "best", "auc")


def near(value, spread=0.001):
    return [value - spread, value, value + spread]


def method(name, accuracy, leak, rank=10, spread=0.001, **more):
    values = {ACCURACY: near(accuracy), LEAK: near(leak, spread), RANK: near(rank)}
    return {"method": name, "values": values | more}


def spearman(planned):
    pairs = [(each["values"][ACCURACY][1], each["values"][LEAK][1]) for each in planned]
    return stats.spearmanr(pairs).statistic


def said(study):
    return " ".join(
        " ".join(each) for each in [*both_counts(study, LEAK), *correlations(study, LEAK)]
    )


RISING = [
    method("erm", 0.70, 0.55, 10),
    method("irm", 0.75, 0.62, 20),
    method("csd", 0.80, 0.60, 30),
    method("sd", 0.85, 0.70, 40),
    *(method(f"own{n}", 0.69 - n / 100, 0.54 - n / 200, 9 - n) for n in range(4)),
]


def test_accuracy_that_costs_privacy_is_called_so(make_study):
    study = make_study(RISING)
    expected = spearman(RISING)
    assert correlation(study.means, ACCURACY, LEAK).value == pytest.approx(expected)
    text = said(study)
    assert text.startswith("Nothing is shown")
    assert "Of those, IRM, CSD and SD leak more." in text
    assert "The more accurate of these methods leak more." in text
    assert "The more stable of these methods leak less." in text


def test_a_method_that_wins_on_both_counts_is_named(make_study):
    text = said(make_study([*RISING, method("coral", 0.9, 0.51)]))
    assert text.startswith("CORAL is more accurate")


def test_noisy_and_constant_models_stay_out_of_the_correlation(make_study):
    private = method("dp_sgd", 0.9, 0.5, **{"privacy/noise_multiplier": 1.0})
    constant = method("majority", 0.95, 0.5, **{"auc/holdout": [0.5] * 3})
    means = make_study([*RISING, private, constant]).means
    assert correlation(means, ACCURACY, LEAK).value == pytest.approx(spearman(RISING))


def test_seven_methods_give_no_correlation_however_many_settings_they_have(make_study):
    study = make_study([*RISING[:7], RISING[1] | {"setting": "method.w=1"}])
    assert correlation(study.means, ACCURACY, LEAK) is None
    assert "correlation" not in said(study)


def test_an_order_that_the_noise_could_reverse_shows_nothing(make_study):
    level = [method(m["method"], 0.5 + at / 20, 0.6 + at / 1000) for at, m in enumerate(RISING)]
    for each, signs in zip(
        level, 2 * ([1, -1, 0], [-1, 0, 1], [0, 1, -1], [-1, 1, 0]), strict=True
    ):
        each["values"][LEAK] = [each["values"][LEAK][1] + 0.05 * sign for sign in signs]
    assert "The more accurate of these methods are not shown to leak" in said(make_study(level))


def test_a_constant_model_wins_no_contest_of_privacy_and_is_not_drawn(make_study):
    study = make_study([*RISING[:4], method("majority", 0.1, 0.5, **{"auc/holdout": [0.5] * 3})])
    assert "ERM leaks least." in dict(findings(study))
    assert "Majority" not in answer_figure(study).legend


def test_one_large_leak_does_not_flatten_the_picture(make_study):
    found = leakage("iid", "best", "tpr@0.01")
    for most, scale in ((0.2, "linear"), (0.9, "log")):
        shares = {"erm": 0.02, "forest": most}
        values = {name: {ACCURACY: near(0.7), found: near(x)} for name, x in shares.items()}
        study = make_study([{"method": name, "values": own} for name, own in values.items()])
        answer_figure(study).panels[0].draw(axes := Figure().add_subplot())
        assert axes.get_yscale() == scale
        assert axes.get_ylim()[0] < 1 < 100 * most < axes.get_ylim()[1]
