"""Counts bit planes on the CPU, adding them while they are still packed."""

from itertools import pairwise

import numpy as np

from edge.sensor import slice_bounds

BLOCK = 255  # planes whose sum fits a byte


def count_bits(planes: np.ndarray, slices: int) -> np.ndarray:
    """Planes × bytes in; slices × stored positions out."""
    counts = np.zeros((slices, planes.shape[1] * 8), np.uint32)
    for total, (start, stop) in zip(counts, pairwise(slice_bounds(len(planes), slices)), strict=True):
        for first in range(start, stop, BLOCK):
            total += _count_block(planes[first : min(first + BLOCK, stop)])
    return counts


def _count_block(planes: np.ndarray) -> np.ndarray:
    total = np.zeros(planes.shape[1] * 8, np.uint8)
    weight = 1
    while len(planes):
        digit, planes = _add(planes)
        total += np.unpackbits(digit, bitorder="little") * np.uint8(weight)
        weight *= 2
    return total


def _add(planes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Full adders: the lowest binary digit of the planes' sum, and the planes of carries."""
    carries = [planes[:0]]
    while len(planes) > 2:
        third = len(planes) // 3
        a, b, c = planes[:third], planes[third : 2 * third], planes[2 * third : 3 * third]
        odd = a ^ b
        carries.append(a & b | odd & c)
        planes = np.concatenate([odd ^ c, planes[3 * third :]])
    if len(planes) == 2:
        carries.append(planes[:1] & planes[1:])
        planes = planes[:1] ^ planes[1:]
    return planes[0], np.concatenate(carries)
