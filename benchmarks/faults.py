"""Times each fault at its strongest default level against the decoding of the photo, on one thread.

    python benchmarks/faults.py PHOTO...

Each photo is resized and saved as a JPEG of quality 90 first. The gaps are from the exact formula, in
grey levels.
"""

import functools
import io
from pathlib import Path

import cv2
import numpy as np
from explain import seconds_in_turns
from PIL import Image, ImageOps

from dcam.biases import BIASES, SimulatedBias
from dcam.commands.script import Script
from dcam.data.images import decode, read_image
from dcam.errors import DcamError


def _jpeg(path: str, side: int) -> bytes:
    photo = ImageOps.contain(Image.fromarray(read_image(Path(path))), (side, side), Image.Resampling.LANCZOS)
    photo.save(buffer := io.BytesIO(), "JPEG", quality=90)
    return buffer.getvalue()


def _ratio_and_gaps(bias: SimulatedBias, file: bytes) -> tuple[float, float, float]:
    quick = functools.partial(bias.apply, image := decode(file), bias.strongest)
    decoding, fault = seconds_in_turns(
        {"decode": functools.partial(decode, file), "fault": quick}, 9
    ).values()
    gaps = np.abs(quick() - bias.degrade(image.astype(np.float32), bias.strongest).clip(0, 255))
    return float(np.median(np.divide(fault, decoding))), gaps.mean(), gaps.max()


def main() -> None:
    script = Script(__doc__, None)

    def measure() -> None:
        if not script.arguments:
            raise DcamError("name at least one photo")
        cv2.setNumThreads(1)
        files = [[_jpeg(path, side) for path in script.arguments] for side in (320, 1024)]
        print("| Fault | 320 px | 1,024 px | Mean gap | Largest gap |\n|---|---|---|---|---|")
        for name in (name for name in BIASES if name != "camera"):
            found = np.array([[_ratio_and_gaps(BIASES[name](), file) for file in some] for some in files])
            small, large = np.median(found[..., 0], axis=1)
            mean, most = found[..., 1].mean(), found[..., 2].max()
            print(f"| `{name}` | {small:.1f} | {large:.1f} | {mean:.1f} | {most:.1f} |")

    script.run(measure, takes_arguments=True, tensorflow=False)


if __name__ == "__main__":
    main()
