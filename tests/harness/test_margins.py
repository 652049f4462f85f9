"""The hinge and margin losses, whose targets are signs or labels, through `expected`, `check` and `run`."""

import numpy as np
import pytest

import parity as api
from parity.cases import space
from parity.execution.plan import case_for
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.model.case import Check, Spec
from parity.runs.record import RIGHT

torch = pytest.importorskip("torch")
F = "torch.nn.functional"
pytestmark = pytest.mark.xdist_group("margins")

OF_TORCH = ["soft_margin", "margin_ranking", "hinge_embedding", "cosine_embedding", "multi_margin"]
STOCK = {
    "torch": [*OF_TORCH, "multilabel_soft_margin"],
    "keras-torch": ["hinge", "squared_hinge", "categorical_hinge"],
    "optax": ["hinge", "perceptron", "categorical_hinge", "multiclass_perceptron"],
}


@pytest.mark.parametrize("part", ["value", "gradient"])
@pytest.mark.parametrize("implementation,loss", [(name, loss) for name in STOCK for loss in STOCK[name]])
def test_a_stock_function_that_is_a_thousandth_too_large_fails(pool, need, implementation, loss, part):
    need(implementation)
    target = "one_hot" if (implementation, loss) == ("keras-torch", "categorical_hinge") else "hard"
    spec = Spec(loss, "ordinary", space.plainest(loss).but(target=target), "float32")
    judge, case = Judge.of(implementation, pool.versions(implementation), "eager", "cpu"), case_for(spec)
    right = pool.evaluate(implementation, case)
    output = right.outputs[part]
    wrong = right._replace(outputs=right.outputs | {part: output._replace(array=output.array * 1.001)})
    verdicts = [judge.verdict(Check(implementation, spec), Subject(case), Observation(each)) for each in (right, wrong)]
    assert verdicts[0].verdict in RIGHT
    assert verdicts[1].verdict == "fails"


SCORES, OTHERS = [[2.0, 1.5, -1.0], [-3.0, -1.0, -2.5]], [[1.0, 2.0, 0.5], [-1.0, 0.5, -2.0]]
SIGNS = [[1.0, -1.0, -1.0], [1.0, 1.0, -1.0]]


@pytest.mark.parametrize(
    "function,arrays,keywords",
    [
        ("soft_margin_loss", (SCORES, SIGNS), {"reduction": "sum"}),
        ("hinge_embedding_loss", (SCORES, SIGNS), {"margin": 2}),
        ("margin_ranking_loss", (SCORES, OTHERS, SIGNS), {"margin": 0.25, "reduction": "none"}),
        ("cosine_embedding_loss", (SCORES, OTHERS, [1, -1]), {"margin": 0.25}),
        ("cosine_embedding_loss", (SCORES[0], OTHERS[0], -1), {}),
        ("multi_margin_loss", (SCORES, [1, 2]), {"p": 2, "margin": 0.75, "weight": torch.tensor([1.0, 2, 5])}),
        ("multi_margin_loss", (SCORES[0], 1), {}),
        ("multilabel_soft_margin_loss", (SCORES, [[1.0, 0, 1], [0, 0, 1]]), {"weight": torch.tensor([1.0, 2, 5])}),
    ],
)
def test_expected_is_what_torch_gives(function, arrays, keywords):
    first, *others = map(torch.tensor, arrays)
    answer = api.expected(f"{F}.{function}", first, *others, **keywords)
    value = getattr(torch.nn.functional, function)(first.requires_grad_(), *others, **keywords)
    value.sum().backward()
    assert (np.abs(value.detach().numpy() - answer.value) <= answer.budget).all()
    assert (np.abs(first.grad.numpy() - answer.gradient) <= answer.gradient_budget).all()
    assert answer.budget.max() < 1e-4


@pytest.mark.parametrize(
    "like,arrays,value",
    [
        ("keras.losses.hinge", ([[1, -1]], [[0.5, 0.5]]), [1]),
        ("keras.losses.hinge", ([[1, 0]], [[0.5, 0.5]]), [1]),
        ("keras.losses.SquaredHinge", ([[1, 0]], [[0.5, 0.5]]), 1.25),
        ("optax.hinge_loss", ([0.5, 0.5], [1, -1]), [0.5, 1.5]),
        ("optax.perceptron_loss", ([0.5, 0.5], [1, -1]), [0, 0.5]),
        ("optax.multiclass_hinge_loss", ([[-1, -4, -1.5]], [0]), [0.5]),
        ("keras.losses.categorical_hinge", ([[1, 0, 0]], [[-1, -4, -1.5]]), [2]),
        ("optax.multiclass_perceptron_loss", ([[-1, -4, -1.5]], [2]), [0.5]),
    ],
)
def test_expected_of_keras_and_optax(like, arrays, value):
    assert api.expected(like, *arrays).value.tolist() == pytest.approx(value)


@pytest.mark.parametrize(
    "like,arrays,words",
    [
        ("optax.hinge_loss", ([0.5, 0.5], [1, 0]), "must be -1 or 1$"),
        ("keras.losses.hinge", ([[1, 0, -1]], [[0.5, 0.5, 0.5]]), "-1 or 1, or else every one 0 or 1"),
        ("keras.losses.categorical_hinge", ([[0.5, 0.5]], [[1, 2]]), "must be one-hot"),
        (f"{F}.margin_ranking_loss", ([1, 2], [2, 1], [1, 0]), "must be -1 or 1"),
        (f"{F}.cosine_embedding_loss", (SCORES, OTHERS, SIGNS), r"call for \(2,\)"),
        (f"{F}.multi_margin_loss", (SCORES, [0, -100]), "label -100 is not one of the 3 classes"),
    ],
)
def test_expected_refuses_targets_that_the_loss_is_not_defined_on(like, arrays, words):
    with pytest.raises(api.ParityError, match=words):
        api.expected(like, *arrays)


def slope_passes(like, scores, slopes):
    answer = api.expected(like, [scores], [0])
    return bool((np.abs(slopes - answer.gradient) <= answer.gradient_budget).all())


@pytest.mark.parametrize("like", ["optax.multiclass_hinge_loss", "optax.multiclass_perceptron_loss"])
def test_any_class_of_a_tie_may_take_the_slope_and_no_other(like):
    scores, classes = [-1.0, -5.0] + [0.0] * 98, np.eye(100)
    assert [slope_passes(like, scores, each - classes[0]) for each in classes] == [False] * 2 + [True] * 98
    assert not slope_passes(like, scores, 1.001 * classes[2] - classes[0])
    assert not slope_passes(like, scores, classes[2] - 0.999 * classes[0])


def test_all_the_classes_at_the_margin_may_count_or_none():
    like, scores = f"{F}.multi_margin_loss", [1.0] + [0.0] * 19
    counted = np.array([-19] + [1] * 19) / 20
    assert [slope_passes(like, scores, share * counted) for share in (-0.01, 0, 1, 1.01)] == [False, True, True, False]


def reduced(losses, reduction):
    return losses if reduction == "none" else getattr(losses, reduction)()


def cosine_embedding(first, second, target, margin=0.0, reduction="mean"):
    squares = [(rows * rows).sum(-1) + 1e-12 for rows in (first, second)]
    cosine = (first * second).sum(-1) * squares[0].rsqrt() * squares[1].rsqrt()
    return reduced(torch.where(target == 1, 1 - cosine, (cosine - margin).relu()), reduction)


def margin_on_both_sides(first, second, target, margin=0.0, reduction="mean"):
    return cosine_embedding(first, second, target, margin, reduction) - reduced(margin * target.relu(), reduction)


def multi_margin(scores, labels, p=1, margin=1.0, weight=None, reduction="mean"):
    lead = scores - scores.gather(-1, labels[..., None])
    losses = ((lead + margin).relu() ** p).scatter(-1, labels[..., None], 0).mean(-1)
    return reduced(losses if weight is None else losses * weight[labels], reduction)


def over_the_other_classes(scores, labels, reduction="mean"):
    return multi_margin(scores, labels, reduction=reduction) * scores.shape[-1] / (scores.shape[-1] - 1)


@pytest.mark.long
@pytest.mark.parametrize(
    "loss,right,wrong",
    [
        ("cosine_embedding", cosine_embedding, margin_on_both_sides),
        ("multi_margin", multi_margin, over_the_other_classes),
    ],
)
def test_check_passes_a_right_kernel_and_fails_a_wrong_one(loss, right, wrong):
    settings = {"device": "cpu", "dtype": "float32", "family": ["ordinary", "ties"]}
    passing, failing = (api.check(kernel, f"{F}.{loss}_loss", **settings) for kernel in (right, wrong))
    assert passing.ok, passing
    assert not failing.ok


def never_negative(first, second, target, margin=0.0, reduction="mean"):
    return reduced((max(margin, 0) - target * (first - second)).relu(), reduction)


@pytest.mark.long
def test_a_margin_may_be_negative():
    result = api.check(never_negative, f"{F}.margin_ranking_loss", device="cpu", dtype="float32", family="ordinary")
    assert not result.ok and "margin=-0.5" in str(result)


def test_a_misfit_names_the_input_that_has_it():
    with pytest.raises(api.ParityError, match=r"the second input has shape \(1, 5\), and the first input \(4, 5\)"):
        api.expected(f"{F}.cosine_embedding_loss", np.ones((4, 5)), np.ones((1, 5)), np.ones(4))
