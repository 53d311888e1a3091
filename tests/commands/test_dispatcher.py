import subprocess
import sys

from dcam.commands.dispatcher import COMMANDS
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
    assert result.stdout.count("flags:\n") == len(COMMANDS)


def test_a_script_runs_as_a_module_and_shows_none_of_tensorflows_noise():
    command = [sys.executable, "-m", "experiments.study1", "--backbone=alexnet"]
    result = subprocess.run(command, cwd=CHECKOUT, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stderr.startswith("error: unknown backbone") and result.stderr.count("\n") == 1
