"""What a check works out from one example, on the kinds of call that libraries of losses have."""

import os
import time

import pytest

import parity

torch = pytest.importorskip("torch")
F = torch.nn.functional


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


def logits(*shape):
    return torch.randn(*shape, requires_grad=True)


def check(function, like, *example, family="example", **options):
    return parity.check(function, like, example=example, family=family, dtype="float32", **options)


def assumed(function, *example):
    return check(function, function, *example).assumed


@pytest.mark.long
def test_rows_that_come_in_threes_grow_in_threes():
    def spread_of_views(rows):
        return rows.unflatten(0, (3, -1)).var(0).mean()

    assert assumed(spread_of_views, logits(12, 5))[0].startswith("rows[3A B]")


def test_a_heatmap_stays_normalised_over_both_its_axes():
    def divergence(scores, heatmap):
        return -(heatmap.flatten(1) * scores.flatten(1).log_softmax(1)).sum()

    def shortcut(scores, heatmap):
        return scores.logsumexp((1, 2)).sum() - (heatmap * scores).sum()

    heatmap = torch.randn(2, 12).softmax(1).view(2, 3, 4)
    result = check(shortcut, divergence, logits(2, 3, 4), heatmap, family="ordinary")
    assert result.assumed[1] == "heatmap[A B C] is probabilities over axes 1 and 2"
    assert result.ok


def test_the_target_of_a_dice_loss_is_no_mask_whatever_its_name():
    def dice(scores, mask):
        return 1 - 2 * (scores.sigmoid() * mask).sum() / (scores.sigmoid() + mask).sum()

    def masked(scores, kept):
        return (scores.square() * kept).sum()

    marks = torch.tensor([[1.0, 1, 0], [0, 1, 1]])
    assert assumed(dice, logits(2, 3), marks)[1] == "mask[A B] is binary, 0 or 1"
    assert assumed(masked, logits(2, 3), marks)[1] == "kept[A B] is a mask"


@pytest.mark.parametrize(("shape", "severity"), [((None, 1), "low"), ((None, 2), "high"), ((1, None), "high")])
def test_only_a_difference_at_one_class_is_slight(shape, severity):
    def special(scores, labels):
        return F.cross_entropy(scores, labels) + any(
            map(int.__eq__, scores.shape, (size or 0 for size in shape), strict=True)
        )

    sizes = ["size-A-1", "size-B-1", "size-B-2"]
    result = check(special, F.cross_entropy, logits(4, 5), torch.tensor([0, 4, 2, 2]), family=sizes)
    assert [each.severity for each in result.findings] == [severity]
    assert result.ok == (severity == "low")


def gathered(scores, labels):
    return -scores.log_softmax(1).gather(1, labels[:, None]).mean()


def test_a_stock_modules_default_does_not_ask_for_padding():
    example, families = (logits(4, 5), torch.tensor([0, 4, 2, 2])), ["example", "labels"]
    result = check(gathered, torch.nn.CrossEntropyLoss(), *example, family=families)
    assert result.ok
    assert result.left_out[0].startswith("padding (the reference ignores -100")
    assert not check(gathered, torch.nn.CrossEntropyLoss(ignore_index=-1), *example, family="padded")


def test_a_function_that_writes_to_its_input_is_told_how_to_declare_it():
    def overwrites(scores):
        loss = scores.sum()
        scores.data.zero_()
        return loss

    (finding,) = check(
        overwrites, lambda scores: scores.sum(), logits(3, 4), family="ordinary", without="second-backward"
    ).findings
    assert "in_place=True" in finding.facts["hint"]


@pytest.mark.parametrize(("fault", "ok"), [(0, True), (1e-3, False)])
def test_an_ordinary_input_that_saturates_by_chance_keeps_a_floor(fault, ok):
    def plain(hidden, weight, labels):
        return F.cross_entropy(hidden @ weight.T, labels)

    def fused(hidden, weight, labels):
        """Its gradient is the softmax less 1 at the label, with a normaliser that is rounded otherwise."""
        scores, kept = hidden @ weight.T, labels != -100
        shifted = scores - scores.detach().amax(1, keepdim=True)
        slopes = (shifted.exp() * (1 + 2**-23) / shifted.exp().sum(1, keepdim=True)).detach()
        slopes = (slopes - F.one_hot(labels * kept, len(weight))) * kept[:, None] / kept.sum() * (1 + fault)
        return plain(hidden, weight, labels).detach() + (slopes * (scores - scores.detach())).sum()

    example = logits(6, 8), logits(11, 8), torch.tensor([3, -100, 0, 10, 7, 3])
    assert check(fused, plain, *example, family="size-B-1025").ok == ok


@pytest.mark.parametrize("labels", [[3, -100, 0, 3], [3, 1, 0, 2]])
def test_labels_that_only_mark_padding_are_padded(labels):
    def plain(student, teacher, labels):
        kept = labels != -100
        return ((student - teacher).square().sum(1) * kept).sum() / kept.sum().clamp(min=1)

    def counts_every_row(student, teacher, labels):
        return ((student - teacher).square().sum(1) * (labels != -100)).mean()

    example = logits(4, 5), torch.randn(4, 5), torch.tensor(labels)
    result = check(counts_every_row, plain, *example, family=["ordinary", "padded"])
    assert result.assumed[2] == "labels[A] is choices from the example's numbers, padded with -100"
    assert [each.cause for each in result.findings] == ["wrong value on padded or masked inputs"]


def head(hidden, weight, labels):
    return F.cross_entropy((hidden @ weight.T).float(), labels)


@pytest.mark.parametrize(("limit", "severity"), [(1500, "medium"), (80, "high")])
def test_scales_that_compound_in_a_product_are_less_severe(limit, severity):
    def clamped(hidden, weight, labels):
        return F.cross_entropy((hidden @ weight.T).clamp(-limit, limit), labels)

    example = logits(4, 6), logits(5, 6), torch.tensor([0, 4, 2, 2])
    result = check(clamped, head, *example, family=["scaled-10", "scaled-30", "offset+20"])
    assert [each.severity for each in result.findings] == [severity]


def test_a_slow_loss_still_meets_a_long_sum_in_half_precision():
    def plain(rows):
        end = time.process_time() + 0.04 * (len(rows) == 513)  # what the next size's cost is judged by
        while time.process_time() < end:
            pass
        return rows.square().sum()

    def drifts(rows):
        return rows.square().sum() * (1.5 if len(rows) > 1000 and rows.dtype == torch.bfloat16 else 1)

    result = parity.check(drifts, plain, example=(logits(4),), family=["size-A-513", "size-A-1025"])
    assert [each.cause for each in result.findings] == [
        "wrong value when axis 0 of rows has the size 1025, in bfloat16"
    ]


def test_the_largest_size_is_told_for_each_dtype():
    result = parity.check(torch.square, torch.square, example=(logits(4),), family=["size-A-33", "size-A-64"])
    assert "A over 64 (33 in bfloat16)" in result.not_checked


def test_a_metric_without_a_gradient_points_to_output():
    def plain(scores):
        return scores.square().sum(), scores.mean()

    def fused(scores):
        return scores.square().sum(), scores.detach().mean()

    (finding,) = check(fused, plain, logits(3, 4)).findings
    assert "`output`" in finding.facts["hint"]
    assert check(fused, plain, logits(3, 4), output=0)


def weighted(x, y, w):
    return (F.cross_entropy(x, y, reduction="none") * w).sum() / w.sum()


def without_missing(x, target):
    return (x - target)[~target.isnan()].square().mean()


def within_groups(x, ids):
    return (x @ x.T)[ids[:, None] == ids].mean()


LABELS = torch.tensor([0, 4, 2, 2])
# Each function is right on its example, which does not show what the arguments can be.
HIDDEN_BY_THE_EXAMPLE = {
    "one row": (lambda x, y: F.cross_entropy(x, y, reduction="sum"), F.cross_entropy, (1, 5), [LABELS[:1]]),
    "weights of 1": (lambda x, y, w: weighted(x, y, (w > 0).float()), weighted, (4, 5), [LABELS, torch.ones(4)]),
    "a temperature of 1": (lambda x, t: x.exp().mean(), lambda x, t: (x / t).exp().mean(), (4,), [torch.tensor(1.0)]),
    "targets of 0": (lambda x, y: (x * x - 2 * x * y + y).mean(), F.mse_loss, (4,), [torch.zeros(4)]),
    "no missing target": (F.mse_loss, without_missing, (4,), [torch.randn(4)]),
    "no shared id": (lambda x, ids: x.square().sum(1).mean(), within_groups, (4, 5), [torch.tensor([7, 2, 9, 4])]),
    "small ids": (lambda x, ids: within_groups(x, ids.half()), within_groups, (4, 5), [LABELS]),
    "no ignored label": (
        lambda x, y: F.nll_loss(x, y % x.shape[1]),
        lambda x, y: F.nll_loss(x, y, ignore_index=777),
        (4, 5),
        [LABELS],
    ),
}


@pytest.mark.long
@pytest.mark.parametrize("name", HIDDEN_BY_THE_EXAMPLE)
def test_a_fault_is_found_that_the_example_hides(name):
    function, reference, shape, others = HIDDEN_BY_THE_EXAMPLE[name]
    assert check(function, reference, logits(*shape), *others)
    assert not check(function, reference, logits(*shape), *others, family=(), without="sizes")


@pytest.mark.long
def test_labels_reach_past_sixteen_bits():
    def narrow(x, y):
        return F.cross_entropy(x.flatten(0, 1), y.flatten().short().long().abs())

    def wide(x, y):
        return F.cross_entropy(x.flatten(0, 1), y.flatten())

    assert not check(narrow, wide, logits(3, 4, 5), torch.randint(5, (3, 4)), family="size-C-65539")


@pytest.mark.long
def test_a_crash_on_padding_is_no_refusal():
    def crashing(x, y):
        return os._exit(1) if (y < 0).any() else F.cross_entropy(x, y)

    result = check(crashing, F.cross_entropy, logits(4, 5), LABELS, family=["ordinary", "padded-first-row"])
    assert result.findings[0].cause == "crash on padded or masked inputs"


def test_a_function_cannot_withhold_the_gradient_of_a_prediction_that_comes_second():
    def reference(y_true, y_pred):
        return F.mse_loss(y_pred, y_true)

    example = torch.randn(4, 5), torch.randn(4, 5)
    assert check(lambda y_true, y_pred: reference(y_true.detach(), y_pred), reference, *example)
    assert not check(lambda y_true, y_pred: reference(y_true, y_pred.detach()), reference, *example)


def test_like_arrays_whose_terms_are_only_added_keep_one_shape():
    def prior(mean, variance):
        return mean.square().sum(1).mean() + variance.exp().sum(1).mean()

    def nearest(left, right):
        return torch.cdist(left, right).amin(1).mean()

    assert assumed(prior, logits(4, 5), logits(4, 5))[1].startswith("variance[A B]")
    assert assumed(nearest, logits(4, 5), logits(4, 5))[1].startswith("right[C B]")


def test_an_additive_mask_is_a_mask():
    def first(scores, bias):
        return (scores + bias).log_softmax(1)[:, 0].mean()

    example = logits(4, 4), torch.full((4, 4), -torch.inf).triu(1)
    assert assumed(first, *example)[1] == "bias[A B] is a mask, padded with -inf"
    assert check(first, first, *example, family=["ordinary", "padded"])
    assert not check(lambda scores, bias: first(scores, 0), first, *example, family=["ordinary", "padded"])


def test_a_reference_may_take_gradients_itself_but_must_give_them():
    def penalty(x):
        return torch.autograd.grad(x.sin().sum(), x, create_graph=True)[0].square().mean()

    assert check(lambda x: x.cos().square().mean(), penalty, logits(4))
    with pytest.raises(parity.ParityError, match="the reference's result has no gradient"):
        check(torch.sum, lambda x: x.sum().item(), logits(4))


def test_refusing_a_second_backward_is_low_but_spoiling_it_is_not():
    class Once(torch.autograd.Function):
        @staticmethod
        def forward(context, x, strict):
            context.slope, context.strict = 2 * x, strict
            return x.square().sum()

        @staticmethod
        def backward(context, upstream):
            slope, context.slope = context.slope, None if context.strict else 0 * context.slope
            return upstream * slope, None

    for strict, severity in ((True, "low"), (False, "high")):
        result = check(lambda x, strict=strict: Once.apply(x, strict), lambda x: x.square().sum(), logits(4))
        assert [each.severity for each in result.findings] == [severity]


def test_a_shared_part_excuses_the_rounding_of_a_product_and_no_more():
    def products(a, b):
        return F.cross_entropy(a @ b.T, torch.arange(len(a)))

    def by_diagonal(a, b, total=torch.logsumexp):
        return (total(a @ b.T, 1) - (a * b).sum(1)).mean()

    def overflowing(a, b):
        return by_diagonal(a, b, lambda x, axis: x.exp().sum(axis).log())

    example = logits(4, 6), logits(4, 6)
    assert check(by_diagonal, products, *example, family="spiked-first")
    assert check(by_diagonal, products, *example, family=["offset+200", "masked"])
    assert not check(lambda a, b: products(a, 1.5 * b - 0.5 * b.detach()), products, *example, family="spiked-first")
    assert not check(overflowing, products, *example, family="spiked-first")
    assert not check(lambda a, b: products(a.clamp(max=9), b.clamp(max=9)), products, *example, family="offset+20")


def tempered(x, temperature=1.0, reduction="mean", squared=False):
    losses = (x / temperature).logsumexp(1) ** (1 + squared)
    return {"mean": losses.mean(), "sum": losses.sum(), "none": losses}[reduction]


@pytest.mark.parametrize("name,told", [("temperature", "0.625"), ("reduction", "'sum'"), ("squared", "True")])
def test_an_option_that_is_not_passed_on_is_found_unless_it_is_pinned(name, told):
    defaults = {"temperature": 1.0, "reduction": "mean", "squared": False}

    def forgetful(x, temperature=1.0, reduction="mean", squared=False):
        given = {"temperature": temperature, "reduction": reduction, "squared": squared}
        return tempered(x, **given | {name: defaults[name]})

    result = check(forgetful, tempered, logits(4, 5), family="options")
    assert not result and f"wrong value with {name}={told}" in [each.cause for each in result.findings]
    assert check(forgetful, tempered, logits(4, 5), family="options", pin={name: defaults[name]})


def test_refusing_an_option_or_soft_targets_is_low():
    def strict(x, y, reduction="mean"):
        assert reduction == "mean"
        return -F.logsigmoid(x.where(y > 0.5, -x)).mean()

    result = check(
        strict, F.binary_cross_entropy_with_logits, logits(9), torch.arange(9.0) % 2, family=["options", "soft"]
    )
    assert result.ok and [each.severity for each in result.findings] == ["low", "low"]
    assert not check(strict, F.binary_cross_entropy_with_logits, logits(9), torch.rand(9))


def test_each_input_is_tried_with_the_others_frozen():
    def product(hidden, weight):
        return (hidden @ weight.T).square().mean()

    def needs_both(hidden, weight):
        return product(hidden if weight.requires_grad else (hidden + hidden.detach()) / 2, weight)

    (finding,) = check(needs_both, product, logits(4, 5), logits(3, 5), family="ordinary").findings
    assert finding.cause == "wrong gradient of hidden when only hidden requires a gradient"


def test_features_meet_the_row_of_their_class():
    def cosines(features, centres, labels, least=-1):
        return F.cross_entropy((F.normalize(features) @ F.normalize(centres).T).clamp(min=least), labels)

    example = logits(4, 64), logits(5, 64), LABELS
    assert not check(lambda *given: cosines(*given, least=-0.9), cosines, *example, family="certain-and-wrong")


def test_lengths_are_found_in_a_loss_over_pairs():
    def ranking(scores, grades, lengths):
        valid = torch.arange(scores.shape[1]) < lengths[:, None]
        pairs = (grades[:, :, None] > grades[:, None]) & valid[:, :, None] & valid[:, None]
        return (F.softplus(scores[:, None] - scores[:, :, None]) * pairs).sum()

    example = logits(3, 8), torch.randint(5, (3, 8)), torch.full((3,), 8)
    assert assumed(ranking, *example)[2] == "lengths[A] is lengths up to B"


def test_a_grade_may_lie_past_the_last_threshold():
    def ordinal(x, grades):
        return F.binary_cross_entropy_with_logits(x, (grades[:, None] > torch.arange(x.shape[1])).to(x.dtype))

    def by_comparing(x, labels):
        return -(x.log_softmax(1) * (labels[:, None] == torch.arange(x.shape[1]))).sum()

    assert assumed(ordinal, logits(4, 5), LABELS)[1] == "grades[A] is labels below B+1"
    assert assumed(by_comparing, logits(4, 5), LABELS)[1] == "labels[A] is labels below B"
    capped = lambda x, grades: ordinal(x, grades.clamp(max=x.shape[1] - 1))  # noqa: E731
    assert not check(capped, ordinal, logits(4, 5), LABELS, family="labels")


@pytest.mark.long
def test_an_annotation_may_name_what_only_a_type_checker_imports():
    def annotated(x: Logits, labels: list[Label]) -> Loss:  # noqa: F821
        return F.cross_entropy(x, labels)

    class Module(torch.nn.Module):
        scale: Number = 1  # noqa: F821

        def forward(self, x: Logits, labels):  # noqa: F821
            return self.scale * annotated(x, labels)

    assert check(Module(), annotated, logits(4, 5), LABELS)
    assert parity.check(annotated, like=F.cross_entropy, family="ordinary", dtype="float32", ndim=2)


def test_a_small_number_in_the_code_is_tried_as_a_size():
    def chunked(x):
        return x.sum() * (2 if len(x) == 2 * 100 + 1 and len(x.split(100)) else 1)

    assert not check(chunked, torch.sum, logits(4), family="size")
