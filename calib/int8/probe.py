"""Looks inside one prepared network: its layers, their inputs, and what quantising one of them changes."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import helper, numpy_helper

from edge.engines.prepare import widen
from edge.engines.quantize import CHANNEL_AXES, multiply_adds, quantizable, quantize
from edge.engines.reference import as_function
from edge.engines.scales import Layer

NEGLIGIBLE = 0.0005  # of a network's multiply-adds: INT8 could only cost accuracy there


@dataclass
class Site:
    """Where a `Layer` goes. A decoder that is unrolled reads several tensors with the same weights."""

    weights: list[str]
    nodes: list[onnx.NodeProto] = field(default_factory=list)

    @property
    def operator(self) -> str:
        return self.nodes[0].op_type

    @property
    def inputs(self) -> list[str]:
        return list(dict.fromkeys(node.input[0] for node in self.nodes))


class Probe:
    def __init__(self, model: onnx.ModelProto) -> None:
        self.model, graph = model, model.graph
        self.stored = {tensor.name: tensor for tensor in graph.initializer}
        self.values = {value.name: value for value in (*graph.input, *graph.value_info, *graph.output)}
        self.inputs, self.outputs = ([value.name for value in values] for values in (graph.input, graph.output))
        self.costs = multiply_adds(graph)
        readers: dict[str, list[onnx.NodeProto]] = {}
        for node in quantizable(graph):
            readers.setdefault(node.input[0], []).append(node)
        sites: dict[str, Site] = {}
        for nodes in readers.values():
            sites.setdefault(nodes[0].input[1], Site([node.input[1] for node in nodes])).nodes.extend(nodes)
        self.sites = [site for site in sites.values() if self.cost(site) > NEGLIGIBLE * sum(self.costs.values())]

    def cost(self, site: Site) -> int:
        return sum(self.costs[node.output[0]] for node in site.nodes)

    def weights(self, site: Site) -> np.ndarray:
        """Input channels × output channels × taps, over all of a site's nodes."""
        axes = CHANNEL_AXES[site.operator]
        arrays = [np.moveaxis(numpy_helper.to_array(self.stored[name]), axes, (0, 1)) for name in site.weights]
        arrays = [array.reshape(*array.shape[:2], -1) for array in arrays]
        taps = max(array.shape[2] for array in arrays)
        padded = [np.pad(array, ((0, 0), (0, 0), (0, taps - array.shape[2]))) for array in arrays]
        return np.concatenate(padded, axis=1, dtype=np.float32)

    def tapped(self, names: Sequence[str]) -> Callable[..., Sequence[np.ndarray]]:
        """The FP32 network, returning these inner tensors."""
        return self._part(self.model.graph.node, self.inputs, names, ())

    def whole(self, layers: Sequence[Layer]) -> Callable[..., Sequence[np.ndarray]]:
        return self._part(self.model.graph.node, self.inputs, self.outputs, layers)

    def after(self, site: Site) -> tuple[list[onnx.NodeProto], list[str]]:
        """The nodes that a site can change, and the tensors that they read from the rest of the network."""
        changed, nodes = {node.output[0] for node in site.nodes}, []
        for node in self.model.graph.node:
            if node.output[0] in changed or changed.intersection(node.input):
                changed.update(node.output)
                nodes.append(node)
        read = dict.fromkeys(name for node in nodes for name in node.input)
        return nodes, [name for name in read if name and name not in changed and name not in self.stored]

    def only(self, site: Site, layer: Layer) -> Callable[[dict[str, np.ndarray]], dict[str, np.ndarray]]:
        """From FP32 inner tensors, the outputs that change with this one layer in INT8. What precedes it is not run."""
        nodes, inputs = self.after(site)
        outputs = [node.output[0] for node in nodes if node.output[0] in self.outputs]
        run = self._part(nodes, inputs, outputs, [layer])
        return lambda tensors: dict(zip(outputs, run(*(tensors[name] for name in inputs)), strict=True))

    def _part(
        self, nodes: Iterable[onnx.NodeProto], inputs: Sequence[str], outputs: Sequence[str], layers: Sequence[Layer]
    ) -> Callable[..., Sequence[np.ndarray]]:
        nodes = list(nodes)
        weights = [self.stored[name] for name in {name for node in nodes for name in node.input} & self.stored.keys()]
        entries, exits = ([self.values[name] for name in names] for names in (inputs, outputs))
        graph = helper.make_graph(nodes, "part", entries, exits, weights)
        model = helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version)
        quantize(model, layers)
        return as_function(widen(model))
