"""Writes a model for a server, a phone or your own Keras code.

    dcam export --model=DIR --out=DIR [--format=saved_model|litert|onnx|keras]

saved_model  The next version under OUT, for TF Serving. Decoding and the heatmap are in the graph.
litert       OUT/model.tflite, with the heatmap inside.
onnx         OUT/model.onnx, with the heatmap inside.
keras        OUT/model.keras: a plain classifier that takes and returns what your own did.

An export is kept only if it answers in its own runtime as the model does.
"""

from collections.abc import Sequence
from typing import Any

from dcam.commands import shared_flags
from dcam.commands.script import Script


def _export(out: str, **options: Any) -> None:
    model = shared_flags.take_model(options)
    print(f"Exported {model.export(out, **options)}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.any_model_flags(script)
    script.flag(
        "out", str, None, "A new or empty folder; or, for saved_model, that of the versions.", required=True
    )
    script.flag("format", str, None, "saved_model (the default), litert, onnx or keras.")
    script.flag("weight_type", str, None, "litert and onnx: float32 (the default), float16 or int8.")
    script.flag("level_head", bool, None, "Keep the output bias_level. Default: only in saved_model.")
    script.flag(
        "max_megapixels", float, None, "saved_model: larger images are refused undecoded. Default: 50."
    )
    script.run(_export)
