import gzip
import hashlib
import os
import socket

import numpy as np
import pytest

from jaxdgp.data.readers import idx
from jaxdgp.errors import InputError
from jaxdgp.storage.files import cache_folder

PIXELS = np.random.default_rng(0).integers(0, 256, (3, 4, 5), np.uint8)
IMAGES, LABELS = "train-images-idx3-ubyte", "train-labels-idx1-ubyte"
CONTENT = {
    IMAGES: bytes.fromhex("00000803 00000003 00000004 00000005") + PIXELS.tobytes(),
    LABELS: bytes.fromhex("00000801 00000003 070009"),
}
PACKED = gzip.compress(CONTENT[IMAGES], mtime=0)


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch, server):
    """An empty data folder, and a publisher on this machine with a three-image MNIST."""
    monkeypatch.setenv("JAXDGP_DATA_DIR", str(tmp_path))
    monkeypatch.setitem(idx.MIRRORS, "mnist", (f"{server.url}/",))
    for name, content in CONTENT.items():
        monkeypatch.setitem(idx.SHA256, ("mnist", name), hashlib.sha256(content).hexdigest())
        server.files[f"/{name}.gz"] = gzip.compress(content)
    (tmp_path / "mnist").mkdir()
    return tmp_path / "mnist"


def check_read():
    images, labels = idx.read_training_set("mnist")
    assert (images[..., 0] == PIXELS).all()
    assert labels.tolist() == [7, 0, 9]


def test_downloads_once(server, folder):
    check_read()
    check_read()
    assert len(server.asked) == 2
    assert sorted(os.listdir(folder)) == [f"{IMAGES}.gz", f"{LABELS}.gz"]


@pytest.mark.parametrize(("suffix", "pack"), [("", bytes), (".gz", gzip.compress), (".gz", bytes)])
def test_files_at_hand_are_read_plain_or_gzipped(server, folder, suffix, pack):
    for name, content in CONTENT.items():
        (folder / f"{name}{suffix}").write_bytes(pack(content))
    check_read()
    assert not server.asked


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (403, r"refused the request \(HTTP 403\)"),
        (404, "missing from the server"),
        ((PACKED[:30], len(PACKED)), "cut off"),
        (b"<html>Sign in to the network</html>", "checksum is wrong"),
    ],
)
def test_a_failed_download_says_how_and_leaves_nothing(server, folder, reply, cause):
    server.files[f"/{IMAGES}.gz"] = reply
    with pytest.raises(InputError, match=cause) as error:
        check_read()
    assert f"put it at {folder / IMAGES}.gz" in str(error.value)
    assert not os.listdir(folder)


def test_a_refused_connection_then_the_next_mirror(server, monkeypatch):
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        dead = f"http://127.0.0.1:{closed.getsockname()[1]}/"
        monkeypatch.setitem(idx.MIRRORS, "mnist", (dead,))
        with pytest.raises(InputError, match="connection was refused"):
            check_read()
        monkeypatch.setitem(idx.MIRRORS, "mnist", (dead, f"{server.url}/"))
        check_read()


@pytest.mark.parametrize(
    "damaged", [b"", PACKED[:-9], gzip.compress(CONTENT[IMAGES][:-1] + b"x", mtime=0)]
)
def test_a_damaged_file_is_named_and_left_alone(folder, damaged):
    (folder / f"{IMAGES}.gz").write_bytes(damaged)
    with pytest.raises(InputError, match=f"{IMAGES}.gz is damaged"):
        check_read()
    assert (folder / f"{IMAGES}.gz").read_bytes() == damaged


def test_a_read_only_data_folder_sends_downloads_to_the_cache(server, folder, monkeypatch):
    # Permissions would not stop a test that runs as root.
    monkeypatch.setattr(os, "access", lambda path, mode: False)
    check_read()
    check_read()
    assert not os.listdir(folder)
    assert len(os.listdir(cache_folder() / "data" / "mnist")) == len(server.asked) == 2
