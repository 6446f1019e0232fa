"""CUDA kernels and TensorRT engines in one CUDA graph.

An exposure is uploaded and counted, the graph runs and brings the outputs back, and the host waits once.
"""

import math
import weakref
from collections.abc import Callable
from functools import partial

import numpy as np

from edge.backends.device import Device, Step, allocate, identity
from edge.engines.store import Recipe, Store, recipe_for
from edge.engines.trt import Engine
from edge.kernels import launcher
from edge.plan import Network, Plan, Stage

BATCH = 128 << 20  # bytes of planes on the device at once
ALIGNMENT = 512  # TensorRT wants 256


class CudaBackend:
    name = "cuda"

    def __init__(self, plan: Plan) -> None:
        self.plan = plan
        self.pitch = launcher.pitch(plan.sensor.stored // 8) if plan.sensor.kind == "planes" else 0
        self.device = Device(self.pitch)
        # Also at exit, before the interpreter ends a thread that still has the context on its stack.
        self._release = weakref.finalize(self, self.device.close)
        try:
            with self.device:
                self._set_up()
        except BaseException:
            self.close()
            raise

    def run(self, data: np.ndarray) -> dict[str, np.ndarray]:
        with self.device as device:
            self.take_in(data)
            self.graph()
            device.wait()
            return self.collect()

    def take_in(self, data: np.ndarray) -> None:
        """Fills `slices`."""
        device, slices = self.device, self.addresses["slices"]
        if not self.pitch:
            device.upload(slices, data, "uint32")
            return
        device.clear(slices, self.plan.slices * self.plan.sensor.stored)
        for held, count in self.batches:
            device.upload_rows(self.addresses["batch"], data[held.start : held.stop], self.pitch, "uint8")
            device.launch(count)

    def collect(self) -> dict[str, np.ndarray]:
        return {name: array.copy() for name, array in self.results.items()}

    def set_bad(self, bad: np.ndarray) -> None:
        with self.device as device:
            self.plan.tables.set_bad(bad)
            for name in launcher.REPAIR_TABLES:
                device.upload(self.addresses[name], launcher.TABLES[name](self.plan.tables))

    def capture(self) -> None:
        self.graph = self.device.capture([*(step for _, step in self.steps), self.download])

    def load_engine(self, recipe: Recipe, addresses: dict[str, int], check: Callable[[Engine], None]) -> Step:
        engine = Store(identity(), allocate).load(recipe, addresses, check)
        self.device.owned.callback(engine.close)
        return partial(self.device.enqueue, engine)

    def run_alone(self, stage: Stage, step: Step, *inputs: np.ndarray) -> list[np.ndarray]:
        """One stage, from host arrays to host arrays."""
        outputs = [np.empty(*self.plan.describe(name)) for name in stage.outputs]
        with self.device as device:
            for name, array in zip(stage.inputs, inputs, strict=True):
                device.upload(self.addresses[name], array, self.plan.describe(name)[1])
            step()
            for name, array in zip(stage.outputs, outputs, strict=True):
                device.download(array, self.addresses[name])
            device.wait()
        return outputs

    def close(self) -> None:
        self._release()
        self.results: dict[str, np.ndarray] = {}

    def _set_up(self) -> None:
        plan, device = self.plan, self.device
        device.load_kernels(["count_bits", *(stage.name for stage in plan.stages if not isinstance(stage, Network))])
        tables = {name: table(plan.tables) for name, table in launcher.TABLES.items()} | {"lens": plan.tables.lens}
        self.addresses = {name: device.memory(table.nbytes) for name, table in tables.items()}
        self._place_tensors()
        if self.pitch:
            self._plan_counting()
        self.steps = [(stage, self._load(stage)) for stage in plan.stages]
        for name, table in tables.items():  # only now: the self-check borrows `lens`
            device.upload(self.addresses[name], table)
        self.capture()

    def _place_tensors(self) -> None:
        """The outputs come first and lie side by side, so that one copy brings them all back."""
        plan, device = self.plan, self.device
        spans, end = {}, 0
        for name in dict.fromkeys([*plan.outputs, "slices", *(name for each in plan.stages for name in each.outputs)]):
            shape, dtype = plan.describe(name)
            spans[name] = slice(end, end + math.prod(shape) * np.dtype(dtype).itemsize)
            end = -(-spans[name].stop // ALIGNMENT) * ALIGNMENT
        start = device.memory(end)
        device.clear(start, end // 4)
        self.addresses |= {name: start + span.start for name, span in spans.items()}

        host = device.pinned(spans[plan.outputs[-1]].stop)
        self.download = partial(device.download, host, start)
        described = {name: plan.describe(name) for name in plan.outputs}
        self.results = {
            name: host[spans[name]].view(dtype).reshape(shape) for name, (shape, dtype) in described.items()
        }

    def _plan_counting(self) -> None:
        shape = self.plan.sensor.data_shape
        planes, step = range(shape[0]), min(shape[0], max(BATCH // self.pitch, 1))
        batch = self.addresses["batch"] = self.device.memory(step * self.pitch)
        self.batches = [
            (held, launcher.counting(batch, self.addresses["slices"], held, shape, self.plan.slices))
            for held in (planes[first : first + step] for first in planes[::step])
        ]

    def _load(self, stage: Stage) -> Step:
        plan, tensors = self.plan, stage.inputs + stage.outputs
        if not isinstance(stage, Network):
            launch = launcher.preprocessing(stage.name, tensors, plan.tables, plan.slices, self.addresses)
            return partial(self.device.launch, launch)

        recipe = recipe_for(plan.models, stage.name, stage.outputs, plan.shapes(stage))
        return self.load_engine(recipe, self.addresses, partial(self._check, stage))

    def _check(self, stage: Stage, engine: Engine) -> None:
        from edge.backends.selfcheck import check

        check(self.plan, stage, partial(self.run_alone, stage, partial(self.device.enqueue, engine)))
