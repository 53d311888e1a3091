"""Times `dcam train` with its defaults, at this checkout and at an earlier commit, from empty caches.

    python benchmarks/whole_run.py --data=IMAGENETTE [--against=COMMIT] [-- FLAG...]

The two run one after the other in this environment, so nothing else should run meanwhile. Any FLAG goes to
both. docs/speed.md has the outcome.
"""

import csv
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from dcam.commands.script import Script

_CHECKOUT = Path(__file__).resolve().parents[1]


def _unpacked(commit: str, folder: Path) -> Path:
    archive = subprocess.run(["git", "archive", commit], cwd=_CHECKOUT, check=True, stdout=subprocess.PIPE)
    folder.mkdir()
    subprocess.run(["tar", "-x"], cwd=folder, input=archive.stdout, check=True)
    for package in ("experiments", "data_prep"):  # An installation puts these inside dcam.
        (folder / package).rename(folder / "dcam" / package)
    return folder


def _seconds_to_train(code: Path, scratch: Path, flags: Sequence[str]) -> float:
    environment = os.environ | {"PYTHONPATH": str(code), "DCAM_CACHE_DIR": str(scratch / "cache")}
    command = [sys.executable, "-m", "dcam", "train", "--backbone=resnet18", f"--out={scratch}/run", *flags]
    start = time.perf_counter()
    subprocess.run(command, cwd=code, env=environment, check=True, stdout=sys.stderr)
    return time.perf_counter() - start


def _pcc_at_strongest(run: Path, variant: str) -> str:
    with (run / "results.csv").open(encoding="utf-8-sig") as file:
        rows = [row for row in csv.DictReader(file) if (row["variant"], row["metric"]) == (variant, "pcc")]
    row = max(rows, key=lambda row: float(row["level"]))
    return "{:.3f} [{:.3f}, {:.3f}]".format(*(float(row[name]) for name in ("value", "ci_low", "ci_high")))


def main() -> None:
    script = Script(__doc__, None)
    script.flag("data", str, "The photos.", required=True)
    script.flag("against", str, "The earlier commit.", "d4025ca")

    def compare(data: str, against: str) -> None:
        flags, times = [f"--data={Path(data).expanduser().resolve()}", *map(str, script.arguments)], []
        rows = ["| Commit | Seconds | PCC | `mean_cam` |", "|---|---|---|---|"]
        with tempfile.TemporaryDirectory() as scratch:
            codes = {against: _unpacked(against, Path(scratch, "code")), "This one": _CHECKOUT}
            for number, (name, code) in enumerate(codes.items()):
                times.append(_seconds_to_train(code, own := Path(scratch, str(number)), flags))
                scores = (_pcc_at_strongest(own / "run", each) for each in ("debiased_mb_deep", "mean_cam"))
                rows.append(f"| {name} | {times[-1]:.0f} | {' | '.join(scores)} |")
        print(*rows, f"This one takes {times[1] / times[0]:.2f} of the time.", sep="\n")

    script.run(compare, takes_arguments=True, tensorflow=False)


if __name__ == "__main__":
    main()
