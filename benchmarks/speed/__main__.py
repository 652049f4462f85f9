"""Times the defaults against an earlier release, then the same checks four ways. docs/measurements.md has the method.

Given a selection for `parity run`, it times only that command and its floor. With --cold first, each has empty
compiler caches.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import mean

import released

from parity.adapters import ADAPTERS
from parity.execution.plan import Selection, planned
from parity.execution.variables import DEFAULTS
from parity.machine import cores
from parity.runs import file

HERE, PYTHON = Path(__file__).parent, sys.executable
CHECKS = ["--profile", "quick", "--mode", "eager"]
LOSSES = ("cross_entropy", "mse")
PYTEST = [PYTHON, "-m", "pytest", "-q", "-n", str(cores()), "-p", "no:cacheprovider"]
PAIR = "test_matches_the_reference and cpu and (keras-tensorflow or (torch and not keras))"


def timed(command, **environment):
    start = time.perf_counter()
    done = subprocess.run(command, env=os.environ | environment, cwd=HERE.parents[1], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout[-3000:]}{done.stderr[-3000:]}")
    return time.perf_counter() - start, done.stdout


def listed(run, path):
    """Writes each check's ledger entries, its number of calls and whether it raises, in the plan's order.

    Training loops and further derivatives are left out, which favours the floor and the plain suite.
    """
    cases = planned(Selection(**{name: value for name, value in run.settings.items() if name not in ("seed", "plan")}))
    plan = {case.spec: (place, 1 + case.repeat) for place, case in enumerate(cases)}
    usual = [
        each for each in run.results if not (each.check.spec.options.has_loop or each.check.spec.options.is_further)
    ]
    results = sorted(((plan[each.check.spec], each) for each in usual), key=lambda pair: pair[0])
    facts = {each.id: (each.conventions + each.defects, calls, bool(each.seen.error)) for (_, calls), each in results}
    path.write_text(json.dumps(facts))


def floor_part(path, name, environment):
    """Processor seconds, measured with every core busy. The imports count once."""
    environment = DEFAULTS | os.environ | environment | dict(ADAPTERS[name].environment if name in ADAPTERS else ())
    commands = ([PYTHON, HERE / "floor.py", path, name, str(part), str(cores())] for part in range(cores()))
    with ThreadPoolExecutor(cores()) as threads:
        outputs = list(threads.map(lambda command: timed(command, **environment)[1], commands))
    imports, work = zip(*(map(float, output.split()) for output in outputs), strict=True)
    print(f"      {name}: imports {mean(imports):.1f} s, work {sum(work):.1f} s", flush=True)
    return mean(imports) + sum(work)


def main(folder, selection, cold):
    def caches():
        names = ("JAX_COMPILATION_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR") * cold
        return {name: tempfile.mkdtemp(dir=folder) for name in names}

    chosen = selection or ["--impl", "torch", "--impl", "keras-tensorflow", *CHECKS]
    chosen = chosen if selection else [*chosen, *(f"--loss={loss}" for loss in LOSSES)]
    command, _ = timed([PYTHON, "-m", "parity", "run", *chosen, "--device", "cpu", "--out", folder / "run"], **caches())
    listed(run := file.load(folder / "run"), checks := folder / "checks.json")
    print(f"{len(run.results):,} checks on {cores()} cores\n(c) parity run    {command:6.1f} s", flush=True)
    names = dict.fromkeys(result.id.partition("/")[0] for result in run.results)
    shared = caches()
    floor = sum(floor_part(checks, name, shared) for name in (*names, "reference")) / cores()
    print(f"(b) floor         {floor:6.1f} s", flush=True)
    if selection:
        return print(f"floor_ratio={command / floor:.2f}")
    front, output = timed([*PYTEST, *(f"tests/test_{loss}.py" for loss in LOSSES), "-k", PAIR, *CHECKS])
    if any(f"{run.counts[verdict]:,} {verdict}" not in output for verdict in ("agrees", "by_design", "known_defect")):
        sys.exit(f"the pytest front ran other checks:\n{output[-1000:]}")
    print(f"(d) pytest front  {front:6.1f} s", flush=True)
    settings = DEFAULTS | {"KERAS_BACKEND": "tensorflow", "BENCH_CHECKS": str(checks)}
    plain, _ = timed(
        [*PYTEST, "-c", os.devnull, "--rootdir", HERE, "--noconftest", "-W", "ignore", HERE / "plain.py"], **settings
    )
    print(f"(a) plain suite   {plain:6.1f} s")
    print(f"pytest front: {plain / front:.2f}x faster than the plain suite; the floor itself: {plain / floor:.2f}x")
    print(f"speedup={plain / command:.2f} floor_ratio={command / floor:.2f}")


with tempfile.TemporaryDirectory() as scratch:
    if not sys.argv[1:]:
        released.compare(Path(scratch))
    main(Path(scratch), [word for word in sys.argv[1:] if word != "--cold"], "--cold" in sys.argv)
