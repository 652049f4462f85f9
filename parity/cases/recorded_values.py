"""The prediction and target of one loss call, which `parity record --values` writes as a fixture."""

import io
from functools import partial
from typing import NamedTuple

import numpy as np

from ..model.formats import Array
from . import job_families
from .draft import CLASSES, EVERY, Draft, Family

MARK = "kind.npy"  # the member that tells such a file from one of logits and labels


class Values(NamedTuple):
    kind: str  # of input, as a draft has it
    prediction: Array  # with its classes last
    target: Array  # in that shape, or without the classes if it holds labels

    def __bytes__(self) -> bytes:
        np.savez_compressed(file := io.BytesIO(), kind=self.kind, prediction=self.prediction, target=self.target)
        return file.getvalue()


def read(path: str) -> Values:
    """Raises ValueError if the arrays do not go together."""
    with np.load(path, allow_pickle=False) as arrays:
        if missing := [name for name in Values._fields if name not in arrays]:
            raise ValueError(f"it has no array named {missing[0]!r}")
        kind, prediction, target = str(arrays["kind"]), *(arrays[name].astype(float) for name in Values._fields[1:])
    if kind not in EVERY:
        raise ValueError(f"its kind should be one of: {', '.join(EVERY)}")
    shapes = [prediction.shape, *[prediction.shape[:-1]] * (kind in CLASSES)]
    if not (1 <= prediction.ndim <= 4 and 0 < prediction.size <= job_families.MOST_ELEMENTS and target.shape in shapes):
        raise ValueError(f"its prediction {prediction.shape} and target {target.shape} are not those of a loss call")
    return Values(kind, prediction, target)


def family(stem: str, values: Values) -> Family:
    size = job_families.Size(values.prediction.shape)
    named = Family(job_families.name_of(stem, size), partial(_fill, values=values), (values.kind,))
    return job_families.in_size(named, size)


def _fill(draft: Draft, values: Values) -> None:
    """A label that is no class is padding."""
    draft.prediction = values.prediction.reshape(draft.shape).copy()
    if values.target.shape == values.prediction.shape:
        draft.target, draft.keeps_target = values.target.reshape(draft.shape), True
    else:
        draft.ignored = ~np.isin(values.target.ravel(), np.arange(draft.columns))
        draft.labels = np.where(draft.ignored, 0, values.target.ravel()).astype(np.int64)
