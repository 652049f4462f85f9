"""What a user has said may block."""

from dataclasses import dataclass, field
from pathlib import Path

from ..errors import require_known
from . import accept
from .accept import Acceptance
from .pins import holds
from .record import Result
from .severity import SEVERITIES, USUAL_BAR, Severity


@dataclass
class Gate:
    """Make it before the checks run, so that a bad argument or accept file is refused at once."""

    fail_on: Severity = USUAL_BAR
    accept: Path | None = None
    write_accept: Path | None = None
    reason: str = ""
    acceptances: list[Acceptance] = field(init=False)

    def __post_init__(self) -> None:
        require_known("severity to fail on:", [str(self.fail_on)], SEVERITIES)
        self.acceptances = accept.gathered(self.accept, self.write_accept, self.reason)

    def pins(self, result: Result) -> bool:
        """Whether an accept file has pinned just what this check does."""
        pinned = (each.pinned[result.id] for each in self.acceptances if result.id in each.pinned)
        return any(holds(pin, result) for pin in pinned)
