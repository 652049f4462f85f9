"""Every known departure from the textbook: conventions, which are by design, and defects."""

from ..case import Case
from .conventions import CONVENTIONS
from .defects import DEFECTS
from .entry import Entry

ENTRIES: dict[str, Entry] = {entry.name: entry for entry in (*CONVENTIONS, *DEFECTS)}
EXAMPLES: dict[str, tuple[Case, str]] = {
    entry.family: (entry.example.but(family=entry.family), entry.modes[0]) for entry in ENTRIES.values()
}
