"""Weights in the layout of torchvision and timm, from the Hugging Face hub or a local file."""

import functools
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdgp.errors import InputError, import_extra

_HUB_FILE = "model.safetensors"
_PURPOSE = "model.pretrained"
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
# Group norm has no use for batch norm's records.
_OPTIONAL = ("running_mean", "running_var", "num_batches_tracked")


def find_weights(source: str) -> Path:
    """The safetensors file that ``model.pretrained`` names, downloaded if need be."""
    path = Path(source).expanduser()
    file = path / _HUB_FILE if path.is_dir() else path
    if file.is_file():
        return file
    is_file_name = path.suffix in (".safetensors", ".pt", ".pth", ".bin")
    if is_file_name or not re.fullmatch(r"\w[\w.-]*/[\w.-]+", source):
        raise InputError(
            f"model.pretrained: there is no file {file}. Give a .safetensors file, or a name on "
            "the Hugging Face hub such as timm/resnet18.a1_in1k."
        )
    return _download(source)


@functools.cache
def _download(name: str) -> Path:
    hub = import_extra("huggingface_hub", "pretrained", _PURPOSE)
    try:
        return Path(hub.hf_hub_download(name, _HUB_FILE))
    except Exception as error:  # The hub's errors, its HTTP client's and the disk's share no base.
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"model.pretrained: cannot fetch {name} from the Hugging Face hub ({cause}). Check "
            f"the name, or download its {_HUB_FILE} by hand and set model.pretrained to that "
            "file. To train from random weights, set model.pretrained=None."
        ) from error


def with_weights(variables: Mapping[str, Any], file: Path, torch_head: str) -> dict[str, Any]:
    """``variables``, which may be mere shapes, with the file's weights in the backbone.

    The file's head, ``torch_head``, is taken only if it has as many classes. A model of grey images
    gets the first kernel summed over colours: the same as showing it three equal channels.
    """
    stored, flat = _read(file), flatten_dict(variables)
    faults = []
    for place, name in _torch_names(flat, torch_head):
        shape, found = flat[place].shape, stored.pop(name, None)
        if found is not None:
            found = _flax_layout(found, shape)
        if found is not None and found.shape == shape:
            flat[place] = found
        elif place[1] != "head":
            fault = "is missing" if found is None else f"is {found.shape}, not {shape}"
            faults.append(f"{name} {fault}")
    # A deeper network holds all of a shallower one's layers, and must not pass for it.
    faults += [f"{name} has no place" for name in stored if not name.endswith(_OPTIONAL)]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(
            f"model.pretrained: {file} does not fit this model: {'; '.join(faults[:3])}{more}. "
            "Give weights of the same architecture as model.name, with torchvision's names."
        )
    return unflatten_dict(flat)


def _read(file: Path) -> dict[str, np.ndarray]:
    safetensors = import_extra("safetensors", "pretrained", _PURPOSE)
    try:
        with safetensors.safe_open(file, "numpy") as stored:
            tensors = {name: stored.get_tensor(name) for name in stored.keys()}  # noqa: SIM118
    except (OSError, TypeError, safetensors.SafetensorError) as error:
        raise InputError(
            f"model.pretrained: {file} is not a whole safetensors file ({error}). Fetch it again, "
            "or convert a PyTorch file with safetensors.torch.save_file."
        ) from error
    return {
        name.removeprefix("features.").replace(".", "_"): tensor.astype(np.float32)
        for name, tensor in tensors.items()
    }


def _torch_names(
    flat: Mapping[tuple[str, ...], Any], torch_head: str
) -> Iterator[tuple[tuple[str, ...], str]]:
    for place in list(flat):
        _, part, *layers, leaf = place
        layers = [torch_head] if part == "head" else layers
        yield place, "_".join([*layers, _TORCH_NAMES.get(leaf, leaf)])


def _flax_layout(tensor: np.ndarray, wanted: tuple[int, ...]) -> np.ndarray:
    if tensor.ndim != 4:
        return tensor.T
    kernel = tensor.transpose(2, 3, 1, 0)
    grey = kernel.shape[2] == 3 and wanted[2:3] == (1,)
    return kernel.sum(2, keepdims=True) if grey else kernel
