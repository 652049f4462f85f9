"""`check` and `expected`. benchmarks/kernels.py scores every kernel of kernels.py; a few stand here."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import parity as api

pytest.importorskip("torch")
import kernels
import torch
import torch.nn.functional as F

CE = "torch.nn.functional.cross_entropy"
CPU = {"ndim": 2, "device": "cpu"}


def test_a_right_kernel_passes_by_default_and_lists_what_it_inherits():
    result = api.check(F.cross_entropy, CE, device="cpu")
    assert result.ok
    assert result.counts["agrees"] > 2000
    assert {"junk-in-ignored-row", "masked-logit-dense"} <= {finding.cause for finding in result.inherited}


def test_a_finding_has_a_small_input_and_names_the_slip(parity, tmp_path):
    function = f"{kernels.__file__}:divides_by_all_rows"
    done = parity(
        "check", function, "--like", CE, "--ndim", 2, "--dtype", "float32", "--device", "cpu", "--json", "r.json"
    )
    assert done.returncode == 1
    report = json.loads((tmp_path / "r.json").read_text())
    finding = report["findings"][0]
    assert "an ignore index" in finding["summary"]
    assert "divides by all rows, ignored ones included" in finding["summary"]
    assert np.size(json.loads(finding["example"]["prediction"])) <= 6
    assert "x the budget" in finding["example"]["stock"]
    assert {"weight", "reduction", "label_smoothing"} <= set(report["left_out"])


@pytest.mark.parametrize("name", ["online_softmax_without_rescaling", "shifts_the_logits_in_place", "kink_at_zero"])
def test_faulty_kernels_fail(name):
    kernel, like = kernels.FAULTY[name]
    with pytest.raises(AssertionError, match="FAIL"):
        api.assert_parity(kernel, f"F.{like}", dtype=torch.float32, **CPU)


def test_being_wrong_in_another_way_than_the_stock_function_fails():
    def kernel(x, y):
        return F.cross_entropy(x, y).nan_to_num(3.0, torch.inf)

    assert not api.check(kernel, CE, family="masked", dtype="float32", **CPU)


def test_modules_and_classes():
    small = {"family": "ordinary", "dtype": "float32", "device": "cpu"}
    assert api.check(torch.nn.MSELoss(), "F.mse_loss", **small).left_out == ["reduction", "weight"]
    assert api.check(torch.nn.NLLLoss, "torch.nn.NLLLoss", **small).counts["by_design"]


def test_a_crashing_kernel_fails_and_is_given_up_on():
    import os

    result = api.check(lambda x, t: os.abort(), "F.mse_loss", dtype="float32", **CPU)
    assert not result
    assert "crash" in result.findings[0].cause
    assert "crashed or hung" in result.left_out[-1]


def test_nothing_to_check_is_an_error():
    with pytest.raises(api.ParityError, match="nothing could be checked"):
        api.check(F.mse_loss, "F.mse_loss", ndim=7)


def test_a_closure_in_a_script_does_not_run_the_script_again(tmp_path):
    (tmp_path / "main.py").write_text(
        "import parity\n"
        "print('started', file=open('log', 'a'))\n"
        "power = 2\n"
        "parity.assert_parity(lambda x, t: ((x - t) ** power).mean(), 'F.mse_loss', dtype='float32', "
        "family='ordinary')\n"
    )
    subprocess.run([sys.executable, "main.py"], cwd=tmp_path, check=True)
    assert (tmp_path / "log").read_text() == "started\n"


@pytest.mark.parametrize(
    "implementation,like,code",
    [
        ("keras-jax", "keras.losses.mean_squared_error", "keras.ops.mean((b - a.reshape(b.shape)) ** 2, -1)"),
        ("tf.nn", "tf.nn.sigmoid_cross_entropy_with_logits", "tf.nn.softplus(b) - a * b"),
        ("optax", "optax.losses.squared_error", "(a - b) ** 2"),
    ],
)
def test_other_frameworks(parity, need, tmp_path, implementation, like, code):
    need(implementation)
    imports = {"keras-jax": "import keras", "tf.nn": "import tensorflow as tf"}.get(implementation, "")
    (tmp_path / "mine.py").write_text(f"{imports}\ndef loss(a, b):\n    return {code}\n")
    selection = ("--impl", implementation, "--dtype", "float32", "--family", "ordinary", "--device", "cpu", "--ndim", 2)
    done = parity("check", "mine:loss", "--like", like, *selection)
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.parametrize(
    "name,target,options",
    [
        ("cross_entropy", "labels", {"weight": (4,), "ignore_index": 2, "label_smoothing": 0.2}),
        ("cross_entropy", "dense", {"weight": (4,), "reduction": "none"}),
        ("nll_loss", "labels", {"reduction": "sum"}),
        ("binary_cross_entropy_with_logits", "dense", {"weight": (4, 1), "pos_weight": (5,)}),
        ("mse_loss", "dense", {"weight": (3, 4, 5)}),
    ],
)
def test_expected_is_what_torch_gives(name, target, options):
    torch.manual_seed(0)
    x = torch.randn(3, 4, 5, requires_grad=True)
    target = torch.randint(4, (3, 5)) if target == "labels" else torch.rand(3, 4, 5)
    options = {key: 0.5 + torch.rand(value) if isinstance(value, tuple) else value for key, value in options.items()}
    (value := getattr(F, name)(x, target, **options)).sum().backward()
    expected = api.expected(f"torch.nn.functional.{name}", x, target, **options)
    np.testing.assert_array_less(abs(value.detach().numpy() - expected.value), expected.budget)
    assert (abs(x.grad.numpy() - expected.gradient) <= expected.gradient_budget).all()
    assert (expected.budget < 1e-4 * (1 + abs(expected.value))).all()


def test_expected_follows_keras():
    labels, logits = [0, 1, 2], [[2, 1, 0], [0, 1, 3], [1, 1, 1]]
    like = "keras.losses.SparseCategoricalCrossentropy"
    assert api.expected(like, labels, logits, from_logits=True, sample_weight=[1, 2, 5]).value == pytest.approx(
        3.413453
    )
    assert api.expected("keras.losses.binary_crossentropy", [[1]], [[0.0]]).value == pytest.approx([16.118095])
    with pytest.raises(api.ParityError, match="label 3 is not one of the 3 classes"):
        api.expected(like, [0, 1, 3], logits)
    with pytest.raises(api.ParityError, match="takes no weight"):
        api.expected(like, labels, logits, weight=1)


@pytest.mark.parametrize("page", ["check.md", "explain.md"])
def test_the_how_to_works(tmp_path, page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    (tmp_path / "how_to.py").write_text("\n".join(block.partition("```")[0] for block in text.split("```python\n")[1:]))
    subprocess.run([sys.executable, "how_to.py"], cwd=tmp_path, check=True)


@pytest.mark.parametrize(
    "name,options",
    [
        ("l1_loss", {"weight": torch.arange(1.0, 25).reshape(2, 3, 4)}),
        ("huber_loss", {"delta": 0.3, "reduction": "sum"}),
        ("smooth_l1_loss", {"beta": 0.3}),
        ("kl_div", {"reduction": "batchmean"}),
        ("kl_div", {"reduction": "none", "log_target": True}),
    ],
)
def test_expected_for_the_distances(name, options):
    torch.manual_seed(0)
    stock, x, target = getattr(F, name), torch.randn(2, 3, 4, requires_grad=True), torch.rand(2, 3, 4)
    (value := stock(x, target, **options)).sum().backward()
    expected = api.expected(f"F.{name}", x, target, **options)
    assert (abs(value.detach().numpy() - expected.value) <= expected.budget).all()
    assert (abs(x.grad.numpy() - expected.gradient) <= expected.gradient_budget).all()


@pytest.mark.parametrize(
    "like,right,faulty",
    [
        ("l1_loss", lambda x, t: (x - t).abs().mean(), lambda x, t: ((x - t) ** 2 + 1e-12).sqrt().mean()),
        (
            "huber_loss",
            lambda x, t, delta=1.0: F.huber_loss(t, x, delta=delta),
            lambda x, t, delta=1.0: F.smooth_l1_loss(x, t, beta=delta),
        ),
        (
            "kl_div",
            lambda x, t: (torch.xlogy(t, t) - torch.where(t > 0, t * x, 0)).mean(),
            lambda x, t: (t * (t.log() - x)).mean(),
        ),
    ],
    ids=["l1", "huber", "kl"],
)
def test_kernels_for_the_distances(like, right, faulty):
    api.assert_parity(right, f"F.{like}", dtype="float32", **CPU)
    assert not api.check(faulty, f"F.{like}", dtype="float32", **CPU)
