"""Runs a job's checks, each on its own implementation and device alone."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import asdict

from ...adapters import ADAPTERS
from ...errors import require_known
from ...execution.plan import Selection
from ...execution.pool import Pool
from ...execution.profiles import Planned
from ...execution.suite import Progress, environment, run_suite
from ...report.unjudged import UNJUDGED
from ...runs.record import Run
from .answer import unjudged_in
from .planning import Job


def run(job: Job, pool: Pool, seed: int = 0, require: Sequence[str] = (), progress: Progress | None = None) -> Run:
    plans: dict[Selection, list[Planned]] = defaultdict(list)
    for check in job.checks:
        plans[Selection((check.implementation,), devices=(check.device,))].append(Planned(check.spec, (check.mode,)))
    require_known("requirement", require, ["cuda", *ADAPTERS])
    for name in job.implementations:
        pool.worker(name)  # they import side by side
    pool.require(require, job.implementations)
    whole = Run(
        {**asdict(Selection(job.implementations, fixtures=job.fixtures)), "seed": seed},
        environment(pool, job.implementations),
    )
    for selection, plan in plans.items():
        part = run_suite(pool, selection, seed, plan=plan, progress=progress, lanes={})
        whole.results += part.results
        whole.gaps += part.gaps
        if not part.complete:
            whole.complete, whole.environment = False, part.environment | whole.environment
            break
    else:
        whole.environment[UNJUDGED] = unjudged_in(job, whole)
    return whole
