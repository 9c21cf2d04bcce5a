import jax
import numpy as np
import pytest
from scipy import special, stats

from jaxdgp import attacks


def simulate(models, rows=40):
    rng = np.random.default_rng(models)
    half = rng.random((models // 2, rows)) < 0.5
    inside = np.concatenate([half, ~half])
    theirs = (
        rng.normal(size=rows) + inside + rng.uniform(0.5, 2, rows) * rng.normal(size=inside.shape)
    )
    return rng.normal(size=rows), theirs, inside


def side(theirs, chosen):
    """``[rows, models / 2]``: each row's values on one side."""
    return np.array([column[mask] for column, mask in zip(theirs.T, chosen.T, strict=True)])


@pytest.mark.parametrize(("models", "pooled"), [(8, True), (64, False)])
def test_lira_is_a_ratio_of_gaussians(models, pooled):
    own, theirs, inside = simulate(models)

    def gaussian(values):
        variance = values.var(1, ddof=1)
        return stats.norm(values.mean(1), np.sqrt(variance.mean() if pooled else variance))

    trained, without = gaussian(side(theirs, inside)), gaussian(side(theirs, ~inside))
    expected = trained.logpdf(own) - without.logpdf(own)
    np.testing.assert_allclose(attacks.lira(own, theirs, inside), expected)
    z = (own - without.mean()) / (without.std() * np.sqrt(1 + 2 / models))
    np.testing.assert_allclose(attacks.lira_offline(own, theirs, inside), z)


@pytest.mark.parametrize("offline", [False, True])
def test_rmia_counts_the_population_that_a_row_beats(offline):
    own, theirs, inside = simulate(8)
    population = np.arange(len(own)) % 3 == 0
    p = special.expit(theirs)
    expected = (1.3 * side(p, ~inside).mean(1) + 0.7) / 2 if offline else p.mean(0)
    ratio = special.expit(own) / expected
    shares = (ratio[:, None] > ratio[population]).mean(1)
    found = attacks.rmia(own, theirs, inside, population, offline=offline)
    np.testing.assert_allclose(found, shares)


def test_few_or_identical_models_and_missing_sides_stay_finite():
    own, theirs, inside = simulate(2)
    inside[:, 0], inside[:, 1] = True, False
    for values in (theirs, np.zeros_like(theirs), np.tile(theirs[:1], (2, 1))):
        assert np.isfinite(attacks.lira(own, values, inside)).all()
        assert np.isfinite(attacks.lira_offline(own, values, inside)).all()


def test_jit_and_vmap_over_audited_models():
    own, theirs, inside = simulate(8)

    def scores(own):
        given = own, theirs, inside
        return attacks.lira(*given), attacks.lira_offline(*given), attacks.rmia(*given, inside[0])

    found = jax.jit(jax.vmap(scores, out_axes=1))(np.stack([own, -own]))
    np.testing.assert_allclose(np.array(found)[..., 1], scores(-own), rtol=1e-4, atol=1e-5)
