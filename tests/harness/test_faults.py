"""A worker's fate, an interrupt or a bad disk never costs a run."""

import json
import os
import resource
import signal
import subprocess
import time
from functools import partial
from pathlib import Path

import pytest

from parity.execution.plan import Selection, planned
from parity.execution.pool import Pool
from parity.execution.suite import run_suite
from parity.runs import file

SMALL = ("run", "--profile", "quick", "--impl", "numpy", "--loss", "mse", "--dtype", "float32")


def on_zeros(action):
    """A plant that acts when NumPy is handed the `zeros` family's prediction as a vector."""
    return f"""
        import numpy, os, signal, time
        stock = numpy.moveaxis
        def moveaxis(array, *axes):
            if array.shape == (5,) and not array.any():
                {action}
            return stock(array, *axes)
        numpy.moveaxis = moveaxis
    """


@pytest.mark.long
@pytest.mark.parametrize(
    "action,error",
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crash: the worker ended (Segmentation fault"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crash: the worker ended (Killed"),
        ("time.sleep(600)", "hang: no answer in 2 s"),
        ("print('noise'); os.write(1, b'noise')", None),
    ],
    ids=["segfault", "out-of-memory", "hang", "prints"],
)
def test_the_check_responsible_is_recorded_and_the_rest_finish(parity, tmp_path, action, error):
    def checks(**options):
        parity(*SMALL, "--family", "zeros", "--family", "ties", "--timeout", 2, "--json", "r.json", **options)
        return json.loads((tmp_path / "r.json").read_text())["checks"]

    before, after = checks(), checks(plant=on_zeros(action))
    assert [check["id"] for check in after] == [check["id"] for check in before]
    culprits = [check["id"] for check in before if "/zeros/" in check["id"] and "layout=vector" in check["id"]]
    assert culprits
    failing = {check["id"]: check["problem"] for check in after if check["verdict"] == "fails"}
    if error:
        assert list(failing) == culprits
        assert all(problem.startswith(error) for problem in failing.values())
    else:
        assert after == before


@pytest.mark.long
def test_an_interrupt_leaves_nothing_behind_and_keeps_finished_results(parity, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    (tmp_path / "r.run").write_text("an earlier run")
    stall = on_zeros("array.dtype == 'float64' and (open('stalled', 'w').write(str(os.getpid())), time.sleep(600))")
    selection = ("run", "--impl", "numpy", "--loss", "mse", "--profile", "full", "--out", "r.run")
    # A background job inherits an ignored SIGINT.
    start = partial(subprocess.Popen, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with parity(*selection, plant=stall, start=start, TMPDIR=str(scratch)) as process:
        while not (tmp_path / "stalled").exists():
            assert process.poll() is None
            time.sleep(0.1)
        time.sleep(3)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[0].startswith("INCOMPLETE")
    assert process.returncode == 2
    assert not list(scratch.iterdir())
    with pytest.raises(ProcessLookupError):
        os.kill(int((tmp_path / "stalled").read_text()), 0)
    assert (tmp_path / "r.run").read_text() == "an earlier run"
    assert file.load(tmp_path / "r.run.incomplete").results
    assert parity("diff", "r.run.incomplete", "r.run.incomplete").returncode == 2


def test_a_full_disk_never_damages_an_earlier_file(parity, tmp_path):
    command = ("report", Path(__file__).with_name("data") / "format-1.run", "--json", "r.json")
    parity(*command)
    earlier = (tmp_path / "r.json").read_text()
    limited = partial(subprocess.run, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))
    done = parity(*command, start=limited)
    assert done.returncode == 2
    assert "cannot write r.json" in done.stderr
    assert [path.read_text() for path in tmp_path.iterdir()] == [earlier]


@pytest.mark.long
def test_verdicts_do_not_depend_on_order_workers_or_selection(need, pytestconfig):
    need("torch")
    selection = Selection(
        ("torch", "numpy"), ("nll",), modes=("eager",), devices=("cpu",), families=("ordinary", "masked")
    )
    plan = list(planned(selection))
    with Pool(pytestconfig.option.parity_python) as pool:
        runs = [
            run_suite(pool, selection, plan=part, lanes=lanes)
            for part, lanes in ((plan, {}), (plan[::-2], {"torch": 2, "numpy": 3}))
        ]
    whole, part = ({(result.id, result.verdict, result.digest) for result in run.results} for run in runs)
    assert part
    assert part < whole


@pytest.mark.long
def test_an_environment_that_crashes_on_every_check_is_an_error(parity):
    done = parity(*SMALL, plant="import numpy, os\nnumpy.moveaxis = lambda *_: os.abort()")
    assert done.returncode == 2
    assert "cannot serve any check" in done.stderr


@pytest.mark.long
@pytest.mark.parametrize(
    "action,problem",
    [
        ("os.kill(os.getpid(), signal.SIGSEGV)", "crash: the worker ended (Segmentation fault"),
        ("os.kill(os.getpid(), signal.SIGKILL)", "crash: the worker ended (Killed"),
        ("time.sleep(600)", "hang: no answer in 3 s"),
        ("print('noise'); os.write(1, b'noise')", None),
    ],
    ids=["segfault", "out-of-memory", "hang", "prints"],
)
def test_so_it_is_for_a_kernel(parity, need, tmp_path, action, problem):
    need("optax")
    lines = (
        "import os, signal, time",
        "def loss(x, t):",
        f"    if x.shape == (1, 5): {action}",
        "    return (x - t) ** 2",
    )
    (tmp_path / "k.py").write_text("\n".join(lines))
    families = [word for name in ("one-row", "one-class", "regression") for word in ("--family", name)]
    selection = ("--like", "optax.squared_error", "--dtype", "float32", "--device", "cpu", *families)
    done = parity("check", "k.py:loss", *selection, "--timeout", 3, "--json", "r.json")
    assert done.returncode == bool(problem)
    checks = {check["id"].split("/")[2]: check for check in json.loads((tmp_path / "r.json").read_text())["checks"]}
    culprit = checks.pop("one-row")
    if problem:
        assert culprit["verdict"] == "fails"
        assert culprit["problem"].startswith(problem)
    else:
        assert culprit["verdict"] == "agrees"
        assert "noise" not in done.stdout + done.stderr
    assert [check["verdict"] for check in checks.values()] == ["agrees"] * 2


@pytest.mark.long
def test_a_worker_that_has_grown_makes_way_and_nothing_is_lost(parity, tmp_path):
    hoard = on_zeros("numpy.ones(2200 << 20, 'uint8')") + "    open('starts', 'a').write('+')"
    done = parity(*SMALL, "--family", "zeros", plant=hoard)
    assert (done.returncode, done.stdout) == (0, parity(*SMALL, "--family", "zeros").stdout)
    assert len((tmp_path / "starts").read_text()) > 1
