"""Times `dcam audit` against the forward passes that it needs, and its memory at ten times the photos.

    python benchmarks/audit.py --data=IMAGENETTE/val

Each audit runs in a process of its own, from an empty cache. Start-up is the time of an audit of 20 photos.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
from PIL import Image

from dcam.commands.script import Script


def audit(files: list[Path], copies: int, model: str) -> tuple[float, float, float]:
    """The seconds, the peak memory in GB, and the page's size in MB."""
    with tempfile.TemporaryDirectory() as scratch:
        for copy in range(copies):
            for file in files:
                (folder := Path(scratch, "photos", file.parent.name)).mkdir(parents=True, exist_ok=True)
                Image.open(file).rotate(copy).save(folder / f"{copy}-{file.stem}.jpg", quality=90)
        command = [sys.executable, "-m", "dcam", "audit", f"--model={model}", "--data=photos", "--out=out"]
        start, environment = time.perf_counter(), os.environ | {"DCAM_CACHE_DIR": f"{scratch}/cache"}
        process = subprocess.Popen(command, cwd=scratch, env=environment, stdout=subprocess.DEVNULL)
        usage = os.wait4(process.pid, 0)[2]
        size = Path(scratch, "out/report.html").stat().st_size
        return time.perf_counter() - start, usage.ru_maxrss / 1e6, size / 1e6


def main(data: Path, model: str) -> None:
    import tensorflow as tf

    import dcam

    files = sorted(data.glob("*/*"))
    start_up, once, tenfold = (
        audit(files[:: len(files) // 20], 1, model),
        *(audit(files, n, model) for n in (1, 10)),
    )
    loaded = dcam.load(model)
    forward, batches = tf.function(loaded.classifier), np.array_split(loaded.resized(files), len(files) // 25)
    forward(batches[0])
    start = time.perf_counter()
    for batch in batches:
        forward(batch).numpy()
    floor, net = time.perf_counter() - start, once[0] - start_up[0]
    print(f"{len(files):,} photos: {net:.1f} s without start-up, {net / floor:.2f} times the forward passes")
    print(f"Memory: {once[1]:.2f} GB; with ten times the photos, {tenfold[1]:.2f} GB")
    print(f"The larger page: {tenfold[2]:.1f} MB")


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("data", Path, "Class folders of 224 px photos.", required=True)
    script.flag("model", str, "The model to audit.", "imagenet:resnet18")
    script.run(main, trains=True)
