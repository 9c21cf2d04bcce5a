"""Small data in each of the forms that users have it in."""

import csv
import io
import itertools
import json

import numpy as np
from PIL import Image

from jaxdgp.config.defaults import section_defaults
from jaxdgp.data.load import load_dataset

HEART = {"label": "num", "domain": "dataset", "negative": ("0",)}


def section(name, **keys):
    config = section_defaults("data", name)
    config.seed = 0
    config.update({k: str(v) if k.endswith("path") else v for k, v in keys.items()})
    return config


def load(name, **keys):
    return load_dataset(section(name, **keys))


def custom(path, targets=("c",), **keys):
    return load("custom", path=path, targets=targets, **keys)


def examples(each=5, shape=(16, 16), domains="abc", seed=0):
    """Noisy images in which a dog's top is brighter than a cat's, with labels and domains."""
    rows = [(domain, label) for domain in domains for label in ("cat", "dog") for _ in range(each)]
    domains, labels = map(np.array, zip(*rows, strict=True))
    images = np.random.default_rng(seed).integers(0, 128, (len(rows), *shape), np.uint8)
    images[labels == "dog", : shape[0] // 2] += 127
    return images, labels, domains


def write_tree(root, images, labels, domains):
    names = [f"{d}/{c}/{i}.png" for i, (c, d) in enumerate(zip(labels, domains, strict=True))]
    for name, image in zip(names, images, strict=True):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(root / name)
    return names


def write_table(file, /, **columns):
    with open(file, "w", newline="", encoding="utf-8") as stream:
        csv.writer(stream).writerows([columns, *zip(*columns.values(), strict=True)])
    return file


def write_tfds(folder, features, splits):
    """A prepared dataset, as `tfds build --file_format=array_record` leaves it."""
    import tensorflow_datasets as tfds
    from array_record.python.array_record_module import ArrayRecordWriter

    features, infos = tfds.features.FeaturesDict(features), []
    folder.mkdir(parents=True)
    for split, rows in splits.items():
        name = f"{folder.parent.name}-{split}.array_record-00000-of-00001"
        writer = ArrayRecordWriter(str(folder / name), "group_size:1")
        for row in rows:
            # Encoding an array would need TensorFlow.
            Image.fromarray(row["image"]).save(png := io.BytesIO(), "PNG")
            writer.write(features.serialize_example(row | {"image": io.BytesIO(png.getvalue())}))
        writer.close()
        infos.append(tfds.core.SplitInfo(name=split, shard_lengths=[len(rows)], num_bytes=0))
    tfds.folder_dataset.write_metadata(
        data_dir=folder, features=features, split_infos=infos, check_data=False
    )


def write_dicom(path, values, bits=8, photometric="MONOCHROME2", **tags):
    import pydicom

    record = pydicom.Dataset()
    record.SOPClassUID = pydicom.uid.SecondaryCaptureImageStorage
    record.set_pixel_data(values, photometric, bits)
    record.update(tags)
    path.parent.mkdir(parents=True, exist_ok=True)
    record.save_as(path, enforce_file_format=True)
    return path


def write_xrays(root, patients=12, side=32):
    """The three publishers' layouts. Patients have two images; every third has pneumonia."""
    rng = np.random.default_rng(0)

    def picture(path, mode="L"):
        path.parent.mkdir(parents=True, exist_ok=True)
        values = rng.integers(100, 256, (side, side), np.uint8)
        if path.suffix == ".dcm":
            write_dicom(path, values)
        else:
            Image.fromarray(values).convert(mode).save(path)

    nih = [
        "Image Index,Finding Labels,Follow-up #,Patient ID,Patient Age,Patient Sex,View Position,"
        "OriginalImage[Width,Height],OriginalImagePixelSpacing[x,y],"
    ]
    chexpert = ["Path,Sex,Age,Frontal/Lateral,AP/PA,No Finding,Pneumonia,Atelectasis"]
    rsna, mapping = ["patientId,x,y,width,height,Target"], []
    for patient in range(1, patients + 1):
        ill = patient % 3 == 0
        for visit in range(2):
            name = f"{patient:08d}_{visit:03d}.png"
            picture(root / f"nih/images_00{1 + visit}/images" / name, "RGBA" if visit else "L")
            findings = "Edema|Pneumonia" if ill else "Pneumothorax"
            nih.append(f"{name},{findings},{visit},{patient},50,F,PA,2500,2048,0.1,0.1,")

            label = "1.0" if ill else "-1.0" if patient == 1 else ("0.0", "")[visit]
            for view in ("Frontal", "Lateral"):
                study = f"CheXpert-v1.0-small/train/patient{patient:05d}/study{visit}"
                name = f"{study}/view1_{view.lower()}.jpg"
                picture(root / name)
                chexpert.append(f"{name},Male,60,{view},AP,,{label},")

            name = f"id-{patient}-{visit}"
            picture(root / f"rsna/stage_2_train_images/{name}.dcm")
            rsna += [f"{name},1.0,2.0,3.0,4.0,1"] * 2 if ill else [f"{name},,,,,0"]
            # The first half of these patients are NIH's too.
            original = patient if patient <= patients // 2 else patient + 1000
            mapping.append({"subset_img_id": name, "img_id": f"{original:08d}_00{5 + visit}.png"})
    (root / "nih/Data_Entry_2017.csv").write_text("\n".join(nih))
    (root / "CheXpert-v1.0-small/train.csv").write_text("\n".join(chexpert))
    (root / "rsna/stage_2_train_labels.csv").write_text("\n".join(rsna))
    (root / "mapping.json").write_text(json.dumps(mapping))
    return root


GUANGZHOU_NAMES = {
    "first": ("IM-{:04d}-{:04d}.jpeg", "person{}_bacteria_{}.jpeg"),
    "second": ("NORMAL2-IM-{:04d}-0001-{:04d}.jpeg", "person{}_virus_{}_1.jpeg"),
    "third": ("NORMAL-{}-{:04d}.jpeg", "VIRUS-{}-{:04d}.jpeg"),
}


def write_open_xrays(root, release="first", patients=24):
    """Beside `write_xrays`, Guangzhou's layout. Here too every third patient has pneumonia."""
    write_xrays(root, patients)
    rng = np.random.default_rng(1)
    for patient, visit in itertools.product(range(1, patients + 1), range(2)):
        ill, split = patient % 3 == 0, ("train", "val", "test", "train")[patient % 4]
        folder = root / "chest_xray" / split / ("PNEUMONIA" if ill else "NORMAL")
        folder.mkdir(parents=True, exist_ok=True)
        name = GUANGZHOU_NAMES[release][ill].format(patient, visit)
        Image.fromarray(rng.integers(100, 256, (40, 48), np.uint8)).save(folder / name)
    return root
