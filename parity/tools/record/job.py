"""Job files. docs/your-job.md describes the format."""

import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import tomlkit

from ... import files
from ...errors import ParityError
from ...worker.recorder.settings import UNKNOWN
from ...worker.wire import Mode

FORMAT = 1
HEADING = "The loss calls that `parity record` saw. Check them with `parity run --for` or `parity upgrade --for`."

Shape = tuple[Annotated[int, msgspec.Meta(ge=UNKNOWN)], ...]
Name = Annotated[str, msgspec.Meta(min_length=1)]


class Array(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    name: Name  # the function's own for it
    dtype: Name
    shape: Shape  # in the largest call
    smallest: Shape | None = None  # its shape in the smallest call, if that is another
    range: tuple[int | float, int | float] | None = None  # of its finite values, unless they were traced
    whole: bool = False  # whether those were all whole numbers
    nonfinite: tuple[Literal["-inf", "inf", "nan"], ...] = ()
    gradient: bool = False  # whether a target or weight is trained too
    strided: bool = False  # whether its elements lay apart or out of order in memory

    def __post_init__(self) -> None:
        if self.smallest is not None and len(self.smallest) != len(self.shape):
            raise ValueError("`smallest` must have as many axes as `shape`")
        if self.range and not self.range[0] <= self.range[1]:
            raise ValueError("`range` must be the lowest number and then the highest")


class Call(msgspec.Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    site: Name
    function: Name
    backend: str = ""  # Keras's
    mode: Mode | None = None
    device: str = ""
    autocast: bool = False
    activated: bool = (
        False  # the prediction comes straight from Keras's softmax or sigmoid, or for CTC torch's log-softmax
    )
    options: dict[str, Any] = {}  # those that are not at their defaults
    arrays: tuple[Array, ...] = ()  # in the order of the function's arguments
    values: str = ""  # the file that holds one of its batches, relative to the job's folder
    unjudged: str = ""  # why the recorder could not describe it

    def __post_init__(self) -> None:
        needed = ["mode", "device", "arrays", *["backend"] * self.function.startswith("keras.")]
        if not self.unjudged and (missing := [name for name in needed if not getattr(self, name)]):
            raise ValueError(f"the call at {self.site} needs `{missing[0]}`")
        if len({array.name for array in self.arrays}) < len(self.arrays):
            raise ValueError(f"two arrays of the call at {self.site} have one name")


class _Document(msgspec.Struct, forbid_unknown_fields=True):
    format: Annotated[int, msgspec.Meta(ge=1)]
    call: list[Call] = []


def load(path: Path) -> list[Call]:
    try:
        table = tomllib.loads(path.read_text("utf-8-sig"))
        if "format" not in table:
            raise ParityError(f"{path} is not a job file, since it has no `format`: `parity record` writes those")
        if type(table["format"]) is int and table["format"] > FORMAT:
            raise ParityError(f"{path} has format {table['format']}, and this loss-parity reads {FORMAT}: upgrade it")
        calls = msgspec.convert(table, _Document).call
    except OSError as error:
        raise ParityError(f"cannot read {path}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise ParityError(f"cannot read the job {path}: it is not UTF-8 text") from None
    except (tomllib.TOMLDecodeError, msgspec.ValidationError) as error:
        raise ParityError(f"cannot read the job {path}: {error}") from None
    if not calls:
        raise ParityError(f"{path} has no [[call]], so there is nothing to check")
    return calls


def save(calls: list[Call], path: Path) -> None:
    lines = [f"# {HEADING}", f"format = {FORMAT}"]
    for call in msgspec.to_builtins(calls):
        arrays = [f"    {_inline(array)}," for array in call.pop("arrays", ())]
        lines += ["", "[[call]]", *(f"{key} = {_inline(value)}" for key, value in call.items())]
        lines += ["arrays = [", *arrays, "]"] if arrays else []
    files.write(path, "\n".join([*lines, ""]).encode(errors="replace"))


def _inline(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{tomlkit.key(k).as_string()} = {_inline(v)}" for k, v in value.items()) + " }"
    return str(tomlkit.item(value).as_string())


def check_replaceable(path: Path) -> None:
    """Before the script runs: the file can be written, and is no other work."""
    files.check_writable(path)
    if not files.is_stream(path) and path.exists() and (path.stat().st_size or path.suffix == ".py"):
        try:
            load(path)
        except ParityError:
            reason = "which is not a job file: remove it or name another file"
            raise ParityError(f"--out would overwrite {path}, {reason}") from None
