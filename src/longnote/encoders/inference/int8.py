"""BERT and its kin with 8-bit products, as an ONNX Runtime graph that is built in memory.

Each token has a scale of its own and nothing is padded, so a vector does not depend on its batch.
"""

import os
from collections.abc import Mapping
from itertools import count
from typing import Any

import numpy as np
import torch
from torch import Tensor

from longnote.encoders.calibration import LEVELS, Scaling, weight_steps
from longnote.encoders.inference.packed import embed_tokens, linear_weights
from longnote.encoders.inputs.batching import Batch
from longnote.errors import InputError
from longnote.schema import Floats

os.environ["ORT_DISABLE_TELEMETRY"] = "1"  # read at import. Otherwise the runtime reports to its makers

try:
    import onnx
    import onnxruntime
except ModuleNotFoundError:
    raise InputError(
        "--precision int8 needs ONNX Runtime on every node. Install longnote with its extra: pip install '.[int8]'"
    ) from None

_FUSED = "com.microsoft"


class Int8Bert:
    """A BERT encoder whose calibrated linear layers run in int8, on ONNX Runtime."""

    def __init__(self, model: Any, scalings: Mapping[str, Scaling]) -> None:
        self.embeddings = model.embeddings
        graph = _Graph()
        states = "states"
        for number, layer in enumerate(model.encoder.layer):
            states = _add_layer(graph, states, layer, number, scalings)
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.enable_mem_pattern = False  # it would plan anew for every shape
        onnxruntime.disable_telemetry_events()  # in case the caller imported it first
        self.session = onnxruntime.InferenceSession(
            graph.serialize(states), options, ["CPUExecutionProvider"]
        )

    def __call__(self, batch: Batch) -> Tensor:
        """The last layer's states, (tokens, width)."""
        stretches = batch.stretches
        pieces = embed_tokens(self.embeddings, batch).split([count * length for count, length in stretches])
        outputs = [
            self.session.run(None, {"states": piece.numpy(), "shape": np.array([*shape, -1], np.int64)})[0]
            for shape, piece in zip(stretches, pieces, strict=True)
        ]
        return torch.from_numpy(np.concatenate(outputs))


class _Graph:
    """Takes `states`, (tokens, width), and the `shape` that parts them into equally long segments."""

    def __init__(self) -> None:
        self.model = onnx.helper.make_model(
            onnx.GraphProto(name="encoder"),
            opset_imports=[onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid(_FUSED, 1)],
            ir_version=9,
        )
        self.names = map("value{}".format, count())

    def add(self, operator: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a name or a constant. Returns the name of the output."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = next(self.names)
        self.model.graph.node.append(onnx.helper.make_node(operator, names, [output], **attributes))
        return output

    def serialize(self, output: str) -> bytes:
        value, kinds = onnx.helper.make_tensor_value_info, onnx.TensorProto
        matrix = ["tokens", "width"]
        self.model.graph.input.extend(
            [value("states", kinds.FLOAT, matrix), value("shape", kinds.INT64, [3])]
        )
        self.model.graph.output.append(value(output, kinds.FLOAT, None))
        return self.model.SerializeToString()

    def _constant(self, value: Any) -> str:
        array = value.detach().numpy() if isinstance(value, Tensor) else np.asarray(value)
        name = next(self.names)
        self.model.graph.initializer.append(onnx.numpy_helper.from_array(array, name))
        return name


def _add_layer(graph: _Graph, states: str, layer: Any, number: int, scalings: Mapping[str, Scaling]) -> str:
    weights = linear_weights(layer)

    def products(name: str, source: str, parts: int = 1) -> list[tuple[str, Floats]]:
        weight, bias = (tensor.numpy() for tensor in weights[name])
        pieces = list(zip(np.split(weight, parts), np.split(bias, parts), strict=True))
        if (scaling := scalings.get(f"{number}.{name}")) is None:
            return [(graph.add("MatMul", source, weight.T), bias) for weight, bias in pieces]
        levels, steps = _add_rounding(graph, source, scaling)
        return [_add_product(graph, levels, steps, scaling, *piece) for piece in pieces]

    def normalised(name: str, source: str, residual: str, norm: Any) -> str:
        total = graph.add("Add", graph.add("Add", *products(name, source)[0]), residual)
        return graph.add("LayerNormalization", total, norm.weight, norm.bias, epsilon=norm.eps)

    projected = [graph.add("Reshape", graph.add("Add", *p), "shape") for p in products("project", states, 3)]
    heads = layer.attention.self.num_attention_heads
    attended = graph.add("MultiHeadAttention", *projected, num_heads=heads, domain=_FUSED)
    states = normalised(
        "mix", graph.add("Flatten", attended, axis=2), states, layer.attention.output.LayerNorm
    )
    expanded = graph.add("BiasGelu", *products("expand", states)[0], domain=_FUSED)
    return normalised("contract", expanded, states, layer.output.LayerNorm)


def _add_rounding(graph: _Graph, source: str, scaling: Scaling) -> tuple[str, str]:
    """Bytes, (tokens, inputs), and the value of one level for each token, (tokens, 1). Nothing is clipped."""
    smooth, zero = graph.add("Mul", source, 1 / scaling.smoothing), np.float32(scaling.zero_point)
    above = graph.add("Div", graph.add("ReduceMax", smooth, axes=[1], keepdims=0), LEVELS - zero)
    below = graph.add("Div", graph.add("ReduceMin", smooth, axes=[1], keepdims=0), -zero)
    steps = graph.add("Max", above, below, np.float32(1e-12))
    zeros = graph.add("Expand", scaling.zero_point, graph.add("Shape", steps))
    levels = graph.add("QuantizeLinear", smooth, steps, zeros, axis=0)
    return levels, graph.add("Unsqueeze", steps, np.array([1], np.int64))


def _add_product(
    graph: _Graph, levels: str, steps: str, scaling: Scaling, weight: Floats, bias: Floats
) -> tuple[str, Floats]:
    """The product, and a bias that makes up for what rounding the weights does to the mean input."""
    weight = weight * scaling.smoothing
    step = weight_steps(weight)
    rounded = np.rint(weight / step[:, None])
    inputs = levels, rounded.astype(np.int8).T, np.float32(1), step, scaling.zero_point
    product = graph.add("Mul", graph.add("MatMulIntegerToFloat", *inputs, domain=_FUSED), steps)
    return product, bias + ((weight - rounded * step[:, None]) * scaling.mean).sum(axis=1)
