"""The 1,000 classes of ImageNet (ILSVRC 2012), in the order in which every pretrained head scores them.

Each is named by the first word of its WordNet synset, except where two classes would then share a name.
"""

from pathlib import Path

_LINES = Path(__file__).with_name("imagenet_classes.txt").read_text(encoding="utf-8").splitlines()
NAMES = dict(line.split(" ", 1) for line in _LINES)
"""By WordNet ID, which is what ImageNet's and ImageNette's class folders are called."""
