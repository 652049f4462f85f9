"""Defects of the cosine similarity."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import autograd.numpy as traced
import numpy as np

from ...losses.steps import masked, norm
from ...model.case import Case
from ...model.formats import FLOAT32, Array
from ...model.nonfinite import NAN, multiplied, overflowing, together
from ...oracles.effect import Effect, Estimates, ruling
from ...oracles.estimate import Estimate, Rules, Terms, total
from ...oracles.further import further_outputs
from ...oracles.reduction import backward
from ...oracles.rows import classes_last
from ...worker.outputs import FORWARD, SECOND
from ..cause import K_JAX, K_TORCH, KERAS, OPTAX, TORCH, UNREDUCED, Quotation, Remedy, defect, example
from ..conventions.cosine import TORCH_EPSILON, cosine_or_distance, has_row_below
from ..conventions.probabilities import EPSILON
from .half import NEARLY_LARGEST
from .symptoms import in_float16, nan_at, somewhere

OTHER_INPUT = {"prediction": "target", "target": "prediction"}


def _rows(case: Case, name: str) -> Array:
    """Classes last, with 0 where a mask leaves an element out."""
    return classes_last(case, masked(case.inputs[name], case.inputs.get("where")))


def _at_right_angles(case: Case) -> float:
    """The loss of rows whose similarity is 0."""
    return 1.0 if case.loss == "cosine_distance" else 0.0


class _Side(NamedTuple):
    """One input, classes last. Its gradient is the other input's direction over its length, less a radial part."""

    rows: Array
    direction: Array
    length: Array  # at least `eps`
    products: Array  # their sum is the similarity, which a distance negates

    @staticmethod
    def of(case: Case, name: str) -> _Side:
        rows, others = (_rows(case, each) for each in (name, OTHER_INPUT[name]))
        length, other_length = (np.maximum(norm(each), _floor(case))[..., None] for each in (rows, others))
        products = rows / length * others / other_length * (-1 if case.loss == "cosine_distance" else 1)
        return _Side(rows, np.nan_to_num(rows / norm(rows)[..., None]), length, products)

    @property
    def radial(self) -> Array:
        return np.asarray(total(self.products) * self.direction / self.length)


def _floor(case: Case) -> float:
    return case.options.get("eps") or 0.0


def _squared_lengths(case: Case, name: str) -> Array:
    """As the case's dtype holds them, and each square on the way."""
    return case.format.round(total(case.format.round(_rows(case, name) ** 2)))


def _either(mask: Callable[[Case, str], Any], case: Case) -> Array:
    return np.asarray(mask(case, "prediction") | mask(case, "target"))


def _too_long(case: Case) -> Array:
    return _either(lambda case, name: np.isinf(_squared_lengths(case, name)), case)


def _too_short(case: Case) -> Array:
    return _either(lambda case, name: _squared_lengths(case, name) < case.format.normal * case.classes, case)


def _zero_rows(case: Case) -> Array:
    return _either(lambda case, name: ~_rows(case, name).any(-1, keepdims=True), case)


def _slopes(case: Case, rules: Rules) -> Array:
    """The size of the gradient that reaches each row's similarity, with weights and means."""
    return np.abs(backward(case, rules, Estimate(np.ones(1), np.zeros(1))).exact)


def _each_side(amend: Callable[[_Side, Array, Rules, Estimate], Estimate]) -> Effect:
    """Amends each input's gradient, given the slopes."""

    def amended(case: Case, rules: Rules, terms: Terms) -> Terms:
        slopes, gradients = _slopes(case, rules), terms.gradients.items()
        return Terms(terms.value, {name: amend(_Side.of(case, name), slopes, rules, each) for name, each in gradients})

    return Effect(rows=amended)


def _zero_if_too_long(case: Case, rules: Rules, terms: Terms) -> Terms:
    lost = _too_long(case)
    value = terms.value.where(lost[..., 0], _at_right_angles(case))
    return terms.but(value=value).each_gradient(lambda each: each.where(lost, 0.0))


def _lengths_misread(case: Case, rules: Rules, terms: Terms) -> Terms:
    """Each result may go as far as the rounded squares take it. A length of 0 leaves infinities and NaN."""
    sides = {name: _Side.of(case, name) for name in OTHER_INPUT}
    least = case.format.round(_floor(case) ** 2)
    growth = {name: sides[name].length / np.sqrt(np.maximum(_squared_lengths(case, name), least)) for name in sides}
    both = growth["prediction"] * growth["target"]
    vanished = ~np.isfinite(both)

    def misread(estimate: Estimate, error: Array, broken: Array, sign: Array) -> Estimate:
        flags = overflowing(broken, np.sign(sign)) | NAN * broken
        return estimate.widened(np.where(broken, 0, np.abs(error))).allowing(flags)

    value = terms.value.exact - _at_right_angles(case)
    gradients = {}
    for name, gradient in terms.gradients.items():
        radial = sides[name].radial
        error = (both - 1) * gradient.exact - both * (growth[name] ** 2 - 1) * radial
        gradients[name] = misread(gradient, error, vanished, gradient.exact + radial)
    return Terms(misread(terms.value, (both[..., 0] - 1) * value, vanished[..., 0], value), gradients)


def _radial_part_lost(lost: Any, side: _Side, gradient: Estimate) -> Estimate:
    """What underflows becomes 0 or at most twice itself, and two such steps may follow each other."""
    most = 3 * total(np.abs(side.products)) * np.abs(side.direction) / side.length
    return gradient.widened(np.nan_to_num(np.minimum(lost, most)))


def _length_slope_underflows(side: _Side, slopes: Array, rules: Rules, gradient: Estimate) -> Estimate:
    """The slope by the length is a sum of one term for each element, and each may underflow."""
    lost = rules.format.tiny / 2 * side.rows.shape[-1] * np.abs(side.direction) / slopes
    return _radial_part_lost(lost, side, gradient)


LENGTH_SLOPE_UNDERFLOWS = _each_side(_length_slope_underflows)


def _length_slope_overflows(side: _Side, slopes: Array, rules: Rules, gradient: Estimate) -> Estimate:
    """Or each may overflow, and then gives its sign to the sum."""
    steps = np.maximum(np.abs(side.rows) / side.length, slopes * np.abs(side.products)) / side.length
    flags = together(overflowing(steps > NEARLY_LARGEST, side.products), keepdims=True)
    return gradient.allowing(multiplied(flags, -side.rows) | NAN * (flags != 0))


def _square_slope_underflows(side: _Side, slopes: Array, rules: Rules, gradient: Estimate) -> Estimate:
    """The slope by the squared length may underflow, and so may length^-3 and its half, which are inside it."""
    lost = rules.format.tiny * np.abs(side.rows) * (2 / slopes + 1.5 * side.length * np.abs(total(side.products)))
    return _radial_part_lost(lost, side, gradient)


def _square_slope_overflows(side: _Side, slopes: Array, rules: Rules, gradient: Estimate) -> Estimate:
    size = slopes * total(np.abs(side.products))
    steps = np.maximum(side.length**-3, np.maximum(size / side.length**2, size * side.length))
    broken = steps > NEARLY_LARGEST
    return gradient.allowing(overflowing(broken, -side.radial) | NAN * broken)


def _floor_ignored(of_squares: bool, side: _Side, slopes: Array, rules: Rules, gradient: Estimate) -> Estimate:
    """Below the floor there is no radial part, but torch subtracts one."""
    shrunk, floored = side.rows / side.length, norm(side.rows)[..., None] < side.length
    outward = shrunk if of_squares else side.direction
    radial, error = total(gradient.exact * shrunk) * outward, total(gradient.unit * np.abs(shrunk)) * np.abs(outward)
    return gradient.where(floored, gradient.exact - radial, gradient.unit + error, gradient.fragile)


def _further_with_floor_ignored(case: Case, _: Rules, further: Estimates) -> Estimates:
    """Forward mode sees the floor. A second backward pass sees a length that a constant makes up to the floor."""
    if case.options.derivative != SECOND:
        return further_outputs(case) if case.options.derivative == FORWARD else further
    shortfalls = [np.maximum(_floor(case) - norm(case.inputs[name]), 0) for name in case.differentiable]

    def similarity(prediction: Array, target: Array, eps: float = 0.0) -> Array:
        lengths = (norm(prediction) + shortfalls[0]) * (norm(target) + shortfalls[1])
        return traced.sum(prediction * target, axis=-1) / lengths

    return further_outputs(case, [ruling(formula=similarity)])


def _reaches_torch_floor(case: Case) -> bool:
    return has_row_below(case, _floor(case) or TORCH_EPSILON)


def _cosine_in_float16(case: Case) -> bool:
    return cosine_or_distance(case) and in_float16(case)


def _example(prediction: Any, target: Any, dtype: str = "float16", upstream: float = 1.0) -> Case:
    case = example("cosine_similarity", [prediction], [target], dtype, **UNREDUCED)
    return case.but(upstream=np.array([upstream]))


_KERAS_IN_FLOAT32 = Remedy(K_TORCH, "keras.losses.CosineSimilarity(reduction='none')(target, prediction)")
_KERAS_SQUARES = ("keras!=3.3.*,!=3.4.*,!=3.5.*",)  # those take the backend's norm, which torch computes in float32
_TORCH_IN_FLOAT32 = Remedy(TORCH, "torch.nn.functional.cosine_similarity(prediction.float(), target.float())")
_NORMALISED = Remedy(
    TORCH,
    "(torch.nn.functional.normalize(prediction, eps=1e-8) * torch.nn.functional.normalize(target, eps=1e-8)).sum(-1)",
)

DEFECTS = (
    defect(
        "cosine-gradient-ignores-floor",
        "A row shorter than `eps` gets a gradient that is not the value's: the floor is applied without autograd.",
        (TORCH,),
        _reaches_torch_floor,
        replace(_each_side(partial(_floor_ignored, False)), further=_further_with_floor_ignored),
        _example([3e-9, 4e-9], [1, 0], "float32"),
        _NORMALISED,
        versions=("torch>=2.1",),
    ),
    defect(
        "cosine-gradient-ignores-squared-floor",
        "A row shorter than `eps` gets a wrong gradient: its squared length is floored without autograd.",
        (TORCH,),
        _reaches_torch_floor,
        _each_side(partial(_floor_ignored, True)),
        _example([3e-9, 4e-9], [1, 0], "float32"),
        _NORMALISED,
        versions=("torch>=2.0,<2.1",),
    ),
    defect(
        "x64-cosine-floor-in-float32",
        "In the `explicit_x64` mode, the floor on a row's squared length is still rounded to float32.",
        (K_JAX,),
        lambda case: case.options.precision == "x64" and has_row_below(case, EPSILON),
        Effect(case=lambda case: case.but(eps=float(np.sqrt(FLOAT32.round(EPSILON**2))))),
        _example([3e-8, 4e-8], [1, 0], "float64").but(precision="x64"),
        Remedy(OPTAX, "-optax.cosine_similarity(prediction, target, epsilon=1e-14)"),
        versions=("keras>=3.16",),
        advice="The workaround needs `jax_enable_x64`, without which JAX rounds a Python number to float32.",
        quotation=Quotation("keras.config.set_x64_mode", "Python scalars and default dtypes stay 32-bit"),
    ),
    defect(
        "float16-cosine-floor-vanishes",
        "In float16 the floor of 1e-8 on a row's length rounds to 0, so a row of zeros gives NaN.",
        (TORCH,),
        somewhere(_zero_rows, lambda case: _cosine_in_float16(case) and not _floor(case)),
        nan_at(value=lambda case: _zero_rows(case)[..., 0], gradient=_zero_rows),
        _example([0, 0], [3, 4], upstream=2**-14),
        _TORCH_IN_FLOAT32,
        versions=("torch>=2.3",),
    ),
    defect(
        "cosine-squares-overflow",
        "Squared lengths are held in the inputs' dtype. In float16, a row longer than 256 has the similarity 0.",
        (*KERAS, OPTAX),
        somewhere(_too_long, lambda case: cosine_or_distance(case) and case.options.precision != "mixed"),
        Effect(rows=_zero_if_too_long),
        _example([300, 400], [1, 0]),
        _KERAS_IN_FLOAT32,
        versions=("keras>=2.15", "optax>=0.2.2"),
        shown_in=_KERAS_SQUARES,
    ),
    defect(
        "float16-cosine-squares-underflow",
        "In float16 the squares of numbers below 0.008 lose digits. If all are below 0.00017, a row gives inf or NaN.",
        (*KERAS, OPTAX),
        somewhere(_too_short, _cosine_in_float16),
        Effect(rows=_lengths_misread),
        _example([1e-4, 1e-4], [1, 0]),
        _KERAS_IN_FLOAT32,
        versions=("keras>=2.15", "optax>=0.2.2"),
        shown_in=_KERAS_SQUARES,
    ),
    defect(
        "float16-cosine-length-slope-underflows",
        "In float16 the gradient through a row's length is a sum of tiny terms, which a wide row loses to underflow.",
        (TORCH, OPTAX),
        _cosine_in_float16,
        LENGTH_SLOPE_UNDERFLOWS,
        _example([10] + [1] * 255, [1] * 256, upstream=2**-13),
        _TORCH_IN_FLOAT32,
        versions=("torch>=2.3", "optax>=0.2.2"),
    ),
    defect(
        "float16-cosine-length-slope-overflows",
        "In float16 the gradient forms x / length^2, which overflows for a row shorter than 1.5e-5.",
        (TORCH,),
        _cosine_in_float16,
        _each_side(_length_slope_overflows),
        _example([6e-6, 8e-6], [1, 0], upstream=2**-4),
        _TORCH_IN_FLOAT32,
        versions=("torch>=2.3",),
    ),
    defect(
        "float16-cosine-square-slope-underflows",
        "In float16 the gradient through a long row's squared length underflows, so the rest is left uncancelled.",
        (*KERAS, OPTAX),
        _cosine_in_float16,
        _each_side(_square_slope_underflows),
        _example([120, 160], [3, 4], upstream=2**-9),
        _KERAS_IN_FLOAT32,
        versions=("keras>=2.15", "optax>=0.2.2"),
        shown_in=_KERAS_SQUARES,
    ),
    defect(
        "float16-cosine-square-slope-overflows",
        "In float16 the gradient through a row's squared length overflows, for a short row or under loss scaling.",
        (*KERAS, OPTAX),
        _cosine_in_float16,
        _each_side(_square_slope_overflows),
        _example([0.03, 0.04], [1, 0], upstream=1024),
        _KERAS_IN_FLOAT32,
        versions=("keras>=2.15", "optax>=0.2.2"),
        shown_in=_KERAS_SQUARES,
    ),
)
