"""The paper's recipe, with a level head that reads the photo and not the features."""

import numpy as np
import pytest
import sklearn.metrics

import dcam
from dcam.biases import simulated
from dcam.data.sources import open_data
from tests.support import value

LEVELS = (-3600, -1800, 0, 1800, 3600)


@pytest.mark.slow
def test_it_tells_a_colour_cast_and_is_saved_as_it_was_scored(cli, photos, teacher, tmp_path):
    flags = [
        "--recipe=paper",
        "--bias=colour_temperature",
        "--level_from_photo",
        "--epochs=12",
        "--patience=1",
    ]
    cli("train", f"--data={photos}", f"--model={teacher}", f"--out={tmp_path}", *flags)
    test, bias = open_data(photos).split("test"), simulated("colour_temperature")
    shown = [bias.render(test[position], level) for level in LEVELS for position in range(len(test))]
    fit = sklearn.metrics.r2_score(
        np.repeat(LEVELS, len(test)), dcam.load(tmp_path).explain(shown).bias_levels
    )
    assert fit > 0.8 and value(tmp_path, "debiased_mb_mt", "", "bias_r2") == pytest.approx(fit, abs=0.01)
