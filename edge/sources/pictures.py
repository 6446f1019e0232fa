"""PNG, TIFF and other pictures, alone, in stacks or in folders."""

import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image, ImageOps

from edge.errors import EdgeError
from edge.sensor import check_shape
from edge.sources.arrays import open_arrays
from edge.sources.files import Files, suffix_of
from edge.sources.recording import Stack
from edge.sources.settings import Settings
from edge.sources.source import Source

SECONDS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def open_source(files: Files, settings: Settings) -> Source:
    def likely(stack: Stack) -> list[str]:
        if len(stack.shape) == 3 or suffix_of(files.first) in (".jpg", ".jpeg", ".webp"):
            return ["colour"]
        return ["counts", "averages", "planes", "colour"]

    return open_arrays(files, settings, load, likely)


@contextmanager
def load(path: Path) -> Iterator[Stack]:
    with Image.open(path) as image:
        check_shape(image.height, image.width)
        upright = ImageOps.exif_transpose(image)
    plain = upright.mode in ("1", "L", "F") or upright.mode.startswith("I")
    pixels = np.asarray(upright if plain else upright.convert("RGB"))
    yield Stack(1, pixels.shape, pixels.dtype, lambda start, stop: pixels[None])
