"""The code that `explain` prints without running it, run on the real frameworks."""

import math
from collections import Counter
from itertools import product
from typing import NamedTuple

import ml_dtypes
import numpy as np
import pytest
from really import Job, in_float32, really

import parity
from parity.ledger.cause import Aspect
from parity.tools.explain.readings import batch
from parity.tools.explain.recipes import translation, usual_call
from parity.tools.explain.search import SPECIAL, by_default
from parity.tools.explain.values import Evaluator
from parity.tools.explain.verifying import variables

pytestmark = pytest.mark.xdist_group("explain")

INPUTS = {
    "labels": ("logits", "probs", "log_probs"),
    "categorical": ("logits", "probs"),
    "bce": ("logits", "probs"),
    "mse": ("values",),
}
LAYOUTS = ("matrix", "sequence", "square", "moved", "image", "column", "vector")
WEIGHTS = ("none", "class", "row", "one", "element")
CONTENTS = ("plain", "padded", "all padding", "zero weights", "saturated", "offset", "masked", "extreme")
UNSPELLED = (*SPECIAL, "dtype", Aspect.FORMULA)
DTYPES = (np.float32, np.float32, np.float64, np.float16, ml_dtypes.bfloat16)


class Kind(NamedTuple):
    loss: str
    form: str
    layout: str
    weights: str
    content: str
    dtype: type = np.float32


def kinds():
    for loss, layout, weights, content in product(INPUTS, LAYOUTS, WEIGHTS, CONTENTS):
        over_classes = loss in ("labels", "categorical")
        if layout in (("column", "vector") if over_classes else ("moved", "image")):
            continue
        if ("padd" in content and loss != "labels") or (weights == "element" and over_classes):
            continue
        yield from (Kind(loss, form, layout, weights, content) for form in INPUTS[loss])


@np.errstate(all="ignore")
def drawn(kind, random, rows):
    """A batch of this kind."""
    shapes = {"sequence": (3, 4), "square": (4, 4), "moved": (3, 4), "image": (2, 3, 4), "column": (1,), "vector": (1,)}
    shape = (rows, *shapes.get(kind.layout, (4,)))
    x = random.normal(size=shape) * {"saturated": 40, "extreme": 1e18}.get(kind.content, 2)
    x += 1e4 * (kind.content == "offset")
    labels = random.integers(0, shape[-1], shape[:-1])
    labels.flat[0] = 0
    if kind.content == "masked" and kind.loss != "mse":
        x[(random.random(shape) < 0.3) & (np.arange(shape[-1]) != labels[..., None])] = -np.inf
    logs = x - np.logaddexp.reduce(x, -1, keepdims=True)
    probabilities = 1 / (1 + np.exp(-x)) if kind.loss == "bce" else np.exp(logs) * random.choice([1, 0.7])
    x = {"probs": probabilities, "log_probs": logs}.get(kind.form, x).astype(kind.dtype)
    soft = random.random() < 0.3
    y = {
        "labels": labels,
        "categorical": random.dirichlet([1] * shape[-1], shape[:-1]) if soft else np.eye(shape[-1])[labels],
        "bce": random.random(shape) if soft else random.random(shape) < 0.4,
        "mse": random.normal(size=shape),
    }[kind.loss]
    if "padd" in kind.content:
        padding = random.random(y.shape) < 0.4
        padding.flat[-1] = True
        y = np.where(padding | (kind.content == "all padding"), -1 if kind.layout == "sequence" else -100, y)
    y = y if kind.loss == "labels" else y.astype(kind.dtype if kind.dtype == np.float64 else np.float32)
    w = 0.5 + 3 * random.random({"class": shape[-1:], "row": shape[:-1], "element": shape}.get(kind.weights, 1))
    w *= (kind.content != "zero weights") * (random.random(w.shape) < 0.8)
    if kind.layout in ("moved", "image"):
        x, y = np.moveaxis(x, -1, 1), y if kind.loss == "labels" else np.moveaxis(y, -1, 1)
    if kind.layout == "vector":
        x, y = x[:, 0], y[:, 0]
    loss = None if kind.loss == "labels" else kind.loss
    return batch(x, y, None if kind.weights == "none" else w.astype(np.float32), loss, kind.form)[0]


def drawn_hypothesis(space, random):
    """Each group has a guess by the toss of a coin, so there are more at once than a search would combine."""
    odds = {"weights": 0.85, Aspect.CLIP: 0.5, Aspect.REDUCTION: 0.6, Aspect.EMPTY_MEAN: 0.5, "batches": 0.15}
    hypothesis = ()
    for group in dict.fromkeys(guess.group for guess in space.guesses if guess.group not in UNSPELLED):
        guesses = [guess for guess in space.guesses if guess.group == group and space.takes(hypothesis, guess)]
        if guesses and random.random() < odds.get(group, 0.3):
            likelihood = np.array([guess.cost**-3 for guess in guesses])
            hypothesis += (guesses[random.choice(len(guesses), p=likelihood / likelihood.sum())],)
    return hypothesis


class Trial(NamedTuple):
    kind: Kind
    hypothesis: tuple
    value: object
    infinite: bool
    job: Job


def trial(kind, reading, hypothesis, code):
    named = variables(reading).values()
    job = Job(code, [each.array for each in named], [each.dtype for each in named])
    evaluate = Evaluator(reading)
    return Trial(kind, hypothesis, evaluate(hypothesis), evaluate.infinite(hypothesis), job)


def wrong(pool, implementation, trials):
    results = really(pool, implementation, [each.job for each in trials])
    return [
        f"{each.kind} {[cause.name for cause in each.hypothesis]}: {each.job.code} = {result}, not {each.value.loss}"
        for each, result in zip(trials, results, strict=True)
        if isinstance(result, str) or not each.value.admits(result)
    ]


def some_kinds(random, count):
    every = list(kinds())
    return [every[each]._replace(dtype=random.choice(DTYPES)) for each in random.integers(len(every), size=count)]


def translations(framework, seed, count):
    """Each translation on its own batch and, where that is an ordinary one, on a next batch of other content."""
    random = np.random.default_rng(seed)
    for kind in some_kinds(random, count):
        reading = drawn(kind, random, rows=5)
        evaluate = Evaluator(reading)
        hypothesis = drawn_hypothesis(evaluate.hypotheses, random)
        if not evaluate(hypothesis).steady:
            continue
        code = translation(framework, evaluate, hypothesis)
        yield trial(kind, reading, hypothesis, code)
        contents = ["padded", "all padding"] if "padd" in kind.content else ["plain", "zero weights", "saturated"]
        next_kind = kind._replace(content=random.choice(contents))
        following = trial(next_kind, drawn(next_kind, random, rows=7), hypothesis, code)
        if following.value.steady and not following.infinite:
            yield following


@pytest.mark.long
@pytest.mark.parametrize("implementation,count", [("torch", 1000), ("keras-tensorflow", 600)])
def test_translations_give_their_numbers_on_this_batch_and_the_next(pool, need, implementation, count):
    need(implementation)
    trials = list(translations(implementation.partition("-")[0], 0, count))
    assert wrong(pool, implementation, trials) == []
    contents = Counter(each.kind.content for each in trials)
    assert min(contents[content] for content in CONTENTS) >= 20
    assert sum(math.isfinite(each.value.loss) for each in trials) > count


def usual_calls(implementation, seed, count):
    framework = implementation.partition("-")[0]
    random = np.random.default_rng(seed)
    for kind in some_kinds(random, count):
        reading = drawn(kind, random, rows=5)
        hypothesis = by_default(evaluate := Evaluator(reading), framework, implementation)
        call = trial(kind, reading, hypothesis, usual_call(framework, evaluate, hypothesis))
        if call.value.steady:
            yield call


@pytest.mark.long
@pytest.mark.parametrize("implementation", ["torch", "keras-tensorflow"])
def test_the_usual_calls_give_what_is_said_in_every_dtype(pool, need, implementation):
    need(implementation)
    trials = list(usual_calls(implementation, 0, 300))
    assert wrong(pool, implementation, trials) == []
    assert len(trials) > 200


LOGITS = np.array([[2, 1, 0], [0, 1, 3], [1, 1, 1]], np.float32)


@pytest.mark.parametrize("weight", [None, np.array([1, 2, 5], np.float32)])
def test_the_translation_of_keras_gives_0_on_a_later_batch_of_padding(pool, need, weight):
    need("torch")
    observed = {"keras": "0.7531" if weight is None else "2.9503", "torch": "1.5062"}
    (code,) = (
        each.code
        for each in parity.explain(LOGITS, [0, -100, 2], observed, weight=weight, verify=False)
        .explanations[0]
        .translations
        if each.gives == "keras"
    )
    weights = [] if weight is None else [weight]
    jobs = [in_float32(code, [LOGITS, np.array(y), *weights]) for y in ([0, -100, 2], [-100] * 3)]
    assert really(pool, "torch", jobs) == [pytest.approx(float(observed["keras"]), abs=1e-4), 0]


def test_no_code_is_given_unrun_for_a_number_that_a_sigmoid_s_rounding_decides():
    result = parity.explain([[15.0], [-1]], [[0], [0]], {"torch": "7.5783"}, verify=False)
    assert result.explanations[0].causes == ["sigmoid-first"]
    assert result.explanations[0].translations == []
    assert "No code is given for torch's number" in str(result)
