"""What `--fail-on`, the accept files and `--baseline` make of a run."""

from argparse import Namespace
from collections.abc import Iterable
from pathlib import Path

from ..errors import ParityError
from ..model.case import Check
from ..report import deciding, of_check, of_diff
from ..report.model import Report
from ..runs import baseline
from ..runs.gate import Gate
from ..runs.record import Run
from .output import check_paths


def gate_of(arguments: Namespace, *inputs: Path) -> Gate:
    """Checks the command's paths too. `inputs` are the other files that it reads."""
    check_paths(arguments, *inputs, arguments.accept, arguments.write_accept, getattr(arguments, "baseline", None))
    return Gate(arguments.fail_on, arguments.accept, arguments.write_accept, arguments.reason)


def baseline_of(arguments: Namespace, needed: Iterable[Check] = ()) -> Run | None:
    """`needed` are the checks of a job."""
    if not (path := arguments.baseline):
        return None
    if arguments.shard != "1/1":
        raise ParityError("--baseline judges a whole run: join the shards with `parity merge`, and use `parity diff`")
    if arguments.was:
        raise ParityError("--was and --baseline both say what the check did before: give one")
    stored = baseline.load(path, arguments.seed)
    wanted = {check.id for check in needed}
    if wanted and wanted.isdisjoint(result.id for result in stored.results):
        raise ParityError(f"{path} has none of this job's checks: store a baseline with `parity run --for ... --out`")
    if wanted:
        stored.results = [result for result in stored.results if result.id in wanted]
    return stored


def judged(run: Run, gate: Gate, earlier: Run | None = None, was: str = "") -> Report:
    if earlier and run.complete:
        return of_diff.report(baseline.compared(earlier, run).through(gate))
    return of_check.report(run, was, gate) if "check" in run.settings else deciding.of_suite(run, gate)
