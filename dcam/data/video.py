"""Reading videos, animations and stacks one frame at a time."""

import contextlib
import math
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import av
import numpy as np

from dcam.data import images
from dcam.errors import DcamError
from dcam.io.progress import log

# FFmpeg opens far more, and some of that, such as a playlist, would make it read other files or addresses.
_CONTAINERS = "mov,avi,matroska"
_USUAL_RATE = 25
_MISSING_SECONDS = 1.0  # The sound may outlast the pictures by this much.


class Frame(NamedTuple):
    number: int
    seconds: float
    """Since the first frame."""
    pixels: np.ndarray
    """Upright, as from `read_samples`."""


def is_clip(path: Path) -> bool:
    return images.is_video(path) or images.is_stack(path)


def frames(path: Path, every: float = 0.0) -> Iterator[Frame]:
    """All of a clip's frames, or the first of every so many seconds."""
    source, due = _decoded(path) if images.is_video(path) else images.pages(path), 0.0
    for number, (seconds, read) in enumerate(source):
        if not every or seconds >= due - 1e-6:
            due = (math.floor(seconds / every + 1e-6) + 1) * every if every else 0.0
            yield Frame(number, seconds, read())


def spread_frames(path: Path, most: int) -> Iterator[tuple[float, Frame]]:
    """At most so many of a video's frames, at even steps. Each comes with the share of it that has passed."""
    with _opened(path) as stream:
        count = max(1, sum(bool(packet.size) for packet in stream.container.demux(stream)))
    for number, (seconds, read) in enumerate(_decoded(path)):
        if number * most % count < most:
            yield min(number, count - 1) / count, Frame(number, seconds, read())


@contextlib.contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        options = {"format_whitelist": _CONTAINERS}
        with (
            path.open("rb") as file,
            av.open(file, "r", options=options, metadata_errors="ignore") as container,
        ):
            stream = container.streams.best("video")
            if stream is None or stream.codec_context is None:
                raise DcamError(f"{path}: has no pictures that FFmpeg can decode")
            if images.is_too_large(stream.codec_context.width, stream.codec_context.height):  # type: ignore[attr-defined]
                raise images.ImageTooLargeError(f"{path}: {images.TOO_LARGE}")
            yield stream
    except av.FFmpegError as error:
        raise DcamError(
            f"{path}: is no MP4, MOV, AVI or WebM video, or is cut off before the index of its frames"
        ) from error
    except OSError as error:
        raise DcamError(f"{path}: {error.strerror}") from error


def _decoded(path: Path) -> Iterator[tuple[float, images.Reader]]:
    with _opened(path) as stream:
        stream.thread_type, step = "AUTO", float(1 / (stream.guessed_rate or _USUAL_RATE))
        start, seconds, lasts, count, is_damaged = None, -step, step, 0, False
        for packet in stream.container.demux(stream):
            try:
                decoded, is_damaged = packet.decode(), is_damaged or packet.is_corrupt
            except av.FFmpegError:
                decoded, is_damaged = [], True
            for frame in decoded:
                start = frame.time if start is None else start
                stated = -1.0 if frame.time is None or start is None else frame.time - start
                seconds, count = stated if stated > seconds else seconds + step, count + 1
                lasts = float(frame.duration * stream.time_base) or step
                yield seconds, lambda frame=frame: _upright(frame, stream.sample_aspect_ratio or 1)  # type: ignore[misc]
        if not count:
            raise DcamError(f"{path}: none of its frames can be decoded")
        length = (
            stream.duration * stream.time_base if stream.duration else (stream.container.duration or 0) / 1e6
        )
        if is_damaged or seconds + lasts < length - (2 * step if stream.duration else _MISSING_SECONDS):
            log.warning(
                "%s: is cut short or damaged; %d frames, up to %.1f s, could be read", path, count, seconds
            )


def _upright(frame: av.VideoFrame, pixel_width: float) -> np.ndarray:
    """A phone stores its frames as the sensor lies, and says how to turn them."""
    width = int(np.clip(round(frame.width * pixel_width), 1, 4 * frame.width))
    pixels = frame.to_ndarray(width=width, height=frame.height, format="rgb24")
    return np.ascontiguousarray(np.rot90(pixels, round(frame.rotation / 90)))
