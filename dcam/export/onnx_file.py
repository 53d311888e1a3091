"""An ONNX file, in the standard operations alone."""

import dataclasses
import logging
from collections.abc import Callable
from typing import Any

import numpy as np

from dcam.data.feeding import Feeding
from dcam.errors import DcamError, brief, some
from dcam.export.deployable import Deployable
from dcam.export.device_file import ADVICE, DeviceFile, quantised
from dcam.io.progress import without_native_output

_OPSET = 18
_SMOOTHING = ("antialias", "exclude_outside")


@dataclasses.dataclass(frozen=True)
class Onnx(DeviceFile):
    name, file_name, runtime = "onnx", "model.onnx", "ONNX Runtime"
    modules = ("onnx", "onnxruntime", "tf2onnx")

    def can_resize(self, feeding: Feeding) -> bool:
        return feeding.interpolation in ("nearest", "bilinear")

    def convert(self, function: Any, model: Deployable) -> bytes:
        import onnx
        import tf2onnx

        logging.getLogger("tf2onnx").setLevel(logging.CRITICAL)  # What it cannot convert is named below.
        try:
            with without_native_output():
                file, _ = tf2onnx.convert.from_function(
                    function, function.input_signature, opset=_OPSET, custom_op_handlers={"Erfc": (_erfc, [])}
                )
        except Exception as error:  # Its handlers fail in many ways.
            raise DcamError(f"ONNX cannot convert it ({brief(error)}); {ADVICE}") from error
        if lacking := sorted({node.op_type for node in file.graph.node if not onnx.defs.has(node.op_type)}):
            raise DcamError(f"ONNX has no {some(lacking)}; {ADVICE}")
        self._quantise(graph := file.graph)
        graph.output.sort(key=lambda output: model.model.output_names.index(output.name))
        if self.can_resize(model.card.feeding) and model.card.feeding.smooths:
            resize = next(node for node in graph.node if node.op_type == "Resize")
            kept = [each for each in resize.attribute if each.name not in _SMOOTHING]
            del resize.attribute[:]
            resize.attribute.extend([*kept, *(onnx.helper.make_attribute(name, 1) for name in _SMOOTHING)])
        return file.SerializeToString()

    def runner(self, content: bytes) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        import onnxruntime

        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        names = [output.name for output in session.get_outputs()]
        return lambda image: dict(zip(names, session.run(None, {"image": image}), strict=True))

    def _quantise(self, graph: Any) -> None:
        """Stores kernels in fewer bits, each before a cast, which the runtime folds away on loading."""
        from onnx import TensorProto, helper, numpy_helper

        stored = {tensor.name: tensor for tensor in graph.initializer}
        for node in [node for node in graph.node if node.op_type in ("Conv", "Gemm", "MatMul")]:
            if (name := node.input[1]) not in stored:
                continue
            weights = numpy_helper.to_array(tensor := stored.pop(name))
            if not self.quantises(weights, node.name):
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
