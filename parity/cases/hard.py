"""Families of hard values. The plan crosses each with every option."""

from functools import partial

import numpy as np

from ..model.case import Options
from ..model.formats import FORMATS, Array
from .draft import (
    BINARY,
    BINARY_LOGITS,
    BINARY_PROBS,
    CLASS_LOG_PROBS,
    CLASS_LOGITS,
    CLASS_PROBS,
    CLASSES,
    LOGITS,
    PROBS,
    VALUES,
    Draft,
    family,
)


@family(activated=True)
def ordinary(draft: Draft) -> None:
    """Scores with a standard deviation of 2."""


def _decide(draft: Draft, margins: list[float]) -> None:
    """Make even rows right and odd rows wrong, by these margins."""
    high = np.where(draft.by_row([True, False]), draft.right, draft.wrong)
    draft.scores = draft.scores / 4 + draft.by_row(margins) * (2 * high - 1 if draft.kind in BINARY else high)


@family(*CLASSES, *BINARY)
def confident(draft: Draft) -> None:
    """Right and wrong by 5 to 20."""
    _decide(draft, [15, 9, 5, 20, 12])


@family(*CLASSES, *BINARY, activated=True)
def saturated(draft: Draft) -> None:
    """Right and wrong by 45 to 70: probabilities round to 1."""
    _decide(draft, [45, 55, 70])


@family(*LOGITS, CLASS_LOG_PROBS)
def extreme(draft: Draft) -> None:
    """Right and wrong by 100 to 2,000: exp overflows."""
    _decide(draft, [800, 100, 2000])


@family(activated=True)
def zeros(draft: Draft) -> None:
    """Every score is 0 or -0."""
    draft.scores = draft.by_element([0.0, -0.0])


@family()
def ties(draft: Draft) -> None:
    """Whole numbers, with the largest of each row there twice."""
    scores = np.rint(draft.scores / 2)
    draft.scores = np.where(draft.at(draft.labels) | draft.at(draft.labels + 2), scores.max(), scores)
    if draft.kind == VALUES:
        draft.target = np.where(draft.right, draft.scores, 1.0)


def offset(draft: Draft, by: float) -> None:
    """A common offset on all scores; for a regression, on the targets too."""
    draft.scores += by
    if draft.kind == VALUES:
        draft.target = draft.scores + draft.normal(*draft.shape)


for _offset in ("+1e2", "-1e3", "+1e4", "-1e6", "+1e8", "-1e8"):
    _dtypes = tuple(name for name, format in FORMATS.items() if abs(float(_offset)) < format.largest)
    family(*LOGITS, VALUES, name=f"offset{_offset}", dtypes=_dtypes, reach=abs(float(_offset)))(
        partial(offset, by=float(_offset))
    )


@family(*LOGITS, VALUES, reach=150)
def mixed_scales(draft: Draft) -> None:
    """Rows of very different scale and level in one batch."""
    draft.scores = draft.scores * draft.by_row([1, 1e-4, 15, 1e-2]) + draft.by_row([-150, 0, 120])


def _masked(draft: Draft) -> Array:
    mask = (draft.uniform(*draft.shape) < 0.4) | draft.at(draft.labels + 1)
    return np.asarray(mask & ~draft.right)


@family(*LOGITS, CLASS_LOG_PROBS, reach=np.inf)
def masked(draft: Draft) -> None:
    """-inf for some wrong answers."""
    draft.scores[_masked(draft)] = -np.inf


@family(CLASS_LOGITS, when=lambda options: options.target == "hard" and not options.smoothing, reach=np.inf)
def masked_lowest(draft: Draft) -> None:
    """The lowest finite number as a mask."""
    draft.scores[_masked(draft)] = -draft.format.largest


@family(*LOGITS, CLASS_LOG_PROBS, VALUES, reach=np.inf)
def minus_inf(draft: Draft) -> None:
    """-inf for the right answer of the first row."""
    draft.scores[0, -1] = -np.inf
    if draft.target is not None:
        draft.target[0, -1] = 1


@family(*LOGITS, VALUES, reach=np.inf)
def plus_inf(draft: Draft) -> None:
    """+inf in the first and the fourth row."""
    draft.prediction[0, 0] = draft.prediction[3:4, -1] = np.inf
    if draft.target is not None:
        draft.target[0, 0], draft.target[3:4, -1] = 0, 1


@family(*LOGITS, CLASS_PROBS, CLASS_LOG_PROBS, VALUES, reach=np.inf)
def nan(draft: Draft) -> None:
    """One NaN in the first row, where the loss depends on it."""
    draft.prediction[0, 0 if draft.kind in LOGITS else -1] = np.nan


@family(BINARY_PROBS, group="size", quick=("float32",))
def nan_probability(draft: Draft) -> None:
    """One NaN. It is not crossed with the options, since each call may cost a CUDA context."""
    draft.prediction[0, 0] = np.nan


@family(*PROBS)
def certain(draft: Draft) -> None:
    """Probabilities of exactly 0 and 1, right and wrong."""
    draft.prediction = np.where(draft.by_row([False, True]), draft.right, draft.wrong).astype(float)


@family(*PROBS)
def certain_and_right(draft: Draft) -> None:
    """Probabilities of exactly 0 and 1 that equal the targets."""
    draft.prediction = draft.right.astype(float)


@family(*PROBS)
def almost_certain(draft: Draft) -> None:
    """Probabilities next to 0 and 1, and at the values where frameworks clip."""
    format = draft.format
    small = draft.by_row([1e-7, format.u, 1e-10, format.normal, 1e-5, 1e-14, 3e-7]).clip(format.normal)
    high = np.where(draft.uniform(draft.rows, 1) < 0.5, draft.right, draft.wrong)
    draft.prediction = np.where(high, 1 - small, small)


@family(CLASS_PROBS, CLASS_LOG_PROBS)
def unnormalised(draft: Draft) -> None:
    """Predictions that do not sum to 1."""
    scale = draft.by_row([0.5, 4, 0.125, 1.5])
    draft.prediction = draft.prediction * scale if draft.kind == CLASS_PROBS else draft.scores


@family(*CLASSES, when=lambda options: options.target == "soft")
def unnormalised_targets(draft: Draft) -> None:
    """Targets that sum to 0, to less than 1 and to more."""
    draft.target = draft.uniform(*draft.shape) * draft.by_row([1, 0, 0.125, 2])


@family(VALUES, BINARY_LOGITS)
def small(draft: Draft) -> None:
    """Scores and errors near 0."""
    draft.scores *= draft.by_row([1e-3, 1e-6, 1e-12])
    if draft.kind == VALUES:
        draft.target = np.zeros(draft.shape)


@family(VALUES, reach=300)
def large_errors(draft: Draft) -> None:
    """Errors of some hundreds, whose squares overflow float16."""
    draft.scores[0] = 300 + draft.scores[0]


@family(*CLASSES, when=lambda options: options.ignore is not None)
def all_ignored(draft: Draft) -> None:
    """No row counts."""
    draft.ignored[:] = True


@family(*CLASSES, when=lambda options: options.ignore is not None)
def none_ignored(draft: Draft) -> None:
    """An ignore index that no label equals."""
    draft.ignored[:] = False
    draft.labels[draft.labels == 1] = 0


@family(*CLASSES, when=lambda options: options.ignore is not None, reach=np.inf)
def junk_ignored(draft: Draft) -> None:
    """Ignored rows that hold NaN, inf and -inf."""
    junk = draft.by_row([0, np.nan, -np.inf, 0, 0, np.inf, 0])
    draft.prediction = np.where(draft.ignored[:, None], junk, draft.prediction)


def _weighted(options: Options) -> bool:
    return options.weights != "none"


@family(when=_weighted)
def tiny_weights(draft: Draft) -> None:
    """Weights near 1e-12 (1e-3 in float16)."""
    draft.weight_scale = 2.0 ** (-10 if draft.format.name == "float16" else -40)


@family(when=_weighted)
def huge_weights(draft: Draft) -> None:
    """Weights near 1e12 (16 in float16)."""
    draft.weight_scale = 2.0 ** (4 if draft.format.name == "float16" else 40)


@family(when=_weighted)
def zero_weights(draft: Draft) -> None:
    """Every weight is 0."""
    draft.weight_scale = 0.0


@family()
def tiny_upstream(draft: Draft) -> None:
    """An upstream gradient near 1e-18 (1e-3 in float16)."""
    draft.upstream = draft.upstream * 2.0 ** (-10 if draft.format.name == "float16" else -60)


@family()
def huge_upstream(draft: Draft) -> None:
    """An upstream gradient near 1e12 (256 in float16), as loss scaling gives."""
    draft.upstream = draft.upstream * 2.0 ** (8 if draft.format.name == "float16" else 40)


@family()
def transposed(draft: Draft) -> None:
    """Inputs stored with the first axis varying fastest."""
    draft.memory = "transposed"


@family()
def sliced(draft: Draft) -> None:
    """Inputs that are every second element of a larger buffer."""
    draft.memory = "sliced"
