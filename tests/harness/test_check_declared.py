"""What a user can declare to `check`: the stock object, pins, work in place, and which output is the loss."""

import collections
import subprocess
import sys
from functools import partial

import pytest

import parity as api
from parity.tools.check.objects import pins_of, stock_name

pytest.importorskip("torch")
import torch
import torch.nn.functional as F

FEW = {"ndim": 2, "device": "cpu", "dtype": "float32", "family": ["ordinary", "wide-259", "bias"]}


def ids(result):
    return [each.id for run in result._report.runs.values() for each in run.results]


def built_in(x, y):
    return F.cross_entropy(x, y, ignore_index=7, label_smoothing=0.05, reduction="sum")


def test_stock_objects_are_known_by_name():
    assert stock_name(F.cross_entropy) == "torch.nn.functional.cross_entropy"
    assert stock_name(torch.nn.MSELoss) == stock_name(torch.nn.MSELoss()) == "torch.nn.MSELoss"
    assert stock_name(built_in) is stock_name(type("Mine", (torch.nn.MSELoss,), {})()) is None
    assert pins_of(torch.nn.HuberLoss("sum", 0.3), {}) == {"reduction": "sum", "delta": 0.3}
    with pytest.raises(api.ParityError, match="example="):
        api.check(built_in, like=built_in)


@pytest.mark.long
def test_the_objects_of_other_frameworks(need):
    need("keras-jax")
    need("optax")
    code = """
import sys, keras, optax
from parity.tools.check.objects import pins_of, stock_name
assert stock_name(optax.losses.huber_loss) == "optax.huber_loss"
assert stock_name(keras.losses.huber) == "keras.losses.huber"
assert pins_of(keras.losses.Huber(0.3, "sum"), {}) == {"delta": 0.3, "reduction": "sum"}
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", f"import os; os.environ['KERAS_BACKEND'] = 'jax'{code}"], check=True)


@pytest.mark.long
def test_a_pin_is_built_in_if_the_function_does_not_take_it():
    pins = {"ignore_index": 7, "label_smoothing": 0.05, "reduction": "sum"}
    result = api.check(built_in, torch.nn.CrossEntropyLoss(**pins), **FEW)
    assert result.ok, result
    assert all("reduction=sum" in each and "ignore=7,smoothing=0.05" in each for each in ids(result))
    assert any("storage=" in each for each in ids(result))
    assert not api.check(built_in, partial(F.cross_entropy, **pins | {"label_smoothing": 0.06}), **FEW)


@pytest.mark.long
def test_pins_are_passed_and_a_partial_s_keywords_are_kept():
    def kernel(x, t, chunk_size, log_target=True, reduction="none"):
        assert chunk_size == 4
        return F.kl_div(x, t, reduction=reduction, log_target=log_target)

    bound = partial(kernel, reduction="batchmean")
    result = api.check(bound, F.kl_div, pin={"chunk_size": 4, "log_target": False}, **FEW)
    assert result.ok, result
    assert all("reduction=count_mean" in each and "target=log" not in each for each in ids(result))


@pytest.mark.long
@pytest.mark.parametrize(
    "kernel,like,pin,told",
    [
        (built_in, F.cross_entropy, {"reducton": "sum"}, "unknown keyword to pin: 'reducton'"),
        (built_in, F.cross_entropy, {"size_average": False}, "no call .* has size_average=False"),
        (built_in, torch.nn.CrossEntropyLoss(torch.ones(5)), {}, "cannot pin weight to this Tensor"),
        (built_in, partial(F.cross_entropy, reduction="sum"), {"reduction": "mean"}, "`like` has 'sum'"),
        (partial(F.nll_loss, weight=torch.ones(5)), F.nll_loss, {}, "the partial binds weight"),
        (F.triplet_margin_loss, F.triplet_margin_loss, {"margin": 0}, "itself refuses margin=0"),
    ],
)
def test_bad_pins(kernel, like, pin, told):
    with pytest.raises(api.ParityError, match=told):
        api.check(kernel, like, pin=pin, **FEW)


def fused(scale):
    class Fused(torch.autograd.Function):
        """It keeps the gradient where the prediction was, and returns a second value."""

        @staticmethod
        def forward(context, x, t):
            value = (x - t).square().mean()
            context.slope = x.detach().sub_(t).mul_(scale / x.numel())
            return value

        @staticmethod
        def backward(context, upstream):
            return context.slope.mul_(upstream), None

    return lambda x, t: collections.namedtuple("Both", "loss count")(Fused.apply(x, t), len(x))


@pytest.mark.long
def test_a_kernel_that_works_in_place_and_returns_a_tuple():
    result = api.check(fused(2), F.mse_loss, in_place=True, output="loss", **FEW)
    assert result.ok, result
    assert "second-backward (it works in place)" in result.left_out
    (wrong,) = api.check(fused(1), F.mse_loss, in_place=True, output=0, **FEW).findings
    assert "half the gradient" in wrong.cause
    with pytest.raises(api.ParityError, match=r"'loss', 'count': .* output='loss' or --output loss"):
        api.check(fused(2), F.mse_loss, **FEW)


@pytest.mark.long
def test_the_command_line(parity, tmp_path):
    lines = ["def loss(x, t):", "    return {'loss': x.sub_(t).square().sum(), 'rows': len(x)}"]
    lines += ["def spoils_the_target(x, t):", "    return {'loss': t.neg_().add(x).square().sum()}"]
    (tmp_path / "k.py").write_text("\n".join(lines))
    flags = ["--like", "F.mse_loss", "--pin", "reduction=sum", "--in-place", "--output", "loss"]
    flags += ["--family", "one-row", "--dtype", "float32", "--device", "cpu"]
    assert (done := parity("check", "k.py:loss", *flags)).returncode == 0, done.stdout + done.stderr
    assert "modified its input `target`" in parity("check", "k.py:spoils_the_target", *flags).stdout


def test_in_place_is_true_or_false():
    with pytest.raises(api.ParityError, match="in_place takes True or False"):
        api.check(F.cross_entropy, F.cross_entropy, in_place="no", family=None)
