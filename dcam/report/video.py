"""Writing frames, each with a line of text above it, as a video that browsers play."""

import contextlib
import fractions
import functools
from collections.abc import Callable, Iterator
from pathlib import Path

import av
import cv2
import numpy as np
from PIL import Image

from dcam.report.contact_sheet import lines_of_text

_LEAST_WIDTH, _MOST_SIDE = 320, 1920
_TICK = fractions.Fraction(1, 1000)
_BT601 = 6  # FFmpeg's number for the colours that its conversion from RGB gives.
_CALM, _ALARM = "white", "#ffc9a8"


def shown_size(frame: np.ndarray) -> tuple[int, int]:
    """The width and height of a frame in the video. It has room for text, and H.264 needs even sides."""
    height, width = frame.shape[:2]
    scale = min(max(1, _LEAST_WIDTH / width), _MOST_SIDE / max(height, width))
    return max(32, round(width * scale / 2) * 2), max(2, round(height * scale / 2) * 2)


@contextlib.contextmanager
def video_writer(
    path: Path, size: tuple[int, int]
) -> Iterator[Callable[[np.ndarray, float, str, bool], None]]:
    """Yields `write(picture, seconds, text, is_alarming)`. The pictures must have that `size`."""
    # With the index at the start, a browser can play the file before it has all of it.
    with av.open(str(path.absolute()), "w", "mp4", options={"movflags": "+faststart"}) as container:
        stream = container.add_stream("libx264", options={"preset": "veryfast", "bf": "0"})
        stream.width, stream.height = size[0], size[1] + len(_banner("", size[0], False))
        stream.time_base = stream.codec_context.time_base = _TICK
        stream.codec_context.colorspace, stream.thread_type, last = _BT601, "AUTO", -1

        def write(picture: np.ndarray, seconds: float, text: str, is_alarming: bool) -> None:
            nonlocal last
            both = cv2.vconcat([_banner(text, size[0], is_alarming), picture])
            frame = av.VideoFrame.from_ndarray(cv2.cvtColor(both, cv2.COLOR_RGB2YUV_I420), "yuv420p")  # type: ignore[arg-type]
            frame.pts = last = max(round(seconds / _TICK), last + 1)
            container.mux(stream.encode(frame))

        yield write
        container.mux(stream.encode())


@functools.lru_cache(8)
def _banner(text: str, width: int, is_alarming: bool) -> np.ndarray:
    size = max(12, width // 40)
    letters = lines_of_text([text], width - size, size)
    banner = Image.new("RGB", (width, (letters.height + 3) // 2 * 2), _ALARM if is_alarming else _CALM)
    banner.paste(letters, (size // 2, 0), letters)
    return np.asarray(banner)
