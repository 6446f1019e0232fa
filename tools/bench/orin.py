"""From times on a few multiprocessors of another GPU, an estimate for each Jetson Orin module.

Two networks with published Orin times show how much slower an Orin is than the GPU at hand; their two ratios give
the range. A stage can also be no faster than the Orin's memory lets it be.
"""

import math
from collections.abc import Mapping
from typing import Any

from edge.tools.bench import yardsticks
from edge.tools.bench.cost import Cost

# Milliseconds in FP16 at batch 1 on an Orin Nano Super with TensorRT 10.3, from onnxsim/onnxsim's scripts/nvidia.
PUBLISHED = {"ResNet-50": (yardsticks.resnet50, 1.81), "ViT-B": (yardsticks.vit_b, 5.68)}
MODULES = {  # dense FP16 TFLOPS, and GB/s
    "Orin Nano Super": (16.7, 102),
    "Orin NX 16GB": (15.0, 102),
    "Orin NX, Super mode": (19.2, 102),
    "AGX Orin 64GB": (42.6, 205),
}
REACHABLE_BANDWIDTH = 0.6  # of the rated figure, at the slow end


def estimate(
    stages_ms: Mapping[str, float], costs: Mapping[str, Cost], measured_ms: Mapping[str, float]
) -> dict[str, Any]:
    """`measured_ms` holds the published networks' times on the same multiprocessors as `stages_ms`."""
    ratios = {name: published / measured_ms[name] for name, (_, published) in PUBLISHED.items()}
    nano_tflops, nano_bandwidth = MODULES["Orin Nano Super"]

    def total(ratio: float, bandwidth: float) -> float:
        return sum(max(ratio * ms, costs[name].bytes / bandwidth / 1e6) for name, ms in stages_ms.items())

    ranges = {}
    for module, (tflops, bandwidth) in MODULES.items():
        least, most = sorted([tflops / nano_tflops, bandwidth / nano_bandwidth])
        fast = total(min(ratios.values()) / most, bandwidth)
        ranges[module] = [fast, total(max(ratios.values()) / least, bandwidth * REACHABLE_BANDWIDTH)]

    calibration = {}
    for name, (_, published) in PUBLISHED.items():
        # Predicted from its own ratio, a network would show no error at all.
        others = [ratio for other, ratio in ratios.items() if other != name]
        predicted = measured_ms[name] * math.prod(others) ** (1 / len(others))
        calibration[name] = {
            "measured_ms": measured_ms[name],
            "published_ms": published,
            "predicted_ms": predicted,
            "error": predicted / published - 1,
        }
    return {"estimate_ms": ranges, "calibration": calibration}
