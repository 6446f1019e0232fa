import numpy as np
import pytest

import edge


@pytest.fixture(scope="session")
def upright():
    """An exposure as planes, slices or channels × height × width, decoded without the kernels."""

    def upright(sensor, exposure):
        data = exposure.data
        assert data.shape == sensor.data_shape
        return (np.unpackbits(data, axis=1, bitorder="little") if sensor.kind == "planes" else data)[:, sensor.index]

    return upright


@pytest.fixture(scope="session")
def read(upright):
    """Everything in a source, end to end."""

    def read(source, **options):
        with edge.open(source, **options) as opened:
            return np.concatenate([upright(opened.sensor, exposure) for exposure in opened])

    return read


@pytest.fixture(scope="session")
def bits():
    return lambda *shape, seed=0: np.random.default_rng(seed).integers(0, 4, shape, np.uint8) == 0
