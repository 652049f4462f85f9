"""Turns a family's scores into embeddings of length 1, with the references that they are compared with."""

from collections.abc import Mapping

import numpy as np

from ..model import portable
from ..model.formats import Array, Format
from .draft import VALUES, Draft, family

FURTHER = 2  # references, beyond one for each row
REFERENCES = ("ref_embeddings", "ref_labels")


def embedding_inputs(draft: Draft) -> dict[str, Array]:
    """Every other reference has the label of the row with its number."""
    references = draft.rounded_target(soft=False)
    labels = np.where(draft.by_row([True, False])[:, 0], draft.labels, np.roll(draft.labels, 1))
    return {
        "prediction": _of_length_1(draft.prediction, draft.format),
        "target": draft.labels,
        "ref_embeddings": _of_length_1(np.concatenate((references, references[:FURTHER, ::-1])), draft.format),
        "ref_labels": np.concatenate((labels, draft.labels[:FURTHER])),
    }


def _of_length_1(rows: Array, format: Format) -> Array:
    rows = np.where(rows.any(-1, keepdims=True), rows, 1.0)
    return format.round(rows / np.sqrt(portable.row_sums(rows * rows)))


def with_fitting_references(inputs: dict[str, Array]) -> dict[str, Array]:
    """Embeddings without their own labels, or labels without their own embeddings, are as many as the rows."""
    given = [name for name in REFERENCES if name in inputs]
    return inputs | {name: inputs[name][: len(inputs["target"])] for name in given if len(given) == 1}


def has_fitting_references(inputs: Mapping[str, Array]) -> bool:
    return len(inputs.get("ref_embeddings", inputs["prediction"])) == len(inputs.get("ref_labels", inputs["target"]))


@family(VALUES, when=lambda options: options.form == "embeddings")
def separated(draft: Draft) -> None:
    """Embeddings as training leaves them: near their own group, and at right angles to the others."""
    draft.scores = draft.at(draft.labels) + draft.scores * draft.by_row([1 / 32, 1 / 32, 1 / 8])
    draft.target = draft.at(draft.labels) + draft.normal(*draft.shape) / 16
