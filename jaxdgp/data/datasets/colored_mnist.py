"""Colored MNIST: colour predicts a noisy label better than shape does, until the test.

Arjovsky, Bottou, Gulrajani and Lopez-Paz, Invariant Risk Minimization, 2019. A domain is named by
the share of its images whose colour disagrees with the label.
"""

import numpy as np
from ml_collections import ConfigDict

from jaxdgp.data.checks import listed_targets
from jaxdgp.data.readers.idx import read_training_set
from jaxdgp.errors import InputError, require_range
from jaxdgp.seeding import generator
from jaxdgp.types import TEST, TRAIN, VAL, Dataset, ImageFormat

_TRAINING_DIGITS = 50_000


def default_config() -> ConfigDict:
    return ConfigDict(
        {
            "sources": ("0.1", "0.2"),
            "targets": ("0.9",),
            "per_domain": 25_000,
            "label_noise": 0.25,
            # The oracle's data: the same digits and labels, without the colour.
            "grayscale": False,
        }
    )


def load(config: ConfigDict) -> Dataset:
    targets = listed_targets(config)
    shares = {name: _share(name) for name in (*config.sources, *targets)}
    require_range("data.per_domain", config.per_domain, 50, _TRAINING_DIGITS // len(config.sources))
    require_range("data.label_noise", config.label_noise, 0, 0.5)
    images, digits = read_training_set("mnist")
    flipped = generator(config.seed, "labels").random(len(digits)) < config.label_noise
    noisy = ((digits >= 5) ^ flipped).astype(np.int32)

    cells = _deal(config, generator(config.seed, "digits").permutation(len(digits)))
    objects, sizes = np.concatenate(list(cells.values())), list(map(len, cells.values()))
    domains, splits = (np.repeat(column, sizes) for column in zip(*cells, strict=True))
    disagrees = np.concatenate(
        [
            generator(config.seed, f"colour {domain} {split}").random(len(rows)) < shares[domain]
            for (domain, split), rows in cells.items()
        ]
    )
    labels = noisy[objects]
    colours = labels ^ disagrees
    inputs = images[objects, ::2, ::2]
    if not config.grayscale:
        inputs = inputs * (colours[:, None] == np.arange(2))[:, None, None]
    return Dataset(
        inputs=inputs,
        labels=labels,
        domains=domains,
        splits=splits,
        ids=np.strings.add(np.strings.add(domains, "/"), objects.astype(str)),
        objects=objects,
        attributes={"color": colours},
        class_names=("0-4", "5-9"),
        sources=tuple(config.sources),
        targets=targets,
        target_objects="fresh",
        image=ImageFormat(),
        title="Colored MNIST",
        public=True,
        notes=(
            f"{config.label_noise:.0%} of the labels are flipped, so a model that goes by shape "
            f"alone scores at most {1 - config.label_noise:.0%} on unseen digits.",
        ),
    )


def _share(domain: str) -> float:
    try:
        if 0 <= float(domain) <= 1:
            return float(domain)
    except ValueError:
        pass
    raise InputError(
        f"'{domain}' is not a domain of colored_mnist. Name each by the share of images whose "
        "colour disagrees with the label, from 0 to 1, as in data.targets=0.9."
    )


def _deal(config: ConfigDict, order: np.ndarray) -> dict[tuple[str, str], np.ndarray]:
    """The digits of each domain and split.

    The sources share none. Each test digit is in one source and in every target, coloured anew, so
    that mean rank has matches and the `shift` contrast differs by colour alone.
    """
    count = len(config.sources)
    train = order[: count * config.per_domain]
    rest = order[_TRAINING_DIGITS:][: len(train) // 5]
    val, spare, test = np.split(rest, [-(-len(rest) // 20), len(rest) // 5])
    cells = {
        (domain, split): rows[index::count]
        for index, domain in enumerate(config.sources)
        for split, rows in ((TRAIN, train), (VAL, val), (TEST, test))
    }
    for domain in listed_targets(config):
        cells |= {(domain, TRAIN): spare, (domain, VAL): val, (domain, TEST): test}
    return cells
