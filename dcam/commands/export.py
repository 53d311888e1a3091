"""Writes a model for a server, a phone or your own Keras code.

    dcam export --model=DIR --out=DIR [--format=saved_model|litert|onnx|keras] [--verify=PHOTOS]

saved_model  The next version under OUT, for TF Serving. Decoding and the heatmap are in the graph.
litert       OUT/model.tflite, with the heatmap inside.
onnx         OUT/model.onnx, with the heatmap inside.
keras        OUT/model.keras: a plain classifier that takes and returns what your own did.

An export is kept only if it answers in its own runtime as the model does.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dcam.commands.flags.model import MAPPING, any_model_flags, take_model
from dcam.commands.script import Script, one_of
from dcam.registries import FORMATS


def _export(out: Path, verify: Path | None = None, **options: Any) -> None:
    model = take_model(options, [verify] if verify else [])
    print(f"Exported {model.export(out, verify=verify, **options)}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    any_model_flags(script, MAPPING)
    script.flag(
        "out", Path, "A new or empty folder; or, for saved_model, that of the versions.", required=True
    )
    script.flag("format", str, f"{one_of(FORMATS)}. Default: saved_model.")
    script.flag("verify", Path, "A folder of your photos, on which the file must answer as explain does.")
    script.flag("weight_type", str, "litert and onnx: float32 (the default), float16 or int8.")
    script.flag("level_head", bool, "Keep the output bias_level. Default: only in saved_model.")
    script.flag("max_megapixels", float, "saved_model: larger images are refused undecoded. Default: 50.")
    script.run(_export)
