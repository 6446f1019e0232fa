"""What the pipeline makes of one exposure."""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Result:
    """Each output is also an attribute, such as `result.depth`. The arrays are the caller's to keep."""

    outputs: dict[str, np.ndarray]
    reason: str  # why it is invalid; empty if it is valid
    metric: bool  # whether depth is in metres
    sequence: int
    time: float
    dropped: int
    latency_ms: float
    raw: np.ndarray  # detections before repair and binning
    bad: np.ndarray  # the pixels that were repaired

    @property
    def valid(self) -> bool:
        return not self.reason

    def __getattr__(self, name: str) -> np.ndarray:
        if name not in vars(self).get("outputs", ()):
            raise AttributeError(f"This result has no {name!r}; name it in the pipeline's `outputs`.")
        return self.outputs[name]
