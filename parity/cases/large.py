"""The families `large-ROWSxCOLUMNS`, of any size. They are drawn a few rows at a time, into mapped files."""

import re
import tempfile
from collections.abc import Callable
from contextlib import ExitStack

import numpy as np

from ..errors import ParityError
from ..losses import LOSSES
from ..model.case import Case, Options, Spec, has_labels
from ..model.formats import FORMATS, Array
from ..oracles.blocks import in_parallel
from .domains import values_for, with_sides
from .draft import FAMILIES, VALUES, Draft, kind_of
from .sizes import lone_spikes, mixed_rows

PREFIX, SPIKED = "large-", "large-spiked-"
MOST_ALONG, MOST_ELEMENTS = 1 << 20, 1 << 32
MANY = 1 << 14  # terms
DRAWN = 1 << 17  # elements that share a generator


def is_large(family: str) -> bool:
    return family.startswith(PREFIX) and family not in FAMILIES


def shape_of(family: str) -> tuple[int, int]:
    size = family.removeprefix(SPIKED).removeprefix(PREFIX)
    if not (match := re.fullmatch(r"([1-9][0-9]{0,17})x([1-9][0-9]{0,17})", size)):
        raise ParityError(f"the size {size!r} should be ROWSxCOLUMNS, such as 2048x131072")
    rows, columns = map(int, match.groups())
    if max(rows, columns) > MOST_ALONG or rows * columns > MOST_ELEMENTS:
        limits = f"{MOST_ALONG:,} rows, as many columns, and {MOST_ELEMENTS:,} elements"
        raise ParityError(f"the size {size} is past the limit of {limits}")
    return rows, columns


def specs(loss: str, family: str, options: Options, dtype: str, allowed: Callable[[Spec], bool]) -> list[Spec]:
    """A plain call's large cases. A sum or mean is over padded labels, if that is allowed.

    Many like terms have a loose budget, so a long sum is taken again of a batch that a few terms rule.
    """
    if LOSSES[loss].axes:
        raise ParityError(f"there are no large inputs for {loss}, whose inputs differ in shape")
    if shape_of(family)[1] > (most := LOSSES[loss].most_columns):
        raise ParityError(f"{loss} compares every pair of a row's classes, so it takes at most {most} columns")
    if LOSSES[loss].forms.keys() == {"probs"} and LOSSES[loss].has_classes:
        raise ParityError(f"there are no large inputs for {loss}, which takes only probabilities over classes")
    if options.form == "probs" and LOSSES[loss].has_classes:
        return []
    options = options.but(pool="row")  # the reference takes a large case a few rows at a time
    (rows, columns), reduces = shape_of(family), options.reduction != "none"
    padded = [options.but(ignore=-100)] * (reduces and has_labels(loss, options))
    found = [spec for each in (*padded, options) if allowed(spec := Spec(loss, family, each, dtype))][:1]
    if reduces and rows * (1 if LOSSES[loss].by_row else columns) > MANY:
        found += [spec._replace(family=f"{SPIKED}{rows}x{columns}") for spec in found]
    return found[-1:] * reduces if family.startswith(SPIKED) else found


def build(spec: Spec, seed: int) -> Case:
    (loss, name, options, dtype), (rows, columns) = spec, shape_of(spec.family)
    format, labelled, step = FORMATS[dtype], has_labels(loss, options), max(1, DRAWN // columns)

    kind, spiked = kind_of(loss, options), name.startswith(SPIKED)

    def filled(start: int, suffix: str = "") -> Draft:
        draft = Draft(f"{loss}/{name}/{start}{suffix}", seed, kind, (min(step, rows - start), columns), format, start)
        draft.labels = (draft.uniform(draft.rows) * columns).astype(np.int64)
        if spiked:
            lone_spikes(draft, rows)
        else:
            mixed_rows(draft)
        return draft

    def block(start: int) -> dict[str, Array]:
        draft = filled(start)
        if kind == VALUES:
            arrays = values_for(LOSSES[loss].forms[options.form], draft, lambda other: filled(start, f"/{other}"))
        elif labelled:
            labels = np.where(draft.ignored & (options.ignore is not None), options.ignore or 0, draft.labels)
            return {"prediction": draft.rounded_prediction().astype(format.carrier), "target": labels}
        else:
            target = draft.rounded_target(options.target != "hard" and not spiked, options.target == "log")
            arrays = {"prediction": draft.rounded_prediction(), "target": target}
        arrays = with_sides(LOSSES[loss], options.form, arrays)
        return {key: array.astype(format.carrier) for key, array in arrays.items()}

    with ExitStack() as stack:  # the files have no name, and last as long as their arrays
        files = {key: stack.enter_context(tempfile.TemporaryFile()) for key in LOSSES[loss].inputs}
        for arrays in in_parallel(block, range(0, rows, step), columns):
            for key, array in arrays.items():
                files[key].write(array.data)
        mapped = {
            key: np.asarray(np.memmap(files[key], array.dtype, "r", shape=(rows, *array.shape[1:])))
            for key, array in arrays.items()
        }
    return Case(*spec, mapped)
