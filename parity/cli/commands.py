"""One function a command. Each imports only what it needs, and returns the exit status."""

import sys
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

from .. import files
from ..cases import user_fixtures
from ..errors import ParityError
from ..execution.plan import Selection, read_check, read_shard
from ..execution.pool import Pool
from ..execution.suite import run_check, run_suite
from ..report import of_diff
from ..runs import file, pair, pins
from ..runs.diff import compare
from ..runs.record import Run
from .arguments import SELECT
from .gating import baseline_of, gate_of, judged
from .keeping import keeping
from .output import announcer, check_paths, progress, publish


def _selection(arguments: Namespace) -> Selection:
    implementations, losses, dtypes, modes, devices, families = (
        tuple(dict.fromkeys(getattr(arguments, name, ()))) for name in SELECT
    )
    fixtures = user_fixtures.add(getattr(arguments, "fixture", ()))
    profile = arguments.profile or "lean"
    return Selection(implementations, losses, dtypes, modes, devices, families, profile, fixtures=fixtures)


def _suite(arguments: Namespace, pool: Pool, selection: Selection, label: str, announce: bool = False) -> Run:
    failed = announcer() if announce else None
    with progress(label) as bar:
        return run_suite(pool, selection, arguments.seed, arguments.require, progress=bar, failed=failed)


def record(arguments: Namespace) -> int:
    from .job import recorded

    return recorded(arguments)


def run(arguments: Namespace) -> int:
    if arguments.job is not None:
        return _run_for_job(arguments)
    selection = replace(_selection(arguments), shard=read_shard(arguments.shard))
    if arguments.check and selection != Selection(profile=selection.profile, fixtures=selection.fixtures):
        raise ParityError("--check names one check, so it takes no other selection")
    if arguments.was and not arguments.check:
        raise ParityError("--was is about one check: name it with --check")
    try:
        pins.validate(arguments.was)
    except ValueError as error:
        raise ParityError(f"--was: {error}") from None
    gate, earlier = gate_of(arguments), baseline_of(arguments)
    if earlier and not arguments.profile:
        selection = replace(selection, profile=earlier.settings.get("profile", "quick"))
    check = read_check(arguments.check) if arguments.check else None
    implementations = [check.implementation] if check else selection.implementations
    with keeping(arguments) as keep, _pool(arguments, implementations) as pool:
        if check:
            result = keep(run_check(pool, check, arguments.seed, arguments.require, selection.fixtures))
        else:
            may_be_excused = earlier or arguments.accept or arguments.write_accept
            result = keep(_suite(arguments, pool, selection, "checking", announce=not may_be_excused))
    return publish(judged(result, gate, earlier, arguments.was), arguments)


def _run_for_job(arguments: Namespace) -> int:
    from ..tools.record.answer import of_job_diff, of_job_run
    from .job import planned_job, run_job

    job = planned_job(arguments)
    gate, earlier = gate_of(arguments), baseline_of(arguments, job.checks)
    with keeping(arguments) as keep, _pool(arguments, job.implementations) as pool:
        result = keep(run_job(job, arguments, pool, "checking"))
    if earlier and result.complete:
        return publish(of_job_diff(job, compare(earlier, result).through(gate)), arguments)
    return publish(of_job_run(job, result, gate), arguments)


@contextmanager
def _pool(arguments: Namespace, implementations: Sequence[str]) -> Iterator[Pool]:
    """With the releases of `--with`, in another environment unless the workers here import just those."""
    with Pool(arguments.python, arguments.timeout) as pool:
        imported = {pin for name in implementations for pin in pool.versions(name).pins()} if arguments.releases else ()
        if all(requirement in imported for requirement in arguments.releases):
            yield pool
            return
    from ..tools.upgrade.rerunning import interpreter_with

    with Pool(interpreter_with(arguments.python, arguments.releases, implementations), arguments.timeout) as pool:
        pool.requirements = arguments.releases
        yield pool


def merge(arguments: Namespace) -> int:
    from ..runs.merge import merge

    gate = gate_of(arguments, *arguments.shards)
    with keeping(arguments) as keep:
        result = keep(merge([(str(path), file.load(path)) for path in arguments.shards]))
    return publish(judged(result, gate), arguments)


def report(arguments: Namespace) -> int:
    gate = gate_of(arguments, arguments.run)
    return publish(judged(file.load(arguments.run), gate), arguments)


def diff(arguments: Namespace) -> int:
    gate = gate_of(arguments, arguments.old, arguments.new)
    return publish(of_diff.report(compare(*pair.load(arguments.old, arguments.new)).through(gate)), arguments)


def upgrade(arguments: Namespace) -> int:
    from ..tools.upgrade.environments import Current
    from ..tools.upgrade.upgrade import both_sides

    gate = gate_of(arguments)
    if arguments.job is not None:
        from ..tools.record.answer import of_job_diff
        from .job import compared_job, planned_job

        job = planned_job(arguments)
        return publish(of_job_diff(job, compared_job(job, arguments).through(gate)), arguments)
    sides, selection = (arguments.old, arguments.new), _selection(arguments)
    old, new, notes = both_sides(
        Current(arguments.python), sides, selection, partial(_suite, arguments), arguments.timeout
    )
    difference = compare(old, new)
    difference.notes += notes
    return publish(of_diff.report(difference.through(gate)), arguments)


def bisect(arguments: Namespace) -> int:
    from ..tools.upgrade.bisect import bisect
    from ..tools.upgrade.environments import Current

    user_fixtures.add(arguments.fixture)
    package, good, bad, check = arguments.package, arguments.good, arguments.bad, read_check(arguments.check_id)
    culprit = bisect(
        Current(arguments.python), package, good, bad, check, arguments.seed, partial(print, file=sys.stderr)
    )
    if not culprit:
        print(f"The check behaves the same in {package} {good} and {bad}.")
        return 0
    doubt = f", or in {', '.join(culprit.untested)}, which could not be run" * bool(culprit.untested)
    print(f"The check first {culprit.kind} in {package} {culprit.first}{doubt}.")
    return 1


def repro(arguments: Namespace) -> int:
    from ..tools.repro import script

    user_fixtures.add(arguments.fixture)
    check = read_check(arguments.check)
    with _pool(arguments, [check.implementation]) as pool:
        print(script(pool, check, arguments.seed, arguments.whole), end="")
    return 0


def check(arguments: Namespace) -> int:
    from .check import checked

    return publish(checked(arguments, partial(_selection, arguments)), arguments)


def translate(arguments: Namespace) -> int:
    from .porting import translated

    return translated(arguments)


def differences(arguments: Namespace) -> int:
    from .porting import searched

    return searched(arguments)


def explain(arguments: Namespace) -> int:
    from ..tools.explain import pairing, reading
    from ..tools.explain.given import Given
    from ..tools.explain.readings import batch
    from ..tools.explain.reasoning import account

    sources = [arguments.predictions, *arguments.further]
    check_paths(arguments, *(reading.split(source)[0] for source in filter(None, [*sources, arguments.weight])))
    observed = dict(pair.rpartition("=")[::2] for pair in arguments.observed)
    if "" in observed or len(observed) < len(arguments.observed):
        raise ParityError("each --observed needs a label of its own, as in --observed keras=3.41")
    options = dict(pair.partition("=")[::2] for pair in arguments.option)
    with Pool(arguments.python) as pool:
        first, *others = reading.read_all(sources, pool.python, pool.scratch)
        weight = (
            None if arguments.weight is None else reading.read("weights", arguments.weight, pool.python, pool.scratch)
        )
        pairing.require_same_order([each for each in (first, *others, weight) if isinstance(each, Given)])
        loss, form = arguments.loss, arguments.input
        readings = batch(first, None, weight, loss, form, others, ignore=arguments.ignore, options=options)
        result = account(readings, observed, None if arguments.no_verify else pool)
    if arguments.json:
        files.write(arguments.json, result.json())
    print(result)
    return int(not result.explained)
