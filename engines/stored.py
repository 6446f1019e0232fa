"""Reads a stored model."""

import json
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError

from edge.engines import backbone
from edge.engines.models import Models
from edge.errors import EdgeError

FORMAT = 1


def read(models: Models, network: str) -> onnx.ModelProto:
    """The model, with DINOv2's weights filled in where it uses them."""
    path = models.path(network)
    try:
        model = onnx.load_model_from_string(path.read_bytes())
        facts = metadata(model)
        version = facts["format"]
    except (DecodeError, KeyError, ValueError):
        raise EdgeError(f"{path} is not a model written by `photon-edge train`; replace or remove it.") from None
    if version > FORMAT:
        raise EdgeError(f"{path} has format {version}, and this release reads up to {FORMAT}; upgrade photon-edge.")
    if empty := [tensor for tensor in model.graph.initializer if tensor.name.startswith(backbone.PREFIX)]:
        values = backbone.tensors(models, tuple(facts["config"]["grid"]))
        for tensor in empty:
            tensor.raw_data = values[tensor.name].astype(np.float16).tobytes()
    return model


def metadata(model: onnx.ModelProto) -> dict[str, Any]:
    return {entry.key: json.loads(entry.value) for entry in model.metadata_props}
