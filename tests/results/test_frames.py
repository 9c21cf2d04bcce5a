import json
import pickle

import pandas as pd

from jaxdgp.results.frames import RunValues, Summary
from jaxdgp.results.rows import ResultRow, SummaryRow, write_summary


def test_a_runs_values_are_still_a_dict_and_their_frame_has_the_intervals():
    run = ("r", "d", "t", "erm", "", 0)
    rows = [
        ResultRow(*run, "accuracy/ood/<b>", "", 0.75, 0.5, 1.0),
        ResultRow(*run, "mi/iid/loss/auc", "class=1", 0.6),
    ]
    values = pickle.loads(pickle.dumps(RunValues.of(rows)))
    assert json.loads(json.dumps(values)) == values == {"accuracy/ood/<b>": 0.75}
    assert values.to_frame().fillna(-1).to_numpy().tolist() == [
        ["accuracy/ood/<b>", "", 0.75, 0.5, 1.0],
        ["mi/iid/loss/auc", "class=1", 0.6, -1, -1],
    ]
    assert "<td>accuracy/ood/&lt;b&gt;</td>" in values._repr_html_()


def test_a_summary_is_its_file_and_shows_a_column_for_each_method(tmp_path):
    rows = Summary(
        SummaryRow("d", "t", method, variant, "source", f"metric/{n}", mean, None, None, 3)
        for method, variant, mean in (("erm", "a", 0.25), ("coral", "a", 0.5), ("coral", "b", 0.75))
        for n in range(70)
    )
    write_summary(tmp_path / "summary.csv", rows)
    pd.testing.assert_frame_equal(rows.to_frame(), pd.read_csv(tmp_path / "summary.csv"))
    shown = "".join(rows._repr_html_().split())
    assert "<th>metric</th><th>erma</th><th>corala</th><th>coralb</th>" in shown
    assert "<td>metric/0</td><td>0.250</td><td>0.500</td><td>0.750</td>" in shown
    assert "60of70rows" in shown
