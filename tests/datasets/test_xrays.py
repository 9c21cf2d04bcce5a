import hashlib
import io
import re
import shutil

import numpy as np
import pytest

from jaxdgp.data.datasets import pneumonia_sites
from jaxdgp.data.readers import xray_labels
from jaxdgp.data.tables.read import read_table
from jaxdgp.errors import InputError
from tests.datasets.support import GUANGZHOU_NAMES, load, write_open_xrays, write_xrays


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    return write_xrays(tmp_path_factory.mktemp("xrays"))


def xrays(root, **keys):
    return load("chest_xray", path=root, image_size=32, **keys)


def test_the_real_label_files_give_the_published_counts(data_dir):
    labels = data_dir / "chest_xray" / "labels"
    nih = xray_labels.read_nih(labels / "Data_Entry_2017_v2020.csv.gz")
    assert (len(nih.names), len(set(nih.patients)), nih.labels.sum()) == (112_120, 30_805, 1_431)
    rsna = xray_labels.read_rsna(labels / "stage_2_train_labels.csv.gz")
    assert len(read_table(labels / "stage_2_train_labels.csv.gz")) == 30_227
    assert (len(rsna.names), rsna.labels.sum()) == (26_684, 6_012)


@pytest.mark.parametrize(
    ("policy", "counts"), [("drop", [14, 8]), ("negative", [16, 8]), ("positive", [14, 10])]
)
def test_chexperts_uncertain_labels_and_lateral_views(root, policy, counts):
    listing = xray_labels.read_chexpert(root / "CheXpert-v1.0-small/train.csv", policy)
    assert np.bincount(listing.labels).tolist() == counts
    assert all(name.endswith("frontal.jpg") for name in listing.locate())


def test_balance_patients_and_the_warning_on_overlap(root, caplog):
    dataset = xrays(root)
    assert (dataset.sources, dataset.targets) == (("nih", "chexpert"), ("rsna",))
    assert dataset.inputs.shape == (48, 32, 32, 1)
    for name in ("nih", "chexpert", "rsna"):
        assert np.bincount(dataset.labels[dataset.domains == name]).tolist() == [8, 8]
    assert all(len(set(dataset.splits[dataset.groups == p])) == 1 for p in dataset.groups)
    assert "drawn from NIH's collection" in caplog.text
    by_image = xrays(root, split_by="image")
    assert any(len(set(by_image.splits[dataset.groups == p])) > 1 for p in dataset.groups)


def test_only_the_sources_class_0_is_shifted(root):
    shifted, plain = xrays(root), xrays(root, shift=False)
    for row, (image, original) in enumerate(zip(shifted.inputs, plain.inputs, strict=True)):
        # 45 and 35 pixels of 224, at 32.
        by = {"nih": 6, "chexpert": 5, "rsna": 0}[plain.domains[row]] * (plain.labels[row] == 0)
        assert not image[:by].any()
        assert (image[by:] == original[: 32 - by]).all()


def test_a_share_of_them_may_be_shifted(data_dir):
    some, whole, plain = (load("pneumonia_sites", shift_share=share) for share in (0.8, 1.0, 0.0))
    moved, movable = ((each.inputs != plain.inputs).any((1, 2, 3)) for each in (some, whole))
    assert moved[movable].mean() == pytest.approx(0.8, abs=0.03)
    assert (some.inputs[moved] == whole.inputs[moved]).all()
    assert "80.0% of the sources' images" in " ".join(some.notes)


def test_the_mapping_leaves_out_patients_that_nih_has(root, caplog):
    dataset = xrays(root, mapping_path=root / "mapping.json")
    nih, rsna = (
        {p.split("/")[1] for p in dataset.groups[dataset.domains == d]} for d in ("nih", "rsna")
    )
    assert {"3", "6"} <= nih
    assert {"1009", "1012"} <= rsna
    assert not nih & rsna
    assert "drawn from NIH" not in caplog.text
    with pytest.raises(InputError, match="as RSNA's mapping"):
        xrays(root, mapping_path=root / "nih/Data_Entry_2017.csv")


def test_missing_sets_say_where_to_get_each(root, tmp_path, caplog):
    with pytest.raises(InputError, match=r"(?s)never downloads.*nihcc.*stanfordmlgroup.*kaggle"):
        xrays(tmp_path)
    copy = shutil.copytree(root, tmp_path / "copy")
    shutil.rmtree(copy / "rsna/stage_2_train_images")
    with pytest.raises(InputError, match="rsna: no images beside"):
        xrays(copy)
    shutil.rmtree(copy / "nih/images_002")
    assert len(xrays(copy, sources=("nih",), targets=("chexpert",)).ids) == 24
    assert "Only 12 of the 24 nih images" in caplog.text


def open_xrays(root, **keys):
    return load("chest_xray_open", path=root, image_size=32, **keys)


@pytest.mark.parametrize("release", GUANGZHOU_NAMES)
def test_the_open_sets_in_their_publishers_layouts(tmp_path, release):
    dataset = open_xrays(write_open_xrays(tmp_path, release))
    assert (dataset.sources, dataset.targets) == (("nih_odd", "guangzhou"), ("nih_even",))
    numbers = np.array([int(re.search(r"\d+", name.split("IM")[-1])[0]) for name in dataset.ids])
    assert (dataset.labels == (numbers % 3 == 0)).all()
    for name, count in {"nih_odd": 8, "nih_even": 8, "guangzhou": 16}.items():
        rows = dataset.domains == name
        assert np.bincount(dataset.labels[rows]).tolist() == [count, count]
        sides = set(zip(numbers[rows], dataset.groups[rows], dataset.splits[rows], strict=True))
        assert len(sides) == len(set(numbers[rows])) == len(set(dataset.groups[rows]))
    assert (numbers[dataset.domains == "nih_odd"] % 2 == 1).all()
    assert (numbers[dataset.domains == "nih_even"] % 2 == 0).all()


def test_the_open_sources_alone_have_the_cue(tmp_path):
    write_open_xrays(tmp_path)
    shifted, plain = open_xrays(tmp_path), open_xrays(tmp_path, shift=False)
    assert plain.inputs.all()
    for row, (image, original) in enumerate(zip(shifted.inputs, plain.inputs, strict=True)):
        by = {"nih_odd": 6, "guangzhou": 5}.get(plain.domains[row], 0) * (plain.labels[row] == 0)
        assert not image[:by].any()
        assert (image[by:] == original[: 32 - by]).all()


def test_nihs_folders_can_stand_for_its_label_file(tmp_path):
    listed = open_xrays(write_open_xrays(tmp_path))
    (tmp_path / "nih/Data_Entry_2017.csv").unlink()
    with pytest.raises(InputError, match=r"(?s)for nih_odd, nih_even\..*Data_Entry.*mendeley"):
        open_xrays(tmp_path)
    for file in sorted(tmp_path.glob("nih/*/images/*")):
        folder = tmp_path / ("No_findings" if int(file.name[:8]) % 3 else "Pneumonia")
        folder.mkdir(exist_ok=True)
        file.rename(folder / file.name)
    in_folders = open_xrays(tmp_path)
    for field in ("inputs", "labels", "domains", "splits", "ids"):
        assert (getattr(in_folders, field) == getattr(listed, field)).all()


def test_copies_among_the_open_xrays_are_dropped(tmp_path):
    write_open_xrays(tmp_path)
    # As in a popular archive: the whole tree again, and the side files of macOS.
    shutil.copytree(tmp_path / "chest_xray", tmp_path / "again")
    folder = tmp_path / "chest_xray/train/PNEUMONIA"
    (folder / "._person3_bacteria_0.jpeg").write_bytes(b"no image")
    shutil.copy(folder / "person3_bacteria_0.jpeg", folder / "person900_virus_1.jpeg")
    dataset = open_xrays(tmp_path, shift=False)
    assert len({image.tobytes() for image in dataset.inputs}) == len(dataset.inputs)
    assert np.bincount(dataset.labels[dataset.domains == "guangzhou"]).tolist() == [16, 16]
    assert "left out: 1." in " ".join(dataset.notes)


def test_pneumonia_sites(data_dir):
    dataset, plain = load("pneumonia_sites"), load("pneumonia_sites", shift=False)
    assert len({image.tobytes() for image in plain.inputs}) == len(plain.inputs) > 3100
    for site in ("site_a", "site_b", "site_c"):
        rows = dataset.domains == site
        assert dataset.labels[rows].mean() == 0.5
        assert np.mean(dataset.splits[rows] == "test") == pytest.approx(0.3, abs=0.002)
        assert np.mean(dataset.splits[rows] == "val") == pytest.approx(0.14, abs=0.002)
    moved = (dataset.inputs != plain.inputs).any((1, 2, 3))
    assert (moved == ((dataset.labels == 0) & (dataset.domains != "site_c"))).all()
    assert "stand-in" in dataset.title


def test_pneumonia_checks_a_download_but_accepts_any_sound_file(server, tmp_path, monkeypatch):
    images, buffer = (
        np.random.default_rng(0).integers(0, 256, (3, 20, 28, 28), np.uint8),
        io.BytesIO(),
    )
    arrays = {f"{s}_images": x for s, x in zip(("train", "val", "test"), images, strict=True)}
    arrays |= {f"{s}_labels": np.arange(20)[:, None] % 2 for s in ("train", "val", "test")}
    np.savez(buffer, **arrays)
    server.files["/p.npz"] = buffer.getvalue()
    monkeypatch.setenv("JAXDGP_DATA_DIR", str(tmp_path))
    monkeypatch.setattr(pneumonia_sites, "URL", f"{server.url}/p.npz")
    with pytest.raises(InputError, match="checksum is wrong"):
        load("pneumonia_sites")
    with monkeypatch.context() as published:
        published.setattr(pneumonia_sites, "MD5", hashlib.md5(buffer.getvalue()).hexdigest())
        assert len(load("pneumonia_sites").ids) == 60
    assert len(load("pneumonia_sites", seed=1).ids) == 60
    (tmp_path / "pneumonia_mnist/pneumoniamnist.npz").write_bytes(buffer.getvalue()[:999])
    with pytest.raises(InputError, match="is damaged"):
        load("pneumonia_sites", seed=2)
