"""Exposures in, results out."""

from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from time import monotonic

import numpy as np

from edge.backends import open_backend
from edge.engines.models import Models
from edge.errors import EdgeError
from edge.plan import default_outputs, plan
from edge.result import Result
from edge.sensor import Exposure, Sensor


class Pipeline:
    def __init__(
        self,
        sensor: Sensor,
        outputs: Sequence[str] | None = None,
        *,
        fov: float | None = None,
        backend: str = "auto",
        precision: str = "fp16",
        models: str | PathLike[str] | None = None,
    ) -> None:
        self.sensor = sensor if fov is None else replace(sensor, fov=fov)
        self.outputs = default_outputs(sensor) if outputs is None else tuple(outputs)
        stored = Models(None if models is None else Path(models), precision)
        self.plan = plan(self.sensor, (*self.outputs, "raw"), stored)
        self.backend = open_backend(backend, self.plan)

    def __call__(self, exposure: Exposure) -> Result:
        if exposure.data.shape != self.sensor.data_shape:
            raise EdgeError(f"This sensor's exposures have shape {self.sensor.data_shape}, not {exposure.data.shape}.")
        if exposure.bad is not None and not np.array_equal(exposure.bad, self.plan.tables.bad):
            self.backend.set_bad(exposure.bad)
        tensors = self.backend.run(exposure.data)
        return Result(
            outputs={name: tensors[name] for name in self.outputs},
            reason="",
            metric=self.sensor.fov is not None,
            sequence=exposure.sequence,
            time=exposure.time,
            dropped=exposure.dropped,
            latency_ms=(monotonic() - exposure.arrived) * 1000,
            raw=tensors["raw"],
            bad=self.plan.tables.bad,
        )

    def close(self) -> None:
        self.backend.close()

    def __enter__(self) -> "Pipeline":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
