"""Runs a selection of the suite. pytest, the command line and the API all come through here."""

import os
import platform
from collections.abc import Callable, Mapping, Sequence
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import version
from typing import Any

from ..adapters import ADAPTERS
from ..cases.large import is_large
from ..cases.user_fixtures import Fixture
from ..errors import NoRoom, ParityError, require_known, told
from ..machine import cores, cpu, driver
from ..model.case import Check
from ..runs.record import Result, Run
from ..runs.releases import source_hash
from . import schedule
from .plan import DEVICES, Selection, fingerprint, planned
from .pool import Pool
from .profiles import Planned
from .room import require_room
from .runner import Runner

# Environment variables that reach the workers and can move results.
NUMERIC_SETTINGS = (
    "ATEN_CPU_CAPABILITY CUBLAS_WORKSPACE_CONFIG JAX_SOFTMAX_CUSTOM_JVP KERAS_USE_BACKEND_AGNOSTIC_OPS MKL_CBWR "
    "NPY_DISABLE_CPU_FEATURES NPY_PROMOTION_STATE NVIDIA_TF32_OVERRIDE OMP_NUM_THREADS ONEDNN_DEFAULT_FPMATH_MODE "
    "ONEDNN_MAX_CPU_ISA TF_DETERMINISTIC_OPS TF_ENABLE_ONEDNN_OPTS TF_USE_LEGACY_KERAS TF_XLA_FLAGS "
    "TORCH_ALLOW_TF32_CUBLAS_OVERRIDE XLA_FLAGS"
)

Progress = Callable[[int], Callable[[], object]]  # given the number of cases, makes a function to call for each


def run_suite(
    pool: Pool,
    selection: Selection,
    seed: int = 0,
    require: Sequence[str] = (),
    plan: Sequence[Planned] | None = None,
    progress: Progress | None = None,
    lanes: Mapping[str, int] | None = None,
    failed: Callable[[Result], object] | None = None,
) -> Run:
    """`failed` hears of each failing check at once.

    Ctrl-C, or a lack of room, ends the run early, with what was finished marked incomplete.
    """
    implementations, devices = tuple(dict.fromkeys(selection.implementations or ADAPTERS)), selected_devices(selection)
    require_known("requirement", require, ["cuda", *ADAPTERS])
    if unselected := [name for name in require if name not in (*implementations, *devices)]:
        raise ParityError(f"{unselected[0]} is required but not selected")
    for name in implementations:
        pool.worker(name)  # they import while the plan is made
    plan = list(planned(selection)) if plan is None else plan
    require_room((case.spec for case in plan), [ADAPTERS[name] for name in implementations], pool.scratch)
    if lanes is None:
        lanes = schedule.lanes([ADAPTERS[name] for name in implementations if not pool.absent(name)], plan)
    for name, count in lanes.items():
        for lane in range(count):
            pool.worker(name, "cpu", lane)
    pool.require(require, implementations)
    run = Run({**asdict(selection), "seed": seed}, environment(pool, implementations))
    if selection.shard[1] > 1:
        run.settings["plan"] = fingerprint(selection)
    runner = Runner(pool, implementations, devices, seed, lanes)
    try:
        for judged in runner.run(plan, progress(len(plan)) if progress else lambda: None):
            run.results.append(judged.result)
            if failed and judged.result.verdict == "fails":
                failed(judged.result)
    except KeyboardInterrupt:
        run.complete = False
    except (NoRoom, OSError) as error:
        run.complete, run.environment["stopped"] = False, told(error)
    except ParityError as error:  # such as a worker that no longer starts
        if not run.results:
            raise
        run.complete, run.environment["stopped"] = False, str(error)
    run.gaps = runner.gaps
    if selection.shard[1] > 1:
        run.environment["contents"] = run.contents
    return run


def run_check(
    pool: Pool, check: Check, seed: int = 0, require: Sequence[str] = (), fixtures: tuple[Fixture, ...] = ()
) -> Run:
    """With all that any profile would do to it: a repeat and, for a GPU, the comparison with the CPU."""
    selection = Selection((check.implementation,), devices=("cpu", check.device), fixtures=fixtures)
    planned = Planned(check.spec, (check.mode,), repeat=not is_large(check.spec.family))
    run = run_suite(pool, selection, seed, require, [planned]).part(check.implementation, check.device)
    run.settings = {**run.settings, "devices": (check.device,), "check": check.id}
    return run


def selected_devices(selection: Selection) -> tuple[str, ...]:
    """The CPU comes first, since a GPU's result is compared with it."""
    return tuple(device for device in DEVICES if device in (selection.devices or DEVICES))


def environment(pool: Pool, implementations: Sequence[str]) -> dict[str, Any]:
    workers = {name: pool.greeting(name) for name in implementations}
    gpus = sorted({worker["gpu"] for worker in workers.values() if worker.get("gpu")})
    return {
        "loss-parity": version("loss-parity"),
        "source": source_hash(),
        "date": datetime.now(UTC).isoformat(timespec="seconds"),
        "interpreter": pool.python if pool.foreign else "",
        "machine": {
            "system": f"{platform.system()} {platform.machine()}",
            "cpu": cpu(),
            "cores": cores(),
            "gpu": ", ".join(gpus),
            "driver": driver() if gpus else "",
        },
        "variables": {name: os.environ[name] for name in NUMERIC_SETTINGS.split() if name in os.environ},
        "implementations": workers,
        **({"requirements": pool.requirements} if pool.requirements else {}),
    }
