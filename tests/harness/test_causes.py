"""One catalogue of causes serves runs, `check` and `explain`."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import parity as api
from parity.cases.build import build
from parity.cases.space import plainest
from parity.ledger import CATALOGUE, CAUSES, SLIPS, SUSPECTS
from parity.losses import LOSSES
from parity.model.case import Spec
from parity.oracles.formula import expect
from parity.tools.explain.readings import batch
from parity.tools.explain.values import Evaluator

ADDED = """
CONVENTIONS += (
    convention(
        "sevenfold",
        "The squared error is taken seven times.",
        ("numpy",),
        lambda case: case.loss == "mse",
        ruling(factor=7.0),
        example("mse", X, T),
    ),
)
"""
KERNEL = "def loss(x, t):\n    return 7 * (x - t).square().mean()\n"


@pytest.mark.long
def test_a_cause_added_once_is_asserted_named_and_searched(parity, need, tmp_path):
    """The commands run in `tmp_path`, and so import the copy of the package that is there."""
    need("torch")
    for folder in ("parity", "fixtures"):
        shutil.copytree(Path(__file__).parents[2] / folder, tmp_path / folder)
    np.savez(tmp_path / "batch.npz", x=[1.0, 2.5], t=[0.0, 4.0])
    (tmp_path / "k.py").write_text(KERNEL)
    selection = ("--family", "ordinary", "--dtype", "float32", "--device", "cpu", "--mode", "eager")

    def outcomes():
        run = parity("run", "--impl", "numpy", "--loss", "mse", *selection)
        check = parity("check", "k.py:loss", "--like", "F.mse_loss", *selection)
        explain = parity(
            "explain", "batch.npz:x", "batch.npz:t", "--observed=a=11.37500", "--no-verify", "--json=e.json"
        )
        assert check.returncode == 1, check.stderr
        causes = [each["causes"] for each in json.loads((tmp_path / "e.json").read_text())["explanations"]]
        return run.returncode, "convention sevenfold" in check.stdout, explain.returncode, causes

    assert outcomes() == (0, False, 1, [])
    with (tmp_path / "parity" / "ledger" / "conventions" / "batches.py").open("a") as conventions:
        conventions.write(ADDED)
    assert outcomes() == (1, True, 0, [["sevenfold"]])  # NumPy gives the textbook answer, which now fails


@pytest.mark.long
def test_a_kernel_that_follows_another_framework_s_convention_is_told_so(need):
    need("torch")

    def kernel(x, t):
        p, t = x.clamp(1e-7, 1 - 1e-7), t.to(x.dtype)
        return -(t * p.log() + (1 - t) * (-p).log1p()).mean()

    result = api.check(kernel, "F.binary_cross_entropy", dtype="float64", device="cpu", mode="eager")
    assert CAUSES["clips-probabilities"].does in {finding.cause for finding in result.findings}


def test_names_are_unique_and_what_a_cause_needs_is_searched():
    assert len(CAUSES) == len(CATALOGUE)
    assert len({cause.suspect.name or cause.name for cause in SUSPECTS}) == len(SUSPECTS)
    assert all(CAUSES[cause.suspect.needs] in SUSPECTS for cause in SUSPECTS if cause.suspect.needs)


def numbers(outputs):
    return np.concatenate([each for span in outputs.values() for each in (span.exact, span.budget)], None)


@pytest.mark.parametrize("slip", SLIPS, ids=lambda slip: slip.name)
def test_a_slip_shows_on_its_example(slip):
    """One of them undoes the convention that torch's mean divides by the weights."""
    conventions = [each.effect for each in [CAUSES["mean-over-weights"]] if each.when(slip.example)]
    with_it, without = (expect(slip.example, [*conventions, *more]).whole() for more in ([slip.effect], []))
    assert slip.when(slip.example)
    assert not np.array_equal(numbers(with_it), numbers(without), equal_nan=True)


@pytest.mark.long
@pytest.mark.parametrize("dtype", ["float32", "float64", "float16"])
@pytest.mark.parametrize("loss", LOSSES)
def test_every_cause_can_be_tried_on_every_loss(loss, dtype):
    """A general cause must not assume that a loss has a target, or just two inputs."""
    for reduction in ("none", "mean"):
        case = build(Spec(loss, "ordinary", plainest(loss).but(entry="class", reduction=reduction), dtype), 0)
        with np.errstate(all="ignore"):
            holding = [cause for cause in CATALOGUE if cause.when(case.head) or cause.possible(case.head)]
        assert holding
        for cause in holding:
            assert numbers(expect(case, [cause.effect]).whole()).size, cause.name


RANDOM = np.random.default_rng(0)
LOGITS, UNIT = RANDOM.normal(size=(6, 4)), RANDOM.random((6, 4))
LABELS = np.array([0, 3, -100, 1, 2, 2])
BATCHES = {
    "logits": (LOGITS, LABELS, 1 + UNIT[0], None),
    "probabilities": (UNIT, LABELS, 1 + UNIT[:, 0], None),
    "binary": (8 * LOGITS, UNIT.round(), 1 + UNIT[0], "bce_with_logits"),
    "mse": (LOGITS, UNIT, 1 + UNIT[:, 0], "mse"),
    "huber": (3 * LOGITS, UNIT, 1 + UNIT, "huber"),
    "kl_divergence": (UNIT, UNIT[::-1], 1 + UNIT[:, 0], "kl_divergence"),
}


@pytest.mark.parametrize("name", BATCHES)
def test_explain_s_shared_passes_give_the_oracle_s_value(name):
    """For every pair of causes that go together, with the weights."""
    evaluate = Evaluator(batch(*BATCHES[name], None)[0])
    space = evaluate.hypotheses
    weights = next(guess for guess in space.guesses if guess.group == "weights")
    causes, hypotheses = [guess for guess in space.guesses if guess.cause], [(weights,)]
    for _ in range(2):
        hypotheses += [(*each, guess) for each in hypotheses for guess in causes if space.takes(each, guess)]
    assert len(hypotheses) > 10
    for hypothesis in hypotheses:
        restated = space.restated(hypothesis)
        oracle = expect(space.cases(restated.setup).whole(), [cause.effect for cause in restated.causes]).whole()
        wanted = pytest.approx(oracle["value"].exact.item(), rel=1e-9, nan_ok=True)
        assert evaluate(hypothesis).loss == wanted, [guess.name for guess in hypothesis]
