"""The files of one recording, in playing order, including those still to be written."""

import logging
import os
import re
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from itertools import pairwise
from pathlib import Path
from threading import Event
from time import monotonic
from typing import TypeVar

from edge.errors import EdgeError
from edge.sources.settings import Settings

log = logging.getLogger("edge")

T = TypeVar("T")

POLL = 0.02  # seconds
NUMBER = re.compile(r"\d+")


def suffix_of(path: Path) -> str:
    return ".npy.gz" if path.name.lower().endswith(".npy.gz") else path.suffix.lower()


class Files:
    """One file, or the series of files in a folder and the folders below it."""

    def __init__(self, root: Path, suffixes: Collection[str], settings: Settings) -> None:
        self.root, self.follow, self.timeout = root, settings.follow, settings.timeout
        self.closed = Event()
        self._suffixes = suffixes
        self._series: str | None = None
        if self.follow:
            log.info("Following %s until %s.", root, f"it rests for {self.timeout:g} s" if self.timeout else "Ctrl-C")
        elif not root.exists():
            raise EdgeError(f"There is no file or folder {root}; check the path.")
        self.paths: list[Path] = []
        since = monotonic()
        while not self.refresh():
            if not self.wait(since):
                raise EdgeError(f"{root} holds nothing to read; the types known are {' '.join(suffixes)}.")
        self._report_gaps()

    @property
    def first(self) -> Path:
        return self.paths[0]

    def wait(self, since: float) -> bool:
        """Pauses while more may come. `since` is when something last did."""
        patient = self.follow and (self.timeout is None or monotonic() - since < self.timeout)
        return patient and not self.closed.wait(POLL)

    def first_result(self, attempt: Callable[[Path], T], failure: type[Exception]) -> T:
        """What `attempt` makes of the first file for which it does not fail, waiting for one if following."""
        since = monotonic()
        while True:
            errors = []
            for path in self.paths:
                try:
                    return attempt(path)
                except failure as error:
                    errors.append(error)
            if not self.wait(since):
                raise errors[0]
            self.refresh()

    def refresh(self) -> bool:
        """Appends the files that have appeared, and says whether there were any."""
        known = set(self.paths)
        found = [path for path in self._walk() if path not in known and suffix_of(path) in self._suffixes]
        if found and self._series is None:
            self._series = self._choose_series(found)
        found = [path for path in found if self._series in ("*", _series_of(path))]
        if len(found) > 1:
            from natsort import natsorted, ns

            found = natsorted(found, key=str, alg=ns.PATH | ns.IGNORECASE)
        self.paths += found
        return bool(found)

    def _walk(self) -> Iterator[Path]:
        if self.root.is_file():
            yield self.root
        for folder, below, names in os.walk(self.root):
            below[:] = [name for name in below if not name.startswith((".", "__MACOSX"))]
            yield from (Path(folder, name) for name in names if not name.startswith("."))

    def _choose_series(self, found: list[Path]) -> str:
        """A recording's files differ only in their numbers. A lone mask or preview beside them is not part of it."""
        series = Counter(map(_series_of, found))
        several = [name for name, count in series.items() if count > 1]
        if not several and len(series) > 1 and len({suffix_of(path) for path in found}) == 1 and _photographs(found):
            return "*"
        if len(series) > 1 and len(several) != 1:
            names = ", ".join(sorted(several or series)[:4])
            raise EdgeError(f"{self.root} holds more than one recording ({names}); name one file, or move them apart.")
        chosen = (several or list(series))[0]
        if others := [path.name for path in found if _series_of(path) != chosen]:
            log.warning("Reading %s in %s, and leaving out %s.", chosen, self.root, ", ".join(sorted(others)[:4]))
        return chosen

    def _report_gaps(self) -> None:
        numbered = [(int(digits[-1]), path) for path in self.paths if (digits := NUMBER.findall(path.stem))]
        gaps = [path for (before, _), (number, path) in pairwise(numbered) if number > before + 1]
        if gaps and self._series != "*":
            log.warning("The files' numbers skip in %d place(s), first before %s.", len(gaps), gaps[0].name)


def _series_of(path: Path) -> str:
    return NUMBER.sub("#", path.name.lower().removesuffix(suffix_of(path))) + suffix_of(path)


def _photographs(paths: list[Path]) -> bool:
    return suffix_of(paths[0]) in (".png", ".jpg", ".jpeg")
