"""Feeds planned cases to the workers, ahead of judging them."""

import shutil
import tempfile
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache, partial
from itertools import groupby, product
from typing import NamedTuple

from ..judging.judge import Judge
from ..judging.judged import Judged, against_cpu
from ..judging.observation import Observation
from ..judging.subject import Subject
from ..machine import gpus
from ..model.case import Check, Spec
from ..model.formats import FORMATS
from ..runs.record import Gap
from ..worker.wire import Mode, Outcome, Request
from .plan import DEVICES, case_for
from .pool import REPLICAS, Pool
from .process import Worker
from .profiles import Planned, Way
from .room import require_served
from .schedule import in_order

BATCH_CASES, BATCH_ELEMENTS = 250, 1 << 20
WINDOW_BATCHES, WINDOW_ELEMENTS = 48, 1 << 23  # how far the workers may be ahead


class _Target(NamedTuple):
    implementation: str
    mode: Mode
    device: str


class _Job(NamedTuple):
    check: Check
    subject: Subject
    worker: Worker


@dataclass
class _Batch:
    folder: str
    cases: list[list[_Job]] = field(default_factory=list)
    repeated: set[Spec] = field(default_factory=set)
    elements: int = 0
    planned: int = 0


class Runner:
    def __init__(
        self,
        pool: Pool,
        implementations: Sequence[str],
        devices: Sequence[str] = DEVICES,
        seed: int = 0,
        lanes: Mapping[str, int] | None = None,
    ) -> None:
        """`lanes` says how many workers share an implementation's checks on the CPU. Each GPU has one."""
        self.pool, self.implementations, self.devices = pool, implementations, devices
        self.seed, self.lanes = seed, lanes or {}
        self.gaps: Counter[Gap] = Counter()
        self.judge = cache(
            lambda name, mode, device: Judge.of(pool.adapters[name].judged_as, pool.versions(name), mode, device)
        )
        self._route = cache(self._find_route)

    def run(self, plan: Sequence[Planned], advance: Callable[[], object] = lambda: None) -> Iterator[Judged]:
        """`advance` is called once for each planned case."""
        window: deque[_Batch] = deque()
        try:
            for batch in self._batches(plan):
                window.append(self._submitted(batch))
                while len(window) > WINDOW_BATCHES or sum(each.elements for each in window) > WINDOW_ELEMENTS:
                    yield from self._judged(window.popleft(), advance)
            while window:
                yield from self._judged(window.popleft(), advance)
        except BaseException:
            self.pool.stop()  # their queues hold answers that nobody will collect
            raise

    def _find_route(self, case: Planned) -> tuple[list[_Target], list[Gap]]:
        """Where cases with these options run, and where they do not."""
        spec, targets, gaps = case.spec, [], []
        for name in self.implementations:
            adapter = self.pool.adapters[name]
            if adapter.compiles_each_shape and not case.on_jax:
                continue
            lack = adapter.unsupported(spec, self.pool.versions(name))
            is_spared = adapter.traces_loops and not case.always_eager
            modes = [mode for mode in case.modes if not (is_spared and mode == "eager")]
            devices = [device for device in self.devices if device == "cpu" or not spec.options.has_loop]
            for device, mode in product(devices, modes):
                if mode in adapter.modes and device in adapter.devices:
                    gap = partial(Gap, name, spec.loss, spec.dtype, mode, device)
                    if lacking := lack or adapter.unsupported_on(spec, self.pool.versions(name), mode, device):
                        gaps.append(gap("unsupported", f"lacks {lacking}"))
                    elif case.only and Way(name, mode) not in case.only:
                        continue
                    elif obstacle := self.pool.obstacle(name, mode, device):
                        gaps.append(gap("not_run", obstacle))
                    else:
                        targets.append(_Target(name, mode, device))
        return targets, gaps

    def _batches(self, plan: Sequence[Planned]) -> Iterator[_Batch]:
        batch = _Batch(tempfile.mkdtemp(dir=self.pool.scratch))
        for turn, group in enumerate(in_order(plan)):
            for case in group:
                # A batch may end between implementations, so a large case is with one worker at a time.
                for _, jobs in groupby(self._jobs(case, turn), lambda job: job.check.implementation):
                    batch.cases.append(taken := list(jobs))
                    batch.repeated.update([case.spec] * case.repeat)
                    batch.elements += sum(job.subject.case.prediction.size for job in taken)
                    if batch.planned >= BATCH_CASES or batch.elements >= BATCH_ELEMENTS:
                        yield batch
                        batch = _Batch(tempfile.mkdtemp(dir=self.pool.scratch))
                batch.planned += 1
        yield batch

    def _jobs(self, case: Planned, turn: int) -> Iterator[_Job]:
        spec = case.spec
        routed = spec if spec.family in ("pipeline", "no-rows") else spec._replace(family="")  # adapters tell no others
        targets, gaps = self._route(case._replace(spec=routed))
        self.gaps.update(gaps)
        if not targets:
            return
        shared = Subject(case_for(spec, self.seed))
        for target in targets:
            name, mode, device = target.implementation, target.mode, target.device
            adapter = self.pool.adapters[name]
            if shared.case.memory == "contiguous" or adapter.has_strides:
                supplied = adapter.supplied(shared.case)
                subject = shared if supplied is shared.case else Subject(supplied)
                yield _Job(Check(name, spec, mode, device), subject, self._worker(name, device, spec, turn))
            else:
                self.gaps[Gap(name, spec.loss, spec.dtype, mode, device, "unsupported", "lacks strides")] += 1

    def _worker(self, name: str, device: str, spec: Spec, turn: int) -> Worker:
        """Workers take turns, or each takes its own dtypes if it would otherwise compile what another has."""
        if spec.options.has_replicas:
            return self.pool.worker(name, device, REPLICAS)
        lanes = self.lanes.get(name, 1) if device == "cpu" or name not in self.lanes else max(len(gpus()), 1)
        turn = list(FORMATS).index(spec.dtype) if self.pool.adapters[name].compiles_each_shape else turn
        return self.pool.worker(name, device, turn % lanes)

    def _submitted(self, batch: _Batch) -> _Batch:
        def request(job: _Job) -> Request:
            check, repeat = job.check, job.check.spec in batch.repeated
            return self.pool.request(
                check.implementation, check.spec, job.subject.case, check.mode, repeat, batch.folder
            )

        for worker, jobs in _by_worker(batch).items():
            worker.submit(list(map(request, jobs)))
        return batch

    def _judged(self, batch: _Batch, advance: Callable[[], object]) -> Iterator[Judged]:
        outcomes: dict[Check, Outcome] = {}
        for worker, jobs in _by_worker(batch).items():
            outcomes.update(zip((job.check for job in jobs), worker.collect(), strict=True))
        shutil.rmtree(batch.folder)
        for jobs in batch.cases:
            on_cpu = {}
            for job in jobs:
                check, subject = job.check, job.subject
                judge = self.judge(check.implementation, check.mode, check.device)
                require_served(check.spec, outcomes[check])
                observation = Observation(outcomes[check])
                judged = Judged(judge.verdict(check, subject, observation), subject, observation, judge)
                if check.device == "cpu":
                    on_cpu[check.implementation, check.mode] = judged
                elif twin := on_cpu.get((check.implementation, check.mode)):
                    judged = judged._replace(result=against_cpu(judged, twin))
                yield judged
        for _ in range(batch.planned):
            advance()


def _by_worker(batch: _Batch) -> dict[Worker, list[_Job]]:
    """Each worker's checks, one mode after another, so that equal calls stay together."""
    groups = defaultdict(list)
    for job in sorted((job for jobs in batch.cases for job in jobs), key=lambda job: job.check.mode):
        groups[job.worker].append(job)
    return groups
