import numpy as np
import pytest

from edge.sources.simulated import Simulated


@pytest.mark.parametrize("photons", [0.5, 10, 300])
def test_counts_are_binomial_at_any_light(upright, photons):
    light = np.tile([0.0, 0.1, 0.1, 0.1, 4.0], (200, 9))
    source = Simulated([light], photons)
    counts = upright(source.sensor, next(iter(source))).sum(axis=0)
    for level in (0.0, 0.1, 4.0):
        chance, seen = -np.expm1(-source.flux(light)[light == level][0]), counts[light == level]
        variance = 256 * chance * (1 - chance)
        assert abs(seen.mean() - 256 * chance) <= 4 * np.sqrt(variance / seen.size)
        assert seen.var() == pytest.approx(variance, rel=0.2)


def test_each_slice_sees_its_own_light(upright):
    light = np.eye(8)[:, :, None] * np.ones(16)
    source = Simulated([light], 50, planes=100)
    planes = upright(source.sensor, next(iter(source)))
    for row in range(8):
        assert set(np.flatnonzero(planes[:, row].any(axis=1))) == set(range(row * 100 // 8, (row + 1) * 100 // 8))


def test_the_seed_fixes_hot_pixels_and_photons(upright):
    first, again, other = (Simulated([np.zeros((32, 32))], 0, planes=4096, hot=0.1, seed=seed) for seed in (1, 1, 2))
    counts = [upright(source.sensor, next(iter(source))).sum(axis=0) for source in (first, again, other)]
    assert np.array_equal(counts[0] > 0, first.hot)
    assert np.array_equal(counts[0], counts[1]) and not np.array_equal(counts[0], counts[2])
