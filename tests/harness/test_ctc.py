"""CTC: the formula against a sum over all paths, and the tools on inputs that are sequences."""

import json
import re
import subprocess
import sys
from itertools import groupby, product

import numpy as np
import pytest

import parity as api
from parity.cases.sequences import flaw
from parity.execution.plan import Selection, case_for, planned, read_check
from parity.execution.suite import run_check
from parity.judging.observation import Observation
from parity.judging.subject import Subject
from parity.ledger.cause import UNREDUCED, example
from parity.oracles.comparison import passes

torch = pytest.importorskip("torch")
F = torch.nn.functional

pytestmark = pytest.mark.xdist_group("ctc")
LIKE = "torch.nn.functional.ctc_loss"
STRUCTURES = ["ordinary", "repeated-labels", "just-fitting", "not-fitting", "empty-targets", "uneven-lengths"]


def case_of(family, options="log_probs", dtype="float32"):
    return case_for(read_check(f"numpy/ctc/{family}/{options}/{dtype}/eager/cpu").spec)


def by_all_paths(log_probs, labels, blank):
    """The loss of one sequence and its gradient, from the definition."""
    frames, classes = log_probs.shape
    every = product(sorted({blank, *labels}), repeat=frames)  # a path with another class spells another target
    paths = np.array([path for path in every if [each for each, _ in groupby(path) if each != blank] == labels])
    if not len(paths):
        return np.inf, np.zeros_like(log_probs)
    mass = np.exp(log_probs.astype(np.longdouble)[np.arange(frames), paths].sum(1))
    return -np.log(mass.sum()), -np.tensordot(mass / mass.sum(), np.eye(classes)[paths], 1)


@pytest.mark.parametrize("blank", [0, 2])
@pytest.mark.parametrize("family", [*STRUCTURES, "one-frame", "saturated", "unnormalised"])
def test_the_formula_is_the_sum_over_all_paths(family, blank):
    case = case_of(family, "log_probs,blank=2" if blank else "log_probs", "float64").but(upstream=np.ones(1))
    values, gradient = [], np.zeros_like(case.prediction)
    for row, frames in enumerate(case.inputs["input_lengths"]):
        labels = case.target[row][case.labels_counted[row]].tolist()
        value, gradient[:frames, row] = by_all_paths(case.prediction[:frames, row], labels, blank)
        values.append(value)
    right = Subject(case).expect().whole()
    np.testing.assert_allclose(right["value"].exact, np.array(values, float), rtol=1e-13, atol=1e-15)
    np.testing.assert_allclose(right["gradient"].exact, gradient, rtol=1e-11)


def test_the_families_hold_what_they_say():
    def losses(family, options="log_probs"):
        return Subject(case_of(family, options)).expect().whole()["value"].exact

    assert np.isinf(losses("not-fitting")).sum() == 5
    assert (losses("not-fitting", "log_probs,zero_infinity") == 0).sum() == 5
    shares = Subject(case_of("just-fitting").but(upstream=np.ones(1))).expect().whole()["gradient"].exact
    assert set(shares.ravel()) == {0, -1}
    assert losses("saturated").min() < 1e-10 < 50 < losses("saturated").max()


def test_every_planned_case_has_a_right_answer():
    for case in planned(Selection(losses=("ctc",))):
        assert not flaw(case_for(case.spec)), case.spec


def test_a_general_family_shows_torch_s_wrong_gradient(pool):
    (result,) = run_check(pool, read_check("torch/ctc/one-frame/log_probs/float32/eager/cpu")).results
    assert result.defects == ("ctc-gradient-assumes-log-softmax",)
    lengths = {"input_lengths": [1], "target_lengths": [1]}
    case = example("ctc", np.log([[[0.25, 0.75]]]), [[1]], form="log_probs", **lengths, **UNREDUCED)
    assert Subject(case).expect().whole()["gradient"].exact.tolist() == [[[0, -1]]]
    np.testing.assert_allclose(pool.evaluate("torch", case).gradient, [[[0.25, -0.25]]], rtol=1e-6)


@pytest.mark.parametrize("implementation", ["numpy", "torch", "keras-torch", "tf.nn", "optax"])
def test_a_thousandth_too_much_fails(pool, need, implementation):
    need(implementation)
    case = case_of("ordinary", "logits")
    outcome = pool.evaluate(implementation, case)
    expectation = Subject(pool.adapters[implementation].supplied(case)).expect()
    assert Observation(outcome).fits(expectation)
    for name, span in expectation.whole().items():
        assert not passes(outcome.outputs[name].array * 1.001, span), name


def test_a_target_that_does_not_fit_may_have_a_nan_gradient_only_in_its_own_frames():
    case = case_of("not-fitting")
    gradient = Subject(case).expect().whole()["gradient"]

    def takes(number, frame, row):
        spoiled = gradient.exact.copy()
        spoiled[frame, row, 0] = number
        return passes(spoiled, gradient)

    assert takes(np.nan, frame=1, row=2)
    assert not any([takes(0.01, 1, 2), takes(np.inf, 1, 2), takes(np.nan, 2, 2), takes(np.nan, 1, 0)])


def stock(log_probs, targets, input_lengths, target_lengths, blank=0, reduction="mean", zero_infinity=False):
    return F.ctc_loss(log_probs, targets, input_lengths, target_lengths, blank, reduction, zero_infinity)


def by_autograd(log_probs, targets, input_lengths, target_lengths, blank=0, reduction="mean"):
    """A sum of probabilities, in float64."""
    losses = []
    for row, (frames, length) in enumerate(zip(input_lengths, target_lengths, strict=True)):
        states = torch.full((2 * length + 1,), blank)
        states[1::2] = targets[row, :length]
        moves = torch.eye(len(states), dtype=torch.float64) + torch.ones(len(states) - 1).diag(1)
        moves[:-2, 2:] += (states[2:] != states[:-2]).diag()
        mass = torch.eye(len(states), dtype=torch.float64)[0]
        for frame in log_probs[:frames, row]:
            mass = mass @ moves * frame[states].double().exp()
        losses.append(-mass[-2:].sum().log() / (length.clamp(1) if reduction == "mean" else 1))
    reduce = {"mean": torch.mean, "sum": torch.sum, "none": torch.clone}[reduction]
    return reduce(torch.stack(losses)).to(log_probs.dtype)


def reads_padded_frames(log_probs, targets, input_lengths, target_lengths):
    return by_autograd(log_probs, targets, torch.full_like(input_lengths, len(log_probs)), target_lengths)


def checked(kernel, family, **settings):
    return api.check(kernel, LIKE, device="cpu", family=family, dtype="float32", **settings)


@pytest.mark.long
def test_a_kernel_with_the_true_derivative_passes_and_torch_s_is_inherited():
    right = checked(by_autograd, ["just-fitting", "empty-targets"], pin={"blank": 28})
    assert right.ok, right
    assert "ctc-gradient-assumes-log-softmax" not in str(right)
    wrapper = checked(stock, STRUCTURES)
    assert wrapper.ok, wrapper
    assert "ctc-gradient-assumes-log-softmax" in str(wrapper)


def looks_padding_up(log_probs, targets, input_lengths, target_lengths):
    log_probs[0].gather(-1, targets)
    return by_autograd(log_probs, targets, input_lengths, target_lengths)


@pytest.mark.long
def test_a_kernel_must_not_index_by_the_padding_of_a_target():
    assert checked(by_autograd, "negative-padding").ok
    assert not checked(looks_padding_up, "negative-padding").ok


@pytest.mark.long
def test_a_finding_is_shrunk_to_one_short_sequence():
    result = checked(reads_padded_frames, "uneven-lengths")
    assert not result.ok
    facts = dict(re.findall(r"(?m)^  (\w+): (.*)", str(result)))
    frames, rows, _ = np.shape(json.loads(facts["prediction"]))
    assert rows == 1
    assert json.loads(facts["input_lengths"])[0] < frames <= 2


def slightly_large(target, prediction):
    import keras

    return keras.losses.ctc(target, prediction) * (1 + 2e-5)


@pytest.mark.long
def test_a_kernel_like_keras_s_is_judged_on_every_frame(need):
    """Keras is not given the case's lengths, so no step of `check` may hold it to them."""
    need("keras-torch")
    result = api.check(
        slightly_large, "keras.losses.ctc", impl="keras-torch", device="cpu", family="ordinary", dtype="float32"
    )
    facts = dict(re.findall(r"(?m)^  (\w+): (.*)", str(result)))
    assert float(facts["actual"]) / float(facts["expected"]) == pytest.approx(1 + 2e-5, abs=5e-6)


@pytest.mark.long
@pytest.mark.parametrize("implementation", ["numpy", "torch"])
def test_a_script_stands_alone(parity, implementation):
    script = parity("repro", f"{implementation}/ctc/not-fitting/log_probs,blank=2/float32/eager/cpu").stdout
    done = subprocess.run([sys.executable, "-"], input=script, capture_output=True, text=True)
    assert done.returncode == (implementation == "torch"), done.stderr
    assert "Traceback" not in done.stderr


LOGITS = np.random.default_rng(0).normal(size=(2, 4, 3)).astype(np.float32)
TARGET, FRAMES, LABELS = np.array([[1, 1], [2, -100]]), np.array([4, 3]), np.array([2, 1])
LOG_PROBS = torch.tensor(LOGITS).log_softmax(-1).transpose(0, 1)


@pytest.mark.parametrize("target", [TARGET, [1, 1, 2]], ids=["padded", "concatenated"])
@pytest.mark.parametrize("reduction", ["none", "mean"])
def test_expected_is_what_torch_gives(target, reduction):
    arrays = LOG_PROBS, torch.tensor(target), (4, 3), (2, 1)
    expected = api.expected(LIKE, *arrays, reduction=reduction)
    assert (abs(F.ctc_loss(*arrays, reduction=reduction).numpy() - expected.value) <= expected.budget).all()
    assert expected.gradient.shape == LOG_PROBS.shape
    assert expected.budget.max() < 1e-4


def test_expected_takes_each_framework_s_own_arguments():
    def torch_s(frames):
        return F.ctc_loss(LOG_PROBS, torch.tensor(TARGET), frames, (2, 1), reduction="none").numpy()

    paddings = np.arange(4) >= FRAMES[:, None], np.arange(2) >= LABELS[:, None]
    for expected in (
        api.expected("tf.nn.ctc_loss", TARGET, LOGITS.swapaxes(0, 1), LABELS, FRAMES),
        api.expected("tf.nn.ctc_loss", TARGET, LOGITS, LABELS, FRAMES, logits_time_major=False, blank_index=-3),
        api.expected("optax.ctc_loss", LOGITS, paddings[0], TARGET, paddings[1]),
    ):
        np.testing.assert_allclose(expected.value, torch_s((4, 3)), rtol=1e-6)
    keras = api.expected("keras.losses.CTC", TARGET.clip(0), LOGITS, sample_weight=[1, 3])
    np.testing.assert_allclose(keras.value, torch_s((4, 4)) @ [1, 3] / 2, rtol=1e-6)


@pytest.mark.parametrize(
    "like,arrays,keywords,says",
    [
        (LIKE, (LOG_PROBS, TARGET, [5, 3], LABELS), {}, "input_lengths must be whole numbers from 0 to 4"),
        (LIKE, (LOG_PROBS, TARGET, FRAMES, [2, 2]), {}, "label -100 is not one of the 3 classes"),
        (LIKE, (LOG_PROBS, TARGET, FRAMES, LABELS), {"blank": 2}, "a target holds the blank, 2"),
        (LIKE, (LOG_PROBS, TARGET, FRAMES, LABELS), {"blank": 3}, "the blank 3 is not one of the 3 classes"),
        (LIKE, (LOGITS, TARGET, FRAMES, LABELS), {}, r"expected takes prediction \(frames, rows, classes\)"),
        (LIKE, (LOG_PROBS, [1, 2], FRAMES, LABELS), {}, "add up to the 2 labels"),
        (LIKE, (LOG_PROBS * np.inf, TARGET, FRAMES, LABELS), {}, "only finite predictions"),
        ("keras.losses.ctc", ([[0, 1], [1, 0]], LOGITS), {}, "must mark only the end of each row"),
    ],
)
def test_expected_names_what_is_wrong_with_its_input(like, arrays, keywords, says):
    with pytest.raises(api.ParityError, match=says):
        api.expected(like, *arrays, **keywords)
