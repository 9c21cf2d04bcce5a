import collections
import zipfile

import numpy as np
import pytest
from PIL import Image

from jaxdgp.data.new_inputs import read_inputs
from jaxdgp.errors import InputError
from tests.datasets.support import custom, examples, write_table, write_tree

IMAGES, LABELS, DOMAINS = examples(each=10)
SPLITS = np.array(["train"] * 6 + ["val"] * 2 + ["test"] * 2)[np.arange(60) % 10]


def write(root, layout, splits=SPLITS):
    rows = enumerate(zip(LABELS, DOMAINS, splits, strict=True))
    names = [layout.format(i=i, label=c, domain=d, split=s) for i, (c, d, s) in rows]
    for name, image in zip(names, IMAGES, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / name)
    return np.array(names)


def splits_of(dataset):
    """The rows' splits in the order of `IMAGES`, once their labels and domains are seen to fit."""
    row_of = {image.tobytes(): row for row, image in enumerate(dataset.inputs)}
    rows = [row_of[image.tobytes()] for image in IMAGES]
    assert len(dataset.ids) == 60
    assert (np.array(dataset.class_names)[dataset.labels[rows]] == LABELS).all()
    assert (dataset.domains[rows] == DOMAINS).all()
    return dataset.splits[rows]


@pytest.mark.parametrize(
    "layout",
    [
        "{domain}/{split}/{label}/{i}.png",
        "{split}/{domain}/{label}/{i}.png",
        "{domain}/{label}/{split}/{i}.png",
        "{domain}/{split}/{label}/patient_{i}/scan.png",
    ],
)
def test_folders_for_splits_are_used_at_any_level(tmp_path, layout):
    spelt = {"train": "Training", "val": "crossval", "test": "TEST"}
    write(tmp_path, layout, [spelt[split] for split in SPLITS])
    assert (splits_of(custom(tmp_path)) == SPLITS).all()
    assert (splits_of(custom(tmp_path, ignore=("split",))) != SPLITS).any()


def test_a_class_or_a_domain_may_be_called_train(tmp_path):
    write_tree(tmp_path / "vehicles", IMAGES, np.where(LABELS == "cat", "train", "bus"), DOMAINS)
    assert custom(tmp_path / "vehicles").class_names == ("bus", "train")
    write(tmp_path / "pets", "{split}/{label}/patient_{i}/scan.png")
    assert custom(tmp_path / "pets", targets=("test",)).sources == ("train", "val")


def test_trees_that_could_be_read_in_two_ways_are_refused(tmp_path):
    write(tmp_path / "bare", "{domain}/{split}/{i}.png")
    with pytest.raises(InputError, match=r"are splits, and a/test/.* has no folder for its class"):
        custom(tmp_path / "bare")
    write(tmp_path / "mixed", "{domain}/{split}/{label}/{i}.png", ["full", *SPLITS[1:]])
    with pytest.raises(InputError, match="has folders for splits, and beside them full"):
        custom(tmp_path / "mixed")


@pytest.mark.parametrize(("absent", "said"), [("val", "from the training"), ("test", "half of")])
def test_a_missing_part_is_made_without_training_on_what_was_held_out(tmp_path, absent, said):
    kept = "test" if absent == "val" else "val"
    write(tmp_path, "{domain}/{split}/{label}/{i}.png", np.where(SPLITS == "train", SPLITS, kept))
    dataset = custom(tmp_path)
    splits = splits_of(dataset)
    assert set(splits[SPLITS != "train"]) == ({"test"} if absent == "val" else {"val", "test"})
    assert set(splits[SPLITS == "train"]) == ({"train", "val"} if absent == "val" else {"train"})
    assert all(len(dataset.rows(site, split)) for site in "abc" for split in set(SPLITS))
    assert said in " ".join(dataset.notes)


def manifest(root, **columns):
    names = write(root, "{i}.png")
    return write_table(root / "list.csv", path=names, label=LABELS, domain=DOMAINS, **columns)


def test_a_patient_on_both_sides_is_held_out_and_a_held_out_source_is_named(tmp_path, caplog):
    patients = np.arange(60)
    patients[0] = 9
    path = manifest(tmp_path, fold=np.where(DOMAINS == "b", "test", SPLITS), patient=patients)
    splits = splits_of(custom(path, group="patient"))
    assert splits[:20].tolist() == ["test", *SPLITS[1:20]]
    assert "which moves 1 rows" in caplog.text
    assert "gives the source b no training rows" in caplog.text


def test_a_manifests_patients_on_both_sides_are_named(tmp_path, caplog):
    custom(manifest(tmp_path, patient_id=np.arange(60) // 3))
    assert "patient_id" in caplog.text
    assert "data.group" in caplog.text


def test_a_numbered_split_is_used_and_folds_are_said_not_to_be(tmp_path, caplog):
    codes = (SPLITS == "val") + 2 * (SPLITS == "test")
    assert (splits_of(custom(manifest(tmp_path, Split=codes))) == SPLITS).all()
    assert "0 is taken as train" in caplog.text
    path = manifest(tmp_path, part=codes * 1.0, fold=np.arange(60) % 5)
    assert (splits_of(custom(path)) != SPLITS).any()
    assert "'fold' may be a split, and is not used" in caplog.text
    assert (splits_of(custom(path, split="part")) == SPLITS).all()
    with pytest.raises(InputError, match="is '3' at line 5"):
        custom(path, split="fold")


def test_a_tables_split_is_used_and_is_no_feature(tmp_path):
    values = {"x": np.random.default_rng(0).normal(size=60), "label": LABELS, "domain": DOMAINS}
    dataset = custom(write_table(tmp_path / "a.csv", **values, Set=SPLITS))
    assert (dataset.splits == SPLITS).all()
    assert dataset.inputs.shape == (60, 1)


def write_lists(folder, names, files, line="{} {}\n", encoding="utf-8"):
    folder.mkdir(exist_ok=True)
    texts = collections.defaultdict(str)
    for name, label, file in zip(names, LABELS, files, strict=True):
        texts[file] += line.format(name, label)
    for file, text in texts.items():
        (folder / f"{file}.txt").write_bytes(text.encode(encoding))


@pytest.mark.parametrize("path", ["lists", "lists/c.txt", "."])
def test_lists_are_read_from_their_folder_from_one_of_them_or_from_above(tmp_path, path, caplog):
    names = write(tmp_path / "images", "{domain}/pic {i}.png")
    write_lists(tmp_path / "lists", names, DOMAINS)
    (tmp_path / "lists/README.txt").write_text("Pictures of pets.")
    dataset = custom(tmp_path / path)
    assert set(splits_of(dataset)) == set(SPLITS)
    assert "Skipped README.txt" in caplog.text
    ids, _ = read_inputs(tmp_path / "lists/c.txt", dataset.spec, dataset.encoding)
    assert ids.tolist() == names[40:].tolist()


@pytest.mark.parametrize(
    ("line", "encoding"),
    [("{}\t{}\r\n", "utf-16"), ('"{}", {}\n\n', "utf-8-sig"), ("# é\n  {}   {} \n", "cp1252")],
)
def test_lists_as_people_save_them(tmp_path, line, encoding):
    # The paths start at a folder of the domain's name, and so recur.
    names = write(tmp_path / "images", "{domain}/{i}.png")
    write_lists(tmp_path / "lists", [name[2:] for name in names], DOMAINS, line, encoding)
    assert set(splits_of(custom(tmp_path / "lists"))) == set(SPLITS)


def test_lists_give_the_split_and_a_tree_beside_them_says_that_it_does_not(tmp_path, caplog):
    names = write(tmp_path, "{domain}/{label}/{i}.png")
    write_lists(tmp_path, names, [f"{d}_{s}_kfold" for d, s in zip(DOMAINS, SPLITS, strict=True)])
    write_lists(tmp_path, names, [f"{domain}_test_kfold" for domain in DOMAINS])  # As PACS has.
    assert (splits_of(custom(tmp_path / "a_train_kfold.txt")) == SPLITS).all()
    assert "48 lines of the lists" in caplog.text
    assert (splits_of(custom(tmp_path)) != SPLITS).any()
    assert "is read as a tree, so the labels and splits of" in caplog.text


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("a/0.png", "Line 21 of .* is not an image's path and one label"),
        ("a/0.png 1 0 1", "Line 21 of .* one label"),
        ("a/0.png dog", "the label cat on line 1 of .*, and dog on line 21"),
    ],
)
def test_a_bad_line_of_a_list_is_named(tmp_path, line, message):
    write_lists(tmp_path / "lists", write(tmp_path, "{domain}/{i}.png"), DOMAINS)
    with open(tmp_path / "lists/a.txt", "a") as file:
        file.write(line)
    with pytest.raises(InputError, match=message):
        custom(tmp_path / "lists")


def test_paths_that_start_at_another_folder(tmp_path, caplog):
    names = write(tmp_path / "patches", "{domain}/{i}.png")
    path = write_table(tmp_path / "list.csv", file=names, label=LABELS, domain=DOMAINS)
    expected = custom(path).fingerprint
    assert f"are taken to start at {tmp_path / 'patches'}" in caplog.text
    write(tmp_path / "masks", "{domain}/{i}.png")
    with pytest.raises(InputError, match=r"fit several folders: .*masks, .*patches.*image_path"):
        custom(path)
    assert custom(path, image_path=tmp_path / "patches").fingerprint == expected


def test_metadata_without_paths_says_so_and_gives_the_pattern_that_finds_them(tmp_path, caplog):
    write(tmp_path, "patches/slide_{i:03}/x_{i}00_{domain}.png")
    columns = {"slide": [f"{i:03}" for i in range(60)], "x": [f"{i}00" for i in range(60)]}
    columns |= {"stain": np.arange(60) % 7, "label": LABELS, "domain": DOMAINS, "split": SPLITS}
    path = write_table(tmp_path / "metadata.csv", **columns)
    assert custom(path).image is None
    pattern = "patches/slide_{slide}/x_{x}_{domain}.png"
    assert f"data.image='{pattern}'" in caplog.text
    dataset = custom(path, image=pattern)
    assert (splits_of(dataset) == SPLITS).all()
    assert len(read_inputs(path, dataset.spec, dataset.encoding)[0]) == 60
    with pytest.raises(InputError, match="Unknown column 'slid'"):
        custom(path, image="{slid}.png")
    with pytest.raises(InputError, match="not a pattern"):
        custom(path, image="{slide:03d}.png")


@pytest.mark.parametrize(
    ("shape", "by_column"),
    [((60, 2**26), False), ((60, 2**16, 2**16), False), ((2**20, 64, 64), True)],
)
def test_arrays_past_the_limit_are_refused_by_their_headers(tmp_path, shape, by_column):
    with zipfile.ZipFile(tmp_path / "a.npz", "w") as archive, archive.open("x.npy", "w") as file:
        header = {"descr": "<f4", "fortran_order": by_column, "shape": shape}
        np.lib.format.write_array_header_1_0(file, header)
    with pytest.raises(InputError, match="bytes of arrays, which is the limit"):
        custom(tmp_path / "a.npz")
