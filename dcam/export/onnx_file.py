"""An ONNX file, in the standard operations alone."""

import dataclasses
import logging
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.errors import DcamError, brief, some
from dcam.export.deployable import Runner
from dcam.export.device_file import DeviceFile, quantised
from dcam.progress import without_native_output

_OPSET = 17


@dataclasses.dataclass(frozen=True)
class Onnx(DeviceFile):
    name, file_name, runtime = "onnx", "model.onnx", "ONNX Runtime"
    modules = ("onnx", "onnxruntime", "tf2onnx")

    def convert(self, function: Any, spec: tf.TensorSpec) -> bytes:
        import onnx
        import tf2onnx

        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # What it cannot convert is named below.
        try:
            with without_native_output():
                model, _ = tf2onnx.convert.from_function(
                    function, [spec], opset=_OPSET, custom_op_handlers={"Erfc": (_erfc, [])}
                )
        except Exception as error:  # Its handlers fail in many ways.
            raise DcamError(
                f"ONNX cannot convert it ({brief(error)}); try another format for this model"
            ) from error
        if lacking := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}):
            raise DcamError(f"ONNX has no {some(lacking)}; try another format for this model")
        self._narrow(model.graph)
        return model.SerializeToString()

    def runner(self, content: bytes) -> Runner:
        import onnxruntime

        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda image: dict(zip(names, session.run(None, {"image": image}), strict=True))

    def _narrow(self, graph: Any) -> None:
        """Stores kernels narrow, each before a cast, which the runtime folds away as it loads the file."""
        from onnx import TensorProto, helper, numpy_helper

        stored = {tensor.name: tensor for tensor in graph.initializer}
        for node in [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]:
            if (name := node.input[1]) not in stored:
                continue
            weights = numpy_helper.to_array(tensor := stored.pop(name))
            if not self.narrows(weights, node.name):
                continue
            values, cast = weights.astype(np.float16), name
            if self.weight_type == "int8":
                axis, cast = 0 if node.op_type == "Conv" else weights.ndim - 1, f"{name}_steps"
                values, scales = quantised(weights, axis)
                scales = scales.reshape(-1, *[1] * (weights.ndim - 1 - axis))
                graph.initializer.append(numpy_helper.from_array(scales, f"{name}_scales"))
                graph.node.insert(0, helper.make_node("Mul", [cast, f"{name}_scales"], [name]))
            tensor.CopyFrom(numpy_helper.from_array(values, f"{name}_narrow"))
            graph.node.insert(0, helper.make_node("Cast", [tensor.name], [cast], to=TensorProto.FLOAT))


def _erfc(graph: Any, node: Any, name: str, _: Any) -> None:
    """TensorFlow computes GELU with erfc, for which tf2onnx has no rule."""
    one = graph.make_const(f"{name}_one", np.array(1, np.float32))
    erf = graph.make_node("Erf", node.input)
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])
