"""Answers requests as TF Serving does: through a session on the SavedModel, with neither dcam nor Keras.

Reads a JSON list of {"signature", "inputs"} from standard input, and prints the answers.
"""

import base64
import json
import sys

sys.modules["keras"] = sys.modules["dcam"] = None  # Importing either now fails.

import numpy as np  # noqa: E402
import tensorflow as tf  # noqa: E402


def answer(session, meta, signature, inputs):
    signature = meta.signature_def[signature]
    if "image_bytes" in inputs:
        inputs["image_bytes"] = np.array([base64.b64decode(item) for item in inputs["image_bytes"]], object)
    feed = {signature.inputs[name].name: value for name, value in inputs.items()}
    try:
        outputs = session.run({name: tensor.name for name, tensor in signature.outputs.items()}, feed)
    except tf.errors.InvalidArgumentError as error:
        return {"error": error.message[:2000]}
    if "overlay_bytes" in outputs:
        outputs["overlay_bytes"] = np.array(
            [base64.b64encode(item) for item in outputs["overlay_bytes"]], object
        )
    return {name: {"dtype": str(array.dtype), "value": array.tolist()} for name, array in outputs.items()}


with tf.compat.v1.Session(graph=tf.Graph()) as session:
    meta = tf.compat.v1.saved_model.load(session, ["serve"], sys.argv[1])
    answers = [answer(session, meta, **request) for request in json.load(sys.stdin)]
json.dump(answers, sys.stdout, default=bytes.decode)
