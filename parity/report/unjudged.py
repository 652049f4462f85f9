"""A stored run of a job is no pass if some of the job's calls were not judged."""

from .model import Report

UNJUDGED = "unjudged"  # in a run's environment: a sentence for each such call


def tell_unjudged(report: Report) -> None:
    """A report that was made with the job file has told them already."""
    told = dict.fromkeys(line for run in report.runs.values() for line in run.environment.get(UNJUDGED, ()))
    if not told or "calls" in report.data:
        return
    report.notes[:0] = [f"{line}." for line in told]
    if not report.status:
        report.status = 2
        report.headline = f"INCONCLUSIVE: {next(iter(told))} · {report.headline.rpartition(' · ')[2]}"
