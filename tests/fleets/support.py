"""Fleets for tests, most of them of made-up models whose leak is known."""

import numpy as np
from scipy import stats

from jaxdgp.config.attacks import attack_defaults
from jaxdgp.evaluation.fleets.attack import attack_fleet
from jaxdgp.evaluation.fleets.fleet import Fleet, FleetModel, Pool
from jaxdgp.evaluation.references import paired_halves
from jaxdgp.results.metrics import Metric
from jaxdgp.results.statistics.draws import draws_of
from jaxdgp.results.statistics.estimate import Estimate
from jaxdgp.training.fit import fit_all
from jaxdgp.training.layout import groups_of
from jaxdgp.types import Predictions
from jaxdgp.workflows.fleets.training import keep, model_setups


def train_fleet(setup, size):
    """A fleet of real models, with no folder."""
    pool = Pool.of(setup.original, setup.config.data.seed)
    groups = groups_of(model_setups(setup, range(size)))
    models = [each for group in groups for each in keep([*fit_all(group, "A model")], pool)]
    return Fleet(pool=pool, models=models)


def make_pool(seed, rows=600, targets=0, classes=2, wards=0):
    rng, count = np.random.default_rng([seed, 0]), rows + targets
    return Pool(
        rows=Predictions(
            logits=np.zeros((count, 0), np.float32),
            labels=np.arange(count) % classes,
            member=np.zeros(count, bool),
            class_names=tuple(map(str, range(classes))),
            ids=np.arange(count),
            domains=np.where(np.arange(count) < rows, "a", "b"),
            splits=np.where(rng.random(count) < 0.5, "train", "test"),
            attributes={"ward": rng.geometric(0.3, count).clip(1, wards).astype(str)}
            if wards
            else {},
        ),
        sources=("a",),
        targets=("b",) if targets else (),
        target_objects="all",
        seed=seed,
    )


def make_fleet(pool, size, leak, seed):
    """A record has its own difficulty and its own leak, and a model its own leak and noise.

    ``pool.seed`` draws the records and the halves, and ``seed`` the luck of training.
    """
    labels, classes = pool.rows.labels, len(pool.rows.class_names)
    difficulty, exposure = np.random.default_rng([pool.seed, 1]).normal(size=(2, len(labels)))
    halves = paired_halves(labels, size, pool.seed) & (pool.rows.domains == "a")
    rng, models = np.random.default_rng([pool.seed, 2, seed]), []
    for half in halves:
        gain = leak * np.exp(0.7 * exposure + 0.1 * rng.normal())
        margins = 2 * difficulty + rng.normal(size=len(labels)) + half * gain
        logits = np.float32(np.eye(classes)[labels] * margins[:, None])
        models.append(FleetModel(logits, half, half))
    return Fleet(pool=pool, models=models)


def attack(fleet, **keys):
    config = attack_defaults()
    config.update({"steps": 0, **keys})
    return attack_fleet(fleet, config)


def by_model(found, metric, slice=""):
    return [
        next(m for m in own if (m.metric, m.slice) == (metric, slice)) for own in found.measures
    ]


def draws(found, metric, slice=""):
    measures = dict(enumerate(by_model(found, metric, slice)))
    return draws_of(
        {place: Estimate(*each[1:4]) for place, each in measures.items()},
        {place: each.errors for place, each in measures.items()},
        found.left_out.get(Metric(metric, slice), ()),
        paired=True,
    )


def plain_lira(margins, member, model, without=None):
    """Row by row, with SciPy's densities."""
    others = [m for m in range(len(margins)) if m // 2 not in (model // 2, without)]
    densities = []
    for side in (member, ~member):
        seen = [[margins[m, row] for m in others if side[m, row]] for row in range(side.shape[1])]
        squares = sum(np.var(each) * len(each) for each in seen)
        deviation = np.sqrt(squares / sum(len(each) - 1 for each in seen))
        densities.append(stats.norm.logpdf(margins[model], [np.mean(e) for e in seen], deviation))
    return densities[0] - densities[1]
