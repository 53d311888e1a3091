"""The size of the experiment. Each field is also a flag."""

import dataclasses
from typing import Any

from dcam.errors import check_choice
from dcam.settings import setting

_BY_MUON: dict[str, Any] = {"optimizer": "muon", "learning_rate": 0.007, "batch_size": 64}


@dataclasses.dataclass(frozen=True)
class Design:
    """The defaults are the paper's, but for the rate and batch, which are ours."""

    model: str = setting("resnet18", "resnet18, medium (five convolutions) or small (three).")
    fractions: tuple[float, ...] = setting((0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9), "The shares removed.")
    seeds: int = setting(5, "How many times to repeat the grid.", 1)
    train_photos: int = setting(0, "Use about this many training photos; 0 for all.")
    test_photos: int = setting(0, "Use about this many test photos; 0 for all.")
    image_size: int = setting(32, "The side that photos are resized to.", 8)
    epochs: int = setting(40, "Of each training.", 1)
    batch_size: int = setting(128, "Photos in a training step.", 2)
    optimizer: str = setting("sgd", "sgd, with momentum, or muon, which learns more in few epochs.")
    learning_rate: float = setting(0.05, "The optimiser's rate, before its cosine decay.", 1e-12)
    map_epochs: int = setting(
        0, "Take the maps from a medium model trained for this many epochs; 0: from the retrained kind."
    )
    map_photos: int = setting(0, "That model trains on about this many photos, flipped and shifted; 0: all.")
    steps: int = setting(50, "Of Integrated Gradients.", 1)
    ig_copies: int = setting(15, "Noisy copies for Integrated Gradients' ensembles.", 2)
    gb_copies: int = setting(100, "Noisy copies for Guided Backprop's.", 2)
    ig_noise: float = setting(0.2, "The noise in Integrated Gradients' copies, on a scale of -1 to 1.")
    gb_noise: float = setting(1.0, "The noise in Guided Backprop's.")
    gan: bool = setting(False, "Also fill the gaps with a GAN, beside the fixed and the linear fill.")

    @property
    def imputers(self) -> tuple[str, ...]:
        return ("fixed", "linear", "gain") if self.gan else ("fixed", "linear")

    def for_map_model(self) -> "Design":
        """How the model that makes the maps is trained, if `map_epochs` gives it a training of its own."""
        return dataclasses.replace(self, **_BY_MUON, model="medium", epochs=self.map_epochs)

    def __post_init__(self) -> None:
        check_choice("model", self.model, ("resnet18", "medium", "small"))
        check_choice("optimizer", self.optimizer, ("sgd", "muon"))


_QUICK = Design(
    "small",
    (0.2, 0.5, 0.9),
    seeds=1,
    train_photos=5000,
    test_photos=2000,
    epochs=6,
    map_epochs=8,
    map_photos=20_000,
    steps=20,
    ig_copies=5,
    gb_copies=30,
    **_BY_MUON,
)
PRESETS = {
    "smoke": Design("small", (0.5,), 1, 40, 20, epochs=1, batch_size=20, steps=2, ig_copies=2, gb_copies=2),
    "quick": _QUICK,
    "medium": dataclasses.replace(
        _QUICK, model="medium", fractions=(0.2, 0.4, 0.7), train_photos=10_000, test_photos=3000, epochs=4
    ),
    "paper": Design(),
}
