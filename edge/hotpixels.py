"""Finds hot and dead pixels in the pictures themselves, while the camera runs."""

import numpy as np

from edge.sensor import Sensor

WINDOW = 16  # exposures
WINDOW_PLANES = 4096


class Tracker:
    """Feed it each exposure's raw counts. `bad` is replaced when it changes, never altered."""

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.known = self.bad = np.zeros(sensor.index.shape, bool) if sensor.bad is None else sensor.bad
        self._sum = np.zeros(sensor.index.shape, np.float32)
        self._summed = self._seen = 0
        self._window = max(WINDOW, WINDOW_PLANES // sensor.planes)

    def observe(self, raw: np.ndarray) -> bool:
        """Whether `bad` changed."""
        if self.sensor.kind == "colour":
            return False
        self._sum += raw
        self._summed, self._seen = self._summed + 1, self._seen + 1
        starting = self._seen < self._window and self._seen.bit_count() == 1
        if not starting and self._summed < self._window:
            return False
        bad = self.known | find_hot(self._sum)
        if not starting:
            self._sum[:], self._summed = 0, 0
        if np.array_equal(bad, self.bad):
            return False
        self.bad = bad
        return True


def find_hot(counts: np.ndarray) -> np.ndarray:
    padded, (height, width) = np.pad(counts, 1, mode="reflect"), counts.shape
    around = [padded[y : y + height, x : x + width] for y in range(3) for x in range(3) if (y, x) != (1, 1)]
    third = np.sort(np.stack(around, axis=-1))[..., -3] + 1
    return counts > 3 * third + 10 * np.sqrt(third)
