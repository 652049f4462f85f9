"""The command line, as a user meets it."""

import inspect
import json
import subprocess
import sys
import zipfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from parity.execution.plan import read_check
from parity.oracles.comparison import usage
from parity.tools.repro import script

ROOT = Path(__file__).parents[2]
SMALL = ("--loss", "mse", "--family", "regression")


@pytest.mark.long
@pytest.mark.parametrize(
    "arguments,message",
    [
        (["run", "--impl", "pytorch"], "unknown implementation 'pytorch'"),
        (["run", "--loss", "hinged"], "unknown loss 'hinged'"),
        (["run", "--fast"], "unrecognized arguments"),
        (["run", "--require", "tpu"], "unknown requirement 'tpu'"),
        (["run", "--impl", "numpy", "--require", "cuda"], "cuda is required"),
        (["run", "--impl", "numpy", "--python", "/no/such/python"], "cannot start /no/such/python"),
        (["run", "--json", "missing/r.json"], "cannot write missing/r.json"),
        (["run", "--json", "r", "--out", "r"], "would overwrite"),
        (["repro", "torch/mse"], "is not a check id"),
        (["repro", "torch/mse/masked/values/float32/eager/cpu"], "do not go together"),
        (["repro", "torch/mse/ordinary/values,reduction=os.system/float32/eager/cpu"], "unknown reduction"),
        (["report", "absent.run"], "cannot read absent.run"),
        (["check", "absent.py:f", "--like", "F.mse_loss"], "there is no file absent.py"),
        (["check", "math:exp", "--like", "F.mse"], "unknown stock function"),
        (
            ["bisect", "optax", "0.2.9", "0.2.4", "optax/mse/ordinary/values/float32/eager/cpu"],
            "must be an earlier release",
        ),
    ],
)
def test_a_mistake_gets_one_line_and_exit_2(parity, arguments, message):
    done = parity(*arguments)
    assert (done.returncode, done.stdout, done.stderr.count("\n")) == (2, "", 1)
    assert message in done.stderr


@pytest.mark.long
def test_a_run_that_compares_nothing_exits_2(parity):
    assert parity("run", "--impl", "numpy", "--dtype", "bfloat16", *SMALL).returncode == 2
    assert parity("run", "--impl", "numpy", "--loss", "nll", "--family", "label-too-large").returncode == 2


def test_reports_agree_and_frameworks_keep_quiet(parity, tmp_path, need):
    need("tf.nn")
    done = parity(
        "run", "--impl", "tf.nn", *SMALL, "--json", "r.json", "--junit", "r.xml", "--markdown", "r.md", "--out", "r.run"
    )
    assert (done.returncode, done.stderr) == (0, "")
    counts = json.loads((tmp_path / "r.json").read_text())["counts"]
    assert done.stdout.startswith(f"PASS: {counts['agrees']} checks judged")
    assert (tmp_path / "r.md").read_text().startswith(f"## PASS: {counts['agrees']} checks judged")
    assert ElementTree.parse(tmp_path / "r.xml").find("testsuite").get("failures") == "0"
    assert parity("report", "r.run").stdout == done.stdout


@pytest.mark.long
def test_without_a_gpu_cuda_is_not_run_unless_required(parity, need):
    need("torch")
    done = parity("run", "--impl", "torch", *SMALL, CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 0
    assert "checks not run (torch): the framework sees no CUDA device" in done.stdout
    assert parity("run", "--impl", "torch", *SMALL, "--require", "cuda", CUDA_VISIBLE_DEVICES="").returncode == 2


def test_a_result_from_another_device_fails(parity):
    plant = """
        import builtins, importlib
        stock = importlib.import_module
        def import_module(name, package=None):
            module = stock(name, package)
            if name == ".on_numpy":
                module.Backend.device_of = lambda self, tensor: "elsewhere"
            return module
        importlib.import_module = import_module
    """
    done = parity("run", "--impl", "numpy", *SMALL, plant=plant)
    assert done.returncode == 1
    assert "was computed on elsewhere, not on cpu" in done.stdout


@pytest.mark.long
def test_absent_frameworks_are_not_run_and_broken_ones_are_errors(parity, bare):
    python, site = bare
    done = parity("run", "--python", python, *SMALL, PYTHONPATH="")
    assert done.returncode == 0
    assert "torch is not installed" in done.stdout
    assert parity("run", "--python", python, *SMALL, "--require", "torch", PYTHONPATH="").returncode == 2
    (site / "torch.py").write_text("import a_library_that_torch_needs")
    done = parity("run", "--python", python, *SMALL, PYTHONPATH="")
    assert done.returncode == 2
    assert "torch cannot be loaded" in done.stderr


@pytest.mark.long
def test_pytest_can_require_a_framework(bare):
    command = [sys.executable, "-m", "pytest", "--python", bare[0], "tests/test_mse.py", "-k", "reference and torch"]
    for extra, message in ((["--require", "torch"], "torch is required"), (["-rs"], "torch is not installed")):
        done = subprocess.run([*command, *extra], cwd=ROOT, capture_output=True, text=True, env={})
        assert done.returncode == 2
        assert message in done.stdout + done.stderr


@pytest.mark.long
def test_the_wheel_runs_outside_the_checkout(tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "installed")
    command = [sys.executable, "-m", "parity", "run", "--impl", "numpy", "--family", "digits-late", "--html", "r.html"]
    assert subprocess.run(command, cwd=tmp_path / "installed", capture_output=True).returncode == 0
    assert (tmp_path / "installed" / "parity" / "fixtures" / "distilgpt2.npz").exists()


@pytest.mark.long
@pytest.mark.parametrize(
    "check,shows",
    [
        ("numpy/bce/ordinary/probs,reduction=mean,weights=row/float64/eager", False),
        ("torch/cross_entropy/junk-ignored/logits,entry=class,reduction=mean,ignore=-100/float32/eager", True),
        ("torch/cross_entropy/tied-65536/logits/float16/eager", True),
        ("torch/mse/pipeline/values,entry=class,reduction=mean/float32/eager", False),
        ("keras-tensorflow/sparse_categorical/wide-259/logits,entry=class,reduction=mean/bfloat16/graph", True),
        ("optax/cross_entropy/offset+1e8/logits/float32/compiled", True),
    ],
)
def test_a_repro_stands_alone_and_is_short(pool, need, tmp_path, check, shows):
    check = read_check(f"{check}/cpu")
    need(check.implementation)
    (tmp_path / "repro.py").write_text(text := script(pool, check))
    done = subprocess.run([pool.python, "repro.py"], cwd=tmp_path, capture_output=True, text=True)
    assert "import parity" not in text
    assert ("FAIL: the " if shows else "PASS") in done.stdout + done.stderr and "Traceback" not in done.stderr
    assert (done.returncode, "# known_defect" in text) == (shows, shows)
    assert inspect.getsource(usage) in text
    assert len(text) < (5400 if shows else 26_500)
