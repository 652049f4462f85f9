"""What a check works out from one example, on the kinds of call that libraries of losses have."""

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
        return F.cross_entropy(scores, labels) + any(map(int.__eq__, scores.shape, (size or 0 for size in shape)))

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
