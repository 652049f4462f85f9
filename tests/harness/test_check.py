"""`check`. benchmarks/kernels.py scores every kernel of kernels.py; a few stand here."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest

import parity as api

pytest.importorskip("torch")
import kernels
import torch
import torch.nn.functional as F

CE = "torch.nn.functional.cross_entropy"
CPU = {"ndim": 2, "device": "cpu"}


@pytest.mark.long
def test_a_right_kernel_passes_by_default_and_lists_what_it_inherits():
    result = api.check(F.cross_entropy, CE, device="cpu")
    assert result.ok
    assert result.counts["agrees"] > 2000
    assert {"junk-in-ignored-row", "masked-logit-dense"} <= {finding.cause for finding in result.inherited}


@pytest.mark.long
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


@pytest.mark.long
@pytest.mark.parametrize(
    "name,family",
    [
        ("repeats_all_rows_for_an_empty_tail", "whole-chunks"),
        ("divides_each_chunk_by_its_count", "whole-chunks"),
        ("misses_a_label_at_a_seam", "seam-labels"),
        ("stores_its_gradient_before_the_loss_scale", "loss-scaled"),
        ("skips_scaling_if_the_first_upstream_is_1", "masked-upstream"),
    ],
)
def test_what_training_feeds_a_kernel(name, family):
    kernel, like = kernels.FAULTY[name]
    result = api.check(kernel, f"F.{like}", family=[family, "ordinary"], without=kernels.left_out(name), **CPU)
    assert family in {check.split("/")[2] for finding in result.findings for check in finding.checks}


@pytest.mark.long
def test_a_module_is_called_in_eval_mode_too():
    class Loss(torch.nn.MSELoss):
        def forward(self, x, t):
            return super().forward(x, t) * (1 if self.training else 2)

    result = api.check(Loss, "torch.nn.MSELoss", family="ordinary", dtype="float32", **CPU)
    assert {finding.cause for finding in result.findings} == {"wrong numbers after .eval()"}


@pytest.mark.long
@pytest.mark.parametrize("name", ["online_softmax_without_rescaling", "shifts_the_logits_in_place", "kink_at_zero"])
def test_faulty_kernels_fail(name):
    kernel, like = kernels.FAULTY[name]
    with pytest.raises(AssertionError, match="FAIL"):
        api.assert_parity(kernel, f"F.{like}", dtype=torch.float32, without=kernels.left_out(name), **CPU)


def test_being_wrong_in_another_way_than_the_stock_function_fails():
    def kernel(x, y):
        return F.cross_entropy(x, y).nan_to_num(3.0, torch.inf)

    assert not api.check(kernel, CE, family="masked", dtype="float32", **CPU)


@pytest.mark.long
def test_modules_and_classes():
    small = {"family": "ordinary", "dtype": "float32", "device": "cpu"}
    assert api.check(torch.nn.MSELoss(), "F.mse_loss", **small).left_out == ["reduction", "weight"]
    assert api.check(torch.nn.NLLLoss, "torch.nn.NLLLoss", **small).counts["by_design"]


@pytest.mark.long
def test_a_crashing_kernel_fails_and_is_given_up_on():
    import os

    result = api.check(lambda x, t: os.abort(), "F.mse_loss", dtype="float32", **CPU)
    assert not result
    assert "crash" in result.findings[0].cause
    assert "crashed or hung" in result.left_out[-1]


@pytest.mark.long
def test_a_second_check_has_the_first_one_s_stock_worker_and_nothing_of_its_function():
    def workers():
        return {each.pid for each in psutil.Process().children() if each.cmdline()[-1].endswith("launch.py")}

    small = {"family": "ordinary", "dtype": "float32", "derivative": "gradient", **CPU}
    assert not api.check(lambda x, t: F.mse_loss(x, t) * 2, "F.mse_loss", **small)
    kept = workers()
    assert api.check(F.mse_loss, "F.mse_loss", **small).left_out == ["inputs that are not 2-D"]
    assert kept
    assert workers() == kept


@pytest.mark.long
def test_nothing_to_check_is_an_error():
    with pytest.raises(api.ParityError, match="nothing could be checked"):
        api.check(F.mse_loss, "F.mse_loss", ndim=7)


@pytest.mark.long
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


@pytest.mark.long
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


@pytest.mark.long
@pytest.mark.parametrize("page", ["check.md", "derivatives.md", "explain.md"])
def test_the_how_to_works(tmp_path, page):
    text = (Path(__file__).parents[2] / "docs" / page).read_text("utf-8")
    (tmp_path / "how_to.py").write_text("\n".join(block.partition("```")[0] for block in text.split("```python\n")[1:]))
    subprocess.run([sys.executable, "how_to.py"], cwd=tmp_path, check=True)


@pytest.mark.long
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


SMALL = {
    "device": "cpu",
    "ndim": 2,
    "family": ["ordinary", "offset+1e2", "extreme", "wide-259"],
    "dtype": ["float32", "bfloat16"],
}


@pytest.mark.long
@pytest.mark.parametrize(
    "name,told",
    [
        ("counts_padding", "divides by all rows"),
        ("takes_padding_for_an_index_from_the_end", "wrong numbers"),
        ("cannot_ignore_label_0", "ignore=0"),
        ("divides_by_a_beta_of_0", "constant=0.0"),
        ("one_percent_high", "errors of one sign"),
        ("truncates_its_gradient", "errors of one sign"),
        ("assumes_packed_rows", "stored padded"),
        ("reads_the_target_with_the_prediction_s_strides", "transposed:target"),
        ("forgets_the_storage_offset", "stored offset"),
        ("scales_an_expanded_upstream_once_a_row", "stored expanded"),
        ("smooths_without_gradients", "when no input requires a gradient"),
        ("unstable_under_no_grad", "under torch.no_grad"),
        ("sums_in_inference_mode", "under torch.inference_mode"),
        ("spoils_a_second_backward", "on a second backward pass"),
        ("shares_its_buffer_between_calls", "called again before the backward pass"),
        ("overwrites_the_upstream_gradient", "modified the upstream gradient"),
        ("clamps_labels_before_ignoring", "ignore=255"),
        ("remembers_the_count_by_tensor", "held other numbers in an earlier call"),
        ("rounds_float32_targets", "float32 targets beside half precision"),
        ("reads_one_weight_a_row", "weights=element"),
        ("reads_weights_in_the_prediction_s_dtype", "float32 weights beside half precision"),
    ],
)
def test_a_fault_of_each_kind_is_named(name, told):
    kernel, like = kernels.FAULTY[name]
    result = api.check(kernel, f"F.{like}", without=kernels.left_out(name), **SMALL)
    assert any(told in finding.summary for finding in result.findings), result


@pytest.mark.long
def test_what_a_kernel_is_not_for_can_be_left_out():
    def kernel(x, y):
        assert x.is_contiguous() and y.is_contiguous() and not x.is_inference()
        return F.cross_entropy(x, y, reduction="none").mean()

    assert api.check(kernel, CE, without=["strides", "inference_mode", "padding"], **SMALL)


@pytest.mark.long
def test_a_kernel_that_takes_a_label_past_the_last_class_is_told_so():
    def lenient(x, y):
        return F.cross_entropy(x, y.masked_fill(y >= x.shape[1], -100) if y.ndim == 1 else y)

    told = [
        "past the last class" in str(api.check(each, CE, family="ordinary", dtype="float32", **CPU))
        for each in (lenient, F.cross_entropy)
    ]
    assert told == [True, False]


@pytest.mark.long
def test_a_positive_weight_comes_by_channel_too():
    def kernel(x, t, pos_weight=None):
        flat = pos_weight if pos_weight is None else pos_weight.flatten().repeat(x.shape[-1])[: x.shape[-1]]
        return F.binary_cross_entropy_with_logits(x, t, pos_weight=flat)

    result = api.check(kernel, "F.binary_cross_entropy_with_logits", family="ordinary", dtype="float32", device="cpu")
    assert {"layout=grid" in check for finding in result.findings for check in finding.checks} == {True}


@pytest.mark.long
def test_a_pass_says_what_was_not_checked():
    result = api.check(kernels.shifted_by_the_maximum, CE, **SMALL)
    assert result.ok
    assert {"padding (it raises on the label -100)", "soft-targets (it raises on them)"} <= set(result.left_out)
    assert {"float16", "cuda", "compiled mode", "second derivatives"} <= set(result.not_checked)
    assert {"float32", "cpu", "eager mode"}.isdisjoint(result.not_checked)
    assert "Not checked: float64, float16" in str(result)


@pytest.mark.long
@pytest.mark.parametrize("like,ndim", [("cross_entropy", 1), ("cross_entropy", 3), ("nll_loss", 4), ("mse_loss", 4)])
def test_each_number_of_axes_gets_the_sizes_too(like, ndim):
    def kernel(x, t):
        assert x.ndim == ndim
        return getattr(F, like)(x, t) * (1.01 if 259 in x.shape else 1)

    result = api.check(kernel, f"F.{like}", **{**SMALL, "ndim": ndim, "dtype": "float32"})
    assert result.counts["agrees"] > 10
    assert {check.split("/")[2] for finding in result.findings for check in finding.checks} == {"wide-259"}


@pytest.mark.long
@pytest.mark.parametrize("share", [0.05, 1])
def test_a_kernel_that_is_randomly_wrong_is_given_no_other_cause(share):
    import random

    def kernel(x, y, chance=random.Random(0)):  # noqa: B008
        return F.cross_entropy(x, y) * (1 + chance.random() * (chance.random() < share))

    result = api.check(kernel, CE, dtype="float32", **CPU)
    assert [finding.cause.partition(": ")[2] for finding in result.findings] == [
        "the function is random, or keeps state"
    ]


@pytest.mark.long
@pytest.mark.parametrize("share,passes", [(0.6, False), (0.97, True)])
def test_where_the_stock_function_is_wrong_only_a_far_closer_answer_passes(share, passes):
    def kernel(x, y):  # over this many rows the stock mean is 0
        loss = F.nll_loss(x.float(), y)
        return loss - (1 - share) * loss.detach()

    result = api.check(kernel, "F.nll_loss", family="spiked-70001", dtype="float16", without="padding", **CPU)
    assert (result.ok, result.counts["agrees"]) == (passes, 0)


@pytest.mark.long
def test_a_slip_is_not_named_if_it_would_spoil_right_answers():
    def kernel(x, y, ignore_index=-100):
        return F.cross_entropy(x, y, ignore_index=ignore_index, reduction="sum") / (y != ignore_index).sum().clamp(1)

    result = api.check(kernel, CE, dtype="float32", without="soft-targets", **CPU)
    assert {finding.cause for finding in result.findings} == {"gives 0, not NaN, for a mean over nothing"}


@pytest.mark.long
def test_a_fault_that_needs_earlier_calls_is_told_as_one():
    def kernel(x, t, first=[]):  # noqa: B006
        first.append(x.numel())
        return (x - t).square().sum() / first[0]

    result = api.check(kernel, "F.mse_loss", dtype="float32", family=["ordinary", "regression"], **CPU)
    assert "keeps state" in result.findings[0].cause


@pytest.mark.long
def test_a_jax_kernel_is_called_without_gradients_too(parity, need, tmp_path):
    need("optax")
    lines = ["import jax", "@jax.custom_jvp", "def loss(x, t):", "    return abs(x - t)"]
    lines += ["loss.defjvp(lambda at, d: ((at[0] - at[1]) ** 2, 2 * (at[0] - at[1]) * d[0]))"]
    (tmp_path / "k.py").write_text("\n".join(lines))
    done = parity("check", "k.py:loss", "--like", "optax.squared_error", "--dtype", "float32", "--family", "one-row")
    assert done.returncode == 1
    assert "when no input requires a gradient" in done.stdout


@pytest.mark.long
@pytest.mark.parametrize(
    "like,kernel",
    [
        ("cosine_similarity", "lambda a, b, dim=1, eps=1e-8: stock(a, b, dim or -1, eps)"),
        ("poisson_nll_loss", "lambda x, t, **options: stock(x, t.round(), **options)"),
        ("triplet_margin_loss", "lambda a, p, n, **options: stock(a, p, 1.001 * n - 0.001 * n.detach(), **options)"),
    ],
    ids=["axis 0", "fractional counts", "third gradient"],
)
def test_a_fault_in_a_measured_loss_fails(parity, need, tmp_path, like, kernel):
    need("torch")
    (tmp_path / "k.py").write_text(f"from torch.nn.functional import {like} as stock\nfaulty = {kernel}\n")
    selection = ("--like", f"F.{like}", "--family", "ordinary", "--dtype", "float32", "--device", "cpu")
    assert parity("check", "k.py:faulty", *selection).returncode == 1
