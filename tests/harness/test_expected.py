"""`parity.expected`, against the real functions and against mpmath."""

from functools import partial

import mpmath as mp
import numpy as np
import pytest

import parity as api
from parity.worker.wire import Request, pack

pytest.importorskip("torch")
import torch
import torch.nn.functional as F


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


def test_smooth_l1_with_a_beta_of_0_is_the_absolute_error():
    expected = api.expected("F.smooth_l1_loss", [1.5, -0.25], [0.5, 0], beta=0, reduction="none")
    assert (expected.value.tolist(), expected.gradient.tolist()) == ([1, 0.25], [1, -1])
    with pytest.raises(api.ParityError, match="delta must be positive"):
        api.expected("F.huber_loss", [1.5], [0.5], delta=0)


SHAPES = [((4,), (4, 1)), ((4, 1), (4,)), ((4, 3), (4, 1)), ((4, 3), (3,)), ((4, 2, 1), (4, 2)), ((4, 2), (4, 2, 1))]
CALLS = {
    "torch.nn.functional.mse_loss": "{}(prediction, target)",
    "torch.nn.functional.kl_div": "{}(prediction, target)",
    "torch.nn.functional.binary_cross_entropy": "{}(prediction, target)",
    "keras.losses.huber": "{}(target, prediction)",
    "keras.losses.kl_divergence": "{}(target, prediction)",
    "keras.losses.binary_crossentropy": "{}(target, prediction)",
    "keras.losses.MeanSquaredError": "{}()(target, prediction)",
    "keras.losses.BinaryCrossentropy": "{}()(target, prediction)",
}


@pytest.mark.parametrize("like", CALLS)
@pytest.mark.parametrize("shapes", SHAPES, ids=str)
def test_other_shapes_give_what_the_function_gives_or_an_error_where_it_raises(pool, need, like, shapes):
    need("keras-torch")
    random = np.random.default_rng(0)
    x, target = (random.uniform(0.1, 0.9, shape).astype(np.float32) for shape in shapes)
    inputs = {"prediction": pack(x, "float32", ""), "target": pack(target, "float32", "")}
    source = f"def forward(prediction, target):\n    return {CALLS[like].format(like)}\n"
    (worker := pool.worker("keras-torch")).submit([Request(source, inputs, ("prediction",))])
    (real,) = worker.collect()
    arguments = (target, x) if like.startswith("keras") else (x, target)
    if real.error:
        with pytest.raises(api.ParityError, match="shape"):
            api.expected(like, *arguments)
    else:
        expected = api.expected(like, *arguments)
        assert (expected.value.shape, expected.gradient.shape) == (real.value.shape, real.gradient.shape)
        assert (abs(real.value - expected.value) <= expected.budget).all()
        assert (abs(real.gradient - expected.gradient) <= expected.gradient_budget).all()
        assert expected.gradient_budget.max() < 1e-4


def test_float32_targets_beside_half_precision_keep_their_digits():
    x, target = torch.tensor([1.0]).half(), torch.tensor([1.0001])
    assert api.expected("F.l1_loss", x, target).value == F.l1_loss(x, target).item()


def softplus(x):
    return mp.log1p(mp.exp(x))


TINY = [
    ("cross_entropy", [40, 0], 0, {}, lambda a, b: softplus(b - a)),
    ("cross_entropy", [0, 700, 1], 1, {}, lambda a, b, c: mp.log1p(mp.exp(a - b) + mp.exp(c - b))),
    ("cross_entropy", [40, 0], [1.0, 0], {}, lambda a, b: softplus(b - a)),
    ("binary_cross_entropy", [1e-11], [0.0], {}, lambda p: -mp.log1p(-p)),
    ("binary_cross_entropy", [0.3 + 1e-13], [0.3], {}, lambda p: -0.3 * mp.log(p) - (1 - mp.mpf(0.3)) * mp.log1p(-p)),
    ("binary_cross_entropy_with_logits", [40], [1.0], {}, lambda x: softplus(-x)),
    ("binary_cross_entropy_with_logits", [1e-13], [0.5], {}, lambda x: softplus(x) - x / 2),
    ("kl_div", [-3 - 1e-13], [-3.0], {"log_target": True}, lambda x: mp.exp(-3) * (-3 - x)),
    ("kl_div", [-2e-20], [-1e-20], {"log_target": True}, lambda x: mp.exp(-1e-20) * (-1e-20 - x)),
    ("huber_loss", [1e-100], [0.0], {}, lambda x: x * x / 2),
]


@pytest.mark.parametrize("name,x,target,options,formula", TINY, ids=[f"{row[0]}{row[1]}" for row in TINY])
def test_tiny_losses_and_gradients_keep_their_digits(name, x, target, options, formula):
    expected = api.expected(f"F.{name}", np.array(x, float), np.array(target), **options)
    with mp.workdps(700):
        point = list(map(mp.mpf, x))
        slopes = [mp.diff(formula, point, [int(k == j) for k in range(len(x))]) for j in range(len(x))]
        truth = [float(each) for each in (formula(*point), *slopes)]
    np.testing.assert_allclose([expected.value, *expected.gradient], truth, rtol=1e-12, atol=0)


def test_expected_gives_every_gradient_and_takes_a_loss_s_own_options():
    torch.manual_seed(0)
    inputs = {name: torch.randn(6, 4, requires_grad=True) for name in ("anchor", "positive", "negative")}
    options = {"margin": 2.0, "p": 3, "swap": True}
    (value := F.triplet_margin_loss(*inputs.values(), **options)).backward()
    expected = api.expected("F.triplet_margin_loss", *inputs.values(), **options)
    assert abs(value.item() - expected.value) <= expected.budget < 1e-4
    for name, tensor in inputs.items():
        assert (abs(tensor.grad.numpy() - expected.gradients[name]) <= expected.gradient_budgets[name]).all()
    with pytest.raises(api.ParityError, match=r"not defined for \{'p': 0"):
        api.expected("F.triplet_margin_loss", *inputs.values(), p=0)
    with pytest.raises(api.ParityError, match="the anchor and the positive and the negative"):
        api.expected("F.triplet_margin_loss", inputs["anchor"], inputs["positive"])


def test_expected_takes_an_upstream_gradient():
    hidden, weight, labels = torch.tensor([[1.0], [2.0]]), torch.zeros(2, 1), torch.tensor([0, 0])
    like = "F.linear_cross_entropy"
    expected = api.expected(like, hidden, weight, labels, reduction="none", upstream=[0, 1])
    np.testing.assert_allclose(expected.gradients["linear_weight"], [[-1], [1]])
    with pytest.raises(api.ParityError, match=r"upstream has shape \(2,\), which does not fit \(\)"):
        api.expected(like, hidden, weight, labels, upstream=[0, 1])


@pytest.mark.parametrize(
    "like,target",
    [
        (F.cross_entropy, "labels"),
        (partial(F.cross_entropy, reduction="none"), "labels"),
        (torch.nn.CrossEntropyLoss(reduction="none", label_smoothing=0.1), "dense"),
        (torch.nn.MSELoss(reduction="none"), "dense"),
        (torch.nn.BCEWithLogitsLoss(reduction="none"), "dense"),
    ],
)
def test_expected_takes_the_stock_function_as_an_object(like, target):
    torch.manual_seed(0)
    x = torch.randn(3, 4, 5, requires_grad=True)
    target = torch.randint(4, (3, 5)) if target == "labels" else torch.rand(3, 4, 5)
    (value := like(x, target)).backward(upstream := torch.randn_like(value))
    expected = api.expected(like, x, target, upstream=upstream)
    assert (abs(value.detach().numpy() - expected.value) <= expected.budget).all()
    assert (abs(x.grad.numpy() - expected.gradient) <= expected.gradient_budget).all()
    with pytest.raises(api.ParityError, match="takes a stock loss or its name"):
        api.expected(lambda a, b: like(a, b), x, target)
