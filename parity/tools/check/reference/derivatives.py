"""Pairs the two sides anew for each kind of derivative beyond the gradient, and says what cannot be compared."""

from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import replace
from textwrap import shorten

import numpy as np

from ....errors import ParityError
from ....model.formats import Array
from ....worker.outputs import (
    BY_UPSTREAM,
    FORWARD,
    FORWARD_DERIVATIVE,
    OTHER_INPUTS,
    SECOND,
    gradient_of,
    is_derivative,
    second_of,
)
from ....worker.products import NO_DERIVATIVE
from ....worker.wire import BREAKDOWNS, Outcome
from .loading import told_error
from .oracle import Oracle
from .pairing import Pairing
from .sides import Call, Side
from .signature import NORMALISED, Input
from .trials import USUAL

WORDS = {OTHER_INPUTS: "gradients of other inputs", SECOND: "second derivatives", FORWARD: "forward derivatives"}
TARGETS = ("binary", "one-hot")  # discrete roles that soft targets can take the place of
STEP = 2.0**-20  # along the tangents
AGREEMENT = 2.0**-7  # between two ways to one derivative, of its largest element


def pairings(pairing: Pairing, lacking: list[str]) -> Iterator[Pairing]:
    """For the kinds that were asked for, or else for all that can be tried. `lacking` is told of what is left."""
    asked = pairing.asked
    if not asked.derivatives and (asked.mode != "eager" or not pairing.signature.gradients):
        return
    for kind, words in WORDS.items():
        if kind not in (asked.derivatives or WORDS):
            continue
        if kind == OTHER_INPUTS:
            yield from _for_other_inputs(pairing, lacking)
        elif not (obstacle := _obstacle(further := _along_tangents(pairing, kind))):
            yield further
        else:
            lacking.append(f"{words} ({obstacle})")


def along_other_inputs(pairing: Pairing, kind: str) -> Pairing | None:
    """From the pairing for the other inputs' gradients, one that gives them tangents, if the reference can follow."""
    further = replace(_along_tangents(pairing, kind), moves_other_inputs=True)
    return None if _obstacle(further) else further


def require_offered(kinds: Collection[str], found: Iterable[Pairing], lacking: Iterable[str]) -> None:
    """Raises if the reference cannot say a second or forward derivative that is among these kinds."""
    for kind in sorted({SECOND, FORWARD} & set(kinds) - {each.derivative for each in found}):
        raise ParityError("cannot check " + next((x for x in lacking if x.startswith(WORDS[kind])), WORDS[kind]))


def _changed(pairing: Pairing, kind: str, oracle: Oracle, function: Side) -> Pairing:
    """Its makers keep the first signature, so that they draw the same trials."""
    makers = [replace(maker, ways=()) for maker in pairing.makers]
    loaded = replace(pairing.loaded, function=function, reference=oracle.reference)
    return Pairing(pairing.asked, loaded, oracle, makers, derivative=kind)


def _probe(pairing: Pairing) -> Call:
    return pairing.makers[0].ordinary(range(1))[0].call(pairing.signature, USUAL)


def _for_other_inputs(pairing: Pairing, lacking: list[str]) -> Iterator[Pairing]:
    signature, oracle, asked = pairing.signature, pairing.oracle, pairing.asked
    if pairing.loaded.function.order.framework == "numpy":
        raise ParityError(f"cannot check {WORDS[OTHER_INPUTS]} (the function is NumPy, which has none)")
    if asked.gradients is not None and not (asked.derivatives or asked.call):  # the user named the ones that count
        return
    chosen = []
    for each in signature.inputs:
        if each.name not in signature.gradients and _is_wanted(each, bool(asked.derivatives)):
            if obstacle := _obstacle_to_gradient(pairing, each):
                lacking.append(f"the gradient of {each.name} ({obstacle})")
            else:
                chosen.append(each.name)
    if chosen:
        wider = replace(signature, gradients=(*signature.gradients, *chosen))
        exact = oracle.exact._replace(side=replace(oracle.exact.side))
        oracle = Oracle(wider, replace(oracle.reference), exact, oracle.precisions)
        yield _changed(pairing, OTHER_INPUTS, oracle, replace(pairing.loaded.function))


def _is_wanted(each: Input, is_asked: bool) -> bool:
    """A rewrite may rely on a target's being 0 or 1, or normalised, and then has another gradient for it."""
    if is_asked:
        return each.continuous or (each.floating and each.role in TARGETS)
    return each.continuous and each.role not in NORMALISED


def _obstacle_to_gradient(pairing: Pairing, each: Input) -> str:
    """If it is asked for, a reference that holds an input constant says that its gradient is 0."""
    call = replace(_probe(pairing), gradients=(*pairing.signature.gradients, each.name))
    theirs = pairing.oracle.exact.side(call)
    if theirs.error:
        return f"the reference {refusal(theirs)}"
    if pairing.asked.derivatives:
        return "" if each.continuous or _has_gradient(theirs, each) else "the reference gives none"
    if not _has_gradient(theirs, each):
        return "the reference gives none"
    if (mine := replace(pairing.loaded.function)(call)).error:
        return f"the function {refusal(mine)}"
    return "" if _has_gradient(mine, each) else "the function gives none"


def _has_gradient(outcome: Outcome, each: Input) -> bool:
    """JAX says "none" with zeros."""
    gradient = outcome.outputs.get(gradient_of(each.name))
    return bool(gradient and gradient.array.any())


def refusal(outcome: Outcome) -> str:
    if outcome.error == NO_DERIVATIVE:
        return "gives none"
    verb = "ends in a" if outcome.error in BREAKDOWNS else "raises"
    return f"{verb} {shorten(told_error(outcome), 120, placeholder=' ...')}"


def _along_tangents(pairing: Pairing, kind: str) -> Pairing:
    """Compiled code has no second backward pass, so these calls are eager."""
    oracle, signature = pairing.oracle, pairing.signature

    def along(side: Side) -> Side:
        return replace(side, order=side.order._replace(derivative=kind), tangents=signature.tangents)

    exact = oracle.exact._replace(side=along(oracle.exact.side))
    oracle = Oracle(signature, along(oracle.reference), exact, oracle.precisions)
    further = _changed(pairing, kind, oracle, along(pairing.loaded.function))
    return replace(further, asked=replace(pairing.asked, mode="eager"))


def _obstacle(pairing: Pairing) -> str:
    """Why the reference cannot say the right answer, if it cannot."""
    sides = {"function": pairing.loaded.function, "reference": pairing.loaded.reference}
    if name := next((name for name, side in sides.items() if side.order.framework == "numpy"), ""):
        return f"the {name} is NumPy, which has none"
    if not pairing.signature.gradients:
        return "no input has a gradient"
    call, exact = _probe(pairing), pairing.oracle.exact
    if (outcome := exact.side(call)).error:
        return f"the reference {refusal(outcome)}"
    outputs, tangents = _arrays(outcome), pairing.signature.tangents(call.inputs)
    if not _follows_gradient(outputs, tangents, call):
        return "the reference's own do not follow from its gradient"
    if pairing.derivative == SECOND and exact.is_float64 and _is_incomplete(exact.side, outputs, tangents, call):
        return "the reference's own are incomplete, as when a backward pass is not differentiable"
    return ""


def _arrays(outcome: Outcome) -> dict[str, Array]:
    return {name: each.array.astype(float) for name, each in outcome.outputs.items()}


def _follows_gradient(outputs: Mapping[str, Array], tangents: Mapping[str, Array], call: Call) -> bool:
    """`torch.no_grad` stops a gradient, but not forward mode."""
    product = outputs.get(FORWARD_DERIVATIVE, outputs.get(BY_UPSTREAM, np.zeros(1))).ravel()
    terms = np.concatenate([np.ravel(outputs.get(gradient_of(name), 0) * each) for name, each in tangents.items()])
    departure = product @ np.resize(call.upstream, product.size) - terms.sum()
    return not abs(departure) > AGREEMENT * np.linalg.norm(terms)


def _is_incomplete(side: Side, outputs: Mapping[str, Array], tangents: Mapping[str, Array], call: Call) -> bool:
    """Whether differences confirm the gradient, and not the second derivatives.

    If they confirm neither, the reference stops gradients on purpose, and its second derivatives are meant.
    """
    steps = ({name: call.inputs[name] + way * each for name, each in tangents.items()} for way in (STEP, -STEP))
    ahead, behind = map(_arrays, side.outcomes([call.on(each) for each in steps]))
    if not ahead.keys() == behind.keys() == outputs.keys():
        return False
    slopes = {name: (ahead[name] - behind[name]) / (2 * STEP) for name in outputs}
    of_values = np.concatenate([each.ravel() for name, each in slopes.items() if not is_derivative(name)])
    if BY_UPSTREAM not in outputs or _differ(of_values, outputs[BY_UPSTREAM].ravel(), of_values):
        return False
    return any(
        _differ(slopes[gradient], outputs.get(second_of(name), np.zeros(())), outputs[gradient])
        for name in tangents
        if (gradient := gradient_of(name)) in outputs
    )


def _differ(one: Array, other: Array, least: Array) -> bool:
    return bool(np.abs(one - other).max() > AGREEMENT * max(np.abs(one).max(), AGREEMENT * np.abs(least).max()))
