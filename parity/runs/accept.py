"""Accept files: changes that a team has looked at, each with the reason."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from .. import files
from ..errors import ParityError
from ..model.case import Check
from . import pins
from .changes import BLOCKING
from .findings import Finding
from .record import Result

LIMIT = 1 << 24


class Acceptance(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    reason: str
    checks: str | tuple[str, ...] = ()  # patterns of ids
    finding: str = ""  # a finding's summary
    kind: str = ""
    pinned: dict[str, str] = {}  # by id, what each check may do

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.checks,) if isinstance(self.checks, str) else self.checks

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("the reason is empty")
        if not (self.checks or self.finding or self.pinned):
            raise ValueError("it needs `pinned`, `checks` or `finding`")
        if self.kind and self.kind not in BLOCKING:
            raise ValueError(f"`kind` must be one of {', '.join(BLOCKING)}")
        for pin in self.pinned.values():
            pins.validate(pin)

    def covers(self, finding: Finding, check: str, new: Result | None) -> bool:
        if self.kind not in ("", finding.kind):
            return False
        if self.finding and not finding.is_told_by(self.finding, Check.from_id(check)):
            return False
        if self.pinned and not (check in self.pinned and pins.holds(self.pinned[check], new)):
            return False
        return not self.checks or any(fnmatchcase(check, pattern) for pattern in self.patterns)

    def __str__(self) -> str:
        pinned = f"{len(self.pinned):,} pinned, from {next(iter(self.pinned), '')}"
        return f"{self.finding or ', '.join(self.patterns) or pinned} ({self.reason})"


class Acceptor:
    """Applies acceptances to findings, and remembers which of them covered something."""

    def __init__(self, acceptances: Sequence[Acceptance], results: Mapping[str, Result]) -> None:
        self.acceptances, self.results = acceptances, results
        self._used: set[Acceptance] = set()

    def parts(self, finding: Finding) -> list[Finding]:
        """The finding, split by the reason for which its checks are accepted."""
        if finding.kind not in BLOCKING or finding.accepted:
            return [finding]
        parts = defaultdict(list)
        for check in finding.checks:
            matches = [each for each in self.acceptances if each.covers(finding, check, self.results.get(check))]
            self._used.update(matches)
            parts[matches[0].reason if matches else ""].append(check)
        return [
            replace(
                finding,
                checks=checks,
                accepted=reason,
                example=finding.example if finding.example in checks else checks[0],
            )
            for reason, checks in parts.items()
        ]

    @property
    def stale(self) -> list[Acceptance]:
        return [each for each in self.acceptances if each not in self._used]

    @property
    def warnings(self) -> list[str]:
        return [
            f"This acceptance pins nothing, so it would let any other fault in the same place pass: {each}. "
            "--write-accept writes ones that do."
            for each in self.acceptances
            if each in self._used and not each.pinned
        ]


def told_as_stale(acceptance: Acceptance) -> str:
    return f"Stale acceptance, which matches nothing: {acceptance}."


class _File(msgspec.Struct, forbid_unknown_fields=True):
    accept: list[Acceptance] = []


def gathered(read: Path | None, written: Path | None, reason: str) -> list[Acceptance]:
    """Those of --accept, and those that the file of --write-accept already holds."""
    if bool(written) != bool(reason.strip()):
        raise ParityError("--write-accept FILE and --reason TEXT go together")
    paths = [read] if read else []
    if written:
        files.check_writable(written)
        paths = [path for path in paths if path.resolve() != written.resolve()] + [written] * written.is_file()
    return [acceptance for path in paths for acceptance in load(path)]


def load(path: Path) -> list[Acceptance]:
    try:
        if path.stat().st_size > LIMIT:
            raise ParityError(f"{path} is larger than {LIMIT >> 20} MiB, the limit for an accept file")
        return _parsed(path.read_bytes(), f"{path} is not an accept file (TOML in UTF-8)")
    except OSError as error:
        raise ParityError(f"cannot read {path}: {error.strerror}") from None


def _parsed(content: bytes, complaint: str) -> list[Acceptance]:
    try:
        return msgspec.convert(tomllib.loads(content.decode("utf-8-sig")), _File).accept
    except (ValueError, msgspec.ValidationError, RecursionError) as error:
        raise ParityError(f"{complaint}: {error}") from None


def extend(path: Path, findings: Iterable[Finding], new: Mapping[str, Result], reason: str) -> list[Acceptance]:
    """Adds an entry for each finding to what the file holds, and gives the new entries."""
    entries = "".join(_entry(finding, new, reason) for finding in findings).encode(errors="replace")
    earlier = path.read_bytes() if path.is_file() else b""
    content = earlier + b"\n" + entries if earlier and entries else earlier + entries.lstrip()
    if len(content) > LIMIT:
        raise ParityError(f"{path} would be larger than {LIMIT >> 20} MiB, the limit: accept by pattern instead")
    _parsed(content, f"cannot add to {path}")
    files.write(path, content)
    return _parsed(entries, f"cannot add to {path}")


def _entry(finding: Finding, new: Mapping[str, Result], reason: str) -> str:
    """The summary is only a comment, so it can be reworded."""
    summary = _quoted(f"{finding.kind}, {finding.implementation}, {finding.summary}")[1:-1]
    lines = [f"{_quoted(check)} = {_quoted(pins.pin(new.get(check)))}" for check in sorted(finding.checks)]
    return "\n".join(["", f"# {summary}", "[[accept]]", f"reason = {_quoted(reason)}", "[accept.pinned]", *lines, ""])


def _quoted(text: str) -> str:
    """A JSON string is a TOML string, once it has no DEL."""
    return msgspec.json.encode(text.encode(errors="replace").decode()).decode().replace("\x7f", "\\u007f")
