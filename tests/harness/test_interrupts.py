"""Signals, killed processes and full disks. Each comes at a chosen step, so no test depends on timing."""

import errno
import gc
import itertools
import json
import os
import pty
import signal
import subprocess
import sys
import threading
import weakref
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import psutil
import pytest
from test_bounds import eventually, is_gone

from parity import interrupts
from parity.cli import commands, main, streams
from parity.errors import NoRoom, ParityError
from parity.execution import child, programs, runner
from parity.execution.child import Child
from parity.execution.pool import Pool
from parity.execution.process import Worker
from parity.runs import file
from parity.worker.wire import Request, pack

RUN = "run --impl numpy --loss mse --dtype float32 --family zeros --out r.run --junit r.xml"
STORED = Path(__file__).with_name("data") / "format-2.run"
LONG_ENOUGH = 120  # seconds, after which a test stops waiting and fails


@pytest.fixture(autouse=True)
def in_scratch(tmp_path, monkeypatch):
    """With no signal ignored, as SIGINT is in a background job."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    earlier = {number: signal.signal(number, signal.default_int_handler) for number in interrupts.SIGNALS}
    yield
    for number, handler in earlier.items():
        signal.signal(number, handler)
    gc.unfreeze()  # a command freezes what it has imported, which hides it from hypothesis


@pytest.fixture
def at(monkeypatch):
    """Has a signal come whenever the function is called."""

    def at(owner, name, number=signal.SIGINT, after_calls=0):
        original, calls = getattr(owner, name), []

        def signalled(*arguments, **keywords):
            calls.append(name)
            if len(calls) > after_calls:
                signal.raise_signal(number)
            return original(*arguments, **keywords)

        monkeypatch.setattr(owner, name, signalled)

    return at


def status_of(line):
    """The command must leave no process and no scratch file."""
    earlier = set(psutil.Process().children())
    status = main(line.split())
    assert set(psutil.Process().children()) <= earlier
    assert not list(Path().glob("*parity-*"))
    return status


def test_further_signals_cost_no_result_and_no_earlier_file(at, capsys):
    for name in ("r.run", "r.xml"):
        Path(name).write_text("earlier")
    at(runner, "Observation", signal.SIGTERM, after_calls=2)
    for owner, name in ((Pool, "stop"), (Child, "end"), (file, "save"), (commands, "publish")):
        at(owner, name)
    assert status_of(RUN) == 2
    assert capsys.readouterr().out.startswith("INCOMPLETE")
    assert Path("r.run").read_text() == Path("r.xml").read_text() == "earlier"
    assert len(file.load(Path("r.run.incomplete")).results) == 2
    assert 'errors="1"' in Path("r.xml.incomplete").read_text()


@pytest.mark.long
def test_a_first_signal_after_the_last_check_waits_for_the_run_file(at):
    at(Pool, "close")
    assert status_of(RUN) == 2
    assert file.load(Path("r.run")).status == 0


def test_a_signal_while_a_worker_starts_leaves_no_process(at, capsys):
    at(Child, "bound_memory")
    assert status_of(RUN) == 2
    assert capsys.readouterr().err == "parity: interrupted\n"


def test_a_signal_while_a_report_is_written_leaves_a_whole_one(at):
    at(os, "fsync")
    assert status_of(f"report {STORED} --json r.json") == 2
    assert json.loads(Path("r.json").read_text())["checks"]


def test_nohup_protects_a_command(at):
    at(file, "load", signal.SIGHUP)
    assert status_of(f"report {STORED}") == 2
    signal.signal(signal.SIGHUP, signal.SIG_IGN)
    assert status_of(f"report {STORED}") == file.load(STORED).status != 2


def test_a_clean_up_that_is_stuck_can_be_interrupted(monkeypatch):
    monkeypatch.setattr(interrupts, "PATIENCE", -1)
    with interrupts.handled(), interrupts.held():
        signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt):
            signal.raise_signal(signal.SIGINT)
        with pytest.raises(KeyboardInterrupt), interrupts.allowed():
            pytest.fail("the first signal still waits")


def test_an_interrupt_that_a_finalizer_drops_comes_again():
    with interrupts.handled(), pytest.raises(KeyboardInterrupt):
        doomed = {0}
        weakref.finalize(doomed, signal.raise_signal, signal.SIGINT)
        del doomed
        threading.Event().wait(LONG_ENOUGH)


def test_a_terminal_that_has_hung_up_is_no_error():
    window, terminal = pty.openpty()
    os.close(window)
    with open(terminal, "w") as stream:
        with pytest.raises(OSError, match="Input/output"):
            os.write(terminal, b"progress")
        assert streams._forgiving(stream).write("progress") == 8


def test_an_interrupted_installer_ends_with_its_children():
    os.mkfifo("alive")
    reader = os.open("alive", os.O_RDONLY | os.O_NONBLOCK)
    with interrupts.handled(), pytest.raises(KeyboardInterrupt):
        programs.completed(["sh", "-c", "exec 3>alive; sleep 600 & kill $PPID; wait"], None, os.environ)
    with open(reader, "rb", buffering=0) as alive:
        assert alive.read() == b""  # and not None, as it is while any writer lives


def request(action):
    source = f"import os, signal\ndef forward(prediction):\n    {action}\n    return prediction\n"
    return Request(source, {"prediction": pack(np.ones(3), "float64", "")})


def test_a_worker_that_is_killed_from_outside_costs_no_check():
    once = "os.path.exists('killed') or (os.mkdir('killed'), os.kill(os.getpid(), signal.SIGKILL))"
    with Pool() as pool:
        worker = pool.worker("numpy")
        worker.submit([request("pass"), request(once), request("pass")])
        assert [outcome.value.sum() for outcome in worker.collect()] == [3, 3, 3]
        assert Path("killed").exists()
        worker.submit([request("open('/dev/full', 'wb', buffering=0).write(b'a cache')")])
        with pytest.raises(NoRoom, match="No space left"):
            worker.collect()


@pytest.mark.long
def test_a_library_that_a_compiler_left_half_built_is_no_finding():
    Path("kernel.so").touch()
    with pytest.raises(NoRoom, match=r"kernel\.so, which an interrupted compiler may have left"), Pool() as pool:
        pool.worker("numpy").submit([request(f"import ctypes; ctypes.CDLL({os.path.abspath('kernel.so')!r})")])
        pool.worker("numpy").collect()


@pytest.mark.long
def test_the_time_for_which_a_job_is_suspended_is_no_hang(monkeypatch):
    with Pool() as pool:
        worker = pool.worker("numpy")
        assert worker.greeting
        hours = itertools.count(step=3600)
        monkeypatch.setattr(child, "time", SimpleNamespace(monotonic=lambda: next(hours)))
        worker.submit([request("pass")])
        assert not worker.collect()[0].error


@pytest.mark.long
def test_an_error_in_mid_run_keeps_the_finished_results(monkeypatch):
    served = itertools.count()

    def require_served(*_):
        if next(served) == 2:
            raise ParityError("numpy cannot be loaded")

    monkeypatch.setattr(runner, "require_served", require_served)
    assert status_of(RUN) == 2
    run = file.load(Path("r.run"))
    assert (len(run.results), run.environment["stopped"]) == (2, "numpy cannot be loaded")


@pytest.mark.long
def test_a_killed_controller_leaves_no_hung_worker_and_no_scratch_file(tmp_path):
    hang = request("import time; os.kill(os.getppid(), signal.SIGKILL); time.sleep(600)")
    program = "\n".join(
        [
            "from parity.execution.pool import Pool, Request",
            "pool = Pool()",
            f"pool.worker('numpy').submit([{hang!r}])",
            "print(pool.worker('numpy')._child._process.pid, flush=True)",
            "pool.worker('numpy').collect()",
        ]
    )
    # The guard shares standard error, so reading that to its end waits for the guard.
    variables = os.environ | {"TMPDIR": str(tmp_path)}
    done = subprocess.run([sys.executable, "-c", program], env=variables, capture_output=True, timeout=LONG_ENOUGH)
    assert done.returncode == -signal.SIGKILL, done.stderr
    assert not list(tmp_path.iterdir())
    eventually(lambda: is_gone(int(done.stdout)))


def test_a_full_scratch_disk_is_named(monkeypatch, capsys):
    def fail(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(Worker, "submit", fail)
    assert status_of(RUN) == 2
    assert f"cannot write to {Path.cwd()} (TMPDIR" in capsys.readouterr().out


def test_a_file_name_that_is_not_utf_8_is_stored_and_reported():
    np.savez(name := os.fsdecode(b"caf\xe9.npz"), logits=np.eye(3), labels=[0, 1, 2])
    line = f"{RUN} --fixture {name} --json r.json --html r.html --markdown r.md"
    assert status_of(line) == 0
    assert file.load(Path("r.run")).fixtures == {"fixture-caf-": "caf\\udce9.npz"}
    assert json.loads(Path("r.json").read_bytes())["status"] == 0


@pytest.mark.long
@pytest.mark.parametrize("options", [[], ["-n1"]], ids=["alone", "xdist"])
def test_ctrl_c_leaves_pytest_s_earlier_junit_file(options):
    Path("r.xml").write_text("earlier")
    Path("conftest.py").write_text(
        "import os, signal\n"
        "def pytest_runtest_logfinish():\n"
        "    if 'PYTEST_XDIST_WORKER' not in os.environ: signal.raise_signal(signal.SIGINT)\n"
    )
    Path("test_it.py").write_text("def test_ours(parity_pool): pass\ndef test_next(): pass")
    variables = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    command = [sys.executable, "-m", "pytest", "-p", "parity.pytest_plugin", "--junitxml=r.xml", *options]
    assert subprocess.run(command, env=variables, capture_output=True).returncode == 2
    assert Path("r.xml").read_text() == "earlier"
    assert "test_ours" in Path("r.xml.incomplete").read_text()
