"""`derivative=` in `check`: the gradients of other inputs, second derivatives and forward mode."""

import functools
import subprocess
import sys

import pytest

import parity

torch = pytest.importorskip("torch")
F = torch.nn.functional

KINDS = ["gradient", "other-inputs", "second", "forward"]
FEW = {"family": ["example", "ordinary"], "dtype": "float32"}
TIES = ["zeros", "integers", "halves", "equal", "thresholds", "constant"]

GENERATOR = torch.Generator().manual_seed(0)
PAIR = (torch.randn(5, 7, generator=GENERATOR).requires_grad_(), torch.randn(5, 7, generator=GENERATOR))


def checked(function, reference, **options):
    return parity.check(function, like=reference, example=PAIR, **options)


def causes(result):
    return [each.cause for each in result.findings]


def cosh(a, b):
    return (a - b).cosh().mean()


class Sinh(torch.autograd.Function):
    @staticmethod
    def forward(context, difference, factor):
        context.save_for_backward(difference)
        context.factor = factor
        return difference.sinh()

    @staticmethod
    def backward(context, upstream):
        return context.factor * upstream * context.saved_tensors[0].cosh(), None


def with_rules(target=1.0, second=1.0, forward=1.0, forward_by_target=1.0):
    """`cosh` with a rule of its own for each derivative, which is multiplied by the factor."""

    class Cosh(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            context.save_for_forward(a, b)
            return cosh(a, b)

        @staticmethod
        def backward(context, upstream):
            a, b = context.saved_tensors
            gradient = upstream * Sinh.apply(a - b, second) / a.numel()
            return gradient, None if target is None else -target * gradient

        @staticmethod
        def jvp(context, along_a, along_b):
            a, b = context.saved_tensors
            return forward * ((a - b).sinh() * (along_a - forward_by_target * along_b)).mean()

    return lambda a, b: Cosh.apply(a, b)


def first_order(decorated=lambda backward: backward):
    class Stored(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward((a - b).sinh() / a.numel())
            return cosh(a, b)

        @staticmethod
        @decorated
        def backward(context, upstream):
            return upstream * context.saved_tensors[0], None

    return lambda a, b: Stored.apply(a, b)


@pytest.mark.long
def test_right_rules_pass_and_each_kind_is_counted():
    result = checked(with_rules(), cosh, derivative=KINDS, **FEW)
    assert result.ok and not result.findings
    assert not {"second derivatives", "forward derivatives", "the gradient of b"} & set(result.not_checked)
    alone = checked(with_rules(), cosh, derivative="gradient", **FEW)
    assert result.counts["agrees"] >= alone.counts["agrees"] + 3 * 8
    assert {"second derivatives", "forward derivatives", "the gradient of b"} <= set(alone.not_checked)


@pytest.mark.long
@pytest.mark.parametrize(
    ("fault", "kind", "cause"),
    [
        ({"target": 1.001}, "other-inputs", "wrong gradient of b on ordinary inputs"),
        ({"second": 1.001}, "second", "wrong second derivative by a on ordinary inputs"),
        ({"forward": 1.001}, "forward", "wrong forward derivative on ordinary inputs"),
    ],
)
def test_a_rule_that_is_slightly_wrong_fails_whether_it_is_asked_for_or_not(fault, kind, cause):
    function = with_rules(**fault)
    for asked in ((), kind):
        result = checked(function, cosh, derivative=asked, **FEW)
        assert not result.ok and causes(result) == [cause]
        scope = {"function": function, "cosh": cosh, "PAIR": PAIR, "reference": cosh}
        exec(result.findings[0].test, scope)
        (test,) = (each for name, each in scope.items() if name.startswith("test_"))
        with pytest.raises(AssertionError, match=cause.removesuffix(" on ordinary inputs")):
            test()
    assert checked(function, cosh, derivative=[each for each in KINDS if each != kind], **FEW).ok


def test_a_target_gets_a_tangent_when_its_gradient_is_asked_for_too():
    function = with_rules(forward_by_target=-1.0)
    assert checked(function, cosh, derivative="forward", **FEW).ok
    result = checked(function, cosh, derivative=KINDS, **FEW)
    assert causes(result) == ["wrong forward derivative on ordinary inputs"]
    scope = {"function": function, "cosh": cosh, "PAIR": PAIR, "reference": cosh}
    exec(result.findings[0].test, scope)
    (test,) = (each for name, each in scope.items() if name.startswith("test_"))
    with pytest.raises(AssertionError, match="wrong forward derivative"):
        test()


def surrogate(a, b):
    return cosh(a, b).detach() + ((a - b).sinh().detach() * (a - a.detach())).mean()


@pytest.mark.long
@pytest.mark.parametrize("function", [first_order(), surrogate])
def test_a_function_for_gradients_alone_passes_with_a_note_until_second_derivatives_are_asked_for(function):
    result = checked(function, cosh, fail_on="low", **FEW)
    assert result.ok and "Its second derivatives differ from the reference's" in repr(result)
    (finding,) = checked(function, cosh, derivative="second", **FEW).findings
    assert finding.blocks and finding.cause == "wrong second derivative by a on ordinary inputs"
    assert finding.facts["hint"] == "the whole second derivative by a is 0 or missing"


def test_what_is_not_offered_is_listed_and_fails_only_if_it_is_asked_for():
    function = first_order(torch.autograd.function.once_differentiable)
    result = checked(function, cosh, fail_on="low", **FEW)
    assert result.ok
    assert "Not offered: the gradient of b (the function gives none); second derivatives (the function" in repr(result)
    assert "forward derivatives (the function raises NotImplementedError" in repr(result)
    assert causes(checked(function, cosh, derivative=KINDS, **FEW)) == [
        "wrong gradient of b on ordinary inputs",
        "gives None when second derivatives are taken, on the example",
        "raises NotImplementedError when forward derivatives are taken, on the example",
    ]


def test_a_short_cut_for_an_upstream_gradient_of_one_loses_a_second_derivative():
    class Hasty(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            return cosh(a, b)

        @staticmethod
        def backward(context, upstream):
            a, b = context.saved_tensors
            gradient = (a - b).sinh() / a.numel()
            return gradient if upstream == 1 else upstream * gradient, None

    (cause,) = causes(checked(Hasty.apply, cosh, derivative="second", **FEW))
    assert cause.startswith("wrong second derivative by the upstream gradient")


def distilled(student, teacher):
    return (teacher.softmax(-1) * (teacher.log_softmax(-1) - student.log_softmax(-1))).sum(-1).mean()


def distilled_from_probabilities(student, teacher):
    target = teacher.softmax(-1)
    return (target * (torch.where(target == 0, 0, target.log()) - student.log_softmax(-1))).sum(-1).mean()


@pytest.mark.long
def test_a_teacher_s_gradient_that_is_nan_where_its_softmax_underflows_is_found():
    assert checked(distilled_from_probabilities, distilled, dtype="float32").ok
    result = checked(distilled_from_probabilities, distilled, dtype="float32", derivative="other-inputs")
    assert causes(result)[0] == "inf or NaN in the gradient of teacher on large values"
    assert result.findings[0].severity == "high"


def sided(a, b):
    return torch.where(a >= b, a - b, b - a)


def huber(a, b):
    return torch.where((a - b).abs() <= 1, (a - b).square() / 2, sided(a, b) - 0.5)


AT_KINKS = {
    "l1": (lambda a, b: sided(a, b).mean(), lambda a, b: F.l1_loss(a, b)),
    "small l1": (lambda a, b: cosh(a, b) + sided(a, b).mean() / 100, lambda a, b: cosh(a, b) + F.l1_loss(a, b) / 100),
    "huber": (lambda a, b: huber(a.cumsum(1), b).mean(), lambda a, b: F.huber_loss(a.cumsum(1), b)),
    "maximum": (lambda a, b: (a - b).max(1).values.square(), lambda a, b: (a - b).amax(1).square()),
}


@pytest.mark.long
@pytest.mark.parametrize("name", AT_KINKS)
def test_either_side_of_a_kink_passes_but_a_wrong_slope_beside_it_fails(name):
    function, reference = AT_KINKS[name]
    assert not checked(function, reference, derivative=KINDS, family=TIES, dtype="float32").findings

    def steeper(a, b):
        with torch.no_grad():  # which stops the gradient, and not the tangent
            extra = function(a, b)
        return function(a, b) + (extra - extra.detach()) / 100

    assert not checked(steeper, reference, derivative="forward", family=TIES, dtype="float32").ok


def test_a_second_derivative_that_is_wrong_only_at_zero_is_found():
    def pieced(a, b):
        return torch.where(a == 0, a, a.exp() - 1).sum(1) * b.sum(1)

    def smooth(a, b):
        return a.expm1().sum(1) * b.sum(1)

    options = {"family": ["ordinary", "some-zeros"], "dtype": "float32"}
    assert checked(pieced, smooth, **options).ok
    assert causes(checked(pieced, smooth, derivative="second", **options)) == [
        "wrong second derivative by a on small, zero or tied values"
    ]


def weighed(a, b):
    with torch.no_grad():
        weight = a.sigmoid()
    return (weight * (a - b).square()).mean()


@pytest.mark.long
@pytest.mark.parametrize(
    ("reference", "kind", "complaint"),
    [
        (cosh, "third", "unknown derivative 'third': choose from gradient, other-inputs, second, forward"),
        (first_order(), "second", "cannot check second derivatives .the reference's own are incomplete"),
        (first_order(), "forward", "cannot check forward derivatives .the reference raises NotImplementedError"),
        (weighed, "forward", "the reference's own do not follow from its gradient"),
    ],
)
def test_a_reference_that_cannot_say_the_right_answer_is_an_error(reference, kind, complaint):
    assert checked(reference, reference, **FEW).ok
    with pytest.raises(parity.ParityError, match=complaint):
        checked(reference, reference, derivative=kind, **FEW)


def test_a_reference_may_stop_a_gradient_on_purpose():
    def detached(a, b):
        return (a.detach().sigmoid() * (a - b).square()).mean()

    assert checked(detached, weighed, derivative="second", **FEW).ok


@pytest.mark.long
def test_jax():
    jax = pytest.importorskip("jax")

    def port(a, b, held=lambda x: x):
        @jax.custom_jvp
        def own(difference):
            return jax.numpy.cosh(difference)

        own.defjvps(lambda tangent, _, difference: tangent * held(jax.numpy.sinh(difference)))
        return own(a - b).mean()

    options = {"derivative": KINDS, "framework": "jax", "family": "ordinary", "dtype": "float32"}
    assert checked(port, cosh, **options).ok
    faulty = functools.partial(port, held=jax.lax.stop_gradient)
    assert causes(checked(faulty, cosh, **options)) == ["wrong second derivative by a on ordinary inputs"]


@pytest.mark.long
def test_tensorflow():
    tf = pytest.importorskip("tensorflow")

    def port(a, b):
        return tf.reduce_mean(tf.cosh(a - b))

    def faulty(a, b):
        slope = tf.stop_gradient(tf.sinh(a - b))
        return tf.stop_gradient(port(a, b)) + tf.reduce_mean(slope * (a - tf.stop_gradient(a)))

    options = {"derivative": KINDS, "framework": "tensorflow", "family": "ordinary", "dtype": "float32"}
    assert checked(port, cosh, **options).ok
    assert causes(checked(faulty, cosh, **options)) == [
        "wrong gradient of b on ordinary inputs",
        "wrong second derivative by a on ordinary inputs",
    ]


def squared_with_rules(factor):
    """An MSE whose gradient is right, and whose other rules are multiplied by the factor."""

    class Twice(torch.autograd.Function):
        forward = staticmethod(lambda context, difference: 2 * difference)
        backward = staticmethod(lambda context, upstream: 2 * factor * upstream)

    class Squared(torch.autograd.Function):
        @staticmethod
        def forward(context, a, b):
            context.save_for_backward(a, b)
            context.save_for_forward(a, b)
            return F.mse_loss(a, b)

        @staticmethod
        def backward(context, upstream):
            a, b = context.saved_tensors
            gradient = upstream * Twice.apply(a - b) / a.numel()
            return gradient, -factor * gradient

        @staticmethod
        def jvp(context, along_a, along_b):
            a, b = context.saved_tensors
            return factor * (2 * (a - b) * (along_a - along_b)).mean()

    return lambda a, b: Squared.apply(a, b)


STOCK = {"like": F.mse_loss, "family": "ordinary", "dtype": "float32", "ndim": 2, "device": "cpu"}


@pytest.mark.long
def test_right_rules_pass_against_a_stock_loss():
    result = parity.check(squared_with_rules(1), derivative=KINDS, **STOCK)
    assert result.ok and not result.findings
    assert not {"gradients of other inputs", "second derivatives", "forward derivatives"} & set(result.not_checked)


@pytest.mark.long
def test_wrong_rules_fail_against_a_stock_loss_unasked():
    result = parity.check(squared_with_rules(1.001), **STOCK)
    assert not result.ok and sorted(causes(result)) == [
        "wrong forward derivative on ordinary inputs",
        "wrong gradient of target on ordinary inputs",
        "wrong second derivative by prediction on ordinary inputs",
    ]
    assert all("derivative=" in each.test and "family='ordinary'" in each.test for each in result.findings)


@pytest.mark.long
def test_the_command_finds_a_teacher_s_nan_against_a_stock_loss(tmp_path):
    (tmp_path / "losses.py").write_text(
        "import torch.nn.functional as F\n"
        "def kl(student, teacher):\n"
        "    return F.kl_div(student, teacher.exp(), reduction='batchmean')\n"
    )
    options = "--like F.kl_div --pin log_target=True --pin reduction=batchmean --ndim 2 --dtype float32 --device cpu"
    command = [sys.executable, "-m", "parity", "check", f"{tmp_path / 'losses.py'}:kl", *options.split()]
    done = subprocess.run(
        [*command, "--family", "zeros", "--derivative", "other-inputs"], capture_output=True, text=True
    )
    assert done.returncode == 1, done.stderr
    assert "inf or NaN in the gradient of target on large values" in " ".join(done.stdout.split())
