"""From a stored model to the one that a plan runs, with no torch."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge.engines.graphs import fold_constants, keep_needed
from edge.engines.models import Models
from edge.engines.quantize import quantize
from edge.engines.scales import read_calibration
from edge.engines.stored import metadata, read

Shape = tuple[int, ...]


def prepare(models: Models, network: str, outputs: Sequence[str], shapes: Mapping[str, Shape]) -> onnx.ModelProto:
    """A model of fixed shapes that computes only `outputs`. Its inputs and outputs are the plan's tensors."""
    model = read(models, network)
    graph, stride = model.graph, metadata(model)["stride"]
    size = shapes[graph.input[0].name][-2:]
    padded = tuple(-(-side // stride) * stride for side in size)
    types = {value.name: value.type.tensor_type.elem_type for value in (*graph.input, *graph.output)}
    channels = {value.name: value.type.tensor_type.shape.dim[1].dim_value for value in (*graph.input, *graph.output)}
    inputs, body = [value.name for value in graph.input], list(graph.node)
    for node in body:
        for names in (node.input, node.output):
            names[:] = [_inner(name) if name in types else name for name in names]

    def step(operator: str, source: str, *constants: Sequence[int], into: str = "", **attributes: object) -> str:
        into = into or f"{source}.{operator}"
        named = [numpy_helper.from_array(np.array(each, np.int64), f"{into}.{n}") for n, each in enumerate(constants)]
        graph.initializer.extend(named)
        graph.node.append(helper.make_node(operator, [source, *(each.name for each in named)], [into], **attributes))  # type: ignore[arg-type]
        return into

    graph.ClearField("node")
    for name in inputs:
        if len(shapes[name]) == 1:
            step("Reshape", name, (1, -1), into=_inner(name))
        else:
            batched = step("Reshape", name, (1, -1, *size))
            pads = (0, 0, 0, 0, 0, 0, padded[0] - size[0], padded[1] - size[1])
            if padded == size:
                step("Identity", batched, into=_inner(name))
            else:
                step("Pad", batched, pads, into=_inner(name), mode="reflect" if max(pads) < min(size) else "edge")
    graph.node.extend(body)
    for name in outputs:
        cropped = _inner(name) if padded == size else step("Slice", _inner(name), (0, 0), size, (2, 3))
        interleaved = step("Transpose", cropped, perm=(0, 2, 3, 1)) if channels[name] == 3 else cropped
        step("Reshape", interleaved, shapes[name], into=name)

    for field, names in (("input", inputs), ("output", outputs)):
        graph.ClearField(field)  # type: ignore[arg-type]
        getattr(graph, field).extend(helper.make_tensor_value_info(name, types[name], shapes[name]) for name in names)
    keep_needed(graph)
    fold_constants(model)
    keep_needed(graph)
    if models.precision == "int8":
        quantize(model, read_calibration(models, network).layers)
    return model


def widen(model: onnx.ModelProto) -> onnx.ModelProto:
    """Turns every FP16 tensor of a prepared model into FP32, in place."""
    for value in (*model.graph.input, *model.graph.value_info, *model.graph.output):
        if value.type.tensor_type.elem_type == TensorProto.FLOAT16:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for tensor in model.graph.initializer:
        if tensor.data_type == TensorProto.FLOAT16:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor).astype(np.float32), tensor.name))
    for node in model.graph.node:
        for attribute in node.attribute:
            if node.op_type == "Cast" and attribute.name == "to" and attribute.i == TensorProto.FLOAT16:
                attribute.i = TensorProto.FLOAT
    return model


def _inner(name: str) -> str:
    return f"{name}.inner"
