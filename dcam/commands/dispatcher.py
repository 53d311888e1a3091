"""`dcam COMMAND`: finds the command's script and runs it."""

import importlib
import importlib.util
import sys
from collections.abc import Sequence

from dcam import __version__

# A command's words, the module that runs it, and its line in the help.
COMMANDS = {
    "audit": ("dcam.commands.audit", "Find where a model fails, and whether its maps lie on the objects"),
    "check": ("dcam.commands.check", "Find what is wrong with a camera's photos, and what it costs a model"),
    "train": ("dcam.commands.train", "Debias your own classifier, or a backbone, on your photos"),
    "evaluate": ("dcam.commands.evaluate", "Score a model at each level of a bias"),
    "explain": ("dcam.commands.explain", "Draw a model's heatmaps over photos"),
    "view": ("dcam.commands.view", "See a model's maps in a browser, under a fault that you set"),
    "export": ("dcam.commands.export", "Write a model for TF Serving, LiteRT, ONNX or Keras"),
    "road": ("dcam.commands.road", "Rank attribution methods by their faithfulness to a model"),
    "preview": ("dcam.commands.preview", "Show a photo at each level of each bias"),
    "bundle": ("dcam.commands.bundle", "Write data that someone can train on without your clean photos"),
    "cache": ("dcam.commands.cache", "Show or clear the cache"),
    "study1": ("experiments.study1", "The paper's first study: blur on objects"),
    "study2": ("experiments.study2", "Its second: blur on activities, with four backbones"),
    "study3": ("experiments.study3", "Its third: blur on captions"),
    "study4": ("experiments.study4", "Its fourth: colour temperature on activities"),
    "study5": ("experiments.study5", "Its fifth: day to night on scene attributes"),
    "studies": ("experiments.studies", "All five, with an index page"),
    "road-study": ("experiments.road", "The experiment of the ROAD paper, on CIFAR-10"),
    "prepare folder": ("data_prep.folder", "Build a dataset from a folder of class folders"),
    "prepare csv": ("data_prep.folder", "Build a dataset from a CSV of files and labels"),
    "prepare imagenette": ("data_prep.imagenette", "Fetch ImageNette and build its dataset"),
    "prepare ntcir12": ("data_prep.ntcir12", "Build NTCIR-12 Lifelog's dataset of activities"),
    "prepare coco": ("data_prep.coco", "Build COCO's dataset of captions"),
    "prepare transattr": ("data_prep.transattr", "Build Transient Attributes' dataset, with night frames"),
    "prepare scenes": ("data_prep.scenes", "Draw the built-in scenes"),
    "survey stimuli": ("experiments.survey.stimuli", "Shortlist and render photos for the user studies"),
    "survey serve": ("experiments.survey.serve", "Run a user study in the browser"),
    "survey simulate": ("experiments.survey.simulate", "Make up answers, to try the analysis"),
    "survey analyse": ("experiments.survey.analyse", "Export and analyse a user study's answers"),
}


def _usage(prefix: str) -> str:
    lines = [f"  {name:20}{text}" for name, (_, text) in COMMANDS.items() if name.startswith(prefix)]
    return "\n".join(
        [
            "dcam: Grad-CAM heatmaps that stay right on degraded photos.\n",
            "usage: dcam COMMAND [--flag=value ...]\n",
            *lines,
            "\n`dcam COMMAND --help` lists a command's flags.",
        ]
    )


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    if words == ["--version"]:
        print(f"dcam {__version__}")
        return
    length = 2 if words[:1] in (["prepare"], ["survey"]) else 1
    name, group = " ".join(words[:length]), f"{words[0]} " if length == 2 else ""
    if name in COMMANDS:
        module = COMMANDS[name][0]
        # Installed, the script folders lie inside the package; in a bare checkout, beside it.
        if importlib.util.find_spec(f"dcam.{module.partition('.')[0]}"):
            module = f"dcam.{module}"
        importlib.import_module(module).main([f"dcam {name}", *words[length:]])
    elif len(words) < length or words[length - 1] in ("--help", "-h", "help"):
        print(_usage(group))
    else:
        choices = ", ".join(command for command in COMMANDS if command.startswith(group))
        sys.exit(f"error: unknown command {name!r}; choose from {choices}")
