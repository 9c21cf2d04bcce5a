import collections
import shutil

import numpy as np
import pytest
from PIL import Image

import jaxdgp
from jaxdgp.data.images import pixels
from jaxdgp.data.load import domain_names
from jaxdgp.errors import InputError
from jaxdgp.evaluation.contrasts import design_contrasts
from jaxdgp.storage.files import cache_folder
from jaxdgp.types import Predictions
from jaxdgp.workflows.studies.config import resolve_study
from jaxdgp.workflows.studies.plan import plan, run_config_of
from tests.datasets.support import examples, load, section, write_tree

DOMAINS = ("art_painting", "cartoon", "photo", "sketch")
FOLDERS = {
    "pacs": "PACS",
    "vlcs": "VLCS",
    "office_home": "office_home",
    "terra_incognita": "terra_incognita",
    "domain_net": "domain_net",
}


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("JAXDGP_DATA_DIR", str(tmp_path))
    write_tree(tmp_path / "PACS", *examples(each=10, shape=(12, 20, 3), domains=DOMAINS))
    return tmp_path / "PACS"


def pacs(**keys):
    return load("pacs", image_size=8, **keys)


def test_follows_the_protocol(root):
    dataset = load("pacs")
    assert (dataset.sources, dataset.targets) == (DOMAINS[:3], ("sketch",))
    for name in DOMAINS:
        assert [len(dataset.rows(name, split)) for split in ("train", "val", "test")] == [16, 2, 2]
    assert dataset.target_objects == "all"
    assert dataset.groups is None
    assert (dataset.image.mean, dataset.image.std) == ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))
    assert dataset.image.flip
    for row in (0, 41, 79):
        domain, label, _ = dataset.ids[row].split("/")
        assert (domain, label) == (dataset.domains[row], dataset.class_names[dataset.labels[row]])
        with Image.open(root / dataset.ids[row]) as image:
            assert (dataset.inputs[row] == image.resize((224, 224), Image.BILINEAR)).all()
    assert "4 domains and 2 classes, and DomainBed's PACS has 4 and 7" in dataset.notes[0]


def test_one_decoded_copy_serves_every_target_and_seed(root, monkeypatch):
    first = pacs()
    monkeypatch.delattr(pixels, "read")
    other = pacs(targets=("photo",), seed=1, path=root.parent)
    assert other.inputs.filename == first.inputs.filename
    assert (other.splits != first.splits).any()
    assert (pacs(targets=("photo",)).splits == first.splits).all()
    assert len(list(cache_folder().rglob("*.pixels"))) == 1


def test_the_fingerprint_follows_the_pixels_without_reading_them(root, monkeypatch):
    monkeypatch.delattr("jaxdgp.types.Dataset.take")
    before, file = pacs().fingerprint, next(root.glob("photo/cat/*"))
    assert pacs(path=shutil.copytree(root, root.with_name("moved"))).fingerprint == before
    Image.new("RGB", (8, 8), "red").save(root / "new.png")
    (root / "new.png").rename(file)
    assert pacs().fingerprint != before


def test_fewer_sources_and_rows(root):
    whole, part = pacs(), pacs(sources=("photo",), per_domain=6)
    assert collections.Counter(part.domains.tolist()) == {"photo": 10, "sketch": 20}
    assert (part.inputs == whole.inputs[np.isin(whole.ids, part.ids)]).all()


@pytest.mark.parametrize(("name", "folder"), FOLDERS.items())
def test_a_missing_benchmark_says_where_to_get_it_and_where_to_put_it(
    name, folder, tmp_path, monkeypatch
):
    monkeypatch.setenv("JAXDGP_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match=rf"{tmp_path / folder}, .*DomainBed.*http.*data.path"):
        load(name)
    domains = domain_names(section(name))
    write_tree(tmp_path / folder, *examples(domains=domains))
    assert load(name, image_size=8).sources == domains[:-1]


@pytest.mark.parametrize("name", ["pacs", "domain_net"])
def test_a_study_leaves_each_domain_out_and_searches_domainbeds_ranges(name, tmp_path, monkeypatch):
    monkeypatch.setenv("JAXDGP_DATA_DIR", str(tmp_path))
    study = jaxdgp.get_study_config(name, {"methods": "irm", "seeds": 0, "search.trials": 2})
    study = resolve_study(study)
    runs = [run_config_of(study, run) for run in plan(study).runs]
    assert {run.data.name for run in runs} == {name}
    assert len({run.data.targets for run in runs}) == (6 if name == "domain_net" else 4)
    default, trial = runs[:2]
    assert (default.optim.learning_rate, default.method.penalty_weight) == (5e-5, 100)
    assert default.train.validate_every == (1000 if name == "domain_net" else 300)
    assert 1e-5 <= trial.optim.learning_rate <= 10**-3.5


def test_truncated_and_unreadable_images_are_named_counted_and_left_out(root, caplog):
    whole = pacs()
    cut, empty = root / "photo/dog/cut.jpg", root / "cartoon/cat/0_empty.jpg"
    Image.fromarray(examples(shape=(64, 64, 3))[0][0]).save(cut)
    cut.write_bytes(cut.read_bytes()[:-400])
    empty.touch()
    dataset = pacs()
    assert "2 of the 82 images cannot be read, and are left out." in dataset.notes
    assert "photo/dog/cut.jpg: image file is truncated" in caplog.text
    assert "cartoon/cat/0_empty.jpg: it is not a PNG" in caplog.text
    assert dataset.ids.tolist() == whole.ids.tolist()
    assert dataset.fingerprint == whole.fingerprint


def test_a_copy_that_is_mostly_unreadable_is_refused(root):
    for file in sorted(root.rglob("*.png"))[:41]:
        file.write_bytes(b"version https://git-lfs.github.com/spec/v1")
    with pytest.raises(InputError, match="41 of the 80 images"):
        pacs()


def test_copies_are_counted_and_never_pass_for_non_members(root):
    for file in sorted(root.glob("photo/*/*.png"))[::2]:
        shutil.copy(file, file.with_name(f"again_{file.name}"))
        shutil.copy(file, root / "sketch" / file.parent.name / f"again_{file.name}")
    for seed in range(4):
        data = pacs(seed=seed)
        member = np.isin(data.domains, data.sources) & (data.splits == "train")
        columns = {key: getattr(data, key) for key in ("labels", "domains", "splits", "groups")}
        predictions = Predictions(
            logits=np.zeros((100, 2)), member=member, class_names=data.class_names, **columns
        )
        design = design_contrasts(
            predictions,
            sources=data.sources,
            targets=data.targets,
            target_objects=data.target_objects,
            size=100,
            seed=0,
        )
        trained = {image.tobytes() for image in data.inputs[member]}
        held_out = data.inputs[data.splits != "train"]
        assert not trained & {image.tobytes() for image in held_out}
        for contrast in design.contrasts.values():
            others = data.inputs[contrast.whole.rows[~contrast.whole.positive]]
            assert not trained & {image.tobytes() for image in others}
    assert "10 images have duplicates" in data.notes[1]
    assert "10 images of sketch are in a source too" in data.notes[2]
