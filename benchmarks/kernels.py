"""Scores `parity.check` on the kernels of tests/harness/kernels.py, beside random inputs with `assert_close`.

python benchmarks/kernels.py [NAME]...
"""

import inspect
import os
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from itertools import product
from multiprocessing import get_context
from pathlib import Path

import torch

import parity

sys.path.insert(0, str(Path(__file__).parents[1] / "tests" / "harness"))
from kernels import FAULTY, RIGHT, left_out

KERNELS = FAULTY | RIGHT
SHAPES = ((8, 5), (32, 10), (128, 1000))
FULL, HALF = (torch.float32, torch.float64), (torch.float16, torch.bfloat16)


def passes_a_usual_test(kernel, like, dtypes):
    """Random inputs, each option in turn, and `assert_close` on the value and the gradient."""
    torch.manual_seed(0)
    stock, takes = getattr(torch.nn.functional, like), inspect.signature(kernel).parameters
    for dtype, (rows, columns) in product(dtypes, SHAPES):
        x, target = torch.randn(rows, columns), torch.randint(columns, (rows,))
        x = {"nll_loss": x.log_softmax(1), "binary_cross_entropy": x.sigmoid()}.get(like, x).to(dtype)
        if like not in ("cross_entropy", "nll_loss"):
            target = torch.rand(rows, columns).to(dtype)
        weight = (0.5 + torch.rand(columns)).to(dtype)
        options = [("reduction", "none"), ("reduction", "sum"), ("weight", weight), ("pos_weight", weight)]
        options += [("label_smoothing", 0.1), ("ignore_index", target.flatten()[0].item())]
        for keywords in [{}, *({name: value} for name, value in options if name in takes)]:
            try:
                results = []
                for function in (kernel, stock):
                    leaf = x.clone().requires_grad_()
                    value = function(leaf, target.clone(), **keywords)
                    results.append((value.to(dtype), *torch.autograd.grad(value.sum(), leaf)))
                torch.testing.assert_close(*results)
            except AssertionError, RuntimeError, IndexError:
                return False
    return True


def score(name):
    kernel, like = KERNELS[name]
    start = time.perf_counter()
    result = parity.check(kernel, f"torch.nn.functional.{like}", ndim=2, device="cpu", without=left_out(name))
    seconds = time.perf_counter() - start
    verdicts = result.ok, passes_a_usual_test(kernel, like, FULL), passes_a_usual_test(kernel, like, FULL + HALF)
    told = "passes" if result.ok else result.findings[0].summary
    print(f"{'ok  ' if result.ok == (name in RIGHT) else 'MISS'} {seconds:4.1f} s  {name}: {told}", flush=True)
    return verdicts


if __name__ == "__main__":
    names = sys.argv[1:] or list(KERNELS)
    with ProcessPoolExecutor(os.cpu_count(), get_context("spawn")) as processes:
        passed = dict(zip(names, processes.map(score, names), strict=True))
    faulty, right = ([name for name in names if name in group] for group in (FAULTY, RIGHT))
    for column, method in enumerate(
        ("parity.check", "assert_close, float32 and float64", "assert_close, all four dtypes")
    ):
        caught, rejected = (sum(not passed[name][column] for name in group) for group in (faulty, right))
        print(
            f"{method}: catches {caught} of {len(faulty)} faulty kernels, rejects {rejected} of {len(right)} right ones"
        )
    sys.exit(any(passed[name][0] != (name in RIGHT) for name in names))
