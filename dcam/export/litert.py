"""A LiteRT (TensorFlow Lite) file, in built-in operations alone."""

import contextlib
import dataclasses
import io
import re
import tempfile
from collections.abc import Callable
from typing import Any

import numpy as np
import tensorflow as tf

from dcam.data.feeding import Feeding
from dcam.errors import DcamError, brief, some
from dcam.export.deployable import Deployable
from dcam.export.device_file import ADVICE, DeviceFile, quantised
from dcam.io.progress import without_native_output


@dataclasses.dataclass(frozen=True)
class LiteRT(DeviceFile):
    name, file_name, runtime, modules = "litert", "model.tflite", "LiteRT", ("ai_edge_litert",)

    def can_resize(self, feeding: Feeding) -> bool:
        return feeding.interpolation in ("nearest", "bilinear") and not feeding.smooths

    def convert(self, function: Any, model: Deployable) -> bytes:
        from ai_edge_litert.tools import flatbuffer_utils

        file = flatbuffer_utils.read_model_from_bytearray(converted(function))
        self._quantise(file)
        graph, signature = file.subgraphs[0], file.signatureDefs[0]
        # Many apps find a tensor by its own name or its position, and not through the signature.
        for entry in (*signature.inputs, *signature.outputs):
            graph.tensors[entry.tensorIndex].name = entry.name
        signature.outputs.sort(key=lambda entry: model.model.output_names.index(entry.name.decode()))
        graph.outputs = [entry.tensorIndex for entry in signature.outputs]
        # An app that never resizes the input tensor then feeds it at the model's own size.
        graph.tensors[graph.inputs[0]].shape = [1, *model.network.image_size, 3]
        return bytes(flatbuffer_utils.convert_object_to_bytearray(file))

    def runner(self, content: bytes) -> Callable[[np.ndarray], dict[str, np.ndarray]]:
        from ai_edge_litert.interpreter import Interpreter

        with without_native_output():
            signature = Interpreter(model_content=content).get_signature_runner()
            signature(image=np.zeros(signature.get_input_details()["image"]["shape"], np.float32))
        return lambda image: signature(image=image)

    def _quantise(self, model: Any) -> None:
        """Stores kernels in fewer bits, each before a DEQUANTIZE.

        The converter's own options would quantise the front end too, and for int8 round the activations.
        """
        from ai_edge_litert import schema_py_generated as schema

        kinds, graph = schema.BuiltinOperator, model.subgraphs[0]
        channel_axes = dict.fromkeys((kinds.CONV_2D, kinds.TRANSPOSE_CONV, kinds.FULLY_CONNECTED), 0)
        channel_axes[kinds.DEPTHWISE_CONV_2D] = 3
        is_int8, widenings = self.weight_type == "int8", []
        for operator in graph.operators:
            axis = channel_axes.get(model.operatorCodes[operator.opcodeIndex].builtinCode)
            if axis is None:
                continue
            wide = graph.tensors[operator.inputs[1]]
            if model.buffers[wide.buffer].data is None:  # It is computed, and so is no kernel.
                continue
            weights = np.frombuffer(model.buffers[wide.buffer].data, np.float32).reshape(wide.shape)
            if not self.quantises(weights, graph.tensors[operator.outputs[0]].name.decode()):
                continue
            stored, buffer = schema.TensorT(), schema.BufferT()
            stored.name, stored.shape, stored.buffer = wide.name + b"_narrow", wide.shape, len(model.buffers)
            stored.type, values = schema.TensorType.FLOAT16, weights.astype(np.float16)
            if is_int8:
                stored.type, stored.quantization = schema.TensorType.INT8, schema.QuantizationParametersT()
                values, stored.quantization.scale = quantised(weights, axis)
                stored.quantization.zeroPoint = np.zeros(wide.shape[axis], np.int64)
                stored.quantization.quantizedDimension = axis
            buffer.data, wide.buffer = values.ravel().view(np.uint8), 0
            widening = schema.OperatorT()
            widening.opcodeIndex = len(model.operatorCodes)
            widening.inputs, widening.outputs = [len(graph.tensors)], [operator.inputs[1]]
            widenings.append(widening)
            graph.tensors.append(stored)
            model.buffers.append(buffer)
        if widenings:
            code = schema.OperatorCodeT()
            code.builtinCode = code.deprecatedBuiltinCode = kinds.DEQUANTIZE
            code.version = 5 if is_int8 else 3  # The first versions that take such an input.
            model.operatorCodes.append(code)
            graph.operators = widenings + graph.operators
            used = {each.buffer for each in (*graph.tensors, *model.metadata)}
            for number in set(range(len(model.buffers))) - used:
                model.buffers[number].data = None


def converted(function: Any) -> bytes:
    """A `tf.function` with an input signature, as a float32 file whose signature has its names."""
    concrete, holder = function.get_concrete_function(), tf.Module()
    holder.weights = list(concrete.variables)
    with tempfile.TemporaryDirectory() as scratch, without_native_output():
        tf.saved_model.save(
            holder, scratch, concrete, tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        )
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                return tf.lite.TFLiteConverter.from_saved_model(scratch).convert()
        except Exception as error:  # The converter's own class of error is private.
            lacking = sorted(set(re.findall(r"'tf\.(\w+)' op is neither", str(error))))
            place = re.search(r'fused\["(\w+):", "([^/"@]+)', str(error))
            cause = f"layer {place[2]!r} ({place[1]})" if place else f"it ({brief(error)})"
            cause = f"has no built-in {some(lacking)}" if lacking else f"cannot convert {cause}"
            raise DcamError(f"LiteRT {cause}; {ADVICE}") from error
