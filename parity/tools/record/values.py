"""Writes the recorded batches beside a job file."""

from pathlib import Path

import numpy as np
from msgspec.structs import replace

from ... import files
from ...cases import job_families
from ...cases.draft import kind_of
from ...cases.recorded_values import Values
from ...losses import LOSSES
from ...model.case import Options, has_labels
from ...model.formats import Array
from .job import Call
from .matching import Match, Unjudged, drawn_shape, match
from .recording import Recording


def saved(recording: Recording, job: Path) -> list[Call]:
    """The calls, each with the name of its file if it has one."""
    calls = []
    for number, call in enumerate(recording.calls, 1):
        name = f"{job.stem}.values-{number}.npz"
        if values := _values(call, recording.batches.get(call.values)):
            files.write(job.with_name(name), bytes(values))
        calls.append(replace(call, values=name if values else ""))
    return calls


def options_for_values(found: Match) -> Options | None:
    """Those under which a recorded prediction and target can be given as they are. Soft targets may hold anything."""
    loss = LOSSES[found.loss]
    usable = [options for options in found.options if options.activation == "none"]
    if loss.axes or loss.inputs[1:] != ("target",) or not usable:
        return None
    return max(usable, key=lambda options: options.target == "soft")


def _values(call: Call, batch: dict[str, Array] | None) -> Values | None:
    try:
        found = match(call)
    except Unjudged:
        return None
    if not batch or not (options := options_for_values(found)):
        return None
    prediction, target = batch[found.prediction.name], batch[found.arrays["target"].name]
    if prediction.ndim != len(found.prediction.shape) or not prediction.size:
        return None
    shape = drawn_shape(prediction.shape, found.loss, options)
    if has_labels(found.loss, options):
        target = target.reshape(shape[:-1])
    else:
        target = np.moveaxis(target.reshape(prediction.shape), options.axis, -1).reshape(shape)
        target = np.exp(target) if options.target == "log" else target
    if not job_families.can_lay_out(job_families.name_of("", job_families.Size(shape)), found.loss, options):
        return None
    return Values(kind_of(found.loss, options), np.moveaxis(prediction, options.axis, -1).reshape(shape), target)
