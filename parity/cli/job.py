"""`parity record`, and the steps of `run --for` and `upgrade --for`."""

import sys
from argparse import Namespace
from pathlib import Path

from ..errors import ParityError
from ..execution.plan import Selection
from ..execution.pool import Pool
from ..runs.diff import Diff, compare
from ..runs.record import Run
from ..tools.record import job as job_file
from ..tools.record import planning, running
from ..tools.record.answer import require_any_judged
from ..tools.record.planning import Job
from ..tools.record.recording import record
from ..tools.record.wording import counted
from .arguments import SELECT
from .output import progress

_CHOOSING = (*SELECT, "fixture", "check", "was")  # the options that a job takes the place of


def recorded(arguments: Namespace) -> int:
    job_file.check_replaceable(path := Path(arguments.out))
    calls, was_stopped = record(arguments.script, arguments.steps)
    job_file.save(calls, path)
    lines = [f"parity: the script was ended after {counted(arguments.steps, 'step')}"] * was_stopped
    lines.append(f"parity: {counted(len(calls), 'loss call')} written to {path}")
    for planned in planning.plan(calls).calls:
        lack = f" (it cannot be judged, because {planned.unjudged})" if planned.unjudged else ""
        lines.append(f"  {planned.call.site}: {planned.call.function}{lack}")
    print(*lines, sep="\n", file=sys.stderr)
    return 0


def planned_job(arguments: Namespace) -> Job:
    given = [name for name in _CHOOSING if getattr(arguments, name, None)]
    given += ["profile"] * (arguments.profile != "quick") + ["shard"] * (getattr(arguments, "shard", "1/1") != "1/1")
    if given:
        raise ParityError(f"--for says what is checked, so it takes no --{given[0]}: edit the job file instead")
    job = planning.plan(job_file.load(Path(arguments.job)))
    require_any_judged(job)
    return job


def run_job(job: Job, arguments: Namespace, pool: Pool, label: str) -> Run:
    with progress(label) as bar:
        return running.run(job, pool, arguments.seed, arguments.require, bar)


def compared_job(job: Job, arguments: Namespace) -> Diff:
    from ..tools.upgrade.environments import Current
    from ..tools.upgrade.upgrade import both_sides

    old, new, notes = both_sides(
        Current(arguments.python),
        (arguments.old, arguments.new),
        Selection(job.implementations),
        lambda pool, _, label: run_job(job, arguments, pool, label),
        arguments.timeout,
    )
    require_any_judged(job, {"old": old, "new": new})
    difference = compare(old, new)
    difference.notes += notes
    return difference
