"""`explain` on hard batches: it explains what the real frameworks give, and little else."""

import runpy
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from really import Job, really

import parity

LUCK = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "luck.py"))
SATURATED = [[110, 0.5, 1.5], [0.5, 2.5, 1.5]]
PLAIN = [[2, 1, 0], [0, 1, 3], [1, 1, 1]]


def explained(predictions, targets, **observed):
    return parity.explain(predictions, targets, observed, verify=False).explained


@pytest.mark.parametrize("label", ["keras", "torch", "mine"])
def test_a_probability_that_underflows_explains_no_other_number(label):
    assert explained(SATURATED, [1, 1], **{label: "54.9538"})
    assert not explained(SATURATED, [1, 1], **{label: "12345.678"})
    assert not explained(SATURATED, [1, 1], **{label: "0.123456"})


@pytest.mark.parametrize("number", ["7.4321", "7.7777", "7.9123"])
def test_a_sigmoid_near_1_explains_no_other_number(number):
    assert not explained([[15.0], [-1]], [[0], [0]], torch=number)


@pytest.mark.long
@pytest.mark.parametrize("name", ["ordinary", "saturated", "extreme", "offset", "masked"])
def test_random_numbers_are_almost_never_explained(name):
    trials = 100 if name == "ordinary" else 24
    rates = LUCK["rates"](name, trials)
    assert rates.near <= 0.03
    assert rates.far == 0


@pytest.mark.parametrize(
    "loss,number,fits",
    [
        (0.3, "0", False),
        (0.03, "0.0", False),
        (0.003, "0.00", True),
        (3e-5, "0.0000e+00", False),
        (0.0, "0", True),
        (6e8, "1e9", False),
        (1e9, "1e9", True),
        (1.04e9, "1.0e9", True),
        (2.4, "2", False),
        (2.0, "2", True),
        (0.0014, "0.001", True),
        (5.0, "inf", False),
    ],
)
def test_short_numbers_are_exact(loss, number, fits):
    result = parity.explain([loss**0.5], [0.0], {"torch": number}, loss="mse", verify=False)
    assert result.explained == fits


def test_one_digit_is_evidence_for_no_slip():
    arrays = np.array(PLAIN) / 10 + 1, [0, 1, 2]
    assert explained(*arrays, torch="3.2")  # the sum
    assert not explained(*arrays, torch="0.3e1")
    assert "Give more digits" in str(parity.explain(*arrays, {"torch": "0.3e1"}, verify=False))


def test_a_number_too_large_for_any_dtype_is_refused():
    with pytest.raises(parity.ParityError, match="too large for any dtype"):
        explained(PLAIN, [0, 1, 2], torch="1e999")


def test_a_loss_as_small_as_rounding_fits_no_larger_number_and_shows_its_margin():
    sure = [[17.0, 0], [0, 17]]
    assert not explained(sure, [0, 1], torch="2.345e-7")
    assert "give or take" in str(parity.explain(sure, [0, 1], {"torch": "0"}, verify=False))


def test_the_usual_call_keeps_a_cause_that_a_wide_budget_would_hide():
    keras, torch = parity.explain([[1.0, 0], [0, 1]], [0, 1], verify=False).frameworks
    assert "clipping" in keras.causes
    assert torch.value == 0


F, LOSSES = "torch.nn.functional", "keras.losses"
# For each of the benchmark's four pairs of arrays, the calls that people make.
CALLS = {
    "torch": [
        [
            f"{F}.cross_entropy(x, y)",
            f"{F}.cross_entropy(x, y, reduction='sum')",
            f"{F}.cross_entropy(x, y, label_smoothing=0.1)",
            f"{F}.nll_loss(x.softmax(-1).log(), y)",
            f"{F}.cross_entropy(x.softmax(-1), y)",
        ],
        [f"{F}.nll_loss(x.log(), y)", f"{F}.cross_entropy(x, y)"],
        [f"{F}.binary_cross_entropy_with_logits(x, y)", f"{F}.binary_cross_entropy(x.sigmoid(), y)"],
        [f"{F}.mse_loss(x, y)"],
    ],
    "keras-tensorflow": [
        [
            f"{LOSSES}.SparseCategoricalCrossentropy(True)(y, x)",
            f"{LOSSES}.SparseCategoricalCrossentropy()(y, x)",
            f"{LOSSES}.SparseCategoricalCrossentropy()(y, keras.ops.softmax(keras.ops.cast(x, 'float32')) * 1)",
        ],
        [f"{LOSSES}.SparseCategoricalCrossentropy()(y, x)"],
        [
            f"{LOSSES}.BinaryCrossentropy(True)(y, x)",
            f"{LOSSES}.BinaryCrossentropy()(y, keras.ops.sigmoid(keras.ops.cast(x, 'float32')) * 1)",
        ],
        [f"{LOSSES}.MeanSquaredError()(y, x)"],
    ],
}


class Recall(NamedTuple):
    tried: int
    missed: list


def recall(pool, implementation, name, trials, seed=0):
    random, jobs = np.random.default_rng(seed), []
    for trial in range(trials):
        pair = LUCK["drawn"](name, random, trial)
        dtypes = [array.dtype.name for array in pair]
        jobs += [Job(code, list(pair), dtypes) for code in CALLS[implementation][trial % 4]]
    missed = [
        f"{job.code} = {number}"
        for job, number in zip(jobs, really(pool, implementation, jobs), strict=True)
        if not explained(*job.arrays, **{implementation: f"{number:.7e}"})
    ]
    return Recall(len(jobs), missed)


@pytest.mark.long
@pytest.mark.xdist_group("explain")
@pytest.mark.parametrize("name", [*LUCK["FAMILIES"], *LUCK["HALVES"]])
@pytest.mark.parametrize("implementation", CALLS)
def test_real_numbers_are_explained(pool, need, implementation, name):
    need(implementation)
    assert recall(pool, implementation, name, 12).missed == []
