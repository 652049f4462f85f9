"""A run's further derivatives: the reference gives the known answers, and a slightly wrong answer fails."""

import subprocess

import numpy as np
import pytest

from parity.adapters import ADAPTERS
from parity.execution.plan import Selection, case_for, planned, read_check
from parity.execution.suite import run_check
from parity.judging.judge import Judge
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger.cause import UNREDUCED, example
from parity.losses import LOSSES
from parity.model.case import Check
from parity.model.tangents import tangents
from parity.model.versions import NEWEST
from parity.tools.repro import script
from parity.worker.outputs import FURTHER
from parity.worker.wire import Outcome, Output

pytestmark = pytest.mark.xdist_group("further")
LOGITS, TARGETS = np.array([[2.0, 1, -1], [0, 0.5, 3]]), np.array([[0.25, 0.75, 0], [0, 0, 1]])
P = np.exp(LOGITS) / np.exp(LOGITS).sum(-1, keepdims=True)


def right(case):
    return Subject(case).expect().whole()


def cross_entropy(kind):
    return example("categorical", LOGITS, TARGETS, target="soft", derivative=kind, **UNREDUCED)


def assert_holds(span, known):
    assert (np.abs(span.exact - known) <= span.budget / 4).all()
    assert span.budget.max() < 2e-4


def test_the_reference_gives_the_known_derivatives_of_cross_entropy():
    v = tangents(cross_entropy("second"))["prediction"]
    slope = ((P - TARGETS) * v).sum(-1)
    second = right(cross_entropy("second"))
    assert_holds(second["second derivative by prediction"], P * (v - (P * v).sum(-1, keepdims=True)))
    assert_holds(second["second derivative by the upstream gradient"], slope)
    assert_holds(right(cross_entropy("forward"))["forward derivative"], slope)
    assert_holds(right(cross_entropy("other-inputs"))["gradient of target"], -np.log(P))


def test_the_gradient_of_a_weighted_mean_s_weights():
    options = {"reduction": "weighted_mean", "weights": "row", "weight": [1, 3], "derivative": "other-inputs"}
    losses = -np.log(P[[0, 1], [0, 2]])
    span = right(example("sparse_categorical", LOGITS, [0, 2], **options))["gradient of weight"]
    assert_holds(span, (losses - losses @ [1, 3] / 4) / 4)


def passes(case, output, place, number):
    subject, judge = Subject(case), Judge.of("numpy", NEWEST, "eager", "cpu")
    outputs = {name: Output(span.exact, "float32") for name, span in subject.expect().whole().items()}
    outputs[output].array[place] = number
    return judge.verdict(Check("numpy", case.spec), subject, Observation(Outcome(outputs, "cpu"))).verdict != "fails"


def test_at_a_pole_only_nan_fails_and_beside_it_a_wrong_number_does():
    case = example("kl_divergence", np.log(P), TARGETS, target="soft", derivative="other-inputs", **UNREDUCED)
    at_the_pole = [passes(case, "gradient of target", (0, 2), each) for each in (0, -80, -np.inf, np.nan)]
    assert at_the_pole == [True, True, True, False]
    slope = np.log(0.25 / P[0, 0]) + 1
    assert [passes(case, "gradient of target", (0, 0), slope * each) for each in (1, 1.001)] == [True, False]


def test_on_a_threshold_the_curvature_of_either_side_passes_and_none_far_beyond():
    case = example("huber", [[1.0]], [[0]], derivative="second", **UNREDUCED)
    v = tangents(case)["prediction"][0, 0]
    seen = [passes(case, "second derivative by prediction", (0, 0), each * v) for each in (0, 1, 2, np.nan)]
    assert seen == [True, True, False, False]


def test_a_row_that_is_not_finite_excuses_no_other_row():
    case = example("categorical", [[np.nan, 0], [1, 0]], [[1, 0], [1, 0]], derivative="second", **UNREDUCED)
    assert [passes(case, "second derivative by prediction", (row, 0), 5) for row in (0, 1)] == [True, False]


@pytest.mark.long
@pytest.mark.parametrize("loss", LOSSES)
def test_a_hundredth_too_much_fails_on_ordinary_inputs(loss):
    """Under the conventions of a framework that takes the call. A derivative that is 0 is made 0.01."""
    specs = [case.spec for case in planned(Selection(losses=(loss,), families=("ordinary",)))]
    for kind in FURTHER:
        calls = ((spec, each) for spec in specs if spec.options.derivative == kind for each in ADAPTERS.values())
        for spec, adapter in [call for call in calls if not call[1].unsupported(call[0], NEWEST)][:1]:
            case = adapter.supplied(case_for(spec))
            spans = Judge.of(adapter.name, NEWEST, "eager", "cpu").design(Subject(case)).whole()
            for name, span in list(spans.items())[1 + len(case.differentiable) :]:
                assert (span.budget < 0.01 * (np.abs(span.exact) if span.exact.any() else 1)).any(), (spec, name)


@pytest.mark.long
@pytest.mark.parametrize("kind", FURTHER)
@pytest.mark.parametrize("implementation", ["torch", "optax", "tf.nn"])
def test_a_script_takes_the_same_derivatives(pool, need, implementation, kind):
    need(implementation)
    check = read_check(f"{implementation}/categorical/ordinary/logits,target=soft,derivative={kind}/float32/eager/cpu")
    (result,) = run_check(pool, check).results
    assert result.verdict == "agrees"
    done = subprocess.run([pool.python, "-c", script(pool, check)], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-2000:]
    assert all(f"{name}: right" in done.stdout for name in result.seen.types)
