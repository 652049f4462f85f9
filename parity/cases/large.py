"""The families `large-ROWSxCOLUMNS`, of any size. They are drawn a few rows at a time, into mapped files."""

import re
import tempfile
from contextlib import ExitStack

import numpy as np

from ..case import Case, Options, Spec, has_labels
from ..errors import ParityError
from ..formats import FORMATS, Array
from ..losses import LOSSES
from ..reference.blocks import in_parallel
from .draft import FAMILIES, Draft, kind_of
from .sizes import mixed_rows

PREFIX = "large-"
MOST_ALONG, MOST_ELEMENTS = 1 << 20, 1 << 32
DRAWN = 1 << 17  # elements that share a generator


def is_large(family: str) -> bool:
    return family.startswith(PREFIX) and family not in FAMILIES


def shape_of(family: str) -> tuple[int, int]:
    if not (match := re.fullmatch(r"([1-9][0-9]{0,17})x([1-9][0-9]{0,17})", size := family.removeprefix(PREFIX))):
        raise ParityError(f"the size {size!r} should be ROWSxCOLUMNS, such as 2048x131072")
    rows, columns = map(int, match.groups())
    if max(rows, columns) > MOST_ALONG or rows * columns > MOST_ELEMENTS:
        limits = f"{MOST_ALONG:,} rows, as many columns, and {MOST_ELEMENTS:,} elements"
        raise ParityError(f"the size {size} is past the limit of {limits}")
    return rows, columns


def variants(loss: str, options: Options) -> list[Options]:
    """The options under which a plain call gets a large input: a mean over labels is padded, if it can be."""
    if options.form == "probs" and LOSSES[loss].over_classes:
        return []
    return [options.but(ignore=-100), options] if options.mean and has_labels(loss, options) else [options]


def build(spec: Spec, seed: int) -> Case:
    (loss, name, options, dtype), (rows, columns) = spec, shape_of(spec.family)
    format, labelled, step = FORMATS[dtype], has_labels(loss, options), max(1, DRAWN // columns)

    def block(start: int) -> tuple[Array, Array]:
        shape = min(step, rows - start), columns
        mixed_rows(draft := Draft(f"{loss}/{name}/{start}", seed, kind_of(loss, options), shape, format, start))
        prediction = draft.rounded_prediction().astype(format.carrier)
        if not labelled:
            return prediction, draft.rounded_target(draft.uniform(*shape) if options.target == "soft" else None).astype(
                format.carrier
            )
        return prediction, draft.labels if options.ignore is None else np.where(
            draft.ignored, options.ignore, draft.labels
        )

    with ExitStack() as stack:  # the files have no name, and last as long as their arrays
        files = [stack.enter_context(tempfile.TemporaryFile()) for _ in range(2)]
        for arrays in in_parallel(block, range(0, rows, step), columns):
            for file, array in zip(files, arrays, strict=True):
                file.write(array.data)
        prediction, target = (
            np.asarray(np.memmap(file, array.dtype, "r", shape=(rows, *array.shape[1:])))
            for file, array in zip(files, arrays, strict=True)
        )
    return Case(*spec, prediction, target)
