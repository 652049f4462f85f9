"""`check` between frameworks, and on the command line."""

import json

import pytest

LOSSES = """
import numpy as np

def example():
    random = np.random.default_rng(0)
    return random.normal(size=(4, 6)), random.normal(size=(4, 6)), np.array([1.0, 0, 1, 1])

def in_numpy(a, b, mask):
    return (np.logaddexp(0, a * b).sum(-1) * mask).sum() / max(mask.sum(), 1)

def in_torch(a, b, mask):
    import torch
    return (-torch.nn.functional.logsigmoid(-a * b).sum(-1) * mask).sum() / mask.sum().clamp(min=1)

def in_jax(a, b, mask):
    import jax
    return (jax.nn.softplus(a * b).sum(-1) * mask).sum() / jax.numpy.maximum(mask.sum(), 1)

def in_tensorflow(a, b, mask):
    import tensorflow as tf
    return tf.reduce_sum(tf.reduce_sum(tf.nn.softplus(a * b), -1) * mask) / tf.maximum(tf.reduce_sum(mask), 1)

def in_keras(a, b, mask):
    from keras import ops
    return ops.sum(ops.sum(ops.softplus(a * b), -1) * mask) / ops.maximum(ops.sum(mask), 1)

def counts_padding(a, b, mask):
    import jax
    return (jax.nn.softplus(a * b).sum(-1) * mask).mean()

def half_detached(a, b, mask):
    return in_torch(a, (b + b.detach()) / 2, mask)
"""


@pytest.fixture
def check(parity, tmp_path):
    (tmp_path / "losses.py").write_text(LOSSES)

    def check(function, reference, *options, **environment):
        names = f"losses.py:{function}", "--like", f"losses.py:{reference}", "--example", "losses.py:example"
        return parity("check", *names, "--family", "ordinary", "--family", "scaled", *options, **environment)

    return check


@pytest.mark.long
@pytest.mark.parametrize(
    "function,reference,needs",
    [
        ("in_jax", "in_torch", ["optax", "torch"]),
        ("in_torch", "in_tensorflow", ["tf.nn", "torch"]),
        ("in_keras", "in_numpy", ["keras-torch"]),
        ("in_numpy", "in_jax", ["optax"]),
    ],
)
def test_a_right_port_passes(check, need, function, reference, needs):
    need(*needs)
    done = check(function, reference, KERAS_BACKEND="torch" if function == "in_keras" else "")
    assert done.returncode == 0, done.stdout + done.stderr
    assert "mask[A] is a mask" in done.stdout


@pytest.mark.long
def test_a_numpy_reference_has_gradients(check, need):
    need("torch")
    done = check("half_detached", "in_numpy", "--framework", "torch", "--dtype", "float32")
    assert done.returncode == 1 and "wrong gradient of b on ordinary inputs" in done.stdout


@pytest.mark.long
def test_a_wrong_port_fails_in_every_format_with_a_test_to_paste(check, need, parity, tmp_path):
    need("optax", "torch")
    reports = "--json", "out.json", "--html", "out.html", "--markdown", "out.md", "--junit", "out.xml"
    done = check("counts_padding", "in_torch", "--framework", "jax", "--family", "padding", *reports)
    assert done.returncode == 1, done.stdout + done.stderr
    for name in ("out.json", "out.html", "out.md", "out.xml"):
        assert "wrong value on padded or masked inputs" in (tmp_path / name).read_text()
    (finding,) = json.loads((tmp_path / "out.json").read_text())["findings"]
    assert finding["severity"] == "high"
    (tmp_path / "test_pasted.py").write_text(finding["test"])
    pasted = parity("-q", "test_pasted.py", module="pytest")
    assert "1 failed" in pasted.stdout and "AssertionError: FAIL" in pasted.stdout


@pytest.mark.long
@pytest.mark.parametrize(
    "arguments,complaint",
    [
        (["--like", "losses.py:in_numpy"], "give --example"),
        (["--like", "losses.py:nothing", "--example", "losses.py:example"], "has no attribute 'nothing'"),
        (["--like", "losses.py:in_numpy", "--example", "other.py:example"], "there is no file other.py"),
        (["--like", "torch.nn.MSELoss", "--framework", "jax"], "needs an example"),
    ],
)
def test_bad_arguments_exit_2(check, parity, arguments, complaint):
    done = parity("check", "losses.py:in_numpy", *arguments)
    assert done.returncode == 2 and complaint in done.stderr
