"""Accept files: changes that a team has looked at, each with the reason."""

import tomllib
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from .. import files
from ..errors import ParityError
from ..model.case import Check
from . import pins
from .changes import BLOCKING
from .findings import Finding
from .record import RIGHT, Result
from .severity import Severity, rank

LIMIT = 1 << 24


class Acceptance(msgspec.Struct, frozen=True, eq=False, forbid_unknown_fields=True):
    reason: str
    checks: str | tuple[str, ...] = ()  # patterns of ids
    finding: str = ""  # a finding's summary
    kind: str = ""
    pinned: dict[str, str] = {}  # by id, what each check may do
    cause: str = ""  # of the ledger; a change that it accounts for needs no pin
    ends: bool = False  # the change is that the cause no longer holds
    beside: tuple[str, ...] = ()  # further causes that such a change may have, but not alone
    losses: tuple[str, ...] = ()  # in which the cause is accepted; all if there are none
    severity: Severity = "high"  # up to which it is

    @property
    def patterns(self) -> tuple[str, ...]:
        return (self.checks,) if isinstance(self.checks, str) else self.checks

    def __post_init__(self) -> None:
        if not self.reason.strip():
            raise ValueError("the reason is empty")
        if not (self.checks or self.finding or self.pinned or self.cause):
            raise ValueError("it needs `cause`, `pinned`, `checks` or `finding`")
        if (self.ends or self.beside or self.losses or self.severity != "high") and not self.cause:
            raise ValueError("`ends`, `beside`, `losses` and `severity` go with `cause`")
        if self.kind and self.kind not in BLOCKING:
            raise ValueError(f"`kind` must be one of {', '.join(BLOCKING)}")
        for pin in self.pinned.values():
            pins.validate(pin)

    def covers(self, finding: Finding, check: str, new: Result | None) -> bool:
        if self.kind not in ("", finding.kind_of(check)):
            return False
        if self.finding and not finding.is_told_by(self.finding, Check.from_id(check)):
            return False
        if self.checks and not any(fnmatchcase(check, pattern) for pattern in self.patterns):
            return False
        if check in self.pinned and pins.holds(self.pinned[check], new):
            return True
        return self._has_cause_of(finding, check, new) if self.cause else not self.pinned

    def _has_cause_of(self, finding: Finding, check: str, new: Result | None) -> bool:
        causes = _vouched_for(finding, check, new)
        if self.cause not in causes or self.ends != _has_ended(self.cause, new):
            return False
        has_loss = not self.losses or Check.from_id(check).spec.loss in self.losses
        is_no_worse = rank(finding.rating(check).severity) >= rank(self.severity)
        return set(causes) <= {self.cause, *self.beside} and has_loss and is_no_worse

    def __str__(self) -> str:
        pinned = f"{len(self.pinned):,} pinned, from {next(iter(self.pinned), '')}"
        return f"{self.finding or self.cause or ', '.join(self.patterns) or pinned} ({self.reason})"


def _vouched_for(finding: Finding, check: str, new: Result | None) -> tuple[str, ...]:
    """The causes of a change, if the ledger predicts the new side's numbers. That is as exact as a pin."""
    if new is None or new.verdict not in (*RIGHT, "known_defect"):
        return ()
    return finding.rating(check).change.catalogued


def _has_ended(cause: str, new: Result | None) -> bool:
    """A cause that begins and one that ends are opposite changes, and to accept one is not to accept the other."""
    return new is None or cause not in (*new.conventions, *new.defects)


class Acceptor:
    """Applies acceptances to findings, and remembers which of them covered something."""

    def __init__(self, acceptances: Sequence[Acceptance], results: Mapping[str, Result]) -> None:
        self.acceptances, self.results = acceptances, results
        self._used: set[Acceptance] = set()

    def parts(self, finding: Finding) -> list[Finding]:
        """The finding, split by the reason for which its checks are accepted."""
        if not finding.can_block or finding.accepted:
            return [finding]
        parts, fixes = defaultdict(list), []
        for check in finding.checks:
            if finding.kind_of(check) == "fixed":
                fixes.append(check)
                continue
            matches = [each for each in self.acceptances if each.covers(finding, check, self.results.get(check))]
            self._used.update(matches)
            parts[matches[0].reason if matches else ""].append(check)
        if list(parts) == [""]:
            return [finding]
        next(iter(parts.values())).extend(fixes)
        return [finding.part(checks, reason) for reason, checks in parts.items()]

    @property
    def stale(self) -> list[Acceptance]:
        return [each for each in self.acceptances if each not in self._used]

    @property
    def warnings(self) -> list[str]:
        return [
            f"This acceptance pins nothing, so it would let any other fault in the same place pass: {each}. "
            "--write-accept writes ones that do."
            for each in self.acceptances
            if each in self._used and not (each.pinned or each.cause)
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
    lines = ["", f"# {summary}", "[[accept]]", f"reason = {_quoted(reason)}"]
    checks = sorted(check for check in finding.checks if finding.kind_of(check) != "fixed")
    causes = {check: _vouched_for(finding, check, new.get(check)) for check in checks}
    causes = {check: names for check, names in causes.items() if finding.cause in names}
    ends = all(_has_ended(finding.cause, new[check]) for check in causes)
    causes = {check: names for check, names in causes.items() if _has_ended(finding.cause, new[check]) == ends}
    if causes:
        beside = sorted({name for names in causes.values() for name in names} - {finding.cause})
        losses = sorted({Check.from_id(check).spec.loss for check in causes})
        lines += [f"cause = {_quoted(finding.cause)}", *["ends = true"] * ends]
        lines += [f"beside = {_listed(beside)}"] * bool(beside)
        lines += [f"losses = {_listed(losses)}", f'severity = "{finding.severity}"']
    if pinned := [check for check in checks if check not in causes]:
        lines += ["[accept.pinned]", *(f"{_quoted(check)} = {_quoted(pins.pin(new.get(check)))}" for check in pinned)]
    return "\n".join([*lines, ""])


def _listed(texts: Iterable[str]) -> str:
    return f"[{', '.join(map(_quoted, texts))}]"


def _quoted(text: str) -> str:
    """A JSON string is a TOML string, once it has no DEL."""
    return msgspec.json.encode(text.encode(errors="replace").decode()).decode().replace("\x7f", "\\u007f")
