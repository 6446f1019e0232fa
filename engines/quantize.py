"""Turns scales into explicit, symmetric Q/DQ nodes, placed as TensorRT wants them."""

import math
from collections.abc import Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge.engines.graphs import keep_needed, tensor_shapes
from edge.engines.scales import Layer

NARROWEST = 16  # channels; TensorRT would pad a narrower layer, and the first and last layers need their precision
SMALLEST_SCALE = 6.2e-5  # FP16's smallest normal number
CHANNEL_AXES = {"Conv": (1, 0), "MatMul": (0, 1)}  # of the weight: inputs, outputs


def quantizable(graph: onnx.GraphProto) -> list[onnx.NodeProto]:
    """The FP16 convolutions and matrix products with weights, which are wide enough to gain from INT8."""
    weights = {tensor.name: tensor for tensor in graph.initializer if tensor.data_type == TensorProto.FLOAT16}
    return [
        node
        for node in graph.node
        if node.op_type in CHANNEL_AXES
        and node.input[1] in weights
        and min(weights[node.input[1]].dims[:2]) >= NARROWEST
    ]


def quantize(model: onnx.ModelProto, layers: Sequence[Layer]) -> None:
    """In place, on a prepared model. Biases, norms, attention's own products and Transformers' sums stay FP16."""
    graph = model.graph
    by_weight = {weight: layer for layer in layers for weight in layer.weights}
    stored = {tensor.name: tensor for tensor in graph.initializer}
    added = {node.input[0]: node.input[1] for node in graph.node if node.op_type == "Add"}
    convolved = {node.output[0] for node in graph.node if node.op_type == "Conv"}
    leave_convolutions = {name for node in graph.node if node.op_type not in ("Conv", "Add") for name in node.input}
    nodes: list[onnx.NodeProto] = []
    skips: dict[str, str] = {}
    rounded: dict[str, str] = {}

    def constant(name: str, value: np.ndarray) -> str:
        graph.initializer.append(numpy_helper.from_array(value, name))
        return name

    def round_trip(name: str, step: np.ndarray, **axis: int) -> str:
        scale, zero = constant(f"{name}.scale", step), constant(f"{name}.zero", np.zeros(step.shape, np.int8))
        nodes.append(helper.make_node("QuantizeLinear", [name, scale, zero], [f"{name}.q"], **axis))  # type: ignore[arg-type]
        nodes.append(helper.make_node("DequantizeLinear", [f"{name}.q", scale, zero], [f"{name}.dq"], **axis))  # type: ignore[arg-type]
        return f"{name}.dq"

    def pointwise(operator: str, name: str, values: np.ndarray) -> str:
        made = f"{name}.{operator}"
        nodes.append(helper.make_node(operator, [name, constant(f"{made}.by", values.astype(np.float16))], [made]))
        return made

    def activation(name: str, layer: Layer, operator: str) -> str:
        if not layer.smoothing:
            return skips.setdefault(name, round_trip(name, _step(layer.limit)))
        name = pointwise("Mul", name, 1 / np.reshape(layer.smoothing, (1, -1, 1, 1) if operator == "Conv" else -1))
        return round_trip(pointwise("Sub", name, _shift(layer)) if layer.shift else name, _step(layer.limit))

    def weight(node: onnx.NodeProto, layer: Layer) -> str:
        name, axes = node.input[1], CHANNEL_AXES[node.op_type]
        exact = np.moveaxis(numpy_helper.to_array(stored[name]), axes, (-1, 0))
        smooth, steps, correction = _fit_weights(exact, layer)
        if layer.mean:
            bias = stored[node.input[2] if node.op_type == "Conv" else added[node.output[0]]]
            corrected = (numpy_helper.to_array(bias) + correction).astype(np.float16)
            bias.CopyFrom(numpy_helper.from_array(corrected, bias.name))
        return round_trip(constant(f"{name}.smooth", np.moveaxis(smooth, (-1, 0), axes)), steps, axis=axes[1])

    for node in graph.node:
        if node.op_type in CHANNEL_AXES and (layer := by_weight.get(node.input[1])):
            source, kernel = node.input[:2]
            rounded[source] = rounded.get(source) or activation(source, layer, node.op_type)
            rounded[kernel] = rounded.get(kernel) or weight(node, layer)
            node.input[:2] = rounded[source], rounded[kernel]
        elif node.op_type == "Add" and convolved.intersection(node.input) and node.output[0] not in leave_convolutions:
            # With its skip in INT8 too, a residual block's sum fuses into the convolution. A sum that goes on to
            # anything but convolutions is needed in FP16, so there the rounding would gain nothing.
            node.input[:] = [skips.get(name, name) for name in node.input]
        nodes.append(node)
    graph.ClearField("node")
    graph.node.extend(nodes)
    keep_needed(graph)


def _fit_weights(exact: np.ndarray, layer: Layer) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """From outputs × taps × inputs: smoothed weights, each output's step, and what its bias must make up for."""
    shape, exact = exact.shape, exact.reshape(len(exact), -1, exact.shape[-1]).astype(np.float32)
    smoothing, mean = np.array(layer.smoothing or 1, np.float32), np.array(layer.mean or 0, np.float32)
    smooth = (exact * smoothing).astype(np.float16)
    steps = _step(np.abs(smooth.astype(np.float32)).max(axis=(1, 2), keepdims=True))
    rounded = np.rint(smooth / steps.astype(np.float32)).clip(-128, 127) * steps
    correction = (exact * mean - rounded * (mean / smoothing - _shift(layer))).sum(axis=(1, 2))
    return smooth.reshape(shape), steps.ravel(), correction


def _step(limit: np.ndarray | float) -> np.ndarray:
    return np.asarray(np.maximum(limit / 127, SMALLEST_SCALE), np.float16)


def _shift(layer: Layer) -> np.ndarray:
    """In whole steps, so that zero is still exact."""
    return (np.array(layer.shift or 0, np.float32) * _step(layer.limit)).astype(np.float16)


def multiply_adds(graph: onnx.GraphProto) -> dict[str, int]:
    """Of each convolution and matrix product of a prepared model, by the name of its output."""
    shapes = tensor_shapes(graph)

    def per_output(node: onnx.NodeProto) -> int:
        return math.prod(shapes[node.input[1]][1:]) if node.op_type == "Conv" else shapes[node.input[1]][-2]

    products = (node for node in graph.node if node.op_type in CHANNEL_AXES)
    return {node.output[0]: math.prod(shapes[node.output[0]]) * per_output(node) for node in products}
