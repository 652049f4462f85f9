"""The losses that add up several axes before they divide, in `expected`, `check` and `explain`."""

import json
import os
import subprocess

import numpy as np
import pytest

import parity as api

pytestmark = pytest.mark.xdist_group("pooling")
AXES = [None, -1, 0, [1, 2], [0, 1], [-1, 0]]
RANDOM = np.random.default_rng(0)
TARGET, PREDICTION = RANDOM.random((2, 3, 4)).round(), RANDOM.random((2, 3, 4)).astype(np.float32)

KERAS_S_ANSWERS = """
import json, sys, keras, torch
target, prediction, axes = json.load(sys.stdin)
for axis in axes:
    x = torch.tensor(prediction, requires_grad=True)
    value = keras.losses.tversky(target, x, 0.25, 0.25, tuple(axis) if isinstance(axis, list) else axis)
    value.sum().backward()
    print(json.dumps([value.tolist(), x.grad.tolist()]))
"""

KERNELS = """
from keras import ops

def right(y_true, y_pred):
    y_true = ops.cast(y_true, y_pred.dtype)
    return 1 - 2 * ops.sum(y_true * y_pred) / (ops.sum(y_true + y_pred) + 1e-7)

def mean_over_rows(y_true, y_pred):
    y_true = ops.cast(y_true, y_pred.dtype)
    return ops.mean(1 - 2 * ops.sum(y_true * y_pred, -1) / (ops.sum(y_true + y_pred, -1) + 1e-7))
"""


@pytest.mark.long
def test_expected_pools_the_axes_that_keras_does(pool, need):
    need("keras-torch")
    if pool.versions("keras-torch").meet("keras<3.8"):
        pytest.skip("this Tversky loss has no axis")
    done = subprocess.run(
        [pool.python, "-c", KERAS_S_ANSWERS],
        input=json.dumps([TARGET.tolist(), PREDICTION.tolist(), AXES]),
        env=os.environ | {"KERAS_BACKEND": "torch", "KERAS_TORCH_DEVICE": "cpu"},
        capture_output=True,
        text=True,
        check=True,
    )
    for axis, (value, gradient) in zip(AXES, map(json.loads, done.stdout.splitlines()), strict=True):
        expected = api.expected("keras.losses.tversky", TARGET, PREDICTION, alpha=0.25, beta=0.25, axis=axis)
        assert np.shape(value) == expected.value.shape
        assert (abs(value - expected.value) <= expected.budget).all() and (expected.budget < 1e-5).all()
        assert (abs(gradient - expected.gradient) <= expected.gradient_budget).all()


def test_alpha_weighs_the_false_positives():
    expected = api.expected("keras.losses.Tversky", [[1, 0, 0, 0]], [[1.0, 1, 1, 0]], alpha=0.3, beta=0.7)
    assert expected.value == pytest.approx(0.375)


@pytest.mark.parametrize("axis", [3, (0, -4), "last"])
def test_an_axis_that_the_prediction_lacks_is_refused(axis):
    with pytest.raises(api.ParityError, match="has no axis"):
        api.expected("keras.losses.dice", TARGET, PREDICTION, axis=axis)


@pytest.mark.long
@pytest.mark.parametrize("name,status", [("right", 0), ("mean_over_rows", 1)])
def test_a_kernel_without_an_axis_must_pool_the_whole_batch(parity, need, tmp_path, name, status):
    need("keras-torch")
    (tmp_path / "k.py").write_text(KERNELS)
    few = ("--impl", "keras-torch", "--dtype", "float32", "--family", "ordinary", "--device", "cpu")
    done = parity("check", f"k.py:{name}", "--like", "keras.losses.dice", *few)
    assert done.returncode == status, done.stdout + done.stderr


def test_explain_tells_a_ratio_of_the_batch_from_a_ratio_of_each_sample():
    axes = tuple(range(1, PREDICTION.ndim))
    by_sample = np.mean(1 - 2 * (PREDICTION * TARGET).sum(axes) / (PREDICTION + TARGET).sum(axes))
    result = api.explain(PREDICTION, TARGET, {"mine": f"{by_sample:.6f}"}, loss="dice", verify=False)
    assert result.explanations[0].causes == ["ratio-by-sample"]
