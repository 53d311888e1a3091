"""A model's maps of one photo, before and after debiasing, under a fault. The viewer shows these."""

import dataclasses

import numpy as np

from dcam import metrics
from dcam.api.debiased_model import DebiasedModel
from dcam.api.explanation import Explanation
from dcam.biases import BIASES, SimulatedBias
from dcam.cams.overlay import USUAL_STYLE, OverlayStyle
from dcam.data.imagenet import NAMES
from dcam.data.working_copies import shrunk
from dcam.errors import DcamError

# About the size of a panel on the page. A level looks the same at any size, so little is lost.
_SHOWN_SIDE = 320


@dataclasses.dataclass(frozen=True, eq=False)
class Panel:
    """One model's answer for one photo."""

    title: str
    picture: np.ndarray
    said: str
    pcc: float | None
    """Against the original model's map of the clean photo. None for that map itself."""
    levels: dict[str, float]
    """The predicted level of each bias."""
    is_empty: bool
    trust: float | None
    warning: str


@dataclasses.dataclass(frozen=True)
class Reference:
    """What does not change as the level does."""

    photo: np.ndarray
    class_number: int
    cam: np.ndarray
    panel: Panel


class Comparison:
    """Runs the original model and, if there is one, the debiased."""

    def __init__(self, model: DebiasedModel, style: OverlayStyle = USUAL_STYLE) -> None:
        if model.task == "caption":
            raise DcamError("the viewer takes a classifier; `dcam explain` draws a captioner's maps")
        self.model, self._style = model, style
        self.models = (
            {"Original model": model.original, "Debiased model": model}
            if model.original
            else {"The model": model}
        )
        self.faults: dict[str, SimulatedBias] = {
            name: bias(model.trained_levels.get(name)) for name, bias in BIASES.items()
        }

    def small(self, photo: np.ndarray) -> np.ndarray:
        feeding, size = self.model.feeding, self.model.resized([]).shape[1:3]
        return shrunk(feeding.rgb(photo), feeding, size, max(_SHOWN_SIDE, *size))

    def reference(self, photo: np.ndarray, class_number: int | None) -> Reference:
        """The first model's map of the clean photo, for that class or else for the one that it predicts."""
        (name, first), photo = next(iter(self.models.items())), self.small(photo)
        result = first.explain([photo], class_number)
        number = result.answers[0] if class_number is None else class_number
        return Reference(
            photo, number, result.cams[0], self._panel(f"{name}, clean photo", photo, result, None)
        )

    def panels(self, reference: Reference, fault: str, level: float) -> list[Panel]:
        photo = self.faults[fault].apply(reference.photo, level)
        panels = [reference.panel]
        for name, model in self.models.items():
            result = model.explain([photo], reference.class_number)
            panels.append(self._panel(f"{name}, with the fault", photo, result, reference.cam))
        return panels

    def _panel(self, title: str, photo: np.ndarray, result: Explanation, clean: np.ndarray | None) -> Panel:
        cam, levels = result.cams[0], {}
        if result.bias_levels is not None:
            levels = dict(zip(self.model.biases, result.bias_levels.ravel().tolist(), strict=True))
        picture = self._style.draw(photo, cam, self.model.cam_box_in(photo))
        pcc = None if clean is None else float(metrics.pcc(cam, clean))
        trust = None if result.trust is None else float(result.trust[0])
        said = result.said(0, [NAMES.get(name, name) for name in self.model.classes])
        return Panel(title, picture, said, pcc, levels, not cam.any(), trust, result.warning(0))
