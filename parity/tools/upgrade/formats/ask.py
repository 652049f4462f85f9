"""What one argument of a side asks for."""

from dataclasses import dataclass, field
from pathlib import Path

from packaging.requirements import Requirement

from ..environments import Current
from ..uv import Uv


@dataclass
class Ask:
    files: list[Path] = field(default_factory=list)  # for uv
    options: list[str] = field(default_factory=list)
    written: list[Requirement] = field(default_factory=list)  # as the user has them, for this Python and platform
    elsewhere: list[Requirement] = field(default_factory=list)  # those whose markers rule them out here
    overridden: set[str] = field(default_factory=set)  # names whose written bounds the file itself sets aside
    hashes: dict[str, list[str]] = field(default_factory=dict)  # by name, from a lock file
    notes: list[str] = field(default_factory=list)

    def __add__(self, other: Ask) -> Ask:
        return Ask(
            self.files + other.files,
            self.options + other.options,
            self.written + other.written,
            self.elsewhere + other.elsewhere,
            self.overridden | other.overridden,
            self.hashes | other.hashes,
            self.notes + other.notes,
        )


def sorted_by_marker(current: Current, requirements: list[Requirement]) -> Ask:
    return Ask(
        written=[each for each in requirements if current.applies(each.marker)],
        elsewhere=[each for each in requirements if not current.applies(each.marker)],
    )


def read_requirements(uv: Uv, path: Path, folder: Path) -> Ask:
    """pip's own format."""
    return Ask([path]) + sorted_by_marker(uv.current, uv.parse(path, folder))
