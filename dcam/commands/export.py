"""Writes a model as the next version of a SavedModel for TF Serving.

    dcam export --model=DIR --out=DIR

Point the server's model_base_path at OUT. Decoding, resizing, scaling and the heatmap are in the graph.
"""

from collections.abc import Sequence
from pathlib import Path

from dcam.commands import shared_flags
from dcam.commands.script import Script


def _export(model: str, out: str, **options: float) -> None:
    from dcam.api.debiased_model import load

    print(f"Exported {load(model).export(Path(out).expanduser(), **options)}")


def main(argv: Sequence[str] | None = None) -> None:
    script = Script(__doc__, argv)
    shared_flags.model_flag(script)
    script.flag("out", str, None, "The folder that holds the numbered versions.", required=True)
    script.flag("max_megapixels", float, None, "Larger images are refused before decoding. Default: 50.")
    script.run(_export)
