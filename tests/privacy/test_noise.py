import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import stats

from jaxdgp.methods.dp.noise import add_noise, normals, threefry

KEY = np.array([1, 2, 3, 4], np.uint32)


def noise(key=KEY, step=0, count=200_000):
    return np.asarray(jax.jit(add_noise)(key, step, jnp.zeros(count), 1.0))


def test_the_generator_gives_random123s_known_answers():
    for word, wanted in (
        (0, [0x9C6CA96A, 0xE17EAE66, 0xFC10ECD4, 0x5256A7D8]),
        (0xFFFFFFFF, [0x2A881696, 0x57012287, 0xF6C7446E, 0xA16A6732]),
    ):
        words = jnp.full(4, word, jnp.uint32)
        assert list(map(int, threefry(words, words))) == wanted


def test_the_noise_is_gaussian_and_all_128_bits_of_the_key_and_the_step_count():
    first = noise()
    assert stats.kstest(first, "norm").pvalue > 0.001
    one, other = first.reshape(2, -1)
    assert stats.kstest(np.arctan2(one, other), "uniform", (-np.pi, 2 * np.pi)).pvalue > 0.001
    assert abs(np.corrcoef(one**2, other**2)[0, 1]) < 0.01
    assert len(noise(count=7)) == 7
    others = [noise(KEY ^ (np.eye(4, dtype=np.uint32)[at] << 31)) for at in range(4)]
    correlations = np.corrcoef([first, noise(step=1), *others]) - np.eye(6)
    assert np.abs(correlations).max() < 0.01


@pytest.mark.parametrize("bits", [0, 1, 2**20, 2**32, 2**50, 2**64, 2**73, 2**90])
def test_the_tails_are_a_gaussians_out_to_eleven_deviations(bits):
    turns = np.random.default_rng(0).integers(2**32, size=1000, dtype=np.uint32)
    words = [jnp.full(1000, bits >> shift & 0xFFFFFFFF, jnp.uint32) for shift in (64, 32, 0)]
    # Two Gaussians' distance from the origin has Rayleigh's distribution.
    radius = stats.rayleigh.isf((bits + 0.5) / 2**96)
    angle = ((turns >> 2) + 0.5) / 2**30 * np.pi / 2 - np.pi / 4
    wanted = np.where(turns & 1, radius, -radius) * np.array([np.cos(angle), np.sin(angle)])
    found = normals([*words, jnp.asarray(turns)])
    np.testing.assert_allclose(found, np.where(turns & 2, wanted[::-1], wanted), atol=1e-5)
    assert bits or radius > 11
