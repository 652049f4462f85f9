"""Turns a family's scores into sequences of frames with their targets, and has the families of such sequences.

A draft's rows are then all the frames of a batch, the first frames first, and its labels are one path through them.
Class 0 is the blank until the case chooses another.
"""

from collections.abc import Mapping
from itertools import cycle, groupby, islice

import numpy as np

from ..losses.loss import Form
from ..model.case import Case
from ..model.formats import Array
from .draft import CLASS_LOG_PROBS, CLASS_LOGITS, Draft, family

FRAMES = 6  # unless the family says otherwise
LABELS = 7  # in a padded target, at least. No two axes have one length, so code that confuses them is wrong.
SHAPE = (8, 5)  # an even number of sequences, so that what a family does to every other row it does to whole ones
KINDS = (CLASS_LOGITS, CLASS_LOG_PROBS)


def sequence_inputs(draft: Draft, form: Form, rows: int) -> dict[str, Array]:
    """Unless the family says otherwise, some sequences are padded, and each target is what the draft's path spells."""
    frames = draft.rows // rows
    lengths = list(islice(cycle(draft.lengths or [frames, frames, frames - frames // 3, frames - frames // 6]), rows))
    paths = draft.labels.reshape(frames, rows).T
    spelled = [_spelled(path[:length]) for path, length in zip(paths, lengths, strict=True)]
    targets = list(islice(cycle(draft.targets or spelled), rows))
    # The padding is a label, so that code which reads it gives a wrong answer.
    padding = draft.columns - 1 if draft.padding is None else draft.padding
    padded = np.full((rows, max(draft.places or LABELS, *map(len, targets))), padding)
    for row, labels in zip(padded, targets, strict=True):
        row[: len(labels)] = labels
    prediction = draft.rounded_prediction().reshape(frames, rows, draft.columns)
    return {
        "prediction": np.ascontiguousarray(prediction.swapaxes(0, form.prediction.axes.index("frames"))),
        "target": padded,
        "input_lengths": np.array(lengths),
        "target_lengths": np.array([len(labels) for labels in targets]),
    }


def with_short_targets(draft: Draft, frames: int, places: int) -> None:
    """Blanks out the draft's paths, so that they spell this many labels at most, or a half or a third of it."""
    paths = draft.labels.reshape(frames, -1)
    for row in range(paths.shape[1]):
        count = min(max(places // (1 + row % 3), 1), frames)
        paths[np.setdiff1d(np.arange(frames), np.arange(count) * frames // count), row] = 0
    draft.places = places


def _spelled(path: Array) -> list[int]:
    return [label for label, _ in groupby(path) if label]


def with_blank(inputs: Mapping[str, Array], blank: int) -> dict[str, Array]:
    """The same sequences, after this class and class 0 have changed places."""
    classes = np.arange(inputs["prediction"].shape[-1])
    classes[[0, blank]] = blank, 0
    target = np.where(inputs["target"] < 0, inputs["target"], classes.take(inputs["target"], mode="clip"))
    return {**inputs, "prediction": inputs["prediction"].take(classes, -1), "target": target}


def flaw(case: Case) -> str:
    """What leaves the case without a right answer; empty if nothing does."""
    for name, stated in case.form.inputs.items():
        if stated.counts and not np.isin(case.inputs[name], np.arange(case.lengths[stated.counts] + 1)).all():
            return (
                f"{name} must be whole numbers from 0 to {case.lengths[stated.counts]}, the number of {stated.counts}"
            )
    if (blank := case.options.get("blank") or 0) not in range(-case.classes, case.classes):
        return f"the blank {blank} is not one of the {case.classes} classes"
    labels = case.target[case.labels_counted]
    if (stray := labels[~np.isin(labels, np.arange(case.classes))]).size:
        return f"label {stray[0]} is not one of the {case.classes} classes"
    return f"a target holds the blank, {blank}" if (labels == blank % case.classes).any() else ""


@family(*KINDS, frames=FRAMES)
def repeated_labels(draft: Draft) -> None:
    """Equal labels side by side, which need a blank between them, and apart, which do not."""
    draft.lengths, draft.targets = [6], [[1, 1], [2, 2, 2], [1, 2, 1], [3, 4, 4, 3], [4, 4], [4]]


@family(*KINDS, frames=FRAMES)
def just_fitting(draft: Draft) -> None:
    """Targets that one path alone spells."""
    draft.lengths = [6, 6, 5, 3, 1]
    draft.targets = [[1, 2, 3, 4, 1, 2], [1, 1, 3, 3], [2, 2, 2], [4, 4], [3]]


@family(*KINDS, frames=FRAMES)
def not_fitting(draft: Draft) -> None:
    """Targets that need more frames than they have, for their length or their repeats, among some that fit."""
    draft.lengths = [6, 6, 2, 6, 5, 2]
    draft.targets = [[2, 1], [1, 1, 1, 1], [1, 2, 3], [3, 3, 3, 3, 3], [4], [2, 2]]


@family(*KINDS, frames=FRAMES)
def empty_targets(draft: Draft) -> None:
    """Targets with no label, which only blanks spell, among others. Their padding is blanks too."""
    draft.targets, draft.padding = [[], [1, 2], []], 0


@family(*KINDS, frames=FRAMES)
def negative_padding(draft: Draft) -> None:
    """Targets that are padded with -100, as data collators pad them."""
    draft.padding = -100


@family(*KINDS, frames=FRAMES)
def uneven_lengths(draft: Draft) -> None:
    """Short targets in sequences of every length. The padded frames are sure of a class."""
    draft.lengths = [1, 6, 2, 5, 3, 4, 6, 2]
    draft.targets = [[2], [1], [3, 1], [4, 2], [1], [2, 4, 3], [3, 2], [4]]
    padded = np.arange(FRAMES)[:, None] >= np.array(draft.lengths)
    draft.scores[padded.ravel(), 1] = 50


@family(*KINDS, group="size", shape=(2, 5), frames=1, quick=("float32",))
def one_frame(draft: Draft) -> None:
    """One label or none."""
    draft.targets = [[1], []]


def _long_targets(draft: Draft) -> None:
    """Ordinary scores, with nearly as many labels as frames."""


def _sparse_targets(draft: Draft) -> None:
    """What a trained model gives: it is fairly sure of a path that is mostly blanks."""
    draft.labels[draft.uniform(draft.rows) > 0.05] = 0
    draft.scores = draft.scores / 4 + 8 * draft.right


family(*KINDS, name="vocabulary-2051", group="size", shape=(2, 2051), frames=FRAMES, quick=("bfloat16", "float32"))(
    _long_targets
)
family(*KINDS, name="frames-67", group="size", shape=(3, 37), frames=67, quick=("float32",))(_long_targets)
family(*KINDS, name="frames-515", group="size", shape=(2, 29), frames=515, quick=())(_sparse_targets)
