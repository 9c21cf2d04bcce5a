import numpy as np
import pytest

from jaxdgp.storage import files
from jaxdgp.storage.outputs import read_outputs, read_references, reference_path, write_outputs

ARRAYS = {"logits": np.arange(4000.0).reshape(-1, 2), "member": np.arange(2000) % 2 == 0}


def test_a_model_counts_only_with_all_that_is_wanted_of_it(tmp_path):
    folder = files.as_path(tmp_path)
    path = reference_path(folder, 0)
    assert read_outputs(folder, path) is None
    files.write_text(path.with_suffix("") / "checkpoints" / "1.json", "{}")
    write_outputs(path, ARRAYS)
    assert files.entries(path.parent) == [path]
    assert read_outputs(folder, path, ["weights"]) is None
    np.testing.assert_array_equal(read_references(folder, 1).logits, [ARRAYS["logits"]])


@pytest.mark.parametrize("fault", ["cut off", "overwritten within"])
def test_a_damaged_model_is_set_aside(tmp_path, fault):
    folder = files.as_path(tmp_path)
    write_outputs(path := reference_path(folder, 0), ARRAYS)
    data = path.read_bytes()
    data = data[:100] if fault == "cut off" else data[:60] + b"\xff" * 40 + data[100:]
    path.write_bytes(data)
    assert read_outputs(folder, path) is None
    assert not path.exists()
    assert (tmp_path / "damaged/1/0.npz").read_bytes() == data
