"""What runs a plan."""

from typing import Protocol

import numpy as np

from edge.plan import Plan


class Backend(Protocol):
    name: str

    def run(self, data: np.ndarray) -> dict[str, np.ndarray]:
        """The plan's outputs for one exposure's data, in new arrays."""

    def set_bad(self, bad: np.ndarray) -> None:
        """Changes which pixels are repaired."""

    def close(self) -> None: ...


def open_backend(name: str, plan: Plan) -> Backend:
    from edge.backends.cpu import CpuBackend

    return CpuBackend(plan)
