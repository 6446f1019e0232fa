"""Runs a widened model with ONNX Runtime."""

from collections.abc import Callable, Sequence

import numpy as np
import onnx
import onnxruntime


def as_function(model: onnx.ModelProto) -> Callable[..., Sequence[np.ndarray]]:
    """From the model's inputs to its outputs, both in order."""
    options = onnxruntime.SessionOptions()
    options.log_severity_level = 3
    # Each network has its own threads; spinning, they would take the cores from the next network.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Q/DQ stay as written: fused, they would run on 8-bit kernels that saturate on some processors.
    options.add_session_config_entry("session.disable_quant_qdq", "1")
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    names = [value.name for value in model.graph.input]
    return lambda *inputs: session.run(None, dict(zip(names, inputs, strict=True)))
