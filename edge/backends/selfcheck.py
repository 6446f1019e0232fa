"""Each new engine is compared with the CPU path before it is trusted: FP16 and INT8 tend to fail silently."""

import logging
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from edge.agreement import disagreement
from edge.backends.cpu import CpuBackend
from edge.errors import EdgeError
from edge.plan import Plan, Stage, plan
from edge.sensor import SLICES, Sensor, raster_index
from edge.simulator import Jots

PLANES = 1024
LEVELS = {  # photons per pixel, and a colour picture's mean value
    "dim": (0.1, 4),
    "night": (3, 16),
    "bright": (60, 100),
}


def check(wanted: Plan, stage: Stage, engine: Callable[..., Sequence[np.ndarray]]) -> None:
    """Gives the engine the CPU path's own inputs, so that it answers for no other stage's error."""
    sensor = _sensor_like(wanted.sensor)
    tensors = [name for name in stage.inputs + stage.outputs if name != "lens"]
    reference = CpuBackend(plan(sensor, tensors, replace(wanted.models, precision="fp16")))  # widened to FP32
    for label, data in exposures(sensor):
        expected = reference.run(data) | {"lens": reference.plan.tables.lens}
        for name, result in zip(stage.outputs, engine(*(expected[name] for name in stage.inputs)), strict=True):
            # A blank frame is one tie from edge to edge, so any finite answer will do.
            if problem := disagreement(name, result, expected[name] if label in LEVELS else result):
                raise EdgeError(
                    f"The {stage.name} engine disagrees with the CPU path and was discarded: on a {label} exposure, "
                    f"{problem}. Use other --models, another --precision or TensorRT version, or --backend cpu."
                )
    logging.getLogger("edge").info("The %s engine agrees with the CPU path.", stage.name)


def exposures(sensor: Sensor) -> Iterator[tuple[str, np.ndarray]]:
    """The same exposures on every machine. A calibration's held-out ones belong here too."""
    rng = np.random.default_rng(0)
    light = street(*sensor.shape, rng)
    for label, (photons, value) in LEVELS.items():
        if sensor.kind == "colour":
            data = np.minimum(rng.poisson(value * light * np.reshape([1.2, 1.0, 0.7], (3, 1, 1))), sensor.max_count)
        else:
            moving = np.stack([np.roll(light, step // 2, axis=1) for step in range(SLICES)])
            data = Jots().counts(moving * photons / PLANES, PLANES // SLICES, rng)
        yield label, data.reshape(sensor.data_shape)
    yield "black", np.zeros(sensor.data_shape, np.uint32)
    yield "saturated", np.full(sensor.data_shape, sensor.max_count if sensor.kind == "colour" else PLANES // SLICES)


def _sensor_like(sensor: Sensor) -> Sensor:
    """An engine knows only its size, and serves every sensor of that size."""
    index = raster_index(*sensor.shape)
    if sensor.kind == "colour":
        return Sensor("colour", index, index.size, max_count=255)
    return Sensor("counts", index, index.size, planes=PLANES, sliced=True)


def street(height: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Sky, road, textured blocks and a few lamps, with a mean of 1."""
    y, x = np.mgrid[0 : 1 : height * 1j, 0 : 1 : width * 1j]
    light = np.where(y < 0.45, 2 - 2 * y, 0.3 + 0.5 * y)
    for foot in np.sort(rng.uniform(0.5, 0.9, 24)):
        centre, (half_width, tall) = rng.random(), rng.uniform(0.1, 1, 2) * (foot - 0.35) * (0.25, 1.2)
        block = (abs(x - centre) < half_width) & (y < foot) & (y > foot - tall)
        stripes = np.sin(rng.uniform(20, 200) * x[block]) * np.sin(rng.uniform(20, 100) * y[block])
        light[block] = rng.lognormal(-0.5, 0.7) * (1 + 0.3 * stripes)
    for row, column in rng.uniform(0.2, 0.8, (3, 2)):
        light += 30 * np.exp(-((y - row) ** 2 + (x - column) ** 2) / 1e-4)
    return light / light.mean()
