"""A user's own logits and labels, from `--fixture FILE.npz`, as one more family."""

import hashlib
import math
import re
import zipfile
import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tokenize import TokenError

import numpy as np

from ..errors import ParityError
from ..model.formats import FORMATS, Array
from . import recorded_values
from .draft import FAMILIES, Family
from .fixtures import PADDING, Batch, fill_from

PREFIX = "fixture-"
MOST_LOGITS = 1 << 22  # each is worked out in about a thousand cases
FEWEST_ROWS = 3  # with fewer, some layouts end in an axis of 1, which Keras would squeeze away
MASK = -1e4  # and any logit below it
KEYS = {"logits": ("logits", "predictions", "scores"), "labels": ("labels", "targets", "label", "target")}
_UNREADABLE = (ValueError, EOFError, SyntaxError, TokenError, RuntimeError, MemoryError, zipfile.BadZipFile, zlib.error)


@dataclass(frozen=True)
class Fixture:
    """What a run keeps of the file."""

    family: str
    path: str  # as the user wrote it
    digest: str  # of the logits and labels


def add(paths: Iterable[str]) -> tuple[Fixture, ...]:
    """Reads each file, once, and registers its family."""
    files = {Path(path).resolve(): path for path in paths}
    added: dict[str, Fixture] = {}
    for path in files.values():
        batch, name = _read(path), _family_name(path, files.values())
        if isinstance(batch, Batch):
            family, arrays = _family(name, batch)._replace(unpadded=_family(name, batch.unpadded())), batch[:]
        else:
            family, arrays = recorded_values.family(name, batch), (batch.prediction, batch.target)
        name = family.name
        if name in added:
            raise ParityError(f"{added[name].path} and {path} would both be the family {name}: rename one")
        digest = hashlib.sha256(b"".join(array.tobytes() for array in arrays)).hexdigest()[:12]
        added[name] = Fixture(name, path, digest)
        FAMILIES[name] = family
    return tuple(added.values())


def _family_name(path: str, paths: Iterable[str]) -> str:
    """The file's stem, after its folder's name if another file has that stem too."""
    file = Path(path).absolute()
    shares_stem = sum(Path(other).stem == file.stem for other in paths) > 1
    return PREFIX + re.sub(r"[^\w.+-]+", "-", f"{file.parent.name}-{file.stem}" if shares_stem else file.stem)


def _family(name: str, batch: Batch) -> Family:
    """It runs in the dtypes that hold its logits, and under the losses and options that such logits make sense for."""
    logits = batch.unpadded().logits
    largest = np.abs(logits).max(initial=0, where=np.isfinite(logits))
    dtypes = tuple(dtype for dtype, format in FORMATS.items() if largest <= format.largest)
    like, (rows, classes) = FAMILIES[_resembled_family(logits)], batch.logits.shape
    reach = float(np.nan_to_num(np.abs(logits), nan=np.inf, posinf=np.inf).max())
    fill = partial(fill_from, batch=batch)
    return Family(name, fill, like.kinds, "user", (rows, classes), when=like.when, dtypes=dtypes, reach=reach)


def _resembled_family(logits: Array) -> str:
    if np.isin(logits, [-format.largest for format in FORMATS.values()]).any():
        return "masked-lowest"
    if not (logits < np.inf).all():
        return "plus-inf"
    return "masked" if (logits <= MASK).any() else "ordinary"


def _read(path: str) -> Batch | recorded_values.Values:
    if not Path(path).is_file():
        raise ParityError(f"there is no file {path}")
    try:
        with zipfile.ZipFile(path) as archive:
            if recorded_values.MARK in archive.namelist() and "prediction.npy" in archive.namelist():
                return recorded_values.read(path)
            return _batch(_array(archive, "logits"), _array(archive, "labels"))
    except zipfile.BadZipFile:
        reason = "it is damaged, or no .npz file: write one with np.savez(FILE, logits=..., labels=...)"
    except (OSError, *_UNREADABLE) as error:
        reason = str(error)
    raise ParityError(f"cannot use the fixture {path}: {reason}")


def _array(archive: zipfile.ZipFile, role: str) -> Array:
    """The header is judged before any number is read."""
    members = {member.removesuffix(".npy"): member for member in archive.namelist()}
    found = next((names for key in KEYS[role] if (names := [name for name in members if name.lower() == key])), [])
    if len(found) != 1:
        raise ValueError(f"it needs one array named {role!r}, and has {', '.join(map(repr, members)) or 'none'}")
    with archive.open(members[found[0]]) as file:
        major, _ = np.lib.format.read_magic(file)
        read_header = np.lib.format.read_array_header_1_0 if major == 1 else np.lib.format.read_array_header_2_0
        shape, _, dtype = read_header(file)
        bfloat16 = dtype == np.dtype("V2")  # NumPy's files have no name for it
        if dtype.kind not in "biuf" and not bfloat16:
            kind = "pickled objects, which are never loaded" if dtype.hasobject else f"{dtype}, not real numbers"
            raise ValueError(f"its {role} are {kind}")
        if math.prod(shape) > MOST_LOGITS:
            raise ValueError(f"its {role} {shape} hold more than {MOST_LOGITS:,} numbers, the limit: save fewer rows")
        file.seek(0)
        array = np.lib.format.read_array(file, allow_pickle=False)
    return (array.view(FORMATS["bfloat16"].type) if bfloat16 else array).astype(float)


def _batch(logits: Array, labels: Array) -> Batch:
    """As rows by classes. The classes are on the last axis or else, as torch has them, on axis 1."""
    shapes = f"logits {logits.shape} and labels {labels.shape}"
    if labels.shape == (*logits.shape[:-1], 1):
        labels = labels[..., 0]
    if labels.shape != logits.shape[:-1] and logits.ndim > 2:
        logits = np.moveaxis(logits, 1, -1)
    if logits.ndim < 2 or labels.shape != logits.shape[:-1]:
        raise ValueError(f"{shapes} do not fit: it needs one class number for each row of logits, as (8, 5) and (8,)")
    classes = logits.shape[-1]
    if classes < 2 or not labels.size:
        raise ValueError(f"{shapes} need at least one row and two classes")
    if (strays := labels[~np.isin(labels, [PADDING, *range(classes)])]).size:
        raise ValueError(
            f"the label {strays[0]:g} is neither a class from 0 to {classes - 1} nor {PADDING}, for padding"
        )
    if not (rows := np.count_nonzero(labels != PADDING)):
        raise ValueError(f"every label is {PADDING}, so it is all padding")
    copies = math.ceil(FEWEST_ROWS / rows)
    return Batch(np.tile(logits.reshape(-1, classes), (copies, 1)), np.tile(labels.ravel(), copies).astype(np.int64))
