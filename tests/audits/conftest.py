import numpy as np
import pytest

VIEWS = 5


def _views(rng, objects, correlation, *shape):
    """Standard normal noise for five rows an object."""
    shared = np.repeat(rng.normal(size=(*shape, objects)), VIEWS, axis=-1)
    return correlation**0.5 * shared + (1 - correlation) ** 0.5 * rng.normal(size=shared.shape)


def _population(seed, objects=200, *, leak=0.0, shift=0.0, mixes=None, targets=None):
    rng = np.random.default_rng(seed)
    targets = objects if targets is None else targets
    role = np.repeat([0, 1, 2], [objects, objects, targets])
    mixes = np.array(mixes or [[1 / 3] * 3] * 3)
    labels = (rng.random((len(role), 1)) > mixes[role].cumsum(1)[:, :2]).sum(1)
    domain = np.where(role == 2, "far", rng.choice(["home", "near"], len(role)))
    logits = _views(rng, len(role), 0.8, 3).T
    role, labels, domain = (np.repeat(each, VIEWS) for each in (role, labels, domain))
    # Classes and source domains differ in difficulty, so an uneven mix would pass for a leak.
    lead = 1.0 + labels + 0.5 * (domain == "near") * bool(shift)
    logits[np.arange(len(role)), labels] += lead + leak * (role == 0) - shift * (role == 2)
    return {
        "logits": logits,
        "labels": labels,
        "member": role == 0,
        "domain": domain,
        "object": np.arange(len(role)) // VIEWS,
    }


def _planted(seed, objects=4000, models=16):
    rng = np.random.default_rng(seed)
    member = np.arange(2 * objects * VIEWS) < objects * VIEWS
    ease = 2 + 2 * _views(rng, 2 * objects, 0.8)
    hard = ease <= np.quantile(ease[member], 0.01)
    halves = np.repeat(rng.random((models // 2, 2 * objects)) < 0.5, VIEWS, axis=1)
    trained = np.concatenate([[member], halves, ~halves])
    margins = ease + 0.7 * _views(rng, 2 * objects, 0.5, models + 1) + 5 * (trained & hard)
    labels = np.repeat(rng.integers(2, size=2 * objects), VIEWS)
    logits = margins * (2 * labels - 1)
    arrays = {
        "logits": logits[0],
        "labels": labels,
        "member": member,
        "domain": np.full(len(member), "home"),
        "object": np.arange(len(member)) // VIEWS,
        "reference_logits": logits[1:],
        "reference_member": trained[1:],
    }
    return arrays, hard & member


@pytest.fixture(scope="session")
def population():
    """Members, unseen source objects and target objects, with five correlated rows each."""
    return _population


@pytest.fixture(scope="session")
def planted():
    """Arrays with references in which only the hardest 1% of members leak, and which those are."""
    return _planted
