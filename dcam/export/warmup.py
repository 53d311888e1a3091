"""The requests that TF Serving runs before it takes traffic.

They are `PredictionLog` messages. Its package, tensorflow-serving-api, would tie dcam's TensorFlow version to
its own for the sake of five nested fields, so those are written here by number.
"""

from collections.abc import Mapping
from pathlib import Path

import tensorflow as tf
from google.protobuf import wrappers_pb2

from dcam.data.writing import record_writer


def _field(number: int, payload: bytes) -> bytes:
    """A length-delimited field. `BytesValue` is that with the number 1, so only the tag changes."""
    return bytes([number << 3 | 2]) + wrappers_pb2.BytesValue(value=payload).SerializeToString()[1:]


def write_warmup(path: Path, requests: Mapping[str, Mapping[str, tf.Tensor]]) -> None:
    with record_writer(path) as writer:
        for signature, inputs in requests.items():
            request = _field(1, _field(3, signature.encode()))  # model_spec.signature_name
            for name, tensor in inputs.items():
                proto = tf.make_tensor_proto(tensor.numpy()).SerializeToString()
                request += _field(2, _field(1, name.encode()) + _field(2, proto))  # inputs[name]
            writer.write(_field(6, _field(1, request)))  # predict_log.request
