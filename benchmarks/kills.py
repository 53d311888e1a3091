"""Kills `prepare`, a study and `export` at random moments, and compares each rerun with an unbroken run.

    python benchmarks/kills.py [--kills=20]

It exits with 1 if any differs. Every try starts from an empty cache and an empty folder.
"""

import functools
import hashlib
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from dcam.commands.script import Script

_STUDY = [
    "--backbone=resnet18",
    "--weights=none",
    "--preset=smoke",
    "--image_size=64",
    "--levels=32",
    "--level_units=8",
]


def start(words: list[str], out: Path) -> subprocess.Popen[bytes]:
    variables = os.environ | {"DCAM_CACHE_DIR": f"{out}-cache"}
    command = [sys.executable, "-m", "dcam", *words, f"--out={out}"]
    return subprocess.Popen(command, env=variables, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


@functools.cache
def outcome(out: Path) -> dict[str, str]:
    """Which files there are, the content of tables and records, and an export's answers.

    Other files hold times, or generated names in no fixed order.
    """
    files = [file for file in out.rglob("*") if file.is_file() and file.name != ".lock"]
    found = {
        str(file.relative_to(out)): hashlib.sha256(file.read_bytes()).hexdigest()
        * (file.suffix in (".csv", ".tfrecord"))
        for file in files
    }
    if (out / "1").exists():
        import tensorflow as tf

        pixels = tf.cast(tf.random.stateless_uniform((2, 64, 64, 3), (0, 0), 0, 256), tf.uint8)
        served = tf.saved_model.load(str(out / "1"))
        answers = served.explain_pixels(pixels)
        found |= {name: str(answer.numpy().tolist()) for name, answer in answers.items()}
    return found


def main(kills: int, seed: int) -> None:
    rng, failures = random.Random(seed), 0
    with tempfile.TemporaryDirectory() as scratch:
        root = Path(scratch)
        commands = {
            "prepare": ["prepare", "scenes", "--train_per_class=20", "--test_per_class=10"],
            "study": ["study1", f"--data={root}/prepare", *_STUDY, "--variants=debiased_mb_mt"],
            "export": ["export", f"--model={root}/study/models/seed0/debiased_mb_mt"],
        }
        durations = {}
        for name, words in commands.items():
            began = time.monotonic()
            if start(words, root / name).wait():
                sys.exit(f"{name} fails even when left alone")
            durations[name] = time.monotonic() - began
        done = tries = 0
        while done < kills:
            name, out = list(commands)[done % len(commands)], root / f"try{(tries := tries + 1)}"
            # The first part of each command only imports TensorFlow.
            process, moment = start(commands[name], out), rng.uniform(0.3, 1) * durations[name]
            time.sleep(moment)
            process.kill()
            if process.wait() == 0 or (name != "study" and any(out.glob("[!.]*"))):
                is_same = outcome(out) == outcome(root / name)  # It had finished: that is not counted.
            else:
                is_same = start(commands[name], out).wait() == 0 and outcome(out) == outcome(root / name)
                done += 1
                verdict = "same" if is_same else "DIFFERENT"
                print(f"{name:8} killed at {moment:4.1f} of {durations[name]:4.1f} s: {verdict}", flush=True)
            failures += not is_same
    print(f"{kills} kills, {failures} differences")
    sys.exit(bool(failures))


if __name__ == "__main__":
    script = Script(__doc__, None)
    script.flag("kills", int, "How many.", 20, lower_bound=1)
    script.flag("seed", int, "The seed of the moments.", 0)
    script.run(main)
