import pytest

from jaxdgp.reports.shared.findings import attributes
from jaxdgp.results.means import Means
from jaxdgp.results.metrics import inference
from jaxdgp.results.statistics.estimate import Estimate


# Intervals of 1.96 points a side make a point one deviation. With two attackers, the better one
# needs 2.24 deviations.
@pytest.mark.parametrize(
    ("logits", "baseline", "opening"),
    [
        (0.521, 0.5, "are not shown to reveal `sex`"),
        (0.523, 0.5, "not clearly more than the label"),
        (0.70, 0.69, "not clearly more than the label"),
        (0.70, 0.66, "beyond what the label does"),
        (0.50, 0.40, "are not shown to reveal `sex`"),
    ],
)
def test_an_attacker_must_beat_chance_and_the_label(logits, baseline, opening):
    scores = {"accuracy": 0.5, "logit_accuracy": logits, "baseline": baseline}
    values = {inference("sex", k): Estimate(x, x - 0.0196, x + 0.0196) for k, x in scores.items()}
    values[inference("sex", "chance")] = Estimate(0.5)
    ((said, _),) = attributes(Means.of_model(values))
    assert opening in said
