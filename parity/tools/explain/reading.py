"""Reads an array from FILE or FILE:KEY. Nothing is unpickled but tensors, by torch's own restricted loader."""

import csv
import json
import subprocess
import tempfile
import zipfile
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from tokenize import TokenError
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open

from ...errors import ParityError
from ...model.formats import FORMATS, Array
from ...worker import convert_torch
from . import columns, tables
from .given import MOST_ELEMENTS, PREDICTIONS, TARGETS, Given

MOST_TEXT = 256 << 20
_SAFETENSORS_TYPES = {
    "BOOL": "?",
    "BF16": "bfloat16",
    "F8_E4M3": "float8_e4m3fn",
    "F8_E5M2": "float8_e5m2",
    **{f"{kind}{8 * size}": f"<{kind.lower()}{size}" for kind in "FIU" for size in (1, 2, 4, 8)[kind == "F" :]},
}
_UNREADABLE = (
    ValueError,
    EOFError,
    TokenError,
    SyntaxError,
    NotImplementedError,
    zipfile.BadZipFile,
    zlib.error,
    SafetensorError,
)


def split(source: str) -> tuple[Path, str]:
    name, _, key = source.rpartition(":")
    return (Path(name), key) if name and not Path(source).exists() else (Path(source), "")


def read(role: str, source: str, python: str, scratch: Path) -> Given:
    """`python` is an interpreter that has torch, for .pt files."""
    path, key = split(source)
    with _reading(path):
        if path.suffix.lower() in (".csv", ".tsv", ".txt"):
            return _from_table(role, path, key)._replace(source=source)
        array = _by_kind(path, key, python, scratch)
    if array.dtype in (np.dtype("V2"), np.dtype(convert_torch.BFLOAT16)):  # NumPy saves bfloat16 as two bare bytes
        array = array.view(FORMATS["bfloat16"].type)
    if array.dtype == np.dtype("V1"):
        raise ParityError(f"{source} has lost its dtype, as float8 does in NumPy's files: save it as .safetensors")
    if (stored := (array.dtype.names or [array.dtype.name])[0]).startswith("float8"):
        return Given(
            role, np.asarray(array[stored] if array.dtype.names else array, "f4"), source=source, stored=stored
        )
    if array.dtype.kind not in "biuf" and array.dtype.name != "bfloat16":
        raise ParityError(f"{source} holds {array.dtype} values, not real numbers")
    return Given(role, array, source=source)


def read_all(sources: list[str], python: str, scratch: Path) -> list[Given | Archive]:
    """In the loss's order. A file that stands alone may hold all the arrays, by name."""
    if len(sources) == 1 and len(archive := Archive(sources[0], python, scratch)) > 1:
        return [archive]
    return [read(TARGETS if place == 1 else PREDICTIONS, each, python, scratch) for place, each in enumerate(sources)]


def _keys(source: str, python: str, scratch: Path) -> list[str]:
    """The names of the arrays in a whole file. Empty if the source is one array."""
    path, key = split(source)
    if key or path.suffix.lower() not in (".npz", ".safetensors", ".pt", ".pth"):
        return []
    with _reading(path):
        if path.suffix.lower() == ".safetensors":
            with safe_open(path, "numpy") as checked:
                return list(checked.keys())
        with zipfile.ZipFile(path if path.suffix.lower() == ".npz" else _converted(path, python, scratch)) as file:
            return [name.removesuffix(".npy") for name in file.namelist()]


class Archive(Mapping[str, Given]):
    """A file of named arrays, each of which is read when it is asked for. It is empty if the source is one array."""

    def __init__(self, source: str, python: str, scratch: Path) -> None:
        self.source, self.python, self.scratch = source, python, scratch
        self.names = _keys(source, python, scratch)

    def __getitem__(self, key: str) -> Given:
        return read(key, f"{self.source}:{key}", self.python, self.scratch)

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def __len__(self) -> int:
        return len(self.names)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    if not path.is_file():
        raise ParityError(f"there is no file {path}")
    try:
        yield
    except OSError as error:
        raise ParityError(f"cannot read {path}: {error.strerror or error}") from None
    except _UNREADABLE as error:
        reason = "it is damaged, or holds pickled objects, which are never loaded" if "pickle" in str(error) else error
        raise ParityError(f"cannot read {path}: {reason}") from None


def _from_table(role: str, path: Path, key: str) -> Given:
    if path.stat().st_size > MOST_TEXT:
        raise ParityError(f"{path} is larger than {MOST_TEXT >> 20} MiB, the limit for text: save it as .npy")
    try:
        return columns.take(role, tables.parse(path.read_bytes()), path, key)
    except (ValueError, csv.Error) as error:
        raise ParityError(f"{path}: {error}") from None


def _by_kind(path: Path, key: str, python: str, scratch: Path) -> Array:
    match path.suffix.lower():
        case ".npy" if key:
            raise ParityError(f"{path} holds one array, so it takes no key")
        case ".npy":
            return np.asarray(np.lib.format.open_memmap(path, "r"))
        case ".npz":
            return _from_archive(path, path, key, scratch)
        case ".safetensors":
            return _from_safetensors(path, key)
        case ".pt" | ".pth":
            return _from_archive(_converted(path, python, scratch), path, key, scratch)
    raise ParityError(f"cannot read {path}: expected .npy, .npz, .safetensors, .pt, .csv, .tsv or .txt")


@cache
def _converted(path: Path, python: str, scratch: Path) -> Path:
    """A .pt file as an .npz file. torch is started once, however many arrays are read."""
    converted = Path(tempfile.mkdtemp(dir=scratch)) / "tensors.npz"
    command = [python, convert_torch.__file__, str(path.resolve()), str(converted)]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        raise ValueError((done.stderr.strip().splitlines() or ["torch could not load it"])[-1])
    return converted


def _from_safetensors(path: Path, key: str) -> Array:
    """The library checks the file, but would copy the tensor into memory."""
    with safe_open(path, "numpy") as checked, path.open("rb") as file:
        name = _chosen(path, key, checked.keys())
        entry = json.loads(file.read(int.from_bytes(file.read(8), "little")))[name]
        if entry["dtype"] not in _SAFETENSORS_TYPES:
            raise ValueError(f"it holds {entry['dtype']} values")
        start, shape = file.tell() + entry["data_offsets"][0], tuple(entry["shape"])
    dtype: Any = _SAFETENSORS_TYPES[entry["dtype"]]
    dtype = getattr(import_module("ml_dtypes"), dtype) if "float" in dtype else dtype
    return np.asarray(np.memmap(path, dtype, "r", start, shape))


def _from_archive(archive: Path, path: Path, key: str, scratch: Path) -> Array:
    """The member is unpacked and mapped, so its size costs no memory."""
    with zipfile.ZipFile(archive) as file:
        members = {member.filename.removesuffix(".npy"): member for member in file.infolist()}
        member = members[_chosen(path, key, members)]
        if member.file_size > 8 * MOST_ELEMENTS:
            raise ValueError(f"it holds more than {MOST_ELEMENTS:,} numbers, the limit")
        return np.asarray(np.lib.format.open_memmap(file.extract(member, tempfile.mkdtemp(dir=scratch)), "r"))


def _chosen(path: Path, key: str, names: Iterable[str]) -> str:
    names = list(names)
    if key in names or (not key and len(names) == 1):
        return key or names[0]
    if not names:
        raise ParityError(f"{path} holds no array")
    problem = f"has no array {key!r}" if key else "holds several arrays"
    raise ParityError(f"{path} {problem}: write {path}:KEY with one of {', '.join(map(repr, names[:20]))}")
