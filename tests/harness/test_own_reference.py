"""`check` against the user's own reference: what passes, what fails, and what the report says."""

import functools
import os
import re

import pytest

import parity

torch = pytest.importorskip("torch")
F = torch.nn.functional

FEW = ["example", "ordinary"]


def drawn(*shapes, seed=0):
    generator = torch.Generator().manual_seed(seed)
    return tuple(torch.randn(shape, generator=generator).requires_grad_() for shape in shapes)


def plain(hidden, weight, labels):
    return F.cross_entropy((hidden @ weight.T).float(), labels)


def chunks(hidden, weight, labels, reduction):
    parts = zip(hidden.split(48), labels.split(48), strict=True)
    return torch.stack([F.cross_entropy((h @ weight.T).float(), y, reduction=reduction) for h, y in parts])


def chunked(hidden, weight, labels):
    return chunks(hidden, weight, labels, "sum").sum() / (labels != -100).sum()


def mean_of_means(hidden, weight, labels):
    return chunks(hidden, weight, labels, "mean").mean()


def two_faults(hidden, weight, labels):
    kept = labels != -100
    return (-(hidden @ weight.T).float().softmax(-1).log().gather(-1, (labels * kept)[:, None])[:, 0] * kept).mean()


def squared(a, b):
    return (a - b).square().mean()


LINEAR = (*drawn((6, 4), (9, 4)), torch.tensor([0, 8, 3, 3, 1, 5]))
PAIR = drawn((5, 7), (5, 7))


def causes(function, reference, example, **options):
    return [each.cause for each in parity.check(function, like=reference, example=example, **options).findings]


def test_a_right_rewrite_passes_and_the_report_says_what_was_assumed():
    result = parity.check(chunked, like=plain, example=LINEAR)
    assert result.ok and not result.findings and result.counts["agrees"] > 400
    assert result.assumed == [
        "hidden[A B] is any numbers, with a gradient",
        "weight[C B] is any numbers, with a gradient",
        "labels[A] is labels below C, padded with -100",
    ]
    assert re.search(r"\d+ of \d+ inputs are outside the reference's domain", repr(result))
    assert {"float16", "cuda", "second derivatives"} <= set(result.not_checked)


def test_a_fault_past_the_first_chunk_is_one_finding():
    (finding,) = parity.check(mean_of_means, like=plain, example=LINEAR).findings
    assert finding.cause.startswith("wrong value when axis 0 of hidden has the size 64, 65")
    assert finding.severity == "high" and finding.facts["labels"].endswith("of shape (49,)")


@pytest.mark.long
def test_two_faults_are_two_findings_and_each_has_a_test_that_fails_until_it_is_mended():
    findings = parity.check(two_faults, like=plain, example=LINEAR).findings
    assert [each.cause for each in findings] == [
        "wrong value on padded or masked inputs",
        "inf or NaN in the value on large values",
    ]
    for number, finding in enumerate(findings, 1):
        exec(finding.test, scope := {"plain": plain, "LINEAR": LINEAR, "two_faults": two_faults})
        with pytest.raises(AssertionError, match="FAIL"):
            scope[f"test_two_faults_finding_{number}"]()
        scope["two_faults"] = chunked
        scope[f"test_two_faults_finding_{number}"]()


@pytest.mark.long
@pytest.mark.parametrize("dtype,factor", [("float32", 1.0001), ("float64", 1 + 1e-11), ("bfloat16", 1.03)])
def test_a_small_factor_fails(dtype, factor):
    def scaled(a, b):
        return factor * squared(a, b)

    assert parity.check(squared, like=squared, example=PAIR, dtype=dtype, family=[*FEW, "bias"])
    assert not parity.check(scaled, like=squared, example=PAIR, dtype=dtype, family=[*FEW, "bias"])


def test_a_reference_that_casts_to_float32_is_still_exact():
    def casting(a, b):
        return squared(a.float(), b.to(torch.float32)) * torch.ones(())

    def slightly_off(a, b):
        return casting(a, b) * 1.00002

    result = parity.check(slightly_off, like=casting, example=PAIR, family=FEW, dtype="float32")
    assert not result and "works in float32" not in repr(result)


@pytest.mark.long
def test_float64_asks_for_no_more_digits_than_the_reference_keeps():
    def casting(a, b):
        return squared(a.float(), b.float())

    def expanded(a, b):
        return (a.float() * (a - 2 * b).float() + b.float() ** 2).mean()

    options = {"example": tuple(each.double() for each in PAIR), "family": FEW, "dtype": "float64"}
    assert parity.check(expanded, like=casting, **options)
    assert not parity.check(lambda a, b: 1.001 * expanded(a, b), like=casting, **options)
    assert [each.severity for each in parity.check(expanded, like=squared, **options).findings] == ["medium"]


@pytest.mark.long
def test_a_cast_that_cannot_be_undone_is_told_and_still_catches_faults():
    def casting(a, b):
        return squared(a.type("torch.FloatTensor"), b.type("torch.FloatTensor"))

    def scaled(a, b):
        return 1.01 * squared(a, b)

    result = parity.check(squared, like=casting, example=PAIR, dtype="float32")
    assert result.ok and "works in float32 even when it is given float64" in repr(result)
    assert not parity.check(scaled, like=casting, example=PAIR, family=FEW)


@pytest.mark.long
def test_the_gradient_of_every_input_that_requires_one_is_compared():
    def detached(a, b):
        return squared(a, b.detach())

    assert causes(detached, squared, PAIR, family=FEW) == ["wrong gradient of b on ordinary inputs"]
    result = parity.check(detached, like=squared, example=(PAIR[0], PAIR[1].detach()), family=FEW)
    assert result.ok and "the gradient of b" in result.not_checked
    assert not parity.check(squared, like=detached, example=PAIR, family=FEW)


@pytest.mark.long
def test_an_example_without_gradients_still_has_them_checked():
    def steeper(a, b):
        return squared(2 * a - a.detach(), b)

    assert causes(steeper, squared, tuple(each.detach() for each in PAIR), family=FEW) == [
        "wrong gradient of a on ordinary inputs"
    ]
    assert "no gradient" in causes(lambda a, b: squared(a, b).item(), squared, PAIR, family=FEW)[0]


class Tempered(torch.nn.Module):
    def __init__(self, learns=True):
        super().__init__()
        self.head, self.learns = torch.nn.Linear(7, 7), learns

    def forward(self, a, b):
        return squared(F.linear(a, self.head.weight, self.head.bias if self.learns else self.head.bias.detach()), b)


@pytest.mark.long
def test_a_module_s_parameters_are_shared_and_their_gradients_compared():
    reference = Tempered()
    before = reference.head.weight.clone()
    result = parity.check(Tempered(), like=reference, example=PAIR, family=FEW)
    assert result.ok and "the function's parameters are set to the reference's" in result.assumed
    assert causes(Tempered(learns=False), reference, PAIR, family=FEW) == [
        "wrong gradient of head.bias on ordinary inputs"
    ]
    assert torch.equal(before, reference.head.weight)
    with pytest.raises(parity.ParityError, match=r"a parameter, head\.weight of shape \(7, 7\)"):
        parity.check(squared, like=reference, example=PAIR)


@pytest.mark.long
@pytest.mark.parametrize("pack", [lambda x, y: (x, y), lambda x, y: {"loss": x, "parts": [y, None]}])
def test_every_part_of_a_result_is_compared(pack):
    def reference(a, b, *, power):
        return pack(squared(a, b), (a - b).abs().pow(power).sum(-1))

    def wrong(a, b, *, power):
        return pack(squared(a, b), (a - b).abs().pow(2).sum(-1))

    assert parity.check(reference, like=reference, example=PAIR, kwargs={"power": 3}, family=FEW)
    assert not parity.check(wrong, like=reference, example={"a": PAIR[0], "b": PAIR[1], "power": 3}, family=FEW)
    bound = [functools.partial(each, power=3) for each in (wrong, reference)]
    assert causes(*bound, PAIR, family=FEW)[0].startswith("wrong value[")


@pytest.mark.long
def test_output_picks_the_loss():
    def with_extras(a, b):
        return squared(a, b), a.sum()

    assert parity.check(with_extras, like=squared, example=PAIR, output=0, family=FEW)
    assert not parity.check(with_extras, like=squared, example=PAIR, output=1, family=FEW)


@pytest.mark.long
def test_a_write_to_an_input_is_a_finding_of_its_own():
    def overwriting(a, b, factor=1):
        loss = factor * squared(a, b)
        b.data.zero_()
        return loss

    assert parity.check(overwriting, like=squared, example=PAIR, in_place=True, family=FEW)
    wrong = functools.partial(overwriting, factor=2)
    assert not parity.check(wrong, like=squared, example=PAIR, in_place=True, family=FEW)
    found = causes(wrong, squared, PAIR, family=FEW)
    assert len(found) == 2 and "writes to its input `b`" in "".join(found) and "wrong value" in "".join(found)


@pytest.mark.long
def test_any_slope_at_a_tie_passes_but_not_the_sum_of_them():
    def largest(x):
        return x.amax(-1).sum()

    def first(x):
        return x.gather(-1, x.argmax(-1, keepdim=True)).sum()

    def each_in_full(x):
        tied = x == x.amax(-1, keepdim=True)
        return largest(x).detach() + ((x - x.detach()) * tied).sum()

    example = drawn((3, 37))
    for reference in (largest, first):
        for function in (largest, first):
            parity.assert_parity(function, like=reference, example=example, without="sizes")
        assert not parity.check(each_in_full, like=reference, example=example, without="sizes")


def test_a_slope_beyond_both_sides_of_a_kink_fails():
    def steep_at_zero(x):
        return (x.abs() + 1.5 * x * (x == 0)).sum()

    assert parity.check(lambda x: torch.maximum(x, -x).sum(), like=lambda x: x.abs().sum(), example=PAIR[:1])
    assert not parity.check(steep_at_zero, like=lambda x: x.abs().sum(), example=PAIR[:1], family="zeros")


def naive(x):
    return -(1 - x.sigmoid()).log()


@pytest.mark.long
def test_an_unstable_reference_is_blamed_and_excuses_only_its_own_weakness():
    def clamped(x):
        return F.softplus(x).clamp(max=18)

    result = parity.check(lambda x: -F.logsigmoid(-x), like=naive, example=PAIR[:1], dtype="float32")
    assert result.ok and not result.inherited
    assert re.search("The reference is unstable on .* The function is right there", repr(result))
    result = parity.check(naive, like=naive, example=PAIR[:1], dtype="float32")
    assert result.ok and result.inherited and "and so is the function" in repr(result)
    assert not parity.check(lambda x: x.exp() / x.exp(), like=lambda x: x.exp().clamp(max=0) + 1, example=PAIR[:1])
    assert not parity.check(clamped, like=naive, example=PAIR[:1], dtype="float32")
    assert not parity.check(naive, like=lambda x: -F.logsigmoid(-x), example=PAIR[:1], dtype="float32")


@pytest.mark.long
def test_half_precision_is_held_to_float32_only_if_the_reference_upcasts():
    def log_softmax(x):
        return -x.log_softmax(-1)[:, 0]

    def upcasting(x):
        return log_softmax(x.float())

    def by_hand(x):
        return x.logsumexp(-1) - x[:, 0]

    assert parity.check(by_hand, like=log_softmax, example=PAIR[:1], dtype="bfloat16")
    assert not parity.check(by_hand, like=upcasting, example=PAIR[:1], dtype="bfloat16")
    assert parity.check(lambda x: by_hand(x.float()), like=upcasting, example=PAIR[:1], dtype="bfloat16")


@pytest.mark.long
@pytest.mark.parametrize(
    "function,cause",
    [
        (lambda a, b: squared(a.view(-1), b.reshape(-1)), "raises RuntimeError when a is not contiguous"),
        (lambda a, b: squared(a, b) * (1 if torch.is_grad_enabled() else 2), "wrong value under torch."),
        (lambda a, b: squared(a, b).half(), "the value is float16"),
        (lambda a, b: squared(a, b) + torch.rand(()), "wrong value on ordinary inputs"),
    ],
)
def test_a_finding_says_when_the_fault_shows(function, cause):
    assert causes(function, squared, PAIR, family=FEW, dtype="float32")[0].startswith(cause)


@pytest.mark.long
@pytest.mark.parametrize(
    "dtype,factor,severity", [("bfloat16", 1.15, "low"), ("bfloat16", 2, "high"), ("float32", 1.15, "high")]
)
def test_a_gradient_over_many_rows_may_be_as_far_off_as_adding_each_in_half_precision(dtype, factor, severity):
    def off(hidden, weight, labels):
        return plain(hidden, weight.detach() + factor * (weight - weight.detach()), labels)

    result = parity.check(off, like=plain, example=LINEAR, dtype=dtype, family="size-A-4099")
    assert [each.severity for each in result.findings] == [severity]


def test_what_the_reference_refuses_too_is_left_out():
    def viewing(a, b):
        return squared(a.view(-1), b.view(-1))

    result = parity.check(viewing, like=viewing, example=PAIR, family=FEW)
    assert result.ok and "the transposed layout (the reference does otherwise there too)" in result.left_out


def test_an_exception_has_its_file_and_line():
    def picky(a, b):
        assert len(a) > 1
        return squared(a, b)

    (finding,) = parity.check(picky, like=squared, example=PAIR).findings
    assert finding.facts["raised at"].endswith(f"test_own_reference.py:{picky.__code__.co_firstlineno + 1}")
    assert parity.check(picky, like=squared, example=PAIR, axes={"a": "5 n", "b": "5 n"})


@pytest.mark.long
def test_a_crash_is_a_finding_and_the_next_check_works():
    def crashing(a, b):
        return os._exit(3) if len(a) == 17 else squared(a, b)

    assert causes(crashing, squared, PAIR, family="size-A-17")[0].startswith("crash")
    assert parity.check(squared, like=squared, example=PAIR, family=FEW)


@pytest.mark.long
def test_a_second_check_sees_the_caller_s_state_and_not_the_first_s(monkeypatch):
    def through_torch(a, b):
        return F.mse_loss(a, b)

    assert parity.check(through_torch, like=squared, example=PAIR, family=FEW)
    with monkeypatch.context() as patch:
        patch.setattr(F, "mse_loss", lambda a, b: 2 * squared(a, b))
        assert not parity.check(through_torch, like=squared, example=PAIR, family=FEW)
    assert parity.check(through_torch, like=squared, example=PAIR, family=FEW)


@pytest.mark.long
def test_severity_and_accept_files_decide(tmp_path):
    def clipped(a, b):
        return squared(a.clamp(max=2000), b)

    check = functools.partial(parity.check, like=squared, example=PAIR, without="sizes", dtype="float32")
    assert [each.severity for each in check(clipped).findings] == ["medium"]
    assert not check(clipped) and check(clipped, fail_on="high")
    assert check(clipped, write_accept=tmp_path / "accept.toml", reason="inputs stay small")
    assert check(clipped, accept=tmp_path / "accept.toml")

    def clipped(a, b):
        return squared(a.clamp(max=1000), b)

    assert not check(clipped, accept=tmp_path / "accept.toml")


def test_accepting_an_exception_on_the_example_accepts_nothing_else(tmp_path):
    def picky(a, b, factor=1):
        assert a.abs().max() < 50
        return factor * squared(a, b)

    options = {"like": squared, "example": (*drawn((3, 2)), torch.ones(3, 2)), "family": FEW, "dtype": "float32"}
    options["example"][0].data[0, 0] = 51
    options["roles"] = {"a": "fractions"}
    assert parity.check(picky, write_accept=tmp_path / "accept.toml", reason="it is picky", **options)
    assert not parity.check(functools.partial(picky, factor=2), accept=tmp_path / "accept.toml", **options)


START = PAIR[0][0, :2].detach()


def only_on_the_example(a, b):
    if not torch.allclose(a[0, :2].float(), START, atol=0.02):
        raise ValueError("not the example")
    return squared(a, b)


@pytest.mark.long
@pytest.mark.parametrize(
    "reference,options,complaint",
    [
        (lambda a, b: a @ b, {}, r"reference raises on the example: RuntimeError: .*test_own_reference\.py:\d+"),
        (lambda a, b: squared(F.dropout(a), b), {}, "the reference is random"),
        (lambda a, b: (a - b).square(), {}, r"another shape .* value of shape \(5, 7\), against value of shape \(\)"),
        (lambda a, b: (a - b).log().sum(), {}, "not finite on the example"),
        (lambda a, b: squared(a, b) + (a * 0).sqrt().sum(), {}, "own gradient is inf or NaN on most inputs"),
        (lambda a, b: None, {}, "holds no number"),
        (only_on_the_example, {}, r"only \d+ of \d+ inputs are in the reference's domain"),
        (squared, {"example": (1.0, 2.0)}, "no array of floats"),
        (squared, {"example": None}, "give `example=`"),
        (squared, {"roles": {"c": "mask"}}, "unknown argument in `roles`: 'c'"),
        (squared, {"roles": {"a": "masks"}}, "unknown role 'masks'"),
        (squared, {"axes": {"a": "n"}}, "do not fit a"),
        (squared, {"gradients": "c"}, "unknown argument in `gradients`"),
        (squared, {"framework": "mxnet"}, "unknown framework"),
        (squared, {"family": "nothing"}, "unknown family"),
        (squared, {"mode": "graph"}, "torch has no graph mode"),
        (squared, {"ndim": 2}, "`ndim` is only for a stock loss"),
    ],
)
def test_bad_input_gets_an_error_that_names_the_cause(reference, options, complaint):
    with pytest.raises(parity.ParityError, match=complaint):
        parity.check(squared, like=reference, **{"example": PAIR, **options})


@pytest.mark.long
def test_a_stock_function_can_be_the_reference_of_an_example():
    for like in (F.mse_loss, "torch.nn.functional.mse_loss", torch.nn.MSELoss):
        assert parity.check(squared, like=like, example=PAIR, family=FEW)
    assert not parity.check(squared, like="F.l1_loss", example=PAIR, family=FEW)


def test_a_reference_keeps_the_weight_of_its_l1_loss_in_float64():
    def weighted(a, b, weight):
        return F.l1_loss(a, b, weight=weight)

    example, options = (*PAIR, PAIR[0].detach().exp()), {"family": FEW, "dtype": "float32"}
    assert not parity.check(weighted, like=weighted, example=example, **options).inherited
    assert causes(lambda a, b, weight: F.l1_loss(a, b), weighted, example, **options)
