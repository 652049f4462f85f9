"""A fault, and what was assumed, in words."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from ....adapters.contexts import CONTEXTS
from ....model.formats import FORMATS, Array
from ....worker.outputs import GRADIENT_OF, SECOND_DERIVATIVE, is_derivative, is_gradient, tangent_of
from ....worker.products import NO_DERIVATIVE
from ....worker.wire import BREAKDOWNS, UPSTREAM
from .derivatives import WORDS
from .examiner import Verdict
from .faults import Fault
from .rating import CLEARLY
from .signature import Input, Signature
from .trials import EXAMPLE, FROZEN, NO_GRADIENTS, ONES, SIZES, STRIDES, UPSTREAMS, WITH

SHOWN = 40  # elements of an array

_ROLES = {
    "values": "any numbers",
    "positive": "numbers from 0 up",
    "negative": "numbers up to 0",
    "fractions": "numbers from 0 to 1",
    "probabilities": "probabilities over {over}",
    "log-probabilities": "log-probabilities over {over}",
    "directions": "directions, of length 1 over {over}",
    "boxes": "boxes, as two corners",
    "mask": "a mask",
    "binary": "binary, 0 or 1",
    "signs": "signs, -1 or 1",
    "one-hot": "one-hot over axis {along}",
    "labels": "labels below {bound}",
    "lengths": "lengths up to {bound}",
    "groups": "ids of groups",
    "choices": "choices from the example's numbers",
    "fixed": "fixed, as in the example",
    "size": "the size {bound}",
}


def assumed(each: Input, signature: Signature) -> str:
    over = ("axes " if len(each.over) > 1 else "axis ") + " and ".join(map(str, each.over))
    words = [_ROLES[each.role].format(along=each.along, over=over, bound=each.bound)]
    words += [] if each.padding is None else [f"padded with {each.padding:g}"]
    words += ["a parameter"] * each.parameter + ["with a gradient"] * (each.name in signature.gradients)
    axes = f"[{' '.join(map(str, each.axes))}]" if each.axes else ""
    return f"{each.name}{axes} is {', '.join(words)}"


def title(fault: Fault, signature: Signature, derivative: str) -> str:
    """`derivative` is the further kind that was taken, if any."""
    smallest = fault.smallest or fault.example
    conditions = list(_conditions(fault, smallest, signature))
    wrong = smallest.reading.wrong
    if derivative and not (wrong and all(map(is_derivative, wrong))):
        conditions.insert(0, f"when {WORDS[derivative]} are taken")
    return " ".join([symptom(smallest), ", ".join(conditions) or "on ordinary inputs"])


def symptom(verdict: Verdict) -> str:
    reading = verdict.reading
    if reading.outcome.error == NO_DERIVATIVE:
        return "gives None"
    if reading.kind == "raises":
        return reading.outcome.error if reading.outcome.error in BREAKDOWNS else f"raises {reading.outcome.error}"
    if reading.problem and reading.kind != "numbers":
        return reading.problem.text + ","
    wrong = sorted(name for name in reading.wrong if not is_derivative(name)) or sorted(reading.wrong)
    named = wrong[0]
    for earlier, name in pairwise(wrong):
        shared = next((each for each in (GRADIENT_OF, SECOND_DERIVATIVE) if earlier.startswith(each)), "")
        named += f" and {name.removeprefix(shared)}"
    return ("inf or NaN in the " if reading.kind == "not finite" else "wrong ") + named


def _conditions(fault: Fault, smallest: Verdict, signature: Signature) -> Iterator[str]:
    topics = fault.topics
    if EXAMPLE in topics:
        yield "on the example"
        topics = topics - smallest.trial.topics
    for topic in sorted(topics - {UPSTREAMS}, key=lambda topic: (topic in FORMATS, topic)):
        if topic == SIZES:
            yield _sizes(fault, signature)
        elif topic == STRIDES:
            layout, _, name = smallest.way.memory.partition(":")
            yield f"when {name or 'every array'} is not contiguous ({layout})"
        elif topic == FROZEN:
            yield f"when only {smallest.way.only or 'one input'} requires a gradient"
        elif topic.startswith(WITH):
            yield topic
        elif topic == NO_GRADIENTS or topic in CONTEXTS:
            yield CONTEXTS[smallest.way.context or topic].words if smallest.way.context else "without gradients"
        else:
            yield f"in {topic}" if topic in FORMATS else f"on {topic}"
    if (
        smallest.trial.upstream != ONES
        and fault.smallest
        and smallest.reading.usage >= CLEARLY**3
        and smallest.reading.wrong
    ):
        yield "when the upstream gradient is not 1"


def _sizes(fault: Fault, signature: Signature) -> str:
    """Those of the dimension that fails first."""
    names = [each.trial.family.split("-")[1:] for each in fault.verdicts]
    dimension = names[0][0]
    if dimension not in signature.sizes:
        return f"when all axes are {names[0][1]}"
    failing = (each.trial.sizes for each, name in zip(fault.verdicts, names, strict=True) if name[0] == dimension)
    needed = (fault.smallest or fault.example).trial.sizes[dimension]
    if needed <= signature.sizes[dimension] < int(names[0][1]):  # a larger input only had more numbers
        return "on rare inputs"
    sizes = [f"{size}" for size in sorted({signature.size_told(dimension, each) for each in failing})]
    return f"when {signature.where(dimension)} has the size {', '.join(sizes[:4])}" + ", ..." * (len(sizes) > 4)


def facts(verdict: Verdict, signature: Signature) -> Iterator[tuple[str, str]]:
    """Its inputs."""
    trial = verdict.trial
    yield "dtype", trial.dtype
    for each in signature.inputs:
        yield each.name, shown(trial.inputs[each.name], signature.dtypes(trial.dtype)[each.name])
    if any(is_derivative(name) and not is_gradient(name) for name in verdict.reading.wrong):
        for name, tangent in signature.tangents(trial.inputs).items():
            yield tangent_of(name), shown(tangent, "float32")
    if trial.upstream != ONES and (outputs := verdict.reading.outcome.outputs):
        count = sum(each.array.size for name, each in outputs.items() if not is_derivative(name))
        yield "upstream", shown(np.resize(trial.upstream, count), "float32")


def shown(array: Array, dtype: str) -> str:
    array = np.asarray(array)
    if dtype in FORMATS:
        carrier = FORMATS[dtype].carrier
        text = np.array2string(
            array.astype(float),
            10**6,
            separator=", ",
            threshold=SHOWN,
            edgeitems=2,
            formatter={"float": lambda number: str(carrier(number))},
        )
    else:
        text = np.array2string(array.astype(bool if dtype == "bool" else int), 10**6, separator=", ", threshold=SHOWN)
    return " ".join(text.split()).replace("[ ", "[") + f" of shape {array.shape}" * (array.size > SHOWN)


@np.errstate(all="ignore")
def hint(verdict: Verdict) -> str:
    """What may need declaring, or else whether a wrong output is a multiple of the right one."""
    reading = verdict.reading
    if reading.kind == "modifies" and UPSTREAM not in reading.outcome.modified:
        return "if it is meant to, say so with `in_place=True` or `--in-place`"
    parts = [name for name in reading.outcome.outputs if not is_derivative(name)]
    if len(parts) > 1 and reading.wrong and all(map(is_derivative, reading.wrong)):
        return "every part of its result is differentiated; if some are only metrics, pick the loss with `output`"
    for span in reading.spans if reading.kind == "numbers" else ():
        actual = reading.outcome.outputs[span.output].array.ravel()
        known = np.isfinite(span.budget)
        factor = np.dot(actual[known], span.exact[known]) / np.dot(span.exact[known], span.exact[known])
        fits = np.abs(actual - factor * span.exact) <= max(abs(factor), 1) * span.budget
        is_telling = np.unique(np.abs(span.exact).astype(np.float16)).size > 2 or not actual.any()
        if span.output in reading.wrong and is_telling and fits.all():
            return f"the whole {span.output} is " + (
                f"{factor:.6g} times the reference's" if factor else "0 or missing"
            )
    return ""
