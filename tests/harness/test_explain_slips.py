"""`explain` on the slips that people ask about, on every loss, and on numbers with too few digits."""

import json
import re
import runpy
from pathlib import Path

import numpy as np
import pytest
from really import in_float32, really

import parity as api
from parity.cases.build import build
from parity.cases.space import plainest
from parity.losses import LOSSES
from parity.model.case import Spec
from parity.model.formats import FORMATS
from parity.oracles.formula import expect
from parity.tools.explain.observed import Observed
from parity.tools.explain.readings import batch
from parity.tools.explain.reasoning import account
from parity.tools.explain.rough import RoughEvaluator
from parity.tools.explain.search import SPECIAL
from parity.tools.explain.values import Evaluator

F = "torch.nn.functional"
RANDOM = np.random.default_rng(5)
LOGITS, LABELS = 2 * RANDOM.normal(size=(12, 5)), RANDOM.integers(0, 5, 12)
SEQUENCES, TOKENS = 2 * RANDOM.normal(size=(4, 6, 7)), RANDOM.integers(1, 7, (4, 6))
PADDED = np.where(np.arange(6) < [[6], [5], [3], [4]], TOKENS, -100)
SOFT, BITS = RANDOM.dirichlet([1] * 5, 12), 1.0 * (RANDOM.random((12, 5)) < 0.4)
REAL = 3 * RANDOM.normal(size=(12, 5))
LOGARITHMS = LOGITS - np.logaddexp.reduce(LOGITS, 1, keepdims=True)

CAUSAL = f"{F}.cross_entropy(x[:, :-1].mT, y[:, 1:])"
MICRO = f"sum(map({F}.cross_entropy, x.mT.split(2), y.split(2)))"
# The causes, then the arrays, the torch code and the loss that must be found without being named.
SLIPS = {
    "label-shift": (SEQUENCES, PADDED, CAUSAL, "cross_entropy"),
    "label-shift perplexity": (SEQUENCES, PADDED, f"{CAUSAL}.exp()", "cross_entropy"),
    "label-shift-twice": (SEQUENCES, PADDED, f"{F}.cross_entropy(x[:, :-2].mT, y[:, 2:])", "cross_entropy"),
    "accumulation-undivided-2 mean-of-batch-means-2": (SEQUENCES, PADDED, MICRO, "cross_entropy"),
    "accumulation-divided-again-4": (LOGITS, LABELS, f"{F}.cross_entropy(x, y) / 4", "cross_entropy"),
    "logarithm-base-2": (LOGITS, LABELS, f"{F}.nll_loss(x.softmax(1).log2(), y)", "cross_entropy"),
    "swapped-arguments": (LOGITS, BITS, f"{F}.binary_cross_entropy_with_logits(y, x)", "bce_with_logits"),
    "positive-term-only": (LOGITS, BITS, "-(y * x.sigmoid().log()).mean()", "bce_with_logits"),
    "kl-by-element": (LOGARITHMS, SOFT, f"{F}.kl_div(x, y)", "kl_divergence"),
    "kl-by-element kl-of-logits": (LOGITS, SOFT, f"{F}.kl_div(x, y)", "kl_divergence"),
    "root-of-the-mean": (LOGITS, REAL, f"{F}.mse_loss(x, y).sqrt()", "mse"),
    "sum-reduction": (LOGITS, REAL, f"{F}.l1_loss(x, y, reduction='sum')", "l1"),
}


@pytest.mark.xdist_group("explain")
@pytest.mark.parametrize("causes", SLIPS)
def test_a_slip_is_named_and_its_code_gives_its_number(pool, need, causes):
    need("torch")
    x, y, code, loss = SLIPS[causes]
    (number,) = really(pool, "torch", [in_float32(code, [x, y])])
    result = account(batch(x.astype("f4"), y.astype("f4"), None, None, None), {"mine": f"{number:.6f}"}, None)
    sure = causes != "accumulation-divided-again-4"  # which a loss weight gives too
    assert (result.loss, sorted(result.explanations[0].causes), result.sure) == (loss, causes.split(), sure), result
    codes = [each.code for each in result.explanations[0].translations if each.framework == "torch"]
    assert bool(codes) == (loss not in ("kl_divergence", "l1") and causes != "positive-term-only")
    assert really(pool, "torch", [in_float32(each, [x, y]) for each in codes]) == pytest.approx([number] * len(codes))


def explain(x, y, number, **keywords):
    return account(batch(x, y, None, None, None, **keywords), {"mine": number}, None)


MEAN = -LOGARITHMS[np.arange(12), LABELS].mean()


def test_the_digits_that_are_asked_for_settle_it():
    smoothed = 0.95 * MEAN - 0.05 * LOGARITHMS.mean()
    short = explain(LOGITS, LABELS, f"{smoothed:.2f}")
    assert short.explained and not short.sure
    digits = int(re.search(r"mine needs (\d) significant digits", str(short))[1])
    long = explain(LOGITS, LABELS, f"{smoothed:#.{digits}g}")
    assert long.sure and [each.causes for each in long.explanations] == [["label-smoothing-0.05"]]


def test_a_sum_over_a_few_rows_may_be_a_coefficient():
    result = explain(LOGITS[:5], LABELS[:5], f"{-LOGARITHMS[np.arange(5), LABELS[:5]].sum():.6f}")
    assert [each.causes for each in result.explanations] == [["sum-reduction"]]
    assert not result.sure and "5 times the textbook's value" in str(result)


@pytest.mark.parametrize("weight", [2, 16, 0.25, 1 / 3])
def test_a_loss_weight_is_not_said_to_be_accumulation_for_sure(weight):
    result = explain(LOGITS, LABELS, f"{weight * MEAN:.6f}")
    assert result.explanations[0].causes[0].startswith("accumulation-")
    assert not result.sure and "a loss weight" in str(result)


def test_causes_with_one_value_are_not_said_to_need_digits():
    result = explain(LOGITS[:8], LABELS[:8], f"{-LOGARITHMS[np.arange(8), LABELS[:8]].sum():.6f}")
    assert [each.causes for each in result.explanations] == [["sum-reduction"], ["accumulation-undivided-8"]]
    assert not result.sure
    assert "No digits can tell 1 from 2" in str(result) and "Give more digits" not in str(result)


@pytest.mark.parametrize(
    "ratio,words",
    [(1.1234, ["regularisation", "dropout"]), (0.9123, ["dropout"]), (0.3456, []), (37, ["times 37"]), (np.nan, [])],
)
def test_only_the_hints_that_a_number_supports_are_given(ratio, words):
    result = explain(np.exp(LOGARITHMS), LABELS, f"{ratio * MEAN:.6f}")
    assert not result.explained
    assert [word for word in ("regularisation", "dropout", "times 37") if word in str(result)] == words


def test_a_class_can_be_ignored_or_counted_by_mistake():
    ignoring = -LOGARITHMS[np.arange(12), LABELS][LABELS != 2].mean()
    assert explain(LOGITS, LABELS, f"{ignoring:.6f}", ignore=2).explanations[0].causes == []
    assert explain(LOGITS, LABELS, f"{MEAN:.6f}", ignore=2).explanations[0].causes == ["padding-counted"]


def ordinary(loss, form):
    case = build(Spec(loss, "ordinary", plainest(loss).but(form=form), "float32"), 0)
    return case, {name: each if each.dtype.kind == "i" else each.astype("f4") for name, each in case.inputs.items()}


@pytest.mark.parametrize("loss", LOSSES)
def test_every_loss_is_explained_from_its_named_arrays(loss):
    case, arrays = ordinary(loss, next(iter(LOSSES[loss].forms)))
    terms = expect(case).whole()["value"].exact
    result = account(batch(arrays, None, None, loss, None), {"mine": f"{terms.mean():.6e}"}, None)
    assert result.explanations[0].causes == []


@pytest.mark.long
@pytest.mark.parametrize(
    "loss,form,framework",
    [
        ("ctc", "log_probs", "torch"),
        ("ctc", "logits", "keras"),
        ("adaptive_softmax", "values", "torch"),
        ("multilabel_margin", "scores", "torch"),
        ("linear_cross_entropy", "logits", "torch"),
        ("circle", "embeddings", "keras"),
        ("dice", "probs", "keras"),
        ("tversky", "probs", "keras"),
    ],
)
def test_the_usual_call_of_a_loss_of_the_whole_batch_gives_what_the_ledger_says(pool, need, loss, form, framework):
    need("torch", "keras-tensorflow")
    result = account(batch(ordinary(loss, form)[1], None, None, loss, None), {}, pool)
    assert framework in [call.framework for call in result.calls if call.verified], result
    assert result.explained and not result.unexplained, result


def test_the_command_takes_one_file_of_named_arrays_and_options(parity, tmp_path):
    anchor, positive, negative = LOGITS, SOFT, REAL
    np.savez(tmp_path / "b.npz", negative=negative, anchor=anchor, positive=positive, step=3)
    near, far = (np.linalg.norm(anchor - each, axis=1) for each in (positive, negative))
    observed = f"--observed=a={np.maximum(near - far + 2.5, 0).sum():.5f}"
    command = ("explain", "b.npz", "--loss", "triplet_margin", observed, "--no-verify", "--json", "e.json")
    done = parity(*command, "--option", "margin=2.5")
    assert "These arrays were not read: step." in done.stdout, done.stderr
    answer = json.loads((tmp_path / "e.json").read_text())
    assert (answer["sure"], answer["explanations"][0]["causes"]) == (True, ["sum-reduction"])


def test_a_missing_array_is_named():
    with pytest.raises(
        api.ParityError, match=r"no array is called input_lengths or target_lengths \(there are 'logits'"
    ):
        api.explain({"logits": SEQUENCES, "labels": TOKENS}, loss="ctc")


ROUGH = {
    "labels": (SEQUENCES, PADDED, 1 + np.arange(7)),
    "saturated": (40 * LOGITS + 1e3, LABELS, None),
    "half": (LOGITS.astype(FORMATS["bfloat16"].type), LABELS, None),
    "probabilities": (0.7 * np.exp(LOGARITHMS), SOFT, None),
}


@pytest.mark.parametrize("name", ROUGH)
def test_a_rough_value_rules_out_no_hypothesis_that_fits(name):
    x, y, weights = ROUGH[name]
    reading = batch(x.astype("f4") if x.dtype == float else x, y, weights, None, None)[0]
    exact = Evaluator(reading)
    rough, space, random = RoughEvaluator(reading, exact.hypotheses), exact.hypotheses, np.random.default_rng(0)
    guesses, compared = [guess for guess in space.guesses if guess.group not in SPECIAL], 0
    for _ in range(100):
        hypothesis = ()
        for place in sorted(random.choice(len(guesses), 4, replace=False)):
            hypothesis += (guesses[place],) * space.takes(hypothesis, guesses[place])
        if np.isfinite((value := exact(hypothesis)).loss):
            compared += 1
            number = Observed("", "", value.loss + value.budget, 0.0)
            assert number.near(rough(hypothesis)), [guess.name for guess in hypothesis]
    assert compared > 50


@pytest.mark.long
def test_a_wrong_cause_is_seldom_sure_and_the_right_one_is_usually_named(need):
    need("torch")
    script = runpy.run_path(str(Path(__file__).parents[2] / "benchmarks" / "sureness.py"))
    counts = script["counted"](200, seed=2)
    assert counts[2, True]["wrong and sure"] + counts[2, False]["wrong and sure"] < 2
    assert counts[6, True]["right and sure"] > 0.85 * counts[6, True]["trials"]


KERNELS = """
import math
import torch.nn.functional as F

def bits(x, y):
    return F.cross_entropy(x, y) / math.log(2)

def quartered(x, y):
    return F.cross_entropy(x, y) / 4
"""


@pytest.mark.long
def test_check_names_a_slip_that_a_kernel_can_make_and_no_slip_of_a_training_loop(parity, need, tmp_path):
    need("torch")
    (tmp_path / "k.py").write_text(KERNELS)
    selection = ("--like", "F.cross_entropy", "--dtype", "float32", "--family", "ordinary")
    bits, quartered = (parity("check", f"k.py:{name}", *selection) for name in ("bits", "quartered"))
    assert (bits.returncode, quartered.returncode) == (1, 1), bits.stderr
    assert "base 2" in bits.stdout
    assert "accumulation" not in quartered.stdout
