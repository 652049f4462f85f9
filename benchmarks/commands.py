"""Times the commands other than a whole run, at their usual size and at ten times that.

python benchmarks/commands.py RUN, where RUN is the quick profile's run file. With --large it times inputs of
2,048 x 131,072 instead. Memory is the controller's own, beyond mapped files.
"""

import contextlib
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
import psutil

from parity.runs import file

CHECK = "{}/cross_entropy/ordinary/logits/float32/eager/cpu"
KERNEL = ("check", "torch.nn.functional:cross_entropy", "--like", "F.cross_entropy", "--device", "cpu")


def measure(label, *words):
    start, peak = time.perf_counter(), 0
    process = psutil.Popen([sys.executable, "-m", "parity", *map(str, words)], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        with contextlib.suppress(psutil.Error):
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
        time.sleep(0.01)
    print(f"{label:<46}{time.perf_counter() - start:7.2f} s {peak >> 20:5} MiB  exit {process.returncode}", flush=True)


def explain(rows, classes, unexplained=True):
    random = np.random.default_rng(rows)
    logits = np.lib.format.open_memmap("x.npy", "w+", np.float32, (rows, classes))
    for row in logits:
        row[:] = 2 * random.standard_normal(classes, np.float32)
    logits.flush()
    np.save("y.npy", random.integers(classes, size=rows))
    measure(f"explain {rows:,} x {classes:,}, verified", "explain", "x.npy", "y.npy")
    if unexplained:
        measure("  the whole search, unverified", "explain", "x.npy", "y.npy", "--observed", "a=0.4321", "--no-verify")


def stored(run, copies):
    """A run with each check this many times under other names, and the same with a tenth of them failing."""
    results = [
        each._replace(id=each.id.replace("/", f"{copy or ''}/", 1)) for copy in range(copies) for each in run.results
    ]
    spoiled = [
        each if number % 10 else each._replace(verdict="fails", digest=1, usage=9.0)
        for number, each in enumerate(results)
    ]
    for name, chosen in (("old.run", results), ("new.run", spoiled)):
        file.save(replace(run, results=chosen), Path(name))
    measure(f"report --html, {len(results):,} checks", "report", "old.run", "--html", "page.html")
    measure("  diff --html", "diff", "old.run", "new.run", "--html", "page.html")


def usual(run):
    measure("--help", "--help")
    for name in ("numpy", "torch"):
        measure(f"one check on {name}", "run", "--check", CHECK.format(name))
    measure("check a cross-entropy", *KERNEL)
    for rows in (256, 2560):
        measure(f"  --size {rows}x8192", *KERNEL, "--size", f"{rows}x8192")
    for rows in (256, 2560):
        explain(rows, 1000)
    for copies in (1, 10):
        stored(run, copies)


def large():
    measure("run --impl torch", "run", "--impl", "torch", "--device", "cpu", "--size", "2048x131072")
    measure("check", *KERNEL, "--size", "2048x131072")
    explain(2048, 131072, unexplained=False)


if __name__ == "__main__":
    run = None if sys.argv[1] == "--large" else file.load(Path(sys.argv[1]))
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        usual(run) if run else large()
