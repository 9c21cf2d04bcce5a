"""The sections that say what was run: the data, the config and the software."""

import io
import json
import math
import re
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from jaxdgp import registry
from jaxdgp.config.given import flatten
from jaxdgp.reports import names
from jaxdgp.reports.render import text
from jaxdgp.reports.render.page import Block, Code, Details, Facts, Gallery, Section
from jaxdgp.reports.render.tables import ReportTable
from jaxdgp.results.run import RunResults

_MOST_DOMAINS = 21
_IMAGES_ACROSS = 4


def model_name(run: RunResults) -> str:
    model = run.model
    title = names.title("model", registry.short_name(model["name"]))
    return f"{title} (frozen)" if model.get("freeze") == "backbone" else title


def data_section(runs: Sequence[RunResults], *, in_turn: bool = False) -> Section:
    """The domains of the first run. ``in_turn`` says that a study makes each of them the target."""
    run, dataset = runs[0], runs[0].dataset
    kinds = {
        repr(
            [
                each.dataset[key]
                for key in ("title", "target_objects", *([] if in_turn else ["sources", "targets"]))
            ]
        )
        for each in runs
    }
    roles = dict.fromkeys(dataset["sources"], "source") | dict.fromkeys(
        dataset["targets"], "target"
    )
    labels = {name: name if in_turn else f"{name} ({role})" for name, role in roles.items()}
    sources, targets = text.listing(dataset["sources"]), text.listing(dataset["targets"])
    domains = f"Sources: {sources}. Targets: {targets or 'none'}."
    if in_turn:
        domains = f"Domains, left out in turn: {text.listing(sorted(roles))}."
    objects = names.TARGET_OBJECTS[dataset["target_objects"]]
    splits = {"train": "Training", "val": "Validation", "test": "Test"}
    counts = ReportTable(
        "examples",
        "Examples in each domain. No example of a target is trained on.",
        ["Domain", *splits.values()],
        [
            [labels[name], *(f"{sizes.get(split, 0):,}" for split in splits)]
            for name, sizes in dataset["counts"].items()
        ],
    )
    return Section(
        "Data",
        [
            f"{dataset['title']}, {len(dataset['class_names'])} classes. {domains} "
            f"Target accuracy is measured on {objects}."
            + (
                " Other variants differ in their data; this is the first run's."
                if len(kinds) > 1
                else ""
            ),
            _gallery(run, labels),
            Details("Sizes of the splits", [counts]),
            _readings(dataset.get("readings", {})),
        ],
    )


def _readings(readings: Mapping[str, str]) -> Details | None:
    caption = "Counts are of the training rows."
    table = ReportTable(
        "columns", caption, ["Column", "Read as"], list(map(list, readings.items()))
    )
    return Details("How each column was read", [table]) if readings else None


def _gallery(run: RunResults, labels: Mapping[str, str]) -> Gallery | None:
    examples = run.examples()
    if examples is None:
        return None
    held = [name for name in labels if name in examples["domains"]]
    strips = [
        (labels[name], _mosaic(examples["images"][examples["domains"] == name]))
        for name in held[:_MOST_DOMAINS]
    ]
    which = "each domain" if len(strips) == len(held) else f"{len(strips)} of {len(held)} domains"
    return Gallery(f"Examples of {which}.", strips)


def _mosaic(images: np.ndarray) -> bytes:
    count, height, width, channels = images.shape
    rows = math.ceil(count / _IMAGES_ACROSS)
    tiles = np.zeros((rows * _IMAGES_ACROSS, height, width, 3), np.uint8)
    if channels == 1:
        tiles[:count] = images
    else:
        tiles[:count, ..., :channels] = images[..., :3]
    sheet = tiles.reshape(rows, _IMAGES_ACROSS, height, width, 3).swapaxes(1, 2)
    buffer = io.BytesIO()
    Image.fromarray(sheet.reshape(rows * height, -1, 3)).save(buffer, "png")
    return buffer.getvalue()


def config_section(config: Mapping[str, Any], runs: Sequence[RunResults]) -> Section:
    """The config of a run or a study, and on what its runs were made."""
    lines = [f"{key} = {show_value(key, value)}" for key, value in flatten(config).items()]
    blocks: list[Block | None] = [
        Facts(dict(_environment(runs))) if runs else None,
        Details(
            "Every setting",
            [
                "These are the values of `config.json`, without the paths of files.",
                Code("\n".join(lines)),
            ],
        ),
    ]
    return Section("Settings", blocks)


def show_value(key: str, value: Any) -> str:
    """A config value as JSON, without any path that it holds."""
    return json.dumps(_redacted(key, value), ensure_ascii=False)


def _redacted(key: str, value: Any) -> Any:
    if isinstance(value, Mapping):
        return {inner: _redacted(inner, each) for inner, each in value.items()}
    if isinstance(value, list | tuple):
        return [_redacted(key, each) for each in value]
    if not isinstance(value, str) or not value:
        return value
    if key.endswith("path") or re.match(r"[\w.]*path=", value):
        return "(not shown)"
    if value.endswith(".py"):
        return f"{registry.short_name(value)}.py"
    return text.without_paths(value)


def _environment(runs: Sequence[RunResults]) -> Iterator[tuple[str, str]]:
    records = [run.record for run in runs]
    devices = {
        f"{each['count']} \N{MULTIPLICATION SIGN} {each['kind']}": None
        for record in records
        if (each := record.get("devices"))
    }
    if devices:
        yield "Devices", ", ".join(devices)
    versions = {f"{k} {v}": None for record in records for k, v in record["versions"].items()}
    yield "Software", ", ".join(versions)
    if len(records) == 1:
        yield "Data hash", f"`{records[0]['dataset']['fingerprint']}`"
