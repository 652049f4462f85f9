"""The guard's program. It ends workers that pass a bound on memory or output, and all of them if the controller dies.

It is a process of its own, so it keeps watch whatever the controller is doing. It looks at memory in use, since
CUDA and XLA reserve far more address space than they use. Each line of its input is an order in JSON.
"""

import json
import os
import select
import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import psutil

from ..machine import free_memory
from ..worker.bounds import FLOOD, Traces
from .allowance import GIB, MIB, excess
from .family import Family

INTERVAL = 0.1  # seconds
SHORTAGE = "the machine ran out of memory"
RESERVE = 256 * MIB  # with less than this free, the largest worker is ended...
LARGE = GIB  # ...if it is large enough to be the cause


@dataclass
class Ward:
    family: Family
    traces: Traces
    bound: int

    def end(self, reason: str) -> None:
        self.traces.record_breach(reason)
        self.family.kill()


class Watch:
    def __init__(self) -> None:
        self._wards: dict[int, Ward] = {}
        self._seen: set[int] = set()  # processes whose family, if they have one, is known

    def obey(self, order: dict[str, Any]) -> None:
        pid = order["pid"]
        if "bound" not in order:
            self.release(pid)
        elif pid in self._wards:
            self._wards[pid].bound = order["bound"]
        else:
            with suppress(psutil.NoSuchProcess):
                self._wards[pid] = Ward(Family(pid), Traces(order["folder"]), order["bound"])
                self._seen.clear()

    def release(self, pid: int) -> None:
        if pid in self._wards:
            self._find_relatives()
            self._wards.pop(pid).family.kill()

    def release_all(self) -> None:
        for pid in list(self._wards):
            self.release(pid)

    def look(self) -> None:
        self._find_relatives()
        sizes = {pid: ward.family.memory(suspect=ward.bound) for pid, ward in self._wards.items()}
        for pid, ward in self._wards.items():
            if sizes[pid] > ward.bound:
                ward.end(excess(ward.bound))
                return  # which frees memory, so a shortage is judged at the next look
            with suppress(FileNotFoundError):
                if ward.traces.flooded():
                    ward.end(FLOOD)
        if max(sizes.values(), default=0) > LARGE and free_memory() < RESERVE:
            self._wards[max(sizes, key=sizes.__getitem__)].end(SHORTAGE)

    def _find_relatives(self) -> None:
        living = set(psutil.pids())
        for pid in sorted(living - self._seen):  # parents come first
            with suppress(psutil.Error, ProcessLookupError, PermissionError):
                process = psutil.Process(pid)
                parent, session = process.ppid(), os.getsid(pid)
                for ward in self._wards.values():
                    ward.family.adopt(process, parent, session)
        for ward in self._wards.values():
            ward.family.forget_all_but(living)
        self._seen = living


def main(scratch: str) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # a scheduler sends it to every process, and this one must go last
    watch = Watch()
    with open(sys.stdin.fileno(), "rb", buffering=0) as orders:
        while True:
            if select.select([orders], [], [], INTERVAL)[0]:
                if not (line := orders.readline()).strip():  # an empty line, or none if the controller died
                    break
                watch.obey(json.loads(line))
            watch.look()
    watch.release_all()
    if not line:
        shutil.rmtree(scratch, ignore_errors=True)


if __name__ == "__main__":
    main(sys.argv[1])
