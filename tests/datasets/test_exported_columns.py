"""Each kind of column is read alike by `predict` and by an exported file, private or not."""

import json
import secrets
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
import pytest

import jaxdgp
from jaxdgp.cli.main import main
from jaxdgp.data.tabular import dates
from jaxdgp.export.dates import add_days
from jaxdgp.export.graph import Graph
from tests.support import sites, train_table

pytestmark = pytest.mark.usefixtures("sandbox")
TYPES = {"tensor(float)": np.float32, "tensor(double)": np.float64, "tensor(string)": object}
SECRET = "kuru"


def survey(rows):
    rng, frame = np.random.default_rng(0), sites(rows)
    seen = pd.Series(pd.to_datetime(rng.integers(16 * 10**8, 17 * 10**8, rows), unit="s"))
    frame = frame.assign(
        weight=frame["weight"].mask(rng.random(rows) < 0.2, 999.9),
        seen=seen.dt.strftime("%d/%m/%Y %H:%M"),
        signs=[";".join(rng.choice(list("abc"), 2)) for _ in range(rows)],
        icd=rng.choice(["0117", "117", "250.0", "250.00"], rows),
        smoker=rng.choice(["True", "False"], rows),
        lab=np.where(rng.random(rows) < 0.2, rng.normal(size=rows).round(2), np.nan),
    )
    frame.loc[:4, "signs"] = f"a;{SECRET}"
    return frame


@pytest.mark.parametrize(
    ("method", "rows"), [("dp_sgd", 4500), pytest.param("forest", 600, marks=pytest.mark.slow)]
)
def test_the_file_agrees_with_predict_and_holds_no_rare_value(monkeypatch, method, rows):
    monkeypatch.setattr(secrets, "randbits", lambda bits: 1)
    frame = survey(rows)
    train_table(method, frame, data__blanks="dose:5")
    encoding = json.loads(Path("run/model.json").read_text())["encoding"]
    assert encoding["codes"] == [[3, 999.9]]
    assert encoding["categories"]["signs"] == ["a", "b", "c"]
    assert len(encoding["categories"]["icd"]) == 4
    assert encoding["numbers"]["mean"][2:] == pytest.approx([19097, 80], rel=0.03)
    assert encoding["numbers"]["limit"][1] <= 2
    assert "dates, day first" in Path("run/report.html").read_text()
    assert main(["export", "run", "--out=model.onnx"]) == 0
    assert SECRET.encode() not in Path("model.onnx").read_bytes()
    new = frame[:60].assign(
        smoker=np.resize(["1", "0", "TRUE", ""], 60),
        dose=np.resize([5, -9999, 4.5, 6.1, 1e6], 60),
        lab=np.resize([-9.5, 0.3, 7], 60),
    )
    new.loc[:2, "seen"], new.loc[:2, "signs"] = (
        ["", "2022-03-04", "1 May 21"],
        [" B ; c;", "NA", ""],
    )
    session = onnxruntime.InferenceSession("model.onnx")
    feed = {each.name: new[[each.name]].to_numpy(TYPES[each.type]) for each in session.get_inputs()}
    ours = jaxdgp.load_model("run").predict(new).probabilities
    np.testing.assert_allclose(session.run(None, feed)[0], ours, atol=1e-5)


def exported_days(cells, kind):
    graph = Graph()
    days = add_days(graph, graph.input("x", object, [1]), kind)
    model = graph.finish(graph.cast(days, np.float32), 1, {})
    model.graph.output.add().name = days
    session = onnxruntime.InferenceSession(model.SerializeToString())
    return session.run([days], {"x": np.array(cells, object)[:, None]})[0].ravel()


@pytest.mark.parametrize(
    ("kind", "layouts"),
    [
        (dates.DATES, ["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S-09:30", "%d%b%Y", "%B %d, %Y", "%b %Y"]),
        (dates.DAY_FIRST, ["%d.%m.%Y %H:%M", " %d/%m/%Y ", "%Y/%m/%d %H:%M:%S+0100"]),
        (dates.MONTH_FIRST, ["%m/%d/%Y %I:%M %p"]),
    ],
)
def test_the_file_reads_dates_as_pandas_does(kind, layouts):
    seconds = np.random.default_rng(0).integers(-3 * 10**9, 5 * 10**9, 300)
    cells, expected = ["", "soon", "2020-13-01"], [np.nan] * 3
    for layout in layouts:
        own = pd.to_datetime(seconds, unit="s").strftime(layout)
        layout = layout.replace("-09:30", "%z").replace("+0100", "%z")
        moments = pd.to_datetime(own, format=layout, utc=True)
        cells += [cell.replace("/0", "/") for cell in own]
        expected += list((moments - pd.Timestamp(0, tz="UTC")) / pd.Timedelta(days=1))
    np.testing.assert_allclose(exported_days(cells, kind), expected, rtol=0, atol=1e-9)


def test_the_file_reads_times_and_short_years():
    times = ["6:00", "12:00 AM", "12:00:00 p.m.", "103 days 18:00:00", "-2 days +06:00:00", "1 day"]
    assert exported_days(times, dates.TIMES).tolist() == [0.25, 0, 0.5, 103.75, -1.75, 1]
    years = exported_days(["1/1/29", "1/1/30", "1/1/00"], dates.DAY_FIRST).astype("datetime64[D]")
    assert years.astype(str).tolist() == ["2029-01-01", "1930-01-01", "2000-01-01"]
