"""NumPy and ONNX Runtime: the backend for machines with no GPU, and the FP32 reference."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from edge.kernels import twin
from edge.kernels.counting import count_bits
from edge.plan import Network, Plan, Stage


class CpuBackend:
    name = "cpu"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.steps = [(stage, self._load(stage)) for stage in plan.stages]

    def run(self, data: np.ndarray) -> dict[str, np.ndarray]:
        plan = self.plan
        slices = count_bits(data, plan.slices) if plan.sensor.kind == "planes" else data.astype(np.uint32)
        tensors = {"slices": slices, "lens": plan.tables.lens}
        for stage, step in self.steps:
            made = step(*(tensors[name] for name in stage.inputs))
            tensors.update(zip(stage.outputs, [made] if isinstance(made, np.ndarray) else made, strict=True))
        return {name: tensors[name] for name in plan.outputs}

    def set_bad(self, bad: np.ndarray) -> None:
        self.plan.tables.set_bad(bad)

    def close(self) -> None:
        self.steps = []

    def _load(self, stage: Stage) -> Callable[..., Any]:
        if not isinstance(stage, Network):
            return partial(getattr(twin, stage.name), self.plan.tables)

        # A run with no network starts faster without these.
        from edge.engines.prepare import prepare, widen
        from edge.engines.reference import open_session

        shapes = {name: self.plan.describe(name)[0] for name in stage.inputs + stage.outputs}
        session = open_session(widen(prepare(self.plan.models, stage.name, stage.outputs, shapes)))

        def infer(*inputs: np.ndarray) -> Sequence[np.ndarray]:
            return session.run(stage.outputs, dict(zip(stage.inputs, inputs, strict=True)))

        return infer
