"""Finds hot and dead pixels in the pictures themselves, while the camera runs.

A lens spreads every real light over its neighbours; a defect has no such skirt. At σ = 0.7 px, the sharpest light
that must survive, a peak's four nearest neighbours each get 36 % of it.
"""

import logging

import cv2
import numpy as np

from edge.sensor import Sensor

log = logging.getLogger("edge")

WINDOW, WINDOW_PLANES = 16, 4096  # evidence is summed over this many exposures, and at least this many planes
SKIRT = 0.33  # of a peak's height above the background
RATIO = 1.5  # how much brighter than its neighbours a hot pixel is, at least
SIGMAS = 4.0
LARGEST_CLUSTER = 16  # pixels
CLIFF = 0.05  # a light that size has 7.5 % of its dimmest pixel's height just outside it
DEAD = 0.1  # of the neighbours' level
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
        full = self._summed * sensor.planes * sensor.max_count * (1 if sensor.mask is None else sensor.mask.mean())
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
    doubt = np.full(counts.shape, SIGMAS, np.float32) if suspects is None else _doubt(suspects)
    hot = np.zeros(counts.shape, bool)
    raised = counts > _brighter(background, full) + doubt * np.sqrt(background + 1)
    rows, columns = np.nonzero(raised)
    # Against the third-brightest neighbour, two hot neighbours hide nothing. Levelling those found uncovers more.
    for _ in range(3):
        around = _neighbours(counts, rows, columns)
        third, floor = around[:, -3], np.minimum(background[rows, columns], around[:, 2])
        value, sigmas = counts[rows, columns], doubt[rows, columns]
        lamp = floor + (third - floor) / SKIRT
        found = value > np.maximum(lamp, _brighter(third, full)) + sigmas * np.sqrt(lamp + 4 * (third + 1))
        hot[rows[found], columns[found]] = True
        counts[rows[found], columns[found]] = third[found]
        rows, columns = rows[~found], columns[~found]
    return hot | _clusters(counts, background, raised & ~hot)


def find_dead(counts: np.ndarray, suspects: np.ndarray | None = None) -> np.ndarray:
    """Pixels that count next to nothing amid well-lit ones."""
    counts = counts.astype(np.float32)
    background = cv2.medianBlur(counts, 5)
    doubt = SIGMAS if suspects is None else _doubt(suspects)
    dark = (counts < DEAD * background) & (background > 2 * doubt**2)
    rows, columns = np.nonzero(dark)
    dark[rows, columns] = counts[rows, columns] < DEAD * SKIRT * _neighbours(counts, rows, columns)[:, 2]
    return dark | _clusters(-counts, -background, (counts == 0) & (background > 2 * doubt**2))


def from_another_sensor(known: np.ndarray, found: np.ndarray) -> bool:
    """Whether two sets of bad pixels, each large enough to judge by, have little in common."""
    fewer = min(np.count_nonzero(known), np.count_nonzero(found))
    return fewer >= max(20, 0.002 * known.size) and np.count_nonzero(known & found) < 0.3 * fewer


def _doubt(suspects: np.ndarray) -> np.ndarray:
    return np.where(suspects, np.float32(SIGMAS / 2), np.float32(SIGMAS))


def _brighter(counts: np.ndarray, full: float) -> np.ndarray:
    """What `RATIO` times the light would count, given pile-up."""
    return (
        full * (1 - np.maximum(1 - counts / full, 0) ** RATIO) if counts.max(initial=0) > full / 100 else RATIO * counts
    )


def _neighbours(counts: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """Each pixel's eight, sorted."""
    return np.sort(np.pad(counts, 1, mode="reflect")[rows[:, None] + AROUND[0], columns[:, None] + AROUND[1]])


def _clusters(counts: np.ndarray, background: np.ndarray, raised: np.ndarray) -> np.ndarray:
    """Small patches of raised pixels that drop straight to the background on every side."""
    count, labels = cv2.connectedComponents(raised.view(np.uint8), connectivity=8)
    inside = labels[raised]
    size, lowest = np.bincount(inside, minlength=count), np.full(count, np.inf, np.float32)
    np.minimum.at(lowest, inside, counts[raised])
    beside = cv2.dilate(labels.astype(np.float32), cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))
    rim = (beside > 0) & ~raised
    owner = beside[rim].astype(np.intp)
    length = np.maximum(np.bincount(owner, minlength=count), 1)
    level = np.bincount(owner, background[rim], count) / length
    skirt = np.sqrt(np.bincount(owner, (counts[rim] - background[rim]) ** 2, count) / length)
    noise = np.sqrt(np.abs(level) + 1)
    height = lowest - level
    sheer = (size > 2) & (size <= LARGEST_CLUSTER) & (height > 2 * SIGMAS * noise)
    sheer &= skirt < np.maximum(CLIFF * height, 0) + 1.5 * noise
    return sheer[labels]
