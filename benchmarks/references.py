"""Times a check against a reference through the API, pytest and the command line.

python benchmarks/references.py
"""

import subprocess
import sys
import time
from functools import partial

import torch
import torch.nn.functional as F

import parity


def plain(hidden, weight, labels):
    return F.cross_entropy((hidden @ weight.T).float(), labels)


def fused(hidden, weight, labels):
    parts = zip(hidden.split(256), labels.split(256), strict=True)
    total = sum(F.cross_entropy((h @ weight.T).float(), y, reduction="sum") for h, y in parts)
    return total / (labels != -100).sum()


def faulty(hidden, weight, labels):
    return fused(hidden, weight, labels) * (labels != -100).float().mean()


def in_jax(hidden, weight, labels):
    import jax

    log_probabilities = jax.nn.log_softmax((hidden @ weight.T).astype("float32"))
    return -jax.numpy.take_along_axis(log_probabilities, labels[:, None], 1).mean()


def example(rows=8, width=16, classes=32):
    torch.manual_seed(0)
    hidden, weight = torch.randn(rows, width), torch.randn(classes, width) / width**0.5
    return hidden.requires_grad_(), weight.requires_grad_(), torch.randint(classes, (rows,))


def test_fused():
    parity.assert_parity(fused, like=plain, example=example)


def timed(label, work):
    start = time.perf_counter()
    work()
    print(f"{time.perf_counter() - start:5.1f} s  {label}", flush=True)


def command(*words):
    return partial(subprocess.run, [sys.executable, "-m", *words], check=True, capture_output=True)


if __name__ == "__main__":
    timed("the first check in a process", test_fused)
    timed("a second check", test_fused)
    timed("a faulty function", partial(parity.check, faulty, plain, example=example))
    timed("a large example", partial(parity.assert_parity, fused, plain, example=example(256, 256, 8000)))
    for label in ("a port to JAX", "that port again"):
        timed(label, partial(parity.assert_parity, in_jax, plain, example=example, framework="jax"))
    names = f"{__file__}:fused", "--like", f"{__file__}:plain", "--example", f"{__file__}:example"
    timed("the command line", command("parity", "check", *names))
    timed("pytest, with one test", command("pytest", __file__))
