"""`parity record`, on real scripts."""

import json
import subprocess
import sys
import textwrap
from importlib.util import find_spec

import pytest

from parity.tools.record import job
from parity.tools.record.merging import distinct_calls, read_notes
from parity.worker.recorder.notes import MOST_VARIANTS, TOO_MANY_VARIANTS


def needs(*packages):
    return pytest.mark.skipif(not all(map(find_spec, packages)), reason=f"it needs {' and '.join(packages)}")


@pytest.fixture
def record(parity, tmp_path):
    """Gives the finished command, and the calls by their line and function."""

    def record(script, *options, **environment):
        (tmp_path / "train.py").write_text(textwrap.dedent(script).lstrip())
        done = parity("record", "--out", "job.toml", *options, "--", sys.executable, "train.py", **environment)
        assert done.returncode == 0, done.stderr
        assert str(tmp_path) not in (tmp_path / "job.toml").read_text()
        calls = job.load(tmp_path / "job.toml")
        return done, {(call.site.removeprefix("train.py:"), call.function): call for call in calls}

    return record


TORCH = """
    import multiprocessing, torch, torch.nn.functional as F
    torch.manual_seed(0)
    criterion = torch.nn.CrossEntropyLoss(label_smoothing=0.07)
    for rows in range(3, 60):
        logits = torch.linspace(-2.345, 7.891, rows * 10).reshape(rows, 10)
        logits[0, 1] = -torch.inf
        criterion(logits, torch.arange(rows) % 10)
        F.huber_loss(logits, logits, delta=1 / rows)
    class OwnLoss(torch.nn.Module):
        def forward(self, x):
            return F.l1_loss(x, 2 * x)
    x = torch.randn(4, 3, requires_grad=True)
    print(torch.jit.script(OwnLoss())(x).item())
    child = multiprocessing.get_context("fork").Process(target=lambda: F.soft_margin_loss(x, x.sign()))
    child.start(), child.join()
    step = torch.compile(lambda x: F.mse_loss(x, torch.rand(4, 3), reduction="sum"), backend="eager", fullgraph=True)
    for _ in range(3):
        step(x).backward()
        print(x.grad.tolist())
"""


@pytest.mark.long
@needs("torch")
def test_torch_calls_are_noted_once_and_the_numbers_stay(record, tmp_path):
    done, calls = record(TORCH, "--steps", 2)
    plain = subprocess.run([sys.executable, "train.py"], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert done.stdout.splitlines() == plain.stdout.splitlines()[:-1]
    assert "ended after 2 steps" in done.stderr
    functional = "torch.nn.functional."
    assert list(calls) == [
        ("7", "torch.nn.CrossEntropyLoss"),
        ("8", functional + "huber_loss"),
        ("13", "OwnLoss"),
        ("14", functional + "soft_margin_loss"),
        ("16", functional + "mse_loss"),
    ]
    module, scheduled, own, _, compiled = calls.values()
    assert (module.options, module.mode, module.device) == ({"label_smoothing": 0.07}, "eager", "cpu")
    assert module.arrays == (
        job.Array("input", "float32", (59, 10), (3, 10), (-2.4, 7.9), nonfinite=("-inf",)),
        job.Array("target", "int64", (59,), (3,), (0, 9), whole=True),
    )
    assert scheduled.unjudged == TOO_MANY_VARIANTS
    assert (tmp_path / "job.toml").read_text().count("delta") == MOST_VARIANTS
    assert own.unjudged == "it is a loss of your own"
    assert (compiled.mode, compiled.options) == ("compiled", {"reduction": "sum"})
    assert compiled.arrays[0] == job.Array("input", "float32", (4, 3))


FIT = """
    import keras, numpy as np
    x, labels = np.ones((16, 4), "float32"), np.arange(16) % 3
    first = keras.Input((4,))
    model = keras.Model(first, [keras.layers.Dense(3, activation="softmax")(first) for _ in range(3)])
    def mine(target, prediction):
        return prediction[:, 0]
    losses = ["sparse_categorical_crossentropy", keras.losses.Tversky(alpha=0.3), mine]
    model.compile("sgd", losses, metrics=[[], ["categorical_crossentropy"], []])
    count = keras.callbacks.LambdaCallback(on_epoch_end=lambda epoch, logs: print(epoch, flush=True))
    model.fit(x, [labels, x[:, :3], labels], batch_size=16, epochs=10**6, verbose=0, callbacks=[count])
"""


def assert_fit_was_noted(done, calls, backend, mode):
    assert done.stdout.split()[-2:] == ["1", "2"]
    in_fit = {function: call for (_, function), call in calls.items() if not function.startswith(("tf.", "optax."))}
    assert list(in_fit) == ["keras.losses.SparseCategoricalCrossentropy", "keras.losses.Tversky", "mine"]
    by_name, by_object, own = in_fit.values()
    assert (by_name.backend, by_name.mode, by_name.options, by_object.options) == (backend, mode, {}, {"alpha": 0.3})
    assert by_name.arrays[1] == job.Array("y_pred", "float32", (16, 3))
    assert own.unjudged == "it is a loss of your own"
    assert by_name.site.startswith("train.py:")


@pytest.mark.long
@needs("tensorflow", "keras")
def test_tf_nn_and_fit_on_tensorflow(record):
    before = """
    import tensorflow as tf
    @tf.function(input_signature=[tf.TensorSpec([None, 3])])
    def step(x):
        return tf.nn.sigmoid_cross_entropy_with_logits(labels=x, logits=x)
    print(step(tf.zeros((1, 3))).numpy()[0, 0])"""
    done, calls = record(before + FIT, "--steps", 3, KERAS_BACKEND="tensorflow", CUDA_VISIBLE_DEVICES="")
    assert done.stdout.startswith("0.6931472\n")
    traced = calls["4", "tf.nn.sigmoid_cross_entropy_with_logits"]
    assert (traced.mode, traced.arrays[1]) == ("graph", job.Array("logits", "float32", (-1, 3)))
    assert_fit_was_noted(done, calls, "tensorflow", "graph")
    assert calls["15", "keras.losses.SparseCategoricalCrossentropy"].activated


@pytest.mark.long
@needs("optax", "keras")
def test_optax_and_fit_on_jax(record):
    before = """
    import jax, optax
    x = jax.numpy.array([1.0, 4.0])
    print(jax.grad(lambda x: optax.huber_loss(x, x * 0, delta=2.0).sum())(x))
    print(jax.jit(optax.losses.squared_error)(x, x * 0))"""
    done, calls = record(before + FIT, "--steps", 3, KERAS_BACKEND="jax", JAX_PLATFORMS="cpu")
    assert done.stdout.startswith("[1. 2.]\n[ 1. 16.]\n")
    eager, compiled = calls["3", "optax.losses.huber_loss"], calls["4", "optax.losses.squared_error"]
    assert (eager.mode, eager.options, eager.arrays[0].range) == ("eager", {"delta": 2.0}, (1, 4))
    assert (compiled.mode, compiled.arrays[0].range) == ("compiled", None)
    assert_fit_was_noted(done, calls, "jax", "compiled")


def test_a_script_without_a_loss_is_an_error_and_keeps_its_sitecustomize(parity, bare, tmp_path):
    python, site = bare
    (site / "sitecustomize.py").write_text("import builtins; builtins.GREETING = 'mine'")
    code = "import sys; print(GREETING, sys.argv[1:], 'sitecustomize' in sys.modules)"
    done = parity("record", "--out", "job.toml", "--", python, "-c", code, "--steps", "--", "x", PYTHONPATH=str(site))
    assert (done.returncode, done.stdout) == (2, "mine ['--steps', '--', 'x'] True\n")
    assert "called no loss" in done.stderr
    assert not (tmp_path / "job.toml").exists()


@pytest.mark.parametrize(
    "out,command,told",
    [
        ("job.toml", [sys.executable, "-c", "raise SystemExit(3)"], "the script failed: it ended with status 3"),
        ("job.toml", ["train.py"], "put the interpreter first"),
        ("pyproject.toml", [sys.executable, "-c", "pass"], "which is not a job file"),
    ],
)
def test_what_cannot_be_recorded_is_told(parity, tmp_path, out, command, told):
    (tmp_path / "pyproject.toml").write_text("[project]")
    done = parity("record", "--out", out, "--", *command)
    assert done.returncode == 2
    assert told in done.stderr
    assert [path.read_text() for path in tmp_path.glob("*.toml")] == ["[project]"]


def test_the_notes_of_several_processes_are_joined():
    def note(rows, low, whole):
        array = {"name": "t", "dtype": "float32", "shape": [rows], "range": [low, 1], "whole": whole}
        return json.dumps({"site": "a:1", "function": "f", "mode": "eager", "device": "cpu", "arrays": [array]}) + "\n"

    (call,) = distinct_calls(read_notes(note(5, 0, True) + note(9, -0.123, False) + note(7, 1, True) + '{"site'))
    assert call.arrays == (job.Array("t", "float32", (9,), (5,), (-0.13, 1)),)
