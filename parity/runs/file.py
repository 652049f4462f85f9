"""Run files. docs/run-files.md describes the format."""

import gzip
import zlib
from pathlib import Path

import msgspec

from .. import files
from ..encoding import as_json
from ..errors import ParityError
from . import format1
from .record import Run
from .stored import FORMAT, KIND, Document, Header, document_of, run_of

LIMIT = 1 << 30  # bytes after decompression: over a million checks
_NOT_OURS = "is not a run file: `parity run --out` writes those"


def save(run: Run, path: Path) -> None:
    files.write(path, gzip.compress(as_json(document_of(run)), 4, mtime=0))


def load(path: Path) -> Run:
    try:
        with gzip.open(path) as file:
            text = b"".join(iter(lambda: file.read(1 << 24 if file.tell() <= LIMIT else 0), b""))
        if len(text) > LIMIT:
            raise ParityError(f"{path} holds more than {LIMIT >> 30} GiB, the limit for a run file")
        header = msgspec.json.decode(text, type=Header)
    except EOFError, zlib.error:
        raise ParityError(f"{path} is truncated or damaged") from None
    except gzip.BadGzipFile as error:
        reason = "is damaged" if "check" in str(error) or "length" in str(error) else _NOT_OURS
        raise ParityError(f"{path} {reason}") from None
    except OSError as error:
        raise ParityError(f"cannot read {path}: {error.strerror}") from None
    except ValueError, msgspec.DecodeError, RecursionError:
        raise ParityError(f"{path} {_NOT_OURS}") from None
    if header.kind != KIND:
        raise ParityError(f"{path} {_NOT_OURS}")
    if header.format > FORMAT:
        raise ParityError(f"{path} has format {header.format}, and this loss-parity reads up to {FORMAT}: upgrade it")
    try:
        return run_of(format1.migrated(text) if header.format == 1 else msgspec.json.decode(text, type=Document))
    except (ValueError, OverflowError, msgspec.DecodeError, ParityError) as error:
        raise ParityError(f"{path} is damaged: {error}") from None
