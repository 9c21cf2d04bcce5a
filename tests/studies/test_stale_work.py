"""Stored work is reused only where it is what the command would make."""

from pathlib import Path

import numpy as np
import pytest
from sklearn.tree import DecisionTreeClassifier

import jaxdgp
from jaxdgp.results.study import StudyResults
from jaxdgp.storage import files
from tests.support import sites, study_table

pytestmark = pytest.mark.usefixtures("sandbox")
FLEET = {"methods": "logistic", "fleet": 4}
RUN = Path("study/runs/logistic-fleet")


def test_models_without_their_record_are_not_taken_for_another_commands():
    study_table(own=FLEET)
    (RUN / "run.json").unlink()
    with pytest.raises(jaxdgp.InputError, match=r"no run\.json"):
        study_table(own=FLEET | {"per_method.logistic.method.C": 0.001})
    assert len(list(RUN.glob("models/*.npz"))) == 4


def test_a_cut_list_of_risks_is_made_again():
    study_table(own=FLEET)
    whole = (path := RUN / "record_risks.personal.csv").read_bytes()
    path.write_bytes(b"".join(whole.splitlines(keepends=True)[:20]))
    study_table(own=FLEET)
    assert path.read_bytes() == whole


def test_references_are_reused_for_the_same_fit_and_not_for_another():
    frame, depths = sites(), []
    X, y, member = frame[["dose", "weight"]].to_numpy(), frame["label"], np.arange(300) % 2 == 0
    model = DecisionTreeClassifier(max_depth=3, random_state=0).fit(X[member], y[member])

    def trained(depth):
        def fit(X, y):
            depths.append(depth)
            return DecisionTreeClassifier(max_depth=depth, random_state=0).fit(X, y)

        depths.clear()
        jaxdgp.audit_model(model, X, y, member, fit=fit, references=4, workdir="audit")
        return len(depths)

    assert [trained(3), trained(3), trained(6)] == [4, 1, 4]


def test_a_search_yields_to_the_command_and_must_be_of_the_same_label():
    frame = sites().assign(other=np.arange(300) // 3 % 2)
    search = {"methods": "logistic", "search.trials": 2, "search.space": "method.C=choice,5"}
    study_table("search", search | {"per_method.logistic.method.C": 1e-9}, frame=frame)
    tuned = {"methods": "logistic", "tuned_by": "search"}

    def strength(folder, own, **keys):
        study_table(folder, tuned | own, frame=frame, **keys)
        return StudyResults(files.as_path(folder)).finished[0].config["method"]["C"]

    start = {"per_method.logistic.method.C": 1e-9}
    assert strength("set", start) == 1e-9
    with pytest.raises(jaxdgp.InputError, match=r"data\.label=label, where it is other"):
        strength("other", {}, data__label="other")
