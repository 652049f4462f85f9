"""Families of sizes either side of vector, block and dtype limits.

A budget that holds for any order of summation is loose on long sums,
so these also hold rows in which one term, at an end or a seam, is nearly the whole sum.
"""

import numpy as np

from ..model.formats import Array
from .draft import BINARY, CLASS_LOG_PROBS, CLASS_LOGITS, CLASSES, LOGITS, VALUES, Draft, family

F32, F16, BF16 = "float32", "float16", "bfloat16"


def _as_it_is(draft: Draft) -> None:
    """Ordinary scores in an unusual shape."""


family(name="one-row", group="size", shape=(1, 5), quick=(F32,))(_as_it_is)
family(name="one-class", group="size", shape=(7, 1), quick=(F32,))(_as_it_is)
family(name="no-rows", group="size", shape=(0, 5), quick=(F32,))(_as_it_is)


def _seam(length: int) -> int:
    """The largest power of two that is an index."""
    return 1 << (length - 1).bit_length() - 1


def _quiet_but_for(draft: Draft, rows: Array, loud: Array) -> None:
    """Make these rows almost exactly right, except for the loud elements."""
    if draft.kind == VALUES:
        draft.scores[rows] = (draft.target + 8 * loud)[rows]
    elif draft.kind in BINARY:
        draft.scores[rows] = (np.where(draft.right != loud, 12, -12) + draft.scores / 4)[rows]
    else:
        draft.scores[rows] = (draft.scores / 4 + 25 * draft.right + 30 * loud)[rows]


def wide(draft: Draft) -> None:
    """Many columns: an ordinary row, a rising one, and rows ruled by the first, the last or a seam's."""
    last, seam = draft.columns - 1, _seam(draft.columns)
    draft.labels = np.array([last, 0, seam + 1, seam - 1, last - 1, seam + 1]) % draft.columns
    draft.scores[1] = np.arange(draft.columns) * (30 / draft.columns) - 15
    loud = draft.at(np.array([0, 0, last, 0, seam, 0])) & draft.by_row([False, False, True, True, True, False])
    _quiet_but_for(draft, np.arange(2, 6), loud)


def mixed_rows(draft: Draft) -> None:
    """Of any five rows, two are ordinary, and the others are ruled by the last, a seam's or the first column."""
    places = draft.by_row([0, draft.columns - 1, 0, _seam(max(draft.columns, 2)), 0])[:, 0]
    _quiet_but_for(draft, draft.by_row([False, True, False, True, True])[:, 0], draft.at(places))


def lone_spikes(draft: Draft, rows: int) -> None:
    """Part of a batch of this many rows, which is right but for three elements: at its ends and at a seam."""
    numbers = draft.first_row + np.arange(draft.rows)
    wrong = draft.at(draft.labels + 1) if draft.target is None else draft.at(np.where(numbers, -1, 0))
    loud = np.isin(numbers, (0, _seam(max(rows, 2)), rows - 1))[:, None] & wrong
    draft.ignored &= ~loud.any(-1)
    if draft.kind == VALUES:
        draft.scores = np.asarray(draft.target) + 64 * loud
    else:
        margin = np.where(loud, 4000 if draft.kind in (*LOGITS, CLASS_LOG_PROBS) else 12, 0)
        draft.scores = (
            draft.scores / 4 + np.where(draft.right, 30, -30) * (1 - loud) + np.where(draft.right, -margin, margin)
        )


def masked_blocks(draft: Draft) -> None:
    """Many classes, of which the first or the last two thirds are -inf."""
    draft.labels = draft.by_row([draft.columns - 1, 0])[:, 0]
    draft.scores[::2, : draft.columns * 2 // 3] = draft.scores[1::2, draft.columns // 3 :] = -np.inf


def tied(draft: Draft) -> None:
    """Many equal terms, whose rounding errors all go one way."""
    draft.scores = np.zeros(draft.shape) + draft.by_row([0, 1.5, -3])


def tall(draft: Draft) -> None:
    """Many ordinary rows."""


def spiked(draft: Draft) -> None:
    """Many rows that are almost exactly right, and wrong ones at the ends and at a seam."""
    rows = np.arange(draft.rows)
    loud = np.isin(rows, (0, _seam(max(draft.rows, 2)), draft.rows - 1))[:, None] & draft.at(draft.labels + 1)
    draft.ignored &= ~loud.any(-1)
    _quiet_but_for(draft, rows, loud)


def heavy_rows(draft: Draft) -> None:
    """Hidden states near 0, but for the rows at the ends and at a seam, which so rule the weight's gradient."""
    heavy = np.isin(np.arange(draft.rows), (0, _seam(draft.rows) - 1, _seam(draft.rows), draft.rows - 1))
    draft.scores[~heavy] *= 2.0**-14
    draft.ignored &= ~heavy


# Each size, with the dtypes that the quick profile runs it in. The full profile runs them all.
_COLUMNS = {2: (), 17: (), 33: (), 127: (), 259: (F32, BF16), 1025: (), 2051: (F16,), 4096: (), 32771: (F32,)}
_ROWS = {17: (), 129: (), 1031: (F32, BF16, F16), 4099: (), 70001: (F32, F16)}

for _columns, _quick in _COLUMNS.items():
    family(name=f"wide-{_columns}", group="size", shape=(6, _columns), quick=_quick)(wide)
for _columns, _quick in {65539: (), 262143: (F32,)}.items():
    family(*CLASSES, name=f"wide-{_columns}", group="size", shape=(6, _columns), quick=_quick)(wide)
for _columns, _quick in {259: (), 32771: (F32,)}.items():
    _name = f"masked-{_columns}"
    family(CLASS_LOGITS, name=_name, group="size", shape=(6, _columns), quick=_quick, reach=np.inf)(masked_blocks)
for _columns, _quick in {259: (BF16,), 65536: (F16,), 262144: ()}.items():
    _shape = (6 if _columns < 1000 else 2, _columns)
    family(name=f"tied-{_columns}", group="size", shape=_shape, quick=_quick)(tied)
for _rows, _quick in _ROWS.items():
    for _fill in (tall, spiked):
        family(name=f"{_fill.__name__}-{_rows}", group="size", shape=(_rows, 2), quick=_quick)(_fill)

# For a linear layer: by its features, with the rows and classes. Some cross a block's edge on all three axes.
_LAYERS = {1: ((7, 5), (F32,)), 17: ((33, 65), ()), 65: ((131, 259), (F32, BF16)), 1031: ((5, 9), (F32, F16))}

for _features, (_shape, _quick) in _LAYERS.items():
    _name = f"features-{_features}"
    family(CLASS_LOGITS, name=_name, group="size", shape=_shape, features=_features, quick=_quick)(_as_it_is)
for _rows, _quick in {131: (), 4099: (F32, BF16)}.items():
    family(CLASS_LOGITS, name=f"heavy-{_rows}", group="size", shape=(_rows, 3), features=4, quick=_quick)(heavy_rows)
