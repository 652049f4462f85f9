"""Accept files: changes that a team has looked at, each with the reason."""

import tomllib
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from ..errors import ParityError
from .changes import BLOCKING
from .findings import Finding

LIMIT = 1 << 24


class Acceptance(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    reason: str
    checks: str | tuple[str, ...] = ()  # patterns of ids
    finding: str = ""  # a finding's summary
    kind: str = ""

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.checks,) if isinstance(self.checks, str) else self.checks

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("the reason is empty")
        if not self.checks and not self.finding:
            raise ValueError("it needs `checks` or `finding`")
        if self.kind and self.kind not in BLOCKING:
            raise ValueError(f"`kind` must be one of {', '.join(BLOCKING)}")

    def covers(self, finding: Finding, check: str) -> bool:
        if self.kind not in ("", finding.kind) or (self.finding and self.finding != finding.summary):
            return False
        return not self.checks or any(fnmatchcase(check, pattern) for pattern in self.patterns)

    def __str__(self) -> str:
        return f"{self.finding or ', '.join(self.patterns)} ({self.reason})"


class _File(msgspec.Struct, forbid_unknown_fields=True):
    accept: list[Acceptance] = []


def load(path: Path) -> list[Acceptance]:
    try:
        if path.stat().st_size > LIMIT:
            raise ParityError(f"{path} is larger than {LIMIT >> 20} MiB, the limit for an accept file")
        return msgspec.convert(tomllib.loads(path.read_text("utf-8-sig")), _File).accept
    except OSError as error:
        raise ParityError(f"cannot read {path}: {error.strerror}") from None
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise ParityError(f"{path} is not an accept file (TOML in UTF-8): {error}") from None
