"""The page of `dcam view`."""

import contextlib
import functools
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import gradio as gr
import jinja2
import numpy as np
from PIL import Image

from dcam.api.comparison import Comparison, Panel, Reference
from dcam.data import examples, scenes
from dcam.data.images import read_samples
from dcam.data.named_photos import named_photos, require_present
from dcam.errors import DcamError
from dcam.report.html import picture_url

MAX_UPLOAD_MB = 200
_PREDICTED = -1
_TEMPLATE = jinja2.Environment(
    loader=jinja2.PackageLoader("dcam.commands", "."), autoescape=True
).get_template("viewer.html.jinja")


class Viewer:
    """The controls, and what happens when one changes."""

    def __init__(self, comparison: Comparison, paths: Sequence[Path]) -> None:
        require_present(paths)
        self._comparison, self._photos = comparison, _listed(paths) if paths else _examples()
        self._reference = functools.lru_cache(16)(self._make_reference)
        trained = [name for name in comparison.model.biases if name in comparison.faults]
        self.first_fault = (trained or ["blur"])[0]
        self.answer(0, None, _PREDICTED, self.first_fault, 0)  # The models compile before the page opens.

    def _make_reference(self, picked: int, upload: str | None, class_number: int) -> Reference:
        photo = _read(Path(upload), Path(upload).name) if upload else self._photos[picked][1]()
        return self._comparison.reference(photo, None if class_number == _PREDICTED else class_number)

    def answer(
        self, picked: int, upload: str | None, class_number: int, fault: str, level: float | None
    ) -> str:
        """The panels as HTML. The pictures are inside it, so that a move of the slider is one request."""
        try:
            reference = self._reference(picked, upload, class_number)
        except DcamError as error:
            return _TEMPLATE.render(error=_text(error))
        model, bias = self._comparison.model, self._comparison.faults[fault]
        level = float(np.clip(level or 0, *bias.span))
        return _TEMPLATE.render(
            panels=self._comparison.panels(reference, fault, level),
            mapped=model.classes[reference.class_number],
            fault=f"{_words(fault)}, {bias.describe(level)}",
            untrained=_words(", ".join(model.biases)) if fault not in model.biases else "",
            address=_address,
            words=_words,
        )

    def _slider(self, fault: str) -> gr.Slider:
        bias = self._comparison.faults[fault]
        low, high = bias.span
        step = 10 ** np.floor(np.log10((high - low) / 25))
        return gr.Slider(low, high, value=bias.few_levels(2)[0], step=float(step), label=bias.axis_label)

    def page(self) -> gr.Blocks:
        classes = [(_text(name), number) for number, name in enumerate(self._comparison.model.classes)]
        photos = [(name, number) for number, (name, _) in enumerate(self._photos)]
        with gr.Blocks(title="dcam", analytics_enabled=False) as page:
            gr.Markdown("## Where the model looks, and what a fault does to that")
            panels = gr.HTML(elem_id="panels")
            with gr.Row():
                fault = gr.Dropdown(
                    [(_words(name), name) for name in self._comparison.faults],
                    value=self.first_fault,
                    label="Fault",
                )
                level = self._slider(self.first_fault)
                mapped = gr.Dropdown(
                    [("The predicted class", _PREDICTED), *classes], value=_PREDICTED, label="Class"
                )
            with gr.Row():
                picked = gr.Dropdown(photos, value=0, label="Photo")
                upload = gr.File(label="Or your own", height=130)
            quietly: dict[str, Any] = {"show_progress": "hidden", "api_visibility": "private", "queue": False}
            drawing = {"fn": self.answer, "inputs": [picked, upload, mapped, fault, level], "outputs": panels}
            gr.on(
                [page.load, level.input, mapped.change, upload.change],
                trigger_mode="always_last",
                **drawing,
                **quietly,
            )
            picked.change(lambda: None, None, upload, **quietly).then(**drawing, **quietly)
            fault.change(self._slider, fault, level, **quietly).then(**drawing, **quietly)
        return page


@contextlib.contextmanager
def serving(viewer: Viewer, port: int | None) -> Iterator[str]:
    """Yields the page's address. Dropped photos are deleted when it stops."""
    with tempfile.TemporaryDirectory() as uploads:
        os.environ["GRADIO_TEMP_DIR"] = uploads
        page = viewer.page()
        try:
            _, address, _ = page.launch(
                server_name="127.0.0.1",
                server_port=port,
                share=False,
                quiet=True,
                prevent_thread_lock=True,
                ssr_mode=False,
                footer_links=[],
                max_file_size=f"{MAX_UPLOAD_MB}mb",
                # The usual themes fetch their fonts from the web.
                theme=gr.themes.Base(font=["system-ui", "sans-serif"], font_mono=["monospace"]),
            )
        except OSError as error:
            raise DcamError(f"--port={port or 7860}: it is in use, or not allowed; choose another") from error
        try:
            yield address
        finally:
            page.close(verbose=False)


def _listed(paths: Sequence[Path]) -> list[tuple[str, Callable[[], np.ndarray]]]:
    return [
        (_text(name), functools.partial(_read, file, str(name))) for file, name in named_photos(paths).items()
    ]


def _examples() -> list[tuple[str, Callable[[], np.ndarray]]]:
    drawn = [
        (f"Scene: {name}", functools.partial(examples.scene, number))
        for number, name in enumerate(scenes.CLASSES)
    ]
    return [("Grace Hopper (US Navy)", examples.portrait), *drawn]


def _read(file: Path, name: str) -> np.ndarray:
    try:
        return read_samples(file)
    except DcamError as error:
        raise DcamError(str(error).replace(str(file), name)) from None


@functools.lru_cache(4)  # The clean photo's panel stays the same as the slider moves.
def _address(panel: Panel) -> str:
    return picture_url(Image.fromarray(panel.picture))


def _words(name: str) -> str:
    return name.replace("_", " ")


def _text(name: object) -> str:
    """A file's name may hold bytes that are not UTF-8, which cannot be sent."""
    return str(name).encode(errors="replace").decode()
