"""Times `dcam explain` on a video against decoding, the forward pass and encoding alone, and its memory.

    python benchmarks/video.py CLIP

The clip is repeated to 300 frames of 640×360, and then to ten times that.
"""

import itertools
import resource
import statistics
import tempfile
import time
from pathlib import Path

from dcam.commands.script import Script


def compare(clip: Path, model: str, count: int) -> None:
    import av
    import numpy as np
    import tensorflow as tf

    import dcam
    from dcam.api.photo_files import explain_files

    def encode(path: Path, pictures: object) -> None:
        with av.open(path, "w") as container:
            stream = container.add_stream("libx264", rate=30, options={"preset": "veryfast", "bf": "0"})
            stream.width, stream.height, stream.thread_type = 640, 360, "AUTO"
            for picture in pictures:
                container.mux(stream.encode(av.VideoFrame.from_ndarray(picture, "rgb24")))
            container.mux(stream.encode())

    def decoded(path: Path) -> object:
        with av.open(path) as container:
            container.streams.video[0].thread_type = "AUTO"
            for frame in container.decode(video=0):
                yield frame.to_ndarray(width=640, height=360, format="rgb24")

    loaded = dcam.load(model)
    classifier = loaded.classifier
    forward = tf.function(lambda frames: classifier(tf.image.resize(frames, classifier.input_shape[1:3])))

    def passed_on(path: Path) -> object:
        frames = decoded(path)
        while batch := list(itertools.islice(frames, 16)):
            forward(np.stack(batch)).numpy()
            yield from batch

    with tempfile.TemporaryDirectory() as scratch:
        short, long, numbers = Path(scratch, "short.mp4"), Path(scratch, "long.mp4"), itertools.count()
        for path, length in ((short, count), (long, 10 * count)):
            encode(path, itertools.islice(itertools.cycle(decoded(clip)), length))

        def seconds(path: Path, is_bare: bool) -> float:
            start, out = time.perf_counter(), Path(scratch, f"{next(numbers)}.mp4")
            encode(out, passed_on(path)) if is_bare else explain_files(loaded, [path], out, None, True)
            return time.perf_counter() - start

        def gigabytes() -> float:
            return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6

        rounds = [(seconds(short, True), seconds(short, False)) for _ in range(4)][1:]
        speed, ratio = count / min(x for _, x in rounds), statistics.median(a / b for a, b in rounds)
        print(
            f"{speed:.0f} frames a second: {ratio:.2f} of the speed of the bare steps; {gigabytes():.2f} GB"
        )
        seconds(long, False)
        print(f"At ten times the length: {gigabytes():.2f} GB")


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("model", str, "As for `dcam explain`.", "imagenet:mobilenet_v3_small")
    script.flag("count", int, "The frames of the shorter clip.", 300)
    script.run(lambda **flags: compare(script.arguments[0], **flags), takes_arguments=True)
