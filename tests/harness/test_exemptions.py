"""Each exemption is a claim. The answer that it predicts is spoiled in many ways, and every one of them must fail."""

from functools import cache
from itertools import product

import numpy as np
import pytest
from packaging.requirements import Requirement

from parity.adapters import ADAPTERS
from parity.cases.build import elements
from parity.execution.plan import Selection, case_for, planned
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger import CAUSES, CONVENTIONS, DEFECTS
from parity.ledger.cause import example, over_classes
from parity.losses import LOSSES
from parity.model.case import Check
from parity.model.formats import FLOAT32, FORMATS
from parity.model.nonfinite import ANY, flags_of
from parity.model.versions import NEWEST, Versions
from parity.oracles.derived import DERIVED
from parity.oracles.similarities import sides, similarities
from parity.worker.outputs import VALUE
from parity.worker.wire import Outcome, Output

pytestmark = pytest.mark.xdist_group("exemptions")
RELEASES = [
    "0.2.3",
    "0.2.5",
    "0.2.6",
    "0.2.9",
    "2.0",
    "2.11",
    "2.13",
    "2.15",
    "2.22",
    "3.3",
    "3.6",
    "3.7",
    "3.13",
    "3.16",
]


def judge_of(entry, implementation):
    """At a version to which the entry applies."""
    requirements = list(map(Requirement, entry.versions))
    versions = {
        each.name: next(release for release in reversed(RELEASES) if release in each.specifier) for each in requirements
    }
    return Judge.of(implementation, Versions(versions), entry.modes[0], entry.devices[0])


def predicted(expectation, device):
    if expectation.raises:
        return Outcome(error=expectation.raises.types.partition("|")[0], message=said(expectation.raises.words))
    outputs = {name: Output(span.exact, expectation.types[name].dtype) for name, span in expectation.whole().items()}
    return Outcome(outputs, device)


def altered(outcome, output, **changes):
    return outcome._replace(outputs=outcome.outputs | {output: outcome.outputs[output]._replace(**changes)})


def said(pattern):
    return pattern.partition("|")[0].replace(".*", " ")


def verdict(judge, subject, outcome):
    check = Check(judge.implementation, subject.case.spec._replace(family=""), "eager", judge.device)
    return judge.verdict(check, subject, Observation(outcome)).verdict


def spoiled_forms(outcome):
    if outcome.error:
        yield outcome._replace(message="something else went wrong")
        yield outcome._replace(error="KeyError")
    else:
        for name, output in outcome.outputs.items():
            yield altered(outcome, name, array=output.array[None, None])
            yield altered(outcome, name, dtype="int32")
        yield outcome._replace(modified=("target",))
        yield outcome._replace(device="elsewhere")
        yield Outcome(error="ValueError", message="something else went wrong")
    yield Outcome(error="crash")


def is_derived(case):
    return case.head.form.formula in DERIVED or LOSSES[case.loss].has_frames


def least_scale(case):
    """A measured loss's terms may cancel, and its value is only as accurate as they are.

    Those of a sum are its weighted rows, and those of a loss of differences are distances.
    """
    stated = LOSSES[case.head.loss]
    if is_derived(case):
        return 1
    term = 1
    if stated.of_differences:
        spread = np.ptp([case.broadcast.inputs[name] for name in case.differentiable], 0)
        term = np.linalg.norm(spread, axis=-1).max(initial=1)
    weights = np.ones(case.prediction.shape[:-1]) if case.weight is None else np.abs(case.weight)
    return term * max(weights.sum(), 1) if stated.by_row and case.options.reduction == "sum" else term


def gradient_scale(case, output):
    """The gradients of a layer's weight and bias are sums over the rows, whose terms may cancel."""
    if not output.startswith("gradient of linear") or case.options.mean:
        return 1
    return max(np.abs(case.prediction).sum(0).max(), len(case.prediction))


def spoiled_numbers(outcome, expectation, right, scale):
    """One element at a time: the first, the last, and the one that the budget holds most loosely."""
    for part, span in expectation.whole().items():
        numbers, budget, flags, truth = outcome.outputs[part].array, span.budget, span.fragile, right[part].exact
        sizes = np.nan_to_num(np.abs(np.concatenate([numbers, truth], None)), posinf=0)
        far = 8 * sizes.max(initial=scale)
        for place in (
            {0, numbers.size - 1, int(np.nan_to_num(budget).argmax()), int(flags.argmax())} if numbers.size else ()
        ):
            for wrong in (far, -far) if right[part].budget.flat[place] < np.inf else ():  # a pole has no right number
                spoiled = numbers.copy()
                spoiled.flat[place] = wrong
                yield altered(outcome, part, array=spoiled)


def assert_only_the_claim_passes(judge, subject, entries):
    expectation = subject.expect(entries)
    outcome, design = predicted(expectation, judge.device), judge.design(subject)
    assert verdict(judge, subject, outcome) != "fails"
    wrong = list(spoiled_forms(outcome))
    if not outcome.error:
        wrong += spoiled_numbers(outcome, expectation, design.whole(), least_scale(subject.case))
    passed = [each for each in wrong if verdict(judge, subject, each) != "fails"]
    assert not passed, Check(judge.implementation, subject.case.spec).id


@cache
def general_cases():
    specs = [case.spec for case in planned(Selection()) if not case.spec.family.startswith("example-")]
    specs = [spec for spec in specs if not (spec.trains or spec.options.is_further)]  # these have their own tests
    small = [spec for spec in specs if elements(spec) < 100]
    wide = [spec for spec in specs if spec.dtype.endswith("16") and 100 <= elements(spec) < 20_000]
    cases = map(case_for, small[::7] + wide[::7])
    return [case for case in cases if not case.invalid and not at_a_clip(case)]


def at_a_clip(case):
    """Rounding may put such a probability or similarity on either side of a clip. That has a test of its own."""
    if LOSSES[case.loss].has_similarities:
        return (np.abs(similarities(case) - 1)[sides(case) < 0] < 8 * case.format.u).any()
    if case.options.form != "probs" or not over_classes(case) or case.options.activation != "none":
        return case.options.activation != "none" and case.family == "saturated"
    with np.errstate(all="ignore"):
        p = case.prediction / case.prediction.sum(case.options.axis, keepdims=True)
    return any(
        np.isclose(p, bound, rtol=32 * max(case.format.u, FLOAT32.u), atol=0).any() for bound in (1e-7, 1 - 1e-7)
    )


def in_force(judge, subject, entry):
    conventions = subject.applicable(judge.conventions)
    return conventions if entry in CONVENTIONS else (*conventions, entry)


@pytest.mark.long
@pytest.mark.parametrize("name", [entry.name for entry in CONVENTIONS + DEFECTS])
def test_a_wrong_answer_under_a_ledger_entry_fails(name):
    """On its example, and on any of a sample of the general cases that lie in its region."""
    entry = CAUSES[name]
    implementation = (entry.shown_by or entry.implementations)[0]
    judge, adapter = judge_of(entry, implementation), ADAPTERS[implementation]
    sayable = (case for case in general_cases() if not adapter.unsupported(case.spec, judge.versions))
    with np.errstate(all="ignore"):
        inside = [case for case in map(adapter.supplied, sayable) if entry.when(case.head)]
    for case in (entry.example, *inside[:: len(inside) // 8 + 1]):
        subject = Subject(case)
        assert_only_the_claim_passes(judge, subject, in_force(judge, subject, entry))


@pytest.mark.parametrize("name", [entry.name for entry in CONVENTIONS])
def test_the_textbook_answer_fails_under_a_convention(name):
    entry = CAUSES[name]
    judge, subject = judge_of(entry, (entry.shown_by or entry.implementations)[0]), Subject(entry.example)
    others = tuple(each for each in subject.applicable(judge.conventions) if each is not entry)
    assert verdict(judge, subject, predicted(subject.expect(others), judge.device)) == "fails"


@pytest.mark.parametrize("name", [entry.name for entry in DEFECTS])
def test_no_defect_lets_an_element_be_any_infinity_and_nan(name):
    entry = CAUSES[name]
    judge, subject = judge_of(entry, (entry.shown_by or entry.implementations)[0]), Subject(entry.example)
    with_it, without = subject.expect(in_force(judge, subject, entry)).whole(), judge.design(subject).whole()

    def anything(spans):
        return sum(np.count_nonzero(each.fragile | flags_of(each.exact) == ANY) for each in spans.values())

    assert anything(with_it) <= anything(without)


@pytest.mark.parametrize("name", [entry.name for entry in DEFECTS])
def test_a_defect_excuses_nothing_outside_its_releases(name):
    entry = CAUSES[name]
    for implementation in entry.implementations:
        ancient = Versions(dict.fromkeys(ADAPTERS[implementation].modules.values(), "0.1"))
        assert entry not in Judge.of(implementation, ancient, entry.modes[0], entry.devices[0]).defects
    inside = judge_of(entry, entry.implementations[0])
    assert entry in inside.defects
    for requirement in map(Requirement, entry.versions):
        for end in (each.version for each in requirement.specifier if each.operator == "<"):
            later = Versions(inside.versions | {requirement.name: end})
            assert entry not in Judge.of(inside.implementation, later, entry.modes[0], entry.devices[0]).defects


@pytest.mark.long
@pytest.mark.parametrize("implementation", ["numpy", "keras-tensorflow"])
def test_no_budget_holds_any_number(implementation):
    judge, adapter = Judge.of(implementation, NEWEST, "eager", "cpu"), ADAPTERS[implementation]
    for case in general_cases():
        if not adapter.unsupported(case.spec, NEWEST):
            design = judge.design(Subject(case))
            is_measured = not is_derived(case)
            # Half precision may round log-probabilities by whole nats, and so decide which path is the likeliest.
            is_measured |= LOSSES[case.loss].has_frames and case.format.half
            for name, span in design.whole().items():
                scale = least_scale(case) if name == VALUE else gradient_scale(case, name)
                scale = 1e13 if case.family.startswith("huge") else scale
                share = 4 if is_measured and name != VALUE else 1 / 2  # at a kink, a measured one spans both slopes
                if is_measured and name != VALUE:  # the upstream gradient multiplies both slopes
                    scale = max(scale, np.abs(case.upstream).max())
                largest = np.nan_to_num(np.abs(span.exact), posinf=0).max(initial=scale)
                assert (span.budget <= share * largest).all(), case.spec


def test_at_a_clip_the_gradient_of_either_side_passes_and_none_beyond():
    subject = Subject(example("categorical", [[1e-7, 0.3, 0.7]], [[1, 0, 0]], form="probs"))
    judge = Judge.of("keras-tensorflow", NEWEST, "eager", "cpu")
    outcome = predicted(judge.design(subject), "cpu")
    slopes = (0, -1e7, -2.5e7, 2.5e7)
    answers = (altered(outcome, "gradient", array=np.array([[slope, *outcome.gradient[0, 1:]]])) for slope in slopes)
    assert [verdict(judge, subject, each) != "fails" for each in answers] == [True, True, False, False]


def test_at_a_similarity_of_1_the_gradient_of_either_side_passes_and_none_beyond():
    """The first and the last row are the same, and differ in label. Unclipped, their similarity has the slope 8."""
    case = example("circle", [[1, 0], [0, 1], [1, 0]], [0, 0, 1], gamma=4.0, entry="function", reduction="none")
    subject, judge = Subject(case), Judge.of("keras-tensorflow", NEWEST, "eager", "cpu")
    outcome = predicted(judge.design(subject), "cpu")
    gradients = (np.array([*outcome.gradient[:2], [slope, outcome.gradient[2, 1]]]) for slope in (0, 7.9, -2, 10))
    passed = [verdict(judge, subject, altered(outcome, "gradient", array=each)) != "fails" for each in gradients]
    assert passed == [True, True, False, False]


def answer(check):
    """The right answer to a check in NumPy, and a function that judges it with one element replaced."""
    subject, judge = (
        Subject(case_for(Check.from_id(f"numpy/{check}/eager/cpu").spec)),
        Judge.of("numpy", NEWEST, "eager", "cpu"),
    )
    outcome = predicted(subject.expect(), "cpu")

    def passes(part, place, number):
        spoiled = getattr(outcome, part).copy()
        spoiled[place] = number
        return verdict(judge, subject, altered(outcome, part, array=spoiled)) != "fails"

    return outcome, passes


INF, NAN = np.inf, np.nan


@pytest.mark.parametrize(
    "check,part,place,right,wrong",
    [
        ("mse/large-errors/values/float16", "value", (0, 0), [INF], [-INF, NAN, 0, 65504]),
        ("mse/large-errors/values/float16", "value", (1, 0), [], [INF, -INF, NAN]),
        ("mse/large-errors/values,reduction=mean/float16", "value", (), [INF], [-INF, NAN, 0]),
        ("mse/large-errors/values,reduction=sum/float16", "gradient", (0, 0), [], [INF, -INF, NAN]),
        ("bce/almost-certain/probs/float16", "value", (0, 0), [], [-INF, NAN]),
        ("cross_entropy/plus-inf/logits/float32", "value", 0, [INF, NAN], [-INF, 0, 1e30]),
        ("cross_entropy/plus-inf/logits/float32", "gradient", (0, 0), [NAN], [INF, -INF, 0, 0.75]),
        ("cross_entropy/plus-inf/logits/float32", "gradient", (0, 1), [NAN, 0], [INF, -INF, 0.1, 12345]),
        (
            "nll/zero-weights/log_probs,reduction=weighted_mean,weights=class/float32",
            "gradient",
            (0, 4),
            [NAN, 0],
            [INF, -INF, 1],
        ),
        ("nll/all-ignored/log_probs,reduction=mean,ignore=-100/float32", "gradient", (0, 0), [0], [NAN, 1e-30]),
    ],
)
def test_where_a_step_overflows_or_is_undefined(check, part, place, right, wrong):
    _, passes = answer(check)
    assert [number for number in (*right, *wrong) if passes(part, place, number)] == pytest.approx(right, nan_ok=True)


def test_cancellation_at_a_huge_offset_loses_no_more_than_the_logarithm():
    entry = CAUSES["offset-cancels"]
    judge, subject = judge_of(entry, "optax"), Subject(entry.example)
    outcome = predicted(judge.design(subject), "cpu")
    verdicts = [
        verdict(judge, subject, altered(outcome, "value", array=np.array([loss]))) for loss in (0.0, -9.0, 8.0, -0.1)
    ]
    assert verdicts == ["known_defect", "fails", "fails", "fails"]


@pytest.mark.parametrize("dtype,factor", list(product(FORMATS, [1, -1])))
def test_errors_of_one_sign_fail_inside_the_budget(dtype, factor):
    check = Check.from_id(f"numpy/cross_entropy/tall-1031/logits/{dtype}/eager/cpu")
    subject, judge, format = Subject(case_for(check.spec)), Judge.of("numpy", NEWEST, "eager", "cpu"), FORMATS[dtype]
    outcome = predicted(subject.expect(), "cpu")
    lean = factor * (format.u + 7 * format.u_sum)
    rounded, leaning = (altered(outcome, "value", array=format.round(outcome.value * scale)) for scale in (1, 1 + lean))
    assert judge.verdict(check, subject, Observation(rounded)).verdict == "agrees"
    result = judge.verdict(check, subject, Observation(leaning))
    assert (result.verdict, result.usage < 1) == ("fails", True)
    assert f"the value is too {'large' if factor > 0 else 'small'}" in result.problem.text


def test_a_defect_that_modifies_an_input_excuses_nothing_else():
    entry = CAUSES["ignore-class-overwrites-weights"]
    judge, subject = judge_of(entry, "keras-torch"), Subject(entry.example)
    outcome = predicted(judge.design(subject), "cpu")._replace(modified=("weight",))
    assert verdict(judge, subject, outcome) == "known_defect"
    wrong = [
        outcome._replace(modified=("target", "weight")),
        outcome._replace(unrepeatable=True),
        altered(outcome, "value", array=outcome.value * 1.001),
    ]
    assert [verdict(judge, subject, each) for each in wrong] == ["fails"] * 3
    assert verdict(Judge.of("keras-torch", NEWEST, "eager", "cpu"), subject, outcome) == "fails"
