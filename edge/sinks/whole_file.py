"""An MCAP file that is valid at every moment, not only once it is closed."""

import os
import struct
from contextlib import closing
from pathlib import Path

from mcap.opcode import Opcode
from mcap.writer import MCAP0_MAGIC

ENDING = struct.pack("<BQ4xBQ20x", Opcode.DATA_END, 4, Opcode.FOOTER, 20) + MCAP0_MAGIC  # of a file with no index


class WholeFile:
    """Gathers records, and appends them in one write with an ending that the next one overwrites."""

    def __init__(self, path: Path) -> None:
        self.path, self.disk = path, path.open("xb", buffering=0)
        self.gathered = bytearray()
        self.stored = 0

    def write(self, data: bytes) -> None:
        self.gathered += data

    def tell(self) -> int:
        return self.stored + len(self.gathered)

    def flush(self, ending: bytes = ENDING) -> None:
        """Call it between records. If the disk is full, the file is closed as it was before."""
        if not self.gathered:
            return
        try:
            self._append(self.gathered + ending)
        except OSError:
            with closing(self):
                if self.stored:
                    self._append(ENDING)
                    self.disk.truncate()
                else:
                    self.path.unlink()
            raise
        self.stored, self.gathered = self.tell(), bytearray()

    def sync(self) -> None:
        """Against a power cut."""
        os.fsync(self.disk.fileno())

    def close(self) -> None:
        self.disk.close()

    def _append(self, data: bytes | bytearray) -> None:
        self.disk.seek(self.stored)
        rest = memoryview(data)
        while rest:
            rest = rest[self.disk.write(rest) :]
