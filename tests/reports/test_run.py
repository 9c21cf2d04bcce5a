import base64
import xml.etree.ElementTree as ET

import matplotlib
import pytest

from jaxdgp.errors import InputError
from jaxdgp.reports.render import figures
from jaxdgp.reports.run.report import write_run_report


def test_findings_state_the_results(make_run, read_page):
    values = {
        "accuracy/ood": (0.515, 0.5, 0.53),
        **{f"accuracy/ood/{name}": x for name, x in zip("xyz", (0.717, 0.729, 0.1), strict=True)},
        "mi/iid/lira/accuracy": 0.7,
        "mi/iid/loss/tpr@0.001": 0.0123,
        "mi/iid/loss/flagged@0.001": 1.0,
    }
    page = read_page(write_run_report(make_run("irm", 0, values, notes=["Rows repeat."])))
    for expected in (
        "IRM on Toy data",
        "Accuracy on the target domains is 51.5% (50.0 to 53.0).",
        "The worst target, z, scores 10.0%",
        # LiRA scores higher here, and must not be promoted to the headline for that.
        "Leakage is not measured",
        "reflects shift",
        "LiRA",
        "1.23\N{DAGGER}",
        "Rows repeat.",
    ):
        assert expected in page.text
    assert "Balanced accuracy" not in page.text


def test_a_run_without_attacks_says_so(make_run, read_page):
    values = {f"mi/{name}/loss/accuracy": None for name in ("ood", "iid", "shift")}
    page = read_page(write_run_report(make_run(values=values | {"balanced_accuracy/ood": 0.5})))
    assert "Membership was not attacked." in page.text
    assert "weighted alike it is 50.0%" in page.text


def test_users_text_stays_text_and_the_page_loads_nothing(make_run, read_page):
    name = '<script src="x">$\\frac$ & `</code><b>` 病院'
    dataset = {"title": name, "sources": [name, "b"]}
    page = read_page(
        write_run_report(make_run(name[:6], dataset=dataset, notes=[name], variant=name))
    )
    assert name in page.text
    assert not {"script", "link", "b"} & {tag for tag, _ in page.elements}
    addresses = [
        value for _, each in page.elements for k, value in each.items() if k in ("src", "href")
    ]
    assert all(address.startswith(("data:", "#")) for address in addresses)
    drawings = [each.split(",")[1] for each in addresses if each.startswith("data:image/svg")]
    assert [ET.fromstring(base64.b64decode(each)).tag[-3:] for each in drawings] == ["svg"] * 4


@pytest.mark.parametrize("examples", [False, True])
def test_private_data_shows_no_path_and_images_only_on_request(make_run, read_page, examples):
    config = {
        "data": {"name": "custom", "path": "ann/patients.csv"},
        "model": {"name": "/home/ann/net.py", "pretrained": "/home/ann/weights.npz"},
        "report": {"examples": examples},
    }
    notes = ["Skipped a title in /home/ann/sites.csv."]
    page = read_page(
        write_run_report(make_run(dataset={"public": False}, config=config, notes=notes))
    )
    assert "ann/" not in page.source
    assert "patients" not in page.source
    assert ("data:image/png" in page.source) == examples


def test_no_two_of_sixty_series_look_alike():
    assert len({figures.style(index)[:2] for index in range(60)}) == 60


def test_the_same_results_give_the_same_page_whatever_the_users_style(make_run):
    folder = make_run()
    first = write_run_report(folder).read_bytes()
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert write_run_report(folder).read_bytes() == first
        assert matplotlib.rcParams["font.size"] == 30


def test_an_unfinished_run_is_refused(make_run):
    with pytest.raises(InputError, match=r"no results yet.*interrupted"):
        write_run_report(make_run(status="interrupted"))
