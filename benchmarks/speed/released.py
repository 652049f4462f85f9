"""Processor time of the default run and of an upgrade, against the release that the goals are set by."""

import os
import resource
import subprocess
import sys
from pathlib import Path

from parity.execution.thinning import THOROUGH

ROOT, RELEASE = Path(__file__).parents[2], "b743c48"
TEN = [word for loss in sorted(THOROUGH) for word in ("--loss", loss)]
RUN = ["run", "--device", "cpu"]
UPGRADE = ["upgrade", "--from", "optax==0.2.5", "--to", "optax==0.2.6", "--device", "cpu"]


def processor_seconds(source, *arguments):
    """With its workers. The release may have findings on newer frameworks, which takes no time from it."""
    before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
    command = [sys.executable, "-m", "parity", *arguments]
    done = subprocess.run(command, cwd=source, env=os.environ | {"PYTHONPATH": str(source)}, capture_output=True)
    if done.returncode > 1:
        sys.exit(f"{' '.join(command)} could not run in {source}:\n{done.stderr.decode()[-3000:]}")
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before


def compare(folder):
    (release := folder / RELEASE).mkdir()
    archive = subprocess.run(["git", "archive", RELEASE], cwd=ROOT, capture_output=True, check=True).stdout
    subprocess.run(["tar", "-x"], cwd=release, input=archive, check=True)
    for command, selections in ((RUN, {"ten losses": TEN, "every loss": []}), (UPGRADE, {"ten losses": TEN})):
        then = processor_seconds(release, *command)
        print(f"{command[0]:8} {RELEASE:10} {then:6.1f} s of processor time", flush=True)
        for name, selection in selections.items():
            now = processor_seconds(ROOT, *command, *selection)
            print(f"{command[0]:8} {name:10} {now:6.1f} s: {then / now:.2f}x less", flush=True)
