"""The losses with a shared variance, lists of labels, a distance function or one input, in `expected` and `check`."""

import numpy as np
import pytest

import parity as api
from parity.adapters.label_lists import as_lists, from_lists
from parity.cases import space
from parity.cases.build import build
from parity.cases.shrink import shrink
from parity.model.case import Spec
from parity.oracles.formula import expect

torch = pytest.importorskip("torch")
nn, F = torch.nn, torch.nn.functional
pytestmark = pytest.mark.xdist_group("margins")

RANDOM = np.random.default_rng(0)
X, Y, Z = RANDOM.normal(size=(3, 3, 4)).tolist()
LISTS = [[3, 0, -1, 1], [-1, 2, 0, 0], [1, 2, 3, 0]]


def assert_expected(loss, *arrays, differentiable=1):
    tensors = [each if isinstance(each, float) else torch.tensor(each) for each in arrays]
    tracked = [tensors[0], *[tensors[-1]] * (differentiable - 1)]
    value = loss(*(each.requires_grad_() if any(each is one for one in tracked) else each for each in tensors))
    value.backward(upstream := torch.arange(1.0, 1 + value.numel()).reshape(value.shape))
    answer = api.expected(loss, *tensors, upstream=upstream)
    assert (np.abs(value.detach().numpy() - answer.value) <= answer.budget).all()
    assert answer.budget.max() < 1e-4 * np.abs(answer.value).max()
    names = list(answer.gradients)
    for tensor, name in zip(tracked, (names[0], names[-1]), strict=False):
        assert answer.gradients[name].shape == tensor.shape
        assert (np.abs(tensor.grad.numpy() - answer.gradients[name]) <= answer.gradient_budgets[name]).all()


@pytest.mark.parametrize(
    "loss,arrays",
    [
        (nn.SmoothL1Loss(beta=0.5), (X, Y)),
        (nn.SmoothL1Loss(beta=0.0, reduction="none"), (X, Y)),
        (nn.GaussianNLLLoss(), (X, Y, 0.5)),
        (nn.MultiLabelMarginLoss(reduction="none"), (X, LISTS)),
        (nn.MultiLabelMarginLoss(), (X[0], LISTS[0])),
        (nn.TripletMarginWithDistanceLoss(margin=2.0, swap=True), (X, Y, Z)),
    ],
)
def test_expected_is_what_torch_gives(loss, arrays):
    assert_expected(loss, *arrays)


@pytest.mark.parametrize("shape", [(3, 4), (3,), (3, 1), (1, 4)], ids=str)
def test_a_shared_variance_gets_the_sum_of_its_copies_gradients(shape):
    variance = np.linspace(0, 2, np.prod(shape)).reshape(shape).tolist()
    assert_expected(nn.GaussianNLLLoss(full=True, eps=0.25, reduction="none"), X, Y, variance, differentiable=2)


def test_expected_of_one_array():
    answer = api.expected("tf.nn.l2_loss", [[1, 2], [3, -4]], upstream=2)
    assert (answer.value.tolist(), answer.gradient.tolist()) == (15, [[2, 4], [6, -8]])


@pytest.mark.parametrize(
    "like,arrays,words",
    [
        (F.gaussian_nll_loss, (X, Y, -1.0), "must not be negative"),
        (F.gaussian_nll_loss, (X, Y, [1.0] * 4), r"has shape \(4,\)"),
        (F.gaussian_nll_loss, (X, Y, [[1.0] * 2] * 3), r"has shape \(3, 2\)"),
        (nn.SmoothL1Loss(beta=-1), (X, Y), "must not be negative"),
        (F.multilabel_margin_loss, (X[0], [4, -1, 0, 0]), "label 4 is neither"),
        (F.multilabel_margin_loss, (X[0], [1, 1, -1, 0]), "a label twice"),
        (F.multilabel_margin_loss, (X, LISTS[0]), "shape"),
        (F.multilabel_margin_loss, ([0.0] * 513, [-1] * 513), "at most 512"),
        (nn.TripletMarginWithDistanceLoss(distance_function=nn.PairwiseDistance(1)), (X, Y, Z), "'manhattan'"),
    ],
)
def test_expected_refuses_what_the_formula_does_not_hold_for(like, arrays, words):
    with pytest.raises(api.ParityError, match=words):
        api.expected(like, *arrays)


def test_lists_of_labels_are_not_sorted_and_have_classes_after_their_end():
    target = np.array([[1.0, 0, 1, 0], [0, 0, 0, 0], [1, 1, 1, 1]])
    assert as_lists(target).tolist() == [[2, 0, -1, 1], [-1, 2, 1, 0], [3, 2, 1, 0]]
    assert from_lists(as_lists(target)).tolist() == target.tolist()


def test_a_pair_on_the_margin_may_count_or_not():
    answer = api.expected(F.multilabel_margin_loss, [1.0, 0.0], [0, -1])
    slopes = (share * np.array([-0.5, 0.5]) for share in (-0.01, 0, 1, 1.01))
    passing = [bool((np.abs(each - answer.gradient) <= answer.gradient_budget).all()) for each in slopes]
    assert passing == [False, True, True, False]


@pytest.mark.parametrize("variances", ["row", "column", "class", "scalar"])
def test_a_case_with_a_shared_variance_shrinks(variances):
    case = build(Spec("gaussian_nll", "ordinary", space.plainest("gaussian_nll").but(variances=variances), "float32"))
    smallest = shrink(case, lambda each: each.options.variances == variances and bool(expect(each).whole()))
    assert smallest.prediction.shape == (1, 1) and smallest.inputs["variance"].size == 1


def smooth_l1(x, t, beta=1.0):
    error = (x - t).abs()
    return torch.where(error < beta, error * error / (2 * beta or 1), error - beta / 2).mean()


def huber(x, t, beta=1.0):
    return beta * smooth_l1(x, t, beta)


def gaussian(x, t, variance):
    variance = torch.as_tensor(variance)
    variance = variance[..., None] if variance.shape == x.shape[:-1] else variance
    return (variance.log() + (x - t) ** 2 / variance).mean() / 2


def variance_along_the_last_axis(x, t, variance):
    return gaussian(x, t, variance.expand_as(x) if np.shape(variance) == x.shape[-1:] else variance)


def margins_of(x, labels, counted):
    is_label = ((labels[..., None] == torch.arange(x.shape[-1])) & counted[..., None]).any(-2)
    shortfalls = (1 + (x[..., None, :] - x[..., None])).relu() * (is_label[..., None] & ~is_label[..., None, :])
    return shortfalls.sum(-1).mean()


def multilabel(x, labels):
    return margins_of(x, labels, (labels >= 0).cummin(-1).values)


def reads_past_the_end(x, labels):
    return margins_of(x, labels, labels >= 0)


def triplet(anchor, positive, negative, distance_function=F.pairwise_distance):
    return (distance_function(anchor, positive) - distance_function(anchor, negative) + 1).relu().mean()


def takes_distances_for_symmetric(anchor, positive, negative, distance_function=F.pairwise_distance):
    backwards = distance_function if distance_function is F.pairwise_distance else lambda x, y: distance_function(y, x)
    return triplet(anchor, positive, negative, backwards)


@pytest.mark.long
@pytest.mark.parametrize(
    "like,right,wrong",
    [
        ("SmoothL1Loss", smooth_l1, huber),
        ("GaussianNLLLoss", gaussian, variance_along_the_last_axis),
        ("MultiLabelMarginLoss", multilabel, reads_past_the_end),
        ("TripletMarginWithDistanceLoss", triplet, takes_distances_for_symmetric),
    ],
)
def test_check_passes_a_right_kernel_and_fails_a_wrong_one(like, right, wrong):
    settings = {"device": "cpu", "dtype": "float32", "family": "ordinary", "derivative": "gradient"}
    passing, failing = (api.check(kernel, f"torch.nn.{like}", **settings) for kernel in (right, wrong))
    assert passing.ok, passing
    assert not failing.ok
