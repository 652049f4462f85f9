"""Reads the two run files of a diff in little memory.

Most checks are stored alike in both. Such a check is kept once, and without its numbers, which no diff looks at.
"""

import gzip
import hashlib
import zlib
from collections.abc import Hashable, Iterator
from pathlib import Path
from typing import Any

import msgspec

from ..errors import ParityError
from . import file
from .record import Result, Run
from .stored import FORMAT, KIND, Document, StoredCheck, result_of, run_of

BLOCK = 1 << 20  # bytes
LONGEST = 1 << 24  # bytes of what precedes the checks, or of one check
# As `file.save` writes them. Neither can stand within a string, whose quotes are escaped.
_FIRST, _NEXT = b',"checks":[', b',{"id":"'
_NOTHING: dict[str, Any] = {}


def load(old: Path, new: Path) -> tuple[Run, Run]:
    """For comparing them with each other, and for nothing else."""
    if old.is_file() and new.is_file():
        try:
            with gzip.open(old) as first, gzip.open(new) as second:
                return _shared(first, second)
        except (
            OSError,
            EOFError,
            ValueError,
            OverflowError,
            RecursionError,
            zlib.error,
            msgspec.MsgspecError,
            ParityError,
        ):
            pass  # it is written in another way, or damaged: the whole reader takes it, or says what is wrong
    return file.load(old), file.load(new)


def _shared(old: gzip.GzipFile, new: gzip.GzipFile) -> tuple[Run, Run]:
    reader = _Reader()
    _, texts = _opened(old)
    common: dict[bytes, Result | None] = dict.fromkeys(map(_fingerprint, texts))
    after, texts = _opened(new)
    for text in texts:
        result = reader.result(text)
        if (key := _fingerprint(text)) in common and result.verdict != "fails":
            result = common[key] = result._replace(
                digest=0, sample=_NOTHING, totals=None, worst=None, expected=_NOTHING
            )
        after.results.append(result)
    before, texts = _opened(old)
    before.results = [common.get(_fingerprint(text)) or reader.result(text) for text in texts]
    del common
    if any(len({result.id for result in run.results}) < len(run.results) for run in (before, after)):
        raise ValueError("a check stands twice")
    return before, after


def _fingerprint(text: msgspec.Raw) -> bytes:
    return hashlib.blake2b(text, digest_size=15).digest()


class _Reader:
    """Gives results that share their equal parts."""

    def __init__(self) -> None:
        self._decoder = msgspec.json.Decoder(StoredCheck)
        self._parts: dict[Hashable, Any] = {}

    def result(self, text: msgspec.Raw) -> Result:
        result, once = result_of(self._decoder.decode(text)), self._parts.setdefault
        seen = result.seen
        return result._replace(
            inputs=once(result.inputs, result.inputs),
            seen=once((seen.error, tuple(seen.types.items()), seen.modified, seen.unrepeatable), seen),
            conventions=once(result.conventions, result.conventions),
            defects=once(result.defects, result.defects),
            wrong=once(result.wrong, result.wrong),
            expected=result.expected or _NOTHING,
        )


def _opened(stream: gzip.GzipFile) -> tuple[Run, Iterator[msgspec.Raw]]:
    """The run without its results, and the text of each check. Raises ValueError if they are not its last part."""
    stream.seek(0)
    text = b""
    while _FIRST not in text and len(text) < LONGEST and (block := stream.read(BLOCK)):
        text += block
    head, _, rest = text.partition(_FIRST)
    document = msgspec.json.decode(head + _FIRST + b"]}", type=Document)
    if (document.kind, document.format) != (KIND, FORMAT):
        raise ValueError("another format")
    return run_of(document), _checks(stream, rest)


def _checks(stream: gzip.GzipFile, text: bytes) -> Iterator[msgspec.Raw]:
    while block := stream.read(BLOCK):
        text += block
        if stream.tell() > file.LIMIT or len(text) > LONGEST:
            raise ValueError("too long")
        if (end := text.rfind(_NEXT)) > 0:
            yield from msgspec.json.decode(b"[" + text[:end] + b"]", type=list[msgspec.Raw])
            text = text[end + 1 :]
    if not text.endswith(b"]}"):
        raise ValueError("the checks are not its last part")
    yield from msgspec.json.decode(b"[" + text[:-1], type=list[msgspec.Raw])
