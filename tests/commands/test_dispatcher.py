import re
import subprocess
import sys

from dcam.biases import BIASES
from dcam.commands.dispatcher import COMMANDS
from dcam.registries import BACKBONES, GRADIENT_CAMS, RECIPES
from dcam.settings import PRESETS
from tests.support import CHECKOUT

EVERY_HELP = """
import sys
from dcam.commands.dispatcher import COMMANDS, main
for command in ["", "prepare", *COMMANDS]:
    main([*command.split(), "--help"])
assert not {"tensorflow", "keras"} & set(sys.modules)
"""


def test_help_never_loads_tensorflow():
    result = subprocess.run([sys.executable, "-c", EVERY_HELP], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert result.stdout.count("\nflags:\n") == len(COMMANDS)


def test_help_lists_every_entry_of_each_registry(cli):
    assert len(re.findall("^  --", cli("train", "--help").out, re.MULTILINE)) == 13
    texts = dict(
        re.findall(r"^  --(\w+) +(.*?)(?=^  --)", cli("train", "--helpfull").out, re.MULTILINE | re.DOTALL)
    )
    registries = {
        "backbone": BACKBONES,
        "bias": BIASES,
        "method": GRADIENT_CAMS,
        "preset": PRESETS,
        "recipe": RECIPES,
    }
    for flag, registry in registries.items():
        assert set(registry) - {"tiny"} <= set(re.findall(r"[\w+]+", texts[flag])), flag


def test_a_script_runs_as_a_module_and_shows_none_of_tensorflows_noise():
    command = [sys.executable, "-m", "experiments.study1", "--backbone=alexnet"]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: unknown backbone") and result.stderr.count("\n") == 1
