"""The shared fixtures: published examples, seeded data sets and real models' outputs."""

import json
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ..model import portable
from ..model.formats import Array
from .draft import BINARY, BINARY_LOGITS, BINARY_PROBS, CLASS_LOG_PROBS, CLASS_PROBS, CLASSES, VALUES, Draft, family

# A wheel has the folder inside the package; a checkout has it beside the package.
FOLDER = next(path for parent in Path(__file__).parents[1:3] if (path := parent / "fixtures").is_dir())
COEFFICIENTS, INTERCEPT, THRESHOLD = np.arange(1.0, 6.0), 10.0, 5.0
ROWS, CLUSTERS = 100, 10
PADDING = -100  # as a label

fixture = partial(family, group="fixture", quick=("float32", "float64"))


@cache
def published() -> list[dict[str, Any]]:
    return list(json.loads((FOLDER / "published-examples.json").read_bytes()))


def linear_targets(features: Array) -> Array:
    """y = x . [1..5] + 10, as a column."""
    return portable.row_sums(features * COEFFICIENTS) + INTERCEPT


def cluster_points(draft: Draft, dimensions: int) -> tuple[Array, Array]:
    """A point near its label's centre for each row, and the centres."""
    centres = draft.normal(draft.columns, dimensions)
    return centres[draft.labels] + draft.normal(draft.rows, dimensions), centres


@fixture(VALUES, shape=(ROWS, 1))
def regression(draft: Draft) -> None:
    """y = x . [1..5] + 10, and a model whose coefficients are a little off."""
    features = draft.normal(draft.rows, 5)
    draft.target = linear_targets(features)
    draft.scores = linear_targets(features * (1 + draft.normal(5) / 4))


@fixture(*BINARY, shape=(ROWS, 1))
def threshold(draft: Draft) -> None:
    """The regression set with the target y > 5."""
    regression(draft)
    draft.target, draft.scores = (np.asarray(draft.target) > THRESHOLD) * 1.0, (draft.scores - THRESHOLD) / 4


@fixture(*CLASSES, shape=(ROWS, CLUSTERS))
def clusters(draft: Draft) -> None:
    """Gaussian clusters, scored by the distance to each centre."""
    points, centres = cluster_points(draft, 2)
    draft.scores = -portable.row_sums((points[:, None] - centres) ** 2)[..., 0] / 4


@fixture(*CLASSES, shape=(ROWS, CLUSTERS))
def random_probabilities(draft: Draft) -> None:
    """Uniform draws, divided by their sum."""
    mass = 1 - draft.uniform(*draft.shape)
    draft.scores = portable.log(mass)
    if draft.kind == CLASS_PROBS:
        draft.prediction = mass / portable.row_sums(mass)


@fixture(*BINARY, shape=(ROWS, CLUSTERS))
def multi_label(draft: Draft) -> None:
    """Several labels a row, and scores that lean the right way."""
    draft.scores += 2 * draft.right - 1


class Batch(NamedTuple):
    logits: Array  # rows by classes
    labels: Array

    def unpadded(self) -> Batch:
        kept = self.labels != PADDING
        return self if kept.all() else Batch(self.logits[kept], self.labels[kept])


def fill_from(draft: Draft, batch: Batch) -> None:
    """The padding, and nothing else, is ignored. A loss without classes gets one-hot targets."""
    draft.ignored = batch.labels == PADDING
    draft.scores, draft.labels = batch.logits.astype(float), np.where(draft.ignored, 0, batch.labels)
    if draft.target is not None:
        draft.target = draft.at(draft.labels) * 1.0


def stored(draft: Draft, name: str) -> None:
    """A real model's logits, of which an ignore index drops the usual rows."""
    ignored = draft.ignored
    with np.load(FOLDER / f"{name}.npz") as arrays:
        fill_from(draft, Batch(arrays["logits"], arrays["labels"]))
    draft.ignored = ignored


@fixture(shape=(7, 5), quick=("float32",))
def shared(draft: Draft) -> None:
    """The logits, labels and one-hot targets of the tests that show their calls."""
    with np.load(FOLDER / "shared.npz") as arrays:
        draft.scores, draft.labels, one_hot = arrays["logits"].astype(float), arrays["labels"], arrays["one_hot"]
    draft.target = one_hot.astype(float)


for _name in ("digits-early", "digits-late"):
    fixture(name=_name, shape=(ROWS, CLUSTERS))(partial(stored, name=_name))
fixture(*CLASSES, name="distilgpt2", shape=(10, 50257))(partial(stored, name="distilgpt2"))


def printed(draft: Draft, inputs: dict[str, Any]) -> None:
    """The inputs of a published worked example."""
    (form, values), (_, target) = inputs.items()
    if form == "logits":
        draft.scores = np.array(values)
    else:
        draft.prediction = np.array(values)
    if draft.kind in CLASSES:
        draft.labels = np.array(target)
    else:
        draft.target = np.array(target)


PRINTED_KINDS = {
    "cross_entropy": CLASSES,
    "nll": (CLASS_LOG_PROBS,),
    "bce": (BINARY_PROBS,),
    "bce_with_logits": (BINARY_LOGITS,),
}

_seen = []
for _example in published():
    if _example["loss"] in PRINTED_KINDS and (_inputs := _example["inputs"]) not in _seen:
        _seen.append(_inputs)
        _name = "published-" + _example["name"].replace("/", "-")
        _shape = np.shape(next(iter(_inputs.values())))
        fixture(*PRINTED_KINDS[_example["loss"]], name=_name, shape=_shape)(partial(printed, inputs=_inputs))
