"""PyTorch's checkpoints, from the Hugging Face hub or a local file or folder."""

import functools
import hashlib
import logging
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
from flax.traverse_util import flatten_dict, unflatten_dict

from jaxdgp.errors import InputError, import_extra
from jaxdgp.storage import files

_LOG = logging.getLogger(__name__)
_HUB_FILE, _CONFIG, _PREPROCESSOR = "model.safetensors", "config.json", "preprocessor_config.json"
_PURPOSE = "model.pretrained"
_TORCH_NAMES = {"kernel": "weight", "scale": "weight", "mean": "running_mean", "var": "running_var"}
# Group norm has no use for batch norm's records.
_OPTIONAL = ("running_mean", "running_var", "num_batches_tracked")

# The mean and the deviation of red, green and blue, for pixels in [0, 1].
Normalisation = tuple[tuple[float, ...], tuple[float, ...]]
IMAGENET: Normalisation = ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225))


def find_weights(source: str) -> Path:
    """The safetensors file that ``model.pretrained`` names, downloaded if need be."""
    if not (file := _local_weights(source) or _download(source)):
        raise InputError(f"model.pretrained: {source} has no {_HUB_FILE}. Choose one that has.")
    return file


def _local_weights(source: str) -> Path | None:
    """None for a name on the hub."""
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
    return None


@functools.cache
def _download(name: str, file: str = _HUB_FILE) -> Path | None:
    """None if the hub has that checkpoint without that file."""
    hub = import_extra("huggingface_hub", "pretrained", _PURPOSE)
    try:
        return Path(hub.hf_hub_download(name, file))
    except Exception as error:  # The hub's errors, its HTTP client's and the disk's share no base.
        errors = hub.errors
        if isinstance(error, errors.EntryNotFoundError) and not isinstance(
            error, errors.LocalEntryNotFoundError
        ):
            return None
        cause = str(error).strip().partition("\n")[0] or type(error).__name__
        raise InputError(
            f"model.pretrained: cannot fetch {name} from the Hugging Face hub ({cause}). Check "
            f"the name, or download its {_HUB_FILE} and its .json files by hand and set "
            "model.pretrained to their folder. To train from random weights, set "
            "model.pretrained=None."
        ) from error


def digest(source: str) -> str:
    """The SHA-256 of the weights that ``model.pretrained`` names; a folder's settings count too."""
    weights = find_weights(source)
    if not Path(source).expanduser().is_dir():
        return _file_digest(weights)
    held = (weights, weights.with_name(_CONFIG), weights.with_name(_PREPROCESSOR))
    parts = [_file_digest(file) for file in held if file.is_file()]
    return hashlib.sha256(" ".join(parts).encode()).hexdigest()


def _file_digest(file: Path) -> str:
    status = file.stat()
    return _digest_of_version(file.resolve(), status.st_mtime_ns, status.st_ctime_ns)


@functools.cache
def _digest_of_version(file: Path, *version: int) -> str:
    with file.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest()


def read_settings(source: str, name: str = _CONFIG) -> dict[str, Any]:
    """One of a checkpoint's JSON files. It is empty where the weights come without it."""
    weights = _local_weights(source)
    file = _download(source, name) if weights is None else weights.with_name(name)
    # Beside weights of another name, it may describe anything.
    if not file or (weights and not (weights.name == _HUB_FILE and file.is_file())):
        return {}
    settings = files.read_json(files.as_path(file))
    if not isinstance(settings, dict):
        raise InputError(f"model.pretrained: {file} holds no settings. Fetch it again.")
    return settings


def require_settings(source: str, usual: Mapping[str, Any]) -> None:
    """Refuses a checkpoint whose ``config.json`` asks for a variant that the model lacks."""
    stated = read_settings(source)
    for key, value in usual.items():
        if stated.get(key, value) != value:
            raise InputError(
                f"model.pretrained: {source} has {key}={stated[key]}, and only {value} is "
                "supported. Choose another checkpoint; see docs/models.md."
            )


def read_normalisation(source: str, usual: Normalisation) -> Normalisation:
    """What the checkpoint was trained with, as timm or transformers records it, or ``usual``."""
    config = read_settings(source)
    stated = config.get("pretrained_cfg") or read_settings(source, _PREPROCESSOR)
    if stated.get("do_normalize") is False:
        return (0.0,) * 3, (1.0,) * 3
    mean, std = (stated.get(key, stated.get(f"image_{key}")) for key in ("mean", "std"))
    if mean is None or std is None:
        _say_assumed(source, usual)
        return usual
    try:
        mean, std = (tuple(np.broadcast_to(np.float64(v), 3).tolist()) for v in (mean, std))
    except (TypeError, ValueError):
        raise InputError(
            f"model.pretrained: {source} gives the mean {mean} and the deviation {std}. Each must "
            "be one number or three."
        ) from None
    return mean, std


@functools.cache
def _say_assumed(source: str, usual: Normalisation) -> None:
    _LOG.warning(
        "%s does not say how it normalises images, so it gets the mean %s and the deviation %s. "
        "For others, give a folder with %s and %s.",
        *(source, *usual, _HUB_FILE, _PREPROCESSOR),
    )


def renamed(name: str, rules: Iterable[tuple[str, Any]]) -> str:
    """``name`` after each of the ``rules`` in turn, which are arguments of `re.sub`."""
    for pattern, replacement in rules:
        name = re.sub(pattern, replacement, name)
    return name


def with_weights(
    variables: Mapping[str, Any], file: Path, backbone: Any
) -> tuple[dict[str, Any], list[str]]:
    """``variables``, which may be mere shapes, with the file's weights; and those left out.

    The file's head is taken only if it has as many classes, and no neck comes between. A model of
    grey images gets the first kernel summed over colours: the same as three equal channels.
    """
    stored = {
        own.replace(".", "_"): tensor
        for name, tensor in _read(file).items()
        if (own := backbone.checkpoint_name(name)) is not None
    }
    flat, faults = flatten_dict(variables), []
    parts = ("backbone",) if "neck1" in variables["params"] else ("backbone", "head")
    for place, wanted in flat.items():
        collection, part, *layers, leaf = place
        if collection == "constants" or part not in parts:
            continue
        name = "_".join([*(layers if part == "backbone" else [part]), _TORCH_NAMES.get(leaf, leaf)])
        if (found := stored.pop(name, None)) is not None:
            found = _flax_layout(found, wanted.shape) if leaf == "kernel" else found
        if found is not None and found.shape == wanted.shape:
            flat[place] = found
        elif part != "head":
            fault = "is missing" if found is None else f"is {found.shape}, not {wanted.shape}"
            faults.append(f"{name} {fault}")
    # A deeper network holds all of a shallower one's layers, and must not pass for it.
    spare = (*_OPTIONAL, "head_weight", "head_bias")
    faults += [f"{name} has no place" for name in stored if not name.endswith(spare)]
    if faults:
        more = f", and {len(faults) - 3} more" if len(faults) > 3 else ""
        raise InputError(
            f"model.pretrained: {file} does not fit this model: {'; '.join(faults[:3])}{more}. "
            "Give weights of the same architecture as model.name; see docs/models.md."
        )
    return unflatten_dict(flat), list(stored)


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
        name.removeprefix("features."): tensor.astype(np.float32, copy=False)
        for name, tensor in tensors.items()
    }


def _flax_layout(tensor: np.ndarray, wanted: tuple[int, ...]) -> np.ndarray:
    if tensor.ndim != 4:
        return tensor.T
    kernel = tensor.transpose(2, 3, 1, 0)
    grey = kernel.shape[2] == 3 and wanted[2:3] == (1,)
    return kernel.sum(2, keepdims=True) if grey else kernel
