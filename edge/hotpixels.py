"""Finds hot and dead pixels in the pictures themselves, while the camera runs.

A lens spreads every real light over its neighbours; a defect has no such skirt. At σ = 0.7 px, the sharpest light
that must survive, the dimmest three of a peak's four nearest neighbours average at least 28 % of it.
"""

import logging

import cv2
import numpy as np

from edge.sensor import Sensor

log = logging.getLogger("edge")

WINDOW, WINDOW_PLANES = 16, 4096  # evidence is summed over this many exposures, and at least this many planes
SKIRT = 0.27  # of a peak's height above the background
RATIO = 1.5  # how much brighter than its neighbours a hot pixel is, at least
SIGMAS, ALONE_SIGMAS = 4.0, 3.0
LARGEST_CLUSTER = 16  # pixels
RIM, FLAT_RIM = 0.06, 0.13  # the least that such a light has around it, relative to its dimmest pixel
TEXTURE = 26  # how far a hot pixel stands above fine detail, in its mean depth
DEAD = 0.02  # of the background
NEAREST = [1, 3, 4, 6]
AROUND = np.array([(y, x) for y in range(3) for x in range(3) if (y, x) != (1, 1)]).T


class Tracker:
    """Feed it each exposure's raw counts. `bad` is replaced when it changes, never altered.

    It looks after 1, 2, 4… exposures, then at each full window. Pixels from the camera file are never released.
    """

    def __init__(self, sensor: Sensor) -> None:
        self.sensor = sensor
        self.known = self.bad = np.zeros(sensor.index.shape, bool) if sensor.bad is None else sensor.bad
        self._sum = np.zeros(sensor.index.shape, np.float32)
        self._summed = self._seen = 0
        self._window = max(WINDOW, WINDOW_PLANES // sensor.planes)
        self._doubted = False

    def observe(self, raw: np.ndarray) -> bool:
        """Whether `bad` changed."""
        sensor = self.sensor
        if sensor.kind == "colour":
            return False
        self._sum += raw
        self._summed, self._seen = self._summed + 1, self._seen + 1
        starting = self._seen < self._window
        if self._seen.bit_count() > 1 if starting else self._summed < self._window:
            return False
        full = (
            self._summed * sensor.planes * sensor.max_count * (1 if sensor.mask is None else sensor.mask.mean(0).max())
        )
        hot = find_hot(self._sum, float(full), self.bad)
        bad = self.known | hot | find_dead(self._sum, self.bad)
        if not self._doubted and from_another_sensor(self.known, hot):
            self._doubted = True
            log.warning("The hot pixels are not where --camera says: it is another sensor's, or turned another way.")
        if not starting:
            self._sum[:], self._summed = 0, 0
        if np.array_equal(bad, self.bad):
            return False
        self.bad = bad
        return True


def find_hot(counts: np.ndarray, full: float, suspects: np.ndarray | None = None) -> np.ndarray:
    """`full` is what a saturated pixel counts. `suspects` need less evidence, so that none flickers."""
    counts = counts.astype(np.float32)
    background = cv2.medianBlur(counts, 5)
    noise = np.sqrt(_variance(background, full))
    # Fine detail is measured below the background, where hot pixels add nothing, and less most of the noise.
    detail = np.clip(cv2.blur(np.maximum(background - counts, 0), (7, 7)) - 0.25 * noise, 0, background / 4)
    doubt, hot = _doubt(counts, suspects), np.zeros(counts.shape, bool)
    raised = counts > _brighter(background, full) + doubt * noise
    rows, columns = np.nonzero(raised)
    # The brightest of the four nearest is left out, as it may be hot too. Levelling those found uncovers more.
    for _ in range(3):
        around, value, floor = _neighbours(counts, rows, columns), counts[rows, columns], background[rows, columns]
        nearest, third = np.sort(around[:, NEAREST]), np.sort(around)[:, -3]
        near, half = nearest[:, :3].mean(axis=1), (floor + value) / 2
        skirt = floor + SKIRT * (value - floor)  # the least that `near` would be, were this a light
        shortfall = (skirt - near) / np.sqrt(_variance(skirt, full) / 3 + SKIRT**2 * _variance(value, full))
        # With a bright pixel next to it, it may be a light between the two, or on a light's flank.
        found = np.where(
            nearest[:, 3] < (half + value) / 2, shortfall > ALONE_SIGMAS, (shortfall > SIGMAS) & (third < half)
        )
        found &= value > np.maximum(_brighter(near, full), near + TEXTURE * detail[rows, columns])
        # A wire or lane mark goes on to both sides. Of three hot pixels in a row, the ends go first.
        alike = (around > half[:, None]) & (around < 2 * value[:, None] - floor[:, None])
        found &= ~(alike & alike[:, ::-1]).any(axis=1)
        hot[rows[found], columns[found]] = True
        counts[rows[found], columns[found]] = np.minimum(third, floor + 0.36 * (nearest[:, 3] - floor))[found]
        rows, columns = rows[~found], columns[~found]
    return hot | _clusters(counts, background, noise**2, raised & ~hot)


def find_dead(counts: np.ndarray, suspects: np.ndarray | None = None) -> np.ndarray:
    """Pixels that count next to nothing amid well-lit ones."""
    counts = counts.astype(np.float32)
    background = cv2.medianBlur(counts, 5)
    sunk = (counts < DEAD * background) & (background > _doubt(counts, suspects) ** 2 + 4)
    rows, columns = np.nonzero(sunk)
    dead = np.zeros(counts.shape, bool)
    dead[rows, columns] = np.sort(_neighbours(counts, rows, columns))[:, 2] > 0.7 * background[rows, columns]
    return dead | _clusters(-counts, -background, background, sunk & ~dead)


def from_another_sensor(known: np.ndarray, found: np.ndarray) -> bool:
    """Whether two sets of bad pixels, each large enough to judge by, have little in common."""
    fewer = min(np.count_nonzero(known), np.count_nonzero(found))
    return fewer >= max(20, 0.002 * known.size) and np.count_nonzero(known & found) < 0.3 * fewer


def _doubt(counts: np.ndarray, suspects: np.ndarray | None) -> np.ndarray:
    doubt = np.full(counts.shape, SIGMAS, np.float32)
    return doubt if suspects is None else doubt - suspects * np.float32(SIGMAS / 2)


def _variance(counts: np.ndarray, full: float) -> np.ndarray:
    return counts * np.maximum(1 - counts / full, 0) + 1


def _brighter(counts: np.ndarray, full: float) -> np.ndarray:
    """What `RATIO` times the light would count, given pile-up."""
    return -full * np.expm1(RATIO * np.log1p(-np.minimum(counts / full, np.float32(0.9999))))


def _neighbours(counts: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each pixel's eight; reversing them gives the opposite ones."""
    return np.pad(counts, 1, mode="reflect")[rows[:, None] + AROUND[0], columns[:, None] + AROUND[1]]


def _clusters(counts: np.ndarray, background: np.ndarray, variance: np.ndarray, raised: np.ndarray) -> np.ndarray:
    """Small patches of raised pixels whose rim is surely lower than any light's would be."""
    if not raised.any():
        return raised
    count, labels = cv2.connectedComponents(raised.view(np.uint8))
    inside = labels[raised]
    beside = cv2.dilate(labels.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    rim = (beside > 0) & ~raised
    around = beside[rim].astype(np.intp)
    size, length = (np.maximum(np.bincount(patch, minlength=count), 1) for patch in (inside, around))

    level = np.bincount(around, background[rim], count) / length
    height, outside = counts[raised] - level[inside], counts[rim] - level[around]
    lowest = np.full(count, height.max())
    np.minimum.at(lowest, inside, height)
    flat = (lowest > 0.9 * np.bincount(inside, height, count) / size) & (size <= 9)
    least = np.maximum(lowest, 0) * np.where(flat, FLAT_RIM, RIM)
    skirt, square, noise = (np.bincount(around, each, count) / length for each in (outside, outside**2, variance[rim]))
    sheer = (skirt + SIGMAS * np.sqrt((noise + least) / length) < least) & (square < 3 * noise + (least / 2) ** 2)
    return ((size > 2) & (size <= LARGEST_CLUSTER) & sheer)[labels]
