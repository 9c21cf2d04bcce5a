import shutil
import sys

import numpy as np
import pytest
from PIL import Image

from jaxdgp.data.load import domain_names
from jaxdgp.errors import InputError
from tests.datasets.support import custom, examples, section, write_table, write_tfds, write_tree


@pytest.fixture
def tree(tmp_path):
    write_tree(tmp_path / "tree", *examples())
    return tmp_path / "tree"


def tfds_rows(images, labels, domains):
    rows = zip(images, labels.tolist(), domains.tolist(), strict=True)
    return [{"image": image, "label": label, "site": site} for image, label, site in rows]


def tfds_features(channels=1):
    import tensorflow_datasets as tfds

    return {
        "image": tfds.features.Image(shape=(None, None, channels)),
        "label": tfds.features.ClassLabel(names=["dog", "cat"]),
        "site": tfds.features.Text(),
    }


@pytest.mark.parametrize("shape", [(16, 16), (70, 50, 3)])
def test_four_forms_give_one_dataset(tmp_path, monkeypatch, shape):
    images, labels, domains = examples(shape=shape)
    names = np.array(write_tree(tmp_path / "tree", images, labels, domains))
    mixed = np.random.default_rng(0).permutation(30)
    write_table(
        tmp_path / "tree/list.csv", file=names[mixed], label=labels[mixed], domain=domains[mixed]
    )
    np.savez_compressed(
        tmp_path / "a.npz", images=images[::-1], labels=labels[::-1], domains=domains[::-1]
    )
    rows = tfds_rows(images, labels, domains)
    splits = {"train": rows[7:], "test": rows[:7]}
    write_tfds(tmp_path / "tfds/pets/1.0.0", tfds_features(*shape[2:]), splits)
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path / "tfds"))

    first = custom(tmp_path / "tree")
    others = [
        custom(tmp_path / "tree/list.csv"),
        custom(tmp_path / "a.npz"),
        custom("tfds:pets", domain="site"),
    ]
    for other in others:
        assert (other.fingerprint, other.spec) == (first.fingerprint, first.spec)
        assert other.class_names == first.class_names == ("cat", "dog")
        assert isinstance(other.inputs, np.memmap)
    origins = [names.tolist().index(name) for name in first.ids]
    assert (np.array(first.class_names)[first.labels] == labels[origins]).all()
    assert (first.domains == domains[origins]).all()
    if len(shape) == 2:
        assert (first.inputs[..., 0] == images[origins]).all()
    assert (first.sources, first.targets, first.target_objects) == (("a", "b"), ("c",), "all")
    assert not first.public


@pytest.mark.parametrize(
    "change",
    [
        lambda x: x / 255,
        lambda x: x.astype(np.float32),
        lambda x: x.astype(np.int64),
        lambda x: x.astype(np.uint16) * 257,
        lambda x: np.stack([x] * 3, 1),
        np.asfortranarray,
    ],
)
def test_arrays_of_any_type_and_layout(tree, tmp_path, change):
    images, labels, domains = examples()
    np.savez(tmp_path / "a.npz", x=change(images), y=labels.astype("S")[:, None], domain=domains)
    assert custom(tmp_path / "a.npz", label="y").fingerprint == custom(tree).fingerprint


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"images": examples()[0] - 50.0}, "run from -50 to 204"),
        ({"images": np.full((30, 8, 8), np.nan)}, "run from nan"),
        ({"masks": examples()[0]}, "data.image to name it"),
        ({"labels": np.zeros(29)}, "'labels' has 29 rows"),
        ({"labels": examples()[1].astype(object)}, "pickled"),
        ({"labels": np.array([0.0, 1.0] * 14 + [np.nan] * 2)}, "blank at index 28"),
        ({"images": np.zeros((30, 8, 8, 8))}, "up to 4 channels"),
    ],
)
def test_bad_arrays_are_named(tmp_path, arrays, message):
    sound = dict(zip(("images", "labels", "domains"), examples(), strict=True))
    np.savez(tmp_path / "a.npz", **sound | arrays)
    with pytest.raises(InputError, match=message):
        custom(tmp_path / "a.npz")


def test_rotations_make_the_domains_of_a_tfds_dataset(tmp_path, caplog):
    rows = tfds_rows(*examples())
    hidden = [{**row, "label": -1} for row in rows[:3]]
    write_tfds(tmp_path / "pets/1.0.0", tfds_features(), {"train": rows, "test": hidden})
    path = f"tfds:{tmp_path / 'pets'}"
    with pytest.raises(InputError, match=r"data\.domain names no column.*data\.rotations"):
        custom(path)
    assert "'test'" in caplog.text
    dataset = custom(path, rotations=("0", "90", "180"), targets=("180",))
    assert (dataset.sources, dataset.target_objects) == (("0", "90"), "fresh")
    assert dataset.spec.has_objects
    for name in set(dataset.objects):
        upright, turned, _ = rows = np.flatnonzero(dataset.objects == name)
        assert (np.rot90(dataset.inputs[upright]) == dataset.inputs[turned]).all()
        assert len(set(dataset.splits[rows])) == 1
    assert np.count_nonzero(dataset.objects[:30] == dataset.objects[30:60]) <= 5


def test_a_tfds_dataset_that_cannot_be_read(tmp_path, monkeypatch):
    monkeypatch.setenv("TFDS_DATA_DIR", str(tmp_path))
    with pytest.raises(InputError, match=r"No prepared dataset 'pets'.*tfds build pets"):
        custom("tfds:pets")
    write_tfds(tmp_path / "pets/1.0.0", tfds_features(), {"train": tfds_rows(*examples())})
    (records,) = (tmp_path / "pets/1.0.0").glob("*.array_record*")
    records.write_bytes(records.read_bytes()[:1000])
    with pytest.raises(InputError, match="Cannot read the dataset"):
        custom("tfds:pets", domain="site")
    records.unlink()
    with pytest.raises(InputError, match="no ArrayRecord files"):
        custom("tfds:pets")


def test_hidden_and_stray_files_are_skipped_and_counted(tree, caplog):
    expected = custom(tree).fingerprint
    for name in (".DS_Store", "a/cat/._0.png", "a/cat/Thumbs.db", "README.txt", "b/cover.png"):
        (tree / name).write_text("no image")
    (tree / "a/bird").mkdir()
    (tree / "a/cat/loop").symlink_to(tree)
    assert custom(tree).fingerprint == expected
    assert "2 hidden and 4 stray" in caplog.text
    assert "empty: a/bird/" in caplog.text


def test_a_changed_image_reaches_a_session_that_has_loaded_the_old_one(tree):
    before = custom(tree)
    assert custom(tree) is before
    Image.new("L", (16, 16), 77).save(tree / "a/cat/0.png")
    after = custom(tree)
    assert (after.inputs[after.ids == "a/cat/0.png"] == 77).all()


def test_bad_trees_are_named(tree, tmp_path):
    def refused(message, path=tree, **keys):
        with pytest.raises(InputError, match=message):
            custom(path, **keys)

    (tmp_path / "empty").mkdir()
    refused("has no images.*It is empty", tmp_path / "empty")
    refused("laid out as domain/class/image", tree / "a")
    refused("no file or folder", tmp_path / "gone")
    refused("Unknown domain 'd'. Choices: a, b, c", targets=("d",))
    refused("Name the unseen domain.*a, b, c", targets=())
    refused("names every domain", targets=("a", "b", "c"))
    refused("also a source", sources=("a", "c"))
    refused("largest source has 6", per_domain=7)
    refused("data.categorical has no effect", categorical=("label",))
    (tree / "c/dog").rename(tree / "c/wolf")
    refused("class 'wolf' is seen only in the target")
    (tree / "d").mkdir()
    refused("domain folder d/ .* is empty")


def test_the_same_image_in_a_source_and_a_target_is_refused(tree):
    with Image.open(tree / "a/cat/0.png") as image:
        image.convert("RGB").save(tree / "c/cat/copy.bmp")
    with pytest.raises(InputError, match=r"a/cat/0\.png, c/cat/copy\.bmp"):
        custom(tree)
    assert len(custom(tree, drop_duplicates=True).ids) == 30


def test_copies_among_sources_are_named_and_stay_on_one_side(tree, caplog):
    for index in range(5):
        shutil.copy(tree / f"a/cat/{index}.png", tree / f"b/cat/copy{index}.png")
    for seed in range(3):
        dataset = custom(tree, seed=seed)
        side = dict(zip(dataset.ids, dataset.splits, strict=True))
        assert all(side[f"a/cat/{i}.png"] == side[f"b/cat/copy{i}.png"] for i in range(5))
    assert "a/cat/0.png, b/cat/copy0.png" in caplog.text
    assert ".png" not in " ".join(dataset.notes)  # Notes go into the report.


def test_a_manifests_groups_objects_and_attributes(tmp_path):
    images, labels, domains = examples(each=10)
    names = [name.replace("/", "\\") for name in write_tree(tmp_path, images, labels, domains)]
    index = np.arange(60)
    columns = {"scene": index % 20, "patient": index // 2, "sex": np.where(index % 2, "F", "")}
    path = write_table(tmp_path / "list.csv", path=names, label=labels, domain=domains, **columns)
    by_patient = custom(path, group="Patient", attributes=("sex",))
    assert all(len(set(by_patient.splits[by_patient.groups == p])) == 1 for p in by_patient.groups)
    assert not by_patient.spec.has_objects
    origins = [names.index(name) for name in by_patient.ids]
    assert (by_patient.attributes["sex"] == columns["sex"][origins]).all()
    by_scene = custom(path, object="scene")
    assert (by_scene.spec.has_objects, by_scene.target_objects) == (True, "fresh")
    with pytest.raises(InputError, match="needs objects"):
        custom(path, target_objects="same")


def test_a_domain_keeps_its_split_in_any_role(tree):
    assert domain_names(section("custom", path=tree)) == ("a", "b", "c")
    whole, part = custom(tree), custom(tree, sources=("c",), targets=("a",), per_domain=4)
    assert set(part.domains) == {"a", "c"}
    assert np.bincount(part.labels[part.rows("c", "train")]).tolist() == [2, 2]
    for row, name in enumerate(part.ids):
        assert whole.splits[whole.ids == name] == part.splits[row]
        assert (whole.inputs[whole.ids == name] == part.inputs[row]).all()


@pytest.mark.skipif(sys.platform != "linux", reason="other file systems refuse such names")
def test_names_from_other_systems(tree):
    (tree / "a/cat/0.png").rename(tree / "a/cat/caf\udce9.png")
    (tree / "c").rename(tree / "Gene\u0300ve")
    assert "a/cat/caf\\xe9.png" in custom(tree, targets=("Gen\u00e8ve",)).ids


def test_a_manifest_whose_paths_all_miss_gets_a_short_message(tree, tmp_path):
    _, labels, domains = examples()
    path = write_table(
        tmp_path / "a.csv", path=[f"~{i}.png" for i in range(30)], label=labels, domain=domains
    )
    with pytest.raises(InputError, match=r"are not in .*~0.png.*data.image_path") as error:
        custom(path)
    assert str(error.value).count("no such file") == 1
