"""Triton kernels under the interpreter. `make acceptance` installs Triton, which is too large for the usual set."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.acceptance

EXAMPLE = Path(__file__).parents[2] / "examples/triton_cross_entropy.py"
FAULTS = {
    "tail mask": ('other=-float("inf")', "other=0.0"),
    "assumed stride": ("row + columns * stride", "row + columns"),
    "upstream": ("tl.load(upstream + index)", "tl.load(upstream)"),
}

KERNEL = """
@triton.autotune([triton.Config({"BLOCK": 16}), triton.Config({"BLOCK": 32})], key=["size"])
@triton.jit
def subtract(first, second, out, size, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    difference = tl.load(first + at, at < size) - tl.load(second + at, at < size)
    tl.store(out + at, difference * SCALE + 0 * tl.sum(at), at < size)

def l1(first, second):
    out, size = first.new_empty(first.shape), first.numel()
    subtract[lambda meta: (triton.cdiv(size, meta["BLOCK"]),)](first.contiguous(), second.contiguous(), out, size)
    return (out + (first - first.detach())).abs().mean()
"""
TOP = """
import os, sys, parity, triton, triton.language as tl
SCALE = tl.constexpr(1)
def check(function):
    result = parity.check(function, "torch.nn.functional.l1_loss", family="ordinary", dtype="bfloat16", ndim=2)
    print(result)
    return result
"""
TEST = """
def test(monkeypatch):
{kernel}
    assert "set TRITON_INTERPRET=1" in repr(check(l1))
    monkeypatch.setenv("TRITON_INTERPRET", "1")
    assert check(l1)
    monkeypatch.setitem(globals(), "SCALE", tl.constexpr(2))
    assert not check(l1)
"""
PLACES = {
    "script": TOP + 'os.environ["TRITON_INTERPRET"] = "1"' + KERNEL + "assert check(l1)",
    "test file": TOP + KERNEL + TEST.format(kernel=""),
    "test function": TOP + TEST.format(kernel=KERNEL.replace("\n", "\n    ")),
}


@pytest.fixture(scope="module")
def python(tmp_path_factory):
    """Runs this interpreter with Triton beside its packages, and no GPU."""
    folder = os.environ.get("PARITY_TEST_TRITON") or tmp_path_factory.mktemp("triton")
    if not Path(folder, "triton").is_dir():
        subprocess.run([sys.executable, "-m", "pip", "install", "--target", folder, "triton==3.9.0"], check=True)
    environment = {**os.environ, "PYTHONPATH": str(folder), "CUDA_VISIBLE_DEVICES": ""}
    environment.pop("TRITON_INTERPRET", None)

    def run(*arguments):
        return subprocess.run([sys.executable, *arguments], env=environment, capture_output=True, text=True)

    return run


@pytest.mark.parametrize("fault", [None, *FAULTS])
def test_the_example_passes_and_its_faults_do_not(fault, python, tmp_path):
    source = EXAMPLE.read_text()
    (file := tmp_path / "kernels.py").write_text(source.replace(*FAULTS[fault]) if fault else source)
    limits = ["--ndim=2", "--without=soft-targets", "--dtype=float32", "--family=transposed", "--family=wide-1025"]
    done = python("-m", "parity", "check", f"{file}:cross_entropy", "--like=torch.nn.functional.cross_entropy", *limits)
    assert done.returncode == bool(fault), done.stdout + done.stderr
    assert "Error" not in done.stdout


def test_the_example_passes_as_a_script(python):
    done = python(EXAMPLE)
    assert done.returncode == 0 and "TRITON_INTERPRET is set" in done.stdout, done.stdout + done.stderr


@pytest.mark.parametrize("place", PLACES)
def test_a_kernel_reaches_the_worker_from(place, python, tmp_path):
    (file := tmp_path / "test_kernel.py").write_text(PLACES[place])
    done = python(file) if place == "script" else python("-m", "pytest", file)
    assert done.returncode == 0, done.stdout + done.stderr


ROW_SUMS = """
import os, parity, torch
os.environ["TRITON_INTERPRET"] = "1"
import triton, triton.language as tl

@triton.jit
def add_up(rows, out, size, BLOCK: tl.constexpr):
    at = tl.arange(0, BLOCK)
    row = tl.load(rows + tl.program_id(0) * size + at, (at < size) & (size.to(tl.float32) > 0.0), 0.0)
    tl.store(out + tl.program_id(0), tl.sum(row))

def sums(rows):
    out, size = rows.new_empty(len(rows)), rows.shape[1]
    add_up[(len(rows),)](rows.contiguous(), out, size, triton.next_power_of_2(size))
    return out

limits = {"gradients": [], "dtype": "bfloat16", "family": "size-B-1025"}
parity.assert_parity(sums, lambda rows: rows.sum(1), example=(torch.rand(3, 5),), **limits)
"""


def test_the_interpreter_compares_a_scalar_and_adds_bfloat16_as_a_gpu_does(python, tmp_path):
    (file := tmp_path / "sums.py").write_text(ROW_SUMS)
    done = python(file)
    assert done.returncode == 0, done.stdout + done.stderr
