"""The findings of `check`: one for each fault, with a severity and a regression test."""

import inspect
import json

import pytest

import parity as api

pytest.importorskip("torch")
import kernels
import torch
import torch.nn.functional as F

FAMILIES = ["ordinary", "extreme", "masked", "offset+1e4", "wide-17", "wide-259"]
FEW = {"ndim": 2, "device": "cpu", "dtype": "float32", "family": FAMILIES, "without": "soft-targets"}


def with_faults(*faults):
    def kernel(x, y, ignore_index=-100):
        kept = y != ignore_index
        if "strides" in faults and x.stride(1) == 1 and x.stride(0) > x.shape[1]:
            x = x + (x.detach().as_strided(x.shape, (x.shape[1], 1)) - x.detach())
        if "tail" in faults and x.shape[1] > 128:
            x = torch.cat([x[:, :-1], x[:, -1:].detach()], 1)
        if "raises" in faults and x.shape[1] == 17:
            x = x.reshape(-1, 1000)
        if "no_grad" in faults and not torch.is_grad_enabled():
            x = x / 2
        rows = -kernels.picked(x.softmax(1).log() if "log" in faults else x.log_softmax(1), y * kept)
        if "cancels" in faults:
            rows = x.logsumexp(1) - kernels.picked(x, y * kept)
        if "one-hot" in faults:
            rows = rows + (0 * x).sum(1)
        loss = rows[kept].sum() / (len(y) if "count" in faults else kept.sum())
        if "writes" in faults:
            x.data.zero_()
        return loss

    return kernel


def passes(test, kernel):
    names = {"kernel": kernel}
    exec(test, names)
    try:
        names[next(name for name in names if name.startswith("test_"))]()
    except AssertionError, RuntimeError:
        return False
    return True


@pytest.mark.long
@pytest.mark.parametrize(
    "told",
    [
        {"count": "high divides by all rows", "log": "high NaN or inf", "tail": "high wrong numbers"},
        {"strides": "high stored padded", "one-hot": "high NaN", "cancels": "medium loses digits"},
        {"writes": "high modified its input", "no_grad": "high under torch.no_grad", "raises": "high RuntimeError"},
    ],
    ids="+".join,
)
def test_each_fault_has_a_finding_whose_test_fails_until_that_fault_is_mended(told):
    kernel = with_faults(*told)
    result = api.check(kernel, F.cross_entropy, **FEW)
    assert len(result.findings) == len(told), result
    for finding, (fault, words) in zip(result.findings, told.items(), strict=True):
        severity, _, cause = words.partition(" ")
        assert finding.severity == severity and cause in finding.summary, result
        assert not passes(finding.test, kernel), finding.test
        assert passes(finding.test, with_faults(*told.keys() - {fault} if fault != "tail" else ())), finding.test
        if fault == "raises":
            lines, first = inspect.getsourcelines(with_faults)
            line = first + next(number for number, text in enumerate(lines) if "reshape" in text)
            assert finding.facts["raised at"] == f"{__file__}:{line}"


@pytest.mark.long
def test_a_weakness_blocks_unless_the_bar_is_high_or_it_is_accepted(tmp_path):
    kernel, path = with_faults("cancels"), tmp_path / "accept.toml"
    tolerated = api.check(kernel, F.cross_entropy, fail_on="high", **FEW)
    assert tolerated.ok and [each.blocks for each in tolerated.findings] == [False]
    assert "loses digits" in repr(tolerated) and "    def test_kernel_1():" in repr(tolerated)
    written = api.check(kernel, F.cross_entropy, write_accept=path, reason="our logits are small", **FEW)
    assert written.ok and "added" in repr(written) and "pinned" in path.read_text()
    later = api.check(with_faults("cancels", "tail"), F.cross_entropy, accept=path, **FEW)
    assert not later.ok
    assert [(each.severity, bool(each.accepted), bool(each.test)) for each in later.findings] == [
        ("high", False, True),
        ("medium", True, True),
    ]


@pytest.mark.long
@pytest.mark.parametrize(
    "kernel,severity",
    [
        (lambda x, y: F.cross_entropy(x.float(), y), "medium"),
        (lambda x, y: 1.01 * F.cross_entropy(x.float(), y), "high"),
        (lambda x, y: F.cross_entropy(x, y) * (1 + (x[x.isfinite()].max() > 5000)), "medium"),
        (lambda x, y: F.cross_entropy(x, y).nan_to_num(0, torch.inf), "high"),
    ],
    ids=["another dtype", "wrong numbers in another dtype", "only on extreme inputs", "hides divergence"],
)
def test_severity(kernel, severity):
    families = ["ordinary", "offset+1e4", "nan"]
    result = api.check(
        kernel,
        F.cross_entropy,
        **FEW | {"dtype": "float64", "family": families, "without": ["soft-targets", "padding", "strides"]},
    )
    assert [each.severity for each in result.findings] == [severity], result


def test_an_in_place_operation_that_autograd_sees_is_a_write_and_no_exception():
    result = api.check(lambda x, t: x.sub_(t).square().mean(), F.mse_loss, **FEW | {"without": ()})
    assert [each.cause for each in result.findings] == ["modified its input `prediction`"]
    assert "in_place=True" in repr(result)


def scaled(factor):
    return lambda x, y: (factor * F.cross_entropy(x.float(), y)).to(x.dtype)


@pytest.mark.long
def test_an_error_of_one_sign_just_past_the_budget_is_not_taken_for_rounding():
    result = api.check(scaled(1.055), F.cross_entropy, **FEW | {"dtype": "bfloat16", "family": "ordinary"})
    assert [each.severity for each in result.findings] == ["high"]
    assert {check.split("/")[2] for check in result.findings[0].checks} == {"ordinary", "bias"}


@pytest.mark.long
def test_the_pin_of_an_error_of_one_sign_holds_its_size(tmp_path):
    path, few = tmp_path / "accept.toml", FEW | {"dtype": "bfloat16", "family": "ordinary"}
    api.check(scaled(1.008), F.cross_entropy, write_accept=path, reason="known", **few)
    assert [api.check(scaled(each), F.cross_entropy, accept=path, **few).ok for each in (1.008, 1.012)] == [True, False]


@pytest.mark.long
@pytest.mark.parametrize(
    "implementation,like,code",
    [
        (
            "optax",
            "optax.squared_error",
            "import jax\nkernel = lambda x, t: (x - t) * (x - t if {} else jax.lax.stop_gradient(x - t))",
        ),
        (
            "tf.nn",
            "tf.math.squared_difference",
            "import tensorflow as tf\nkernel = lambda x, t: (x - t) * (x - t if {} else tf.stop_gradient(x - t))",
        ),
    ],
    ids=["jax", "tensorflow"],
)
def test_the_regression_tests_of_other_frameworks(parity, need, tmp_path, implementation, like, code):
    need(implementation)
    (tmp_path / "k.py").write_text(code.format(False))
    flags = ("--family", "one-row", "--dtype", "float32", "--device", "cpu", "--json", "r.json")
    assert parity("check", "k.py:kernel", "--like", like, *flags).returncode == 1
    (finding,) = json.loads((tmp_path / "r.json").read_text())["findings"]
    assert "parity" not in finding["test"]
    mended = f"{code.format(True)}\n{finding['test']}\ntest_kernel_1()\nprint('passes')"
    (tmp_path / "both.py").write_text(f"{mended}\n{code.format(False)}\ntest_kernel_1()")
    done = parity(module="both")
    assert done.stdout == "passes\n" and "AssertionError" in done.stderr


@pytest.mark.long
def test_accepting_one_context_s_fault_does_not_accept_another_s(tmp_path):
    def kernel(x, y, refuses=False):
        assert not (refuses and torch.is_inference_mode_enabled())
        return F.cross_entropy(x, y) * (1 if x.requires_grad or torch.is_inference_mode_enabled() else 2)

    path, few = tmp_path / "accept.toml", FEW | {"family": "wide-17"}
    assert api.check(kernel, F.cross_entropy, write_accept=path, reason="known", **few)
    assert not api.check(kernel, F.cross_entropy, pin={"refuses": True}, accept=path, **few)


@pytest.mark.long
@pytest.mark.parametrize("frozen", [0, 1])
def test_a_fault_that_needs_a_frozen_input_is_found(frozen):
    def kernel(*inputs):
        loss = F.triplet_margin_loss(*inputs)
        return loss if inputs[frozen].requires_grad else 2 * loss - loss.detach()

    (finding,) = api.check(kernel, F.triplet_margin_loss, device="cpu", dtype="float32", family="ordinary").findings
    assert "when only one input requires a gradient" in finding.summary
