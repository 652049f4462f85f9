"""A runaway function fails its own check, and the others and the machine go on.

Each runaway here stops by itself within 1.5 GiB, so a guard that does not work fails a test and harms nothing.
"""

import json
import os
import signal
import sys
import textwrap
import time

import numpy as np
import psutil
import pytest

from parity.errors import NoRoom, ParityError
from parity.execution import child, process, watch
from parity.execution.allowance import GIB, Allowance
from parity.execution.pool import Pool
from parity.worker.wire import Request, pack

MEMORY = "it took more than 200 MiB, the bound on memory (PARITY_MEMORY sets it)"
OUTPUT = "it printed more than 32 MiB, the bound on output"
HOARD = "held = b'x' * (300 << 20); __import__('time').sleep(20)"
FLOOD = "for _ in range(60): os.write(1, b'x' * (1 << 20))"
SLEEPER = "[sys.executable, '-c', 'import time; time.sleep(60)']"
CHECK = ("check", "k.py:loss", "--like", "optax.squared_error", "--dtype", "float32", "--device", "cpu")


def request(action="pass"):
    """A call that takes this action, and then returns its input."""
    head = "import mmap, numpy, os, subprocess, sys, time\ndef forward(prediction):\n"
    source = head + textwrap.indent(f"{action}\nreturn prediction", "    ")
    inputs = {"prediction": pack(np.ones(3), "float64", "")}
    return Request(source, inputs)


def fates(pool, *actions):
    worker = pool.worker("numpy")
    worker.submit([request(action) for action in actions])
    return [f"{each.error}: {each.message}" if each.error else each.value.sum() for each in worker.collect()]


def eventually(condition):
    deadline = time.monotonic() + 15
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.fixture
def tight(monkeypatch):
    monkeypatch.setenv("PARITY_MEMORY", "200M")
    with Pool(timeout=30) as pool:
        yield pool


@pytest.mark.long
@pytest.mark.parametrize(
    "action,message",
    [
        pytest.param(HOARD, MEMORY, id="memory"),
        pytest.param(
            "shared = mmap.mmap(-1, 300 << 20); numpy.frombuffer(shared, 'u1')[:] = 1; time.sleep(20)",
            MEMORY,
            id="shared-memory",
        ),
        pytest.param(f"subprocess.run([sys.executable, '-c', {HOARD!r}], start_new_session=True)", MEMORY, id="child"),
        pytest.param(
            f"if not os.fork():\n    if not os.fork(): {HOARD}\n    os._exit(0)\ntime.sleep(20)", MEMORY, id="orphan"
        ),
        pytest.param(FLOOD, OUTPUT, id="brief-flood"),
        pytest.param(f"{FLOOD}\ntime.sleep(20); os._exit(0)", OUTPUT, id="lasting-flood"),
        pytest.param(
            "return numpy.broadcast_to(1.0, (3000, 3000))",
            "its value has shape (3000, 3000), past the bound on an answer's size",
            id="answer",
        ),
        *(
            pytest.param(f"os._exit({status})", f"the worker ended (exit status {status})", id=f"exit-{status}")
            for status in (0, 74, 75)
        ),
    ],
)
def test_a_runaway_fails_its_own_check_only(tight, action, message):
    assert fates(tight, "print('earlier', flush=True)", action, "pass") == [3, f"crash: {message}", 3]


@pytest.mark.long
@pytest.mark.parametrize(
    "action",
    [
        pytest.param("os.write(1, b'x' * (12 << 20))", id="prints-on-every-call"),
        pytest.param("sys.__dict__.setdefault('kept', []).append(b'x' * (70 << 20)); time.sleep(0.12)", id="leaks"),
        pytest.param("reserved = mmap.mmap(-1, 1 << 30, mmap.MAP_PRIVATE); time.sleep(0.12)", id="address-space"),
        pytest.param("if os.fork(): os.wait()", id="forks"),
    ],
)
def test_what_stays_within_the_bounds_passes(tight, action):
    assert fates(tight, *[action] * 4) == [3] * 4


def test_a_worker_that_needs_much_of_the_bound_from_its_first_call_stays(tight):
    action = "if not hasattr(sys, 'kept'): sys.kept = b'x' * (100 << 20)"
    (process,) = set(fates(tight, *[f"{action}\nreturn numpy.array(os.getpid())"] * 3))
    assert not isinstance(process, str), process


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells mapped files apart")
def test_a_mapped_file_does_not_count(tight, tmp_path):
    with (tmp_path / "weights").open("wb") as weights:
        weights.truncate(250 << 20)
    assert fates(tight, f"held = numpy.memmap({weights.name!r}, mode='r'); held[::4096].sum(); time.sleep(0.5)") == [3]


def test_pages_that_forked_processes_share_count_once(tight):
    action = "held = b'x' * (80 << 20)\nfor _ in range(3):\n    if not os.fork(): time.sleep(1); os._exit(0)\nos.wait()"
    assert fates(tight, action) == [3]


@pytest.mark.parametrize("action", [HOARD, f"{FLOOD}\ntime.sleep(20)"], ids=["memory", "output"])
def test_a_runaway_is_stopped_while_the_controller_is_elsewhere(tight, action):
    tight.worker("numpy").submit([request(action)])
    eventually(lambda: tight.worker("numpy").has_ended)


def test_a_worker_leaves_no_process_behind(tmp_path):
    before = psutil.Process().children(recursive=True)
    start = f"stray = subprocess.Popen({SLEEPER}, start_new_session=True); time.sleep(1); return numpy.array(stray.pid)"
    with Pool() as pool:
        (stray,) = fates(pool, start)
        assert not is_gone(int(stray))
    eventually(lambda: is_gone(int(stray)))
    assert set(psutil.Process().children(recursive=True)) <= set(before)


def test_a_hung_worker_ends_with_a_controller_that_is_killed(parity, tmp_path):
    plant = "import os, time\nopen('draft', 'w').write(str(os.getpid())); os.rename('draft', 'pid'); time.sleep(60)"
    words = ("run", "--impl", "numpy", "--loss", "mse")
    with parity(*words, plant=plant, start=psutil.Popen, TMPDIR=str(tmp_path)) as controller:
        eventually(lambda: (tmp_path / "pid").exists() and len(controller.children()) > 1)
        time.sleep(0.2)
        controller.send_signal(signal.SIGKILL)
    eventually(lambda: is_gone(int((tmp_path / "pid").read_text())))


def test_a_machine_that_runs_out_loses_its_largest_worker_and_that_is_no_finding(monkeypatch, tmp_path):
    monkeypatch.setattr(watch, "RESERVE", 1 << 60)
    monkeypatch.setattr(watch, "LARGE", 100 << 20)
    with Pool() as pool:
        small, large = pool.worker("numpy"), pool.worker("numpy", lane=1)
        large.submit([request(HOARD)])
        strict = watch.Watch()
        for each in (small._child, large._child):
            strict.obey({"pid": each._process.pid, "folder": each._traces.folder, "bound": GIB})
        eventually(lambda: strict.look() or large.has_ended)
        with pytest.raises(NoRoom, match="the machine ran out of memory"):
            large.collect()
        assert not small.has_ended


def test_later_hangs_get_less_time(monkeypatch):
    monkeypatch.setattr(process, "AFTER_A_HANG", 0.5)
    with Pool(timeout=1) as pool:
        assert fates(pool, "time.sleep(20)", "time.sleep(20)", "pass") == [
            "hang: no answer in 1 s, the bound on time",
            "hang: no answer in 0.5 s, the bound on time after a hang",
            3,
        ]


@pytest.fixture
def loading(monkeypatch, tight):
    """Gives the greeting of a worker that runs this code where a user's module would be imported."""
    monkeypatch.setattr(child, "LEAST_TO_LOAD", 1)
    tight.timeout = 0.5

    def loading(code):
        monkeypatch.setattr(tight.adapters["numpy"], "setup", f"import os, sys, time\n{code}")
        return tight.greeting("numpy")

    return loading


@pytest.mark.parametrize(
    "code,message",
    [
        ("time.sleep(20)", "did not finish in 1 s, the bound on time"),
        ("for _ in range(200):\n    try: import no_such_module\n    except ImportError: time.sleep(0.1)", "on time"),
        (FLOOD, "the bound on output"),
        ("os._exit(75)", "exit status 75"),
    ],
    ids=["sleeps", "retries-an-import", "floods", "exits"],
)
def test_a_runaway_import_is_an_error_that_names_the_bound(loading, code, message):
    with pytest.raises(ParityError, match=message):
        loading(code)


def test_slow_imports_that_go_on_are_no_hang(loading, monkeypatch, tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('no line end', end='', flush=True)")
    for number in range(6):
        (tmp_path / f"slow{number}.py").write_text("import time; time.sleep(0.3)")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert "versions" in loading("import slow0, slow1, slow2, slow3, slow4, slow5")


def test_the_bound_on_memory_allows_for_large_inputs_unless_it_is_chosen(monkeypatch):
    monkeypatch.delenv("PARITY_MEMORY", raising=False)
    usual = Allowance()
    assert 4 * GIB <= usual.bound() == usual.bound(1 << 20) <= 8 * GIB
    assert usual.bound(2048 * 131072) >= usual.bound() + 14 * 2 * GIB  # what the docs say a float64 check may need
    monkeypatch.setenv("PARITY_MEMORY", "1.5GiB")
    assert Allowance().bound(2048 * 131072) == 1.5 * GIB


@pytest.mark.parametrize("size", ["lots", "16", "0G", "-1G"])
def test_a_bound_that_is_no_size_is_refused(monkeypatch, size):
    monkeypatch.setenv("PARITY_MEMORY", size)
    with pytest.raises(ParityError, match="should be a size"):
        Pool()


@pytest.mark.long
def test_a_large_check_that_passes_the_bound_is_no_finding(parity):
    plant = f"import numpy\ndef hoard(*_): {HOARD}\nnumpy.moveaxis = hoard"
    done = parity("run", "--impl", "numpy", "--size", "8x8", plant=plant, PARITY_MEMORY="200M")
    assert done.returncode == 2
    assert "ran out of memory" in done.stdout


@pytest.mark.long
def test_a_kernel_that_hoards_fails_and_its_other_checks_are_judged(parity, need, tmp_path):
    need("optax")
    hoard = "held = b'x' * (1200 << 20); time.sleep(20)"
    source = f"import time\ndef loss(x, t):\n    if x.shape == (1, 5): {hoard}\n    return (x - t) ** 2"
    (tmp_path / "k.py").write_text(source)
    families = ("--family", "one-row", "--family", "one-class")
    done = parity(*CHECK, *families, "--json", "/dev/stdout", PARITY_MEMORY="1G", JAX_PLATFORMS="cpu")
    assert done.returncode == 1
    assert {check["id"].split("/")[2]: check.get("problem") for check in json.loads(done.stdout)["checks"]} == {
        "one-row": "crash: it took more than 1 GiB, the bound on memory (PARITY_MEMORY sets it)",
        "one-class": None,
    }


def test_a_framework_s_import_outlasts_a_short_timeout(need, monkeypatch):
    need("optax")
    monkeypatch.setattr(child, "LEAST_TO_LOAD", 0.3)
    with Pool(timeout=0.01) as pool:
        assert "optax" in pool.versions("optax")
