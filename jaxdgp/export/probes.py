"""Made-up inputs on which an exported model must agree with ours. A run stores no real ones."""

import datetime
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from PIL import Image

from jaxdgp.data.tabular import blank_codes, dates, ticks
from jaxdgp.data.tabular.features import EXACT, SHORT, SHORT_DIGITS
from jaxdgp.data.tabular.kinds import FLAG_OF, FLAGS
from jaxdgp.export.columns import FEATURES, Numbers, dated
from jaxdgp.export.images import IMAGE
from jaxdgp.types import DataSpec

_ROWS = 400
_HUGE = 1e30
_NEW_CATEGORY = "a category that training never saw"
Feed = dict[str, np.ndarray]


def make_probes(
    spec: DataSpec, encoding: Mapping[str, Any], plan: Numbers | None
) -> list[tuple[Any, Feed]]:
    """Batches of several sizes, each as `predict` takes it and as the exported model does."""
    rng = np.random.default_rng(0)
    if spec.image is not None:
        height, width, channels = shape = spec.stored_shape
        tall, wide = (height * 3 // 2 + 1, max(width * 4 // 5, 5)), (height + 5, width * 2)
        others = [(*each, channels) if channels in (1, 3) else shape for each in (tall, wide)]
        batches = [_images(rng, 4, shape), *(_images(rng, 1, each) for each in others)]
        return [(batch, {IMAGE: batch}) for batch in batches]
    return [_rows(rng, count, spec, encoding, plan) for count in (_ROWS, 1)]


def _images(rng: np.random.Generator, count: int, shape: Sequence[int]) -> np.ndarray:
    """Smooth patches with some grain. On plain noise, a model would give one answer to all."""
    height, width, channels = shape
    coarse = rng.integers(0, 256, (count * channels, 4, 4), np.uint8)
    planes = np.array([Image.fromarray(each).resize((width, height)) for each in coarse])
    images = planes.reshape(count, channels, height, width).transpose(0, 2, 3, 1)
    return np.clip(images + rng.normal(0, 10, images.shape), 0, 255).astype(np.uint8, order="C")


def _rows(
    rng: np.random.Generator,
    count: int,
    spec: DataSpec,
    encoding: Mapping[str, Any],
    plan: Numbers | None,
) -> tuple[Any, Feed]:
    if plan is None:
        values = rng.standard_normal((count, *spec.stored_shape), np.float32)
        return values, {FEATURES: values}
    values = _numbers(rng, count, encoding["numbers"], plan.precision)
    if (codes := blank_codes.code_table(encoding)).size:
        drawn = codes[np.arange(len(codes)), rng.integers(codes.shape[1], size=values.shape)]
        values = np.where((rng.random(values.shape) < 0.1) & ~np.isnan(drawn), drawn, values)
    # `predict` refuses infinity, which the file takes for a number beyond all others.
    fed = np.where(np.abs(values) == _HUGE, np.copysign(np.inf, values), values)
    types = [np.float64 if wide else np.float32 for wide in plan.wide]
    if not encoding.get("columns"):
        return values, {FEATURES: fed.astype(types[0])}
    names = encoding["numbers"]["columns"]
    given = dict(zip(names, values.T, strict=True))
    feed = {name: fed[:, [at]].astype(types[at]) for at, name in enumerate(names)}
    for column, kind in dated(encoding).items():
        cells = np.array([_date(rng, days, kind) for days in given[column]], object)
        given[column], feed[column] = cells, cells[:, None]
    for column, levels in encoding["categories"].items():
        kind = encoding.get("kinds", {}).get(column)
        known = [style(level) for level in levels for style in (str, str.upper, str.title)] or [""]
        known += list(FLAG_OF) if kind == FLAGS else []
        if kind in ticks.MARKS:
            known += [ticks.MARKS[kind].join(rng.choice(known, 3)) for _ in known]
        cells = np.array(known, object)[rng.integers(len(known), size=count)]
        cells[rng.random(count) < 0.05] = _NEW_CATEGORY
        cells[rng.random(count) < 0.05] = ""
        given[column], feed[column] = cells, cells[:, None]
    return given, feed


def _date(rng: np.random.Generator, days: float, kind: str) -> str:
    if not -719162 <= days < 2932897:  # The years 1 to 9999.
        return ""
    moment = datetime.datetime(1970, 1, 1) + datetime.timedelta(days)
    if kind == dates.TIMES:
        clock = f"{moment:%H:%M:%S}"
        return clock if 0 <= days < 1 else f"{math.floor(days) % 99_999} days {clock}"
    own = {dates.DAY_FIRST: "%d.%m.{:04}", dates.MONTH_FIRST: "%m/%d/{:04}"}.get(kind)
    day = own if own and rng.random() < 0.8 else "{:04}-%m-%d"
    return moment.strftime(day.format(moment.year) + rng.choice(["", " %H:%M", "T%H:%M:%S+02:00"]))


def _numbers(
    rng: np.random.Generator, count: int, encoding: Mapping[str, Any], precision: np.ndarray
) -> np.ndarray:
    """Numbers around training's and as fine as they, with blanks, and some that are cut off."""
    mean, scale = np.array(encoding["mean"]), np.array(encoding["scale"])
    scores = rng.standard_normal((count, len(mean)))
    scores[rng.random(scores.shape) < 0.01] *= 30
    values = mean + scores / np.where(scale > 0, scale, 1)
    # Whole numbers and those of few digits are the ones that lie on a tree's splits.
    whole = np.where(rng.random(values.shape) < 0.5, np.rint(values), values)
    values = np.where(scale < 1, whole, values)
    digits = rng.integers(3, SHORT_DIGITS + 1, values.shape)
    short = np.vectorize(lambda value, n: float(f"{value:.{n}g}"), [float])(values, digits)
    values = np.where(precision == SHORT, short, values)
    values = np.where(precision == EXACT, values.astype(np.float32), values)
    chance = rng.random(values.shape)
    return np.select(
        [chance < 0.002, chance < 0.004, chance < 0.1], [_HUGE, -_HUGE, np.nan], values
    )
