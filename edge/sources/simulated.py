"""A single-photon camera pointed at any sequence of pictures."""

from collections.abc import Iterable, Iterator
from itertools import chain, pairwise

import numpy as np

from edge.errors import EdgeError
from edge.kernels.twin import LUMA
from edge.sensor import Sensor, packed_index, slice_bounds
from edge.simulator import hot_pixels, linearise
from edge.sources.framed import FILE_PLANES, Chunk, Framed
from edge.sources.settings import Settings
from edge.sources.source import Source

BRIGHT = 0.15  # photons per plane above which drawing every bit is cheaper than placing every photon
BLOCK = 2**23  # bits drawn at a time


class Simulated(Framed):
    """Makes one exposure of each item of `scene`: linear light as height × width, or slices of time × height × width.

    Each is scaled to a mean of `photons` per pixel. `hot` is a share of the pixels, or a mask of them.
    """

    format = "packed"

    def __init__(
        self,
        scene: Iterable[np.ndarray],
        photons: float,
        *,
        planes: int = FILE_PLANES,
        rate: float | None = None,
        hot: float | np.ndarray = 0.0,
        seed: int = 0,
        fov: float | None = None,
        length: int | None = None,
    ) -> None:
        if not 0 <= photons < np.inf or not (np.ndim(hot) or 0 <= hot <= 1):
            raise EdgeError("--photons must be 0 or more, and --hot-pixels a share from 0 to 1, such as 0.04.")
        later = iter(scene)
        first = next(later)
        self.scene, self.photons, self.length = chain([first], later), photons, length
        height, width = first.shape[-2:]
        frame = Sensor("planes", packed_index(height, width), height * -(-width // 8) * 8, fov=fov)
        super().__init__(frame, Settings(planes=planes, rate=rate))
        self.rng = np.random.default_rng(seed)
        self.hot = np.asarray(hot, bool) if np.ndim(hot) else self.rng.random((height, width)) < hot
        self.dark = hot_pixels(self.hot, self.rng)

    def flux(self, light: np.ndarray) -> np.ndarray:
        """The truth that an item of the scene stands for, in photons per pixel per plane."""
        return (light / max(light.mean(), 1e-20) * (self.photons / self.step)).astype(np.float32)

    def chunks(self) -> Iterator[Chunk]:
        most = max(BLOCK // self.frame.stored, 1)
        for light in self.scene:
            slices = self.flux(light).reshape(-1, *self.dark.shape) + self.dark
            slices = np.pad(slices, ((0, 0), (0, 0), (0, -slices.shape[2] % 8))).reshape(len(slices), -1)
            for flux, (start, stop) in zip(slices, pairwise(slice_bounds(self.step, len(slices))), strict=True):
                for first in range(start, stop, most):
                    yield Chunk(np.packbits(self._detect(flux, min(most, stop - first)), axis=1))

    def _detect(self, flux: np.ndarray, planes: int) -> np.ndarray:
        rng, bright = self.rng, flux > BRIGHT
        if bright.mean() > 0.3:
            return rng.random((planes, len(flux)), np.float32) < -np.expm1(-flux)
        bits = np.zeros((planes, len(flux)), bool)
        pixels = np.repeat(np.arange(len(flux)), rng.poisson(np.where(bright, 0, flux * planes)))
        bits[rng.integers(planes, size=len(pixels)), pixels] = True
        bits[:, bright] = rng.random((planes, bright.sum()), np.float32) < -np.expm1(-flux[bright])
        return bits


def light_of(colour: Source) -> Iterator[np.ndarray]:
    """A colour source's luminance, in linear light."""
    levels = linearise(np.arange(256, dtype=np.float32) / 255)
    for exposure in colour:
        luminance = sum((weight * levels).take(channel) for weight, channel in zip(LUMA, exposure.data, strict=True))
        yield np.take(luminance, colour.sensor.index)


class Filmed(Simulated):
    """A colour source through the simulator, an exposure to a picture and at the same pace."""

    def __init__(self, colour: Source, settings: Settings) -> None:
        self.colour, self.live, planes = colour, colour.live, settings.planes or FILE_PLANES
        super().__init__(
            light_of(colour),
            settings.photons or 0.0,
            planes=planes,
            rate=settings.rate or (None if colour.sensor.rate_assumed else planes * colour.sensor.rate),
            hot=settings.hot_pixels,
            seed=settings.seed,
            length=colour.length,
        )

    def close(self) -> None:
        self.colour.close()


def simulate_if_asked(source: Source, settings: Settings) -> Source:
    if settings.photons is None:
        return source
    if source.sensor.kind != "colour":
        raise EdgeError(f"--photons simulates a camera from a video or picture; leave out --format {source.format}.")
    return Filmed(source, settings)
