import numpy as np
import pytest

import dcam
from dcam.biases import chosen, simulated
from dcam.data.example import Example
from dcam.data.images import encode


@pytest.mark.parametrize(
    ("kelvin", "colour"),
    [
        (1000, (255, 56, 0)),
        (3000, (255, 180, 107)),
        (4800, (255, 225, 198)),
        (8400, (221, 230, 255)),
        (12000, (195, 209, 255)),
    ],
)
def test_the_neutral_light_takes_the_black_bodys_colour(kelvin, colour):
    neutral = np.array([[(254, 249, 255)]], np.uint8)
    assert tuple(simulated("colour_temperature").apply(neutral, kelvin - 6600)[0, 0]) == colour


def test_colour_trains_on_the_whole_range_and_at_both_extremes():
    bias = simulated("colour_temperature")
    assert (bias.span, bias.few_levels(2), bias.few_levels(1)) == ((-5600, 5400), [-3600, 3600], [-3600])
    assert bias.sides == {"orange": [-3600, -1800, 0], "blue": [0, 1800, 3600]}
    assert simulated("colour_temperature", [-100]).span == (-100, 0)
    assert len(chosen("all").components) == 8  # As released.


def test_day_to_night_blends_two_frames_of_any_sizes():
    day, night = np.full((4, 6, 3), 200, np.uint8), np.full((8, 12, 3), 40, np.uint8)
    example, bias = Example("", (), encode(day), degraded=(encode(night),)), chosen("day_to_night")
    assert [np.unique(bias.render(example, level)).item() for level in bias.levels] == [200, 160, 120, 80, 40]
    with pytest.raises(dcam.DcamError, match="cannot be mixed"):
        chosen("blur,day_to_night")
