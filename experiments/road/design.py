"""The size of the experiment. Each field is also a flag."""

import dataclasses

from dcam.errors import check_choice
from dcam.settings import setting


@dataclasses.dataclass(frozen=True)
class Design:
    """The defaults are the paper's, but for the rate and batch, which are ours."""

    model: str = setting("resnet18", "resnet18, or small: three convolutions.")
    fractions: tuple[float, ...] = setting((0.1, 0.2, 0.3, 0.4, 0.5, 0.7, 0.9), "The shares removed.")
    seeds: int = setting(5, "How many times to repeat the grid.", 1)
    train_photos: int = setting(0, "Use about this many training photos; 0 for all.")
    test_photos: int = setting(0, "Use about this many test photos; 0 for all.")
    image_size: int = setting(32, "The side that photos are resized to.", 8)
    epochs: int = setting(40, "Of each training.", 1)
    batch_size: int = setting(128, "Photos in a training step.", 2)
    learning_rate: float = setting(0.05, "Of SGD with momentum, before its cosine decay.", 1e-12)
    steps: int = setting(50, "Of Integrated Gradients.", 1)
    ig_copies: int = setting(15, "Noisy copies for Integrated Gradients' ensembles.", 2)
    gb_copies: int = setting(100, "Noisy copies for Guided Backprop's.", 2)
    gan: bool = setting(False, "Also fill the gaps with a GAN, beside the fixed and the linear fill.")

    @property
    def imputers(self) -> tuple[str, ...]:
        return ("fixed", "linear", *["gain"] * self.gan)

    def __post_init__(self) -> None:
        check_choice("model", self.model, ("resnet18", "small"))


PRESETS = {
    "smoke": Design("small", (0.5,), 1, 40, 20, epochs=1, batch_size=20, steps=2, ig_copies=2, gb_copies=2),
    "quick": Design(
        "small", (0.2, 0.5, 0.9), 1, 5000, 2000, epochs=6, batch_size=64, steps=20, ig_copies=5, gb_copies=30
    ),
    "paper": Design(),
}
