import numpy as np
import pytest

from jaxdgp.errors import InputError
from jaxdgp.evaluation.contrasts import design_contrasts
from jaxdgp.types import Predictions
from tests.datasets.support import load, write_table

ROWS = 1500
RNG = np.random.default_rng(0)
STAYS = {
    "encounter_id": RNG.choice(10**6, ROWS, replace=False),
    "patient_nbr": RNG.integers(0, 900, ROWS),
    "race": RNG.choice(["Asian", "Other", "?"], ROWS, p=[0.5, 0.45, 0.05]),
    "admission_type_id": RNG.integers(1, 4, ROWS),
    "discharge_disposition_id": RNG.integers(1, 4, ROWS),
    "admission_source_id": RNG.choice([7, 1, 17, 3, 9], ROWS, p=[0.45, 0.3, 0.21, 0.02, 0.02]),
    "time_in_hospital": RNG.integers(1, 15, ROWS),
    **{f"diag_{n}": RNG.choice(["250.01", "428", "V57", "?"], ROWS) for n in (1, 2, 3)},
    "readmitted": RNG.choice(["NO", "<30", ">30"], ROWS),
}
KEPT = STAYS["race"] != "?"


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    folder = tmp_path_factory.mktemp("diabetes")
    write_table(folder / "diabetic_data.csv", **STAYS)
    return load("diabetes", path=folder, attributes=("race",))


def test_the_task_is_tableshifts(dataset):
    assert dataset.ids.tolist() == STAYS["encounter_id"][KEPT].astype(str).tolist()
    assert (dataset.labels == (STAYS["readmitted"][KEPT] != "NO")).all()
    assert (dataset.sources, dataset.targets) == (("1", "17", "other"), ("7",))
    assert (
        (dataset.domains == "other") == np.isin(STAYS["admission_source_id"][KEPT], (3, 9))
    ).all()
    assert dataset.target_objects == "all"
    assert dataset.encoding["numbers"]["columns"] == ["time_in_hospital"]
    assert dataset.inputs.shape[1] == 1 + 2 + 3 + 3 + 3 * 3
    assert (dataset.attributes["race"] == STAYS["race"][KEPT]).all()


def test_no_patient_is_on_both_sides_of_any_contrast(dataset):
    patients, in_target = dataset.groups, dataset.domains == "7"
    assert len(np.intersect1d(patients[in_target], patients[~in_target])) > 100
    predictions = Predictions(
        logits=np.zeros((len(patients), 2)),
        labels=dataset.labels,
        member=~in_target & (dataset.splits == "train"),
        class_names=dataset.class_names,
        domains=dataset.domains,
        splits=dataset.splits,
        groups=patients,
    )
    roles = {key: getattr(dataset, key) for key in ("sources", "targets", "target_objects")}
    contrasts = design_contrasts(predictions, **roles, size=100, seed=0).contrasts
    assert {"ood", "iid", "shift"} <= set(contrasts)
    for contrast in contrasts.values():
        own, positive = patients[contrast.whole.rows], contrast.whole.positive
        assert not set(own[positive]) & set(own[~positive])
    assert not set(patients[dataset.source_rows("val")]) & set(patients[predictions.member])


def test_a_missing_or_altered_file_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXDGP_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match=rf"archive\.ics\.uci\.edu.*{tmp_path}/diabetes"):
        load("diabetes")
    path = write_table(tmp_path / "a.csv", **STAYS | {"readmitted": np.arange(ROWS) % 2})
    with pytest.raises(InputError, match=r"line 2.*Unknown outcome '0'"):
        load("diabetes", path=path)


@pytest.mark.slow
def test_the_published_file_gives_the_published_counts(data_dir):
    if not (data_dir / "diabetes").exists():
        pytest.skip("The data folder has no diabetes.")
    dataset = load("diabetes", path=data_dir / "diabetes")
    assert (len(dataset.labels), np.sum(dataset.domains == "7")) == (99_493, 56_632)
