"""The ledger's entries as text: each in a few lines, or one in full."""

import shlex

from ...ledger import EXAMPLES
from ...ledger.cause import KERAS, Cause, Kind
from ...ledger.seen import seen_range
from ...model.case import Check
from ...model.versions import Versions
from . import programs
from .installed import DISTRIBUTIONS


def scope(entry: Cause) -> str:
    """The implementations, releases, devices and modes that show it."""
    names = list(entry.implementations)
    if set(KERAS) <= set(names):
        names = ["keras", *(name for name in names if name not in KERAS)]
    limits = [
        " and ".join(each) + " only" for each, every in ((entry.devices, 2), (entry.modes, 3)) if len(each) < every
    ]
    return "; ".join(filter(None, [", ".join(names), ", ".join(entry.versions), *limits]))


def title(entry: Cause) -> str:
    return f"{entry.name} ({'by design' if entry.kind is Kind.CONVENTION else 'defect'}: {scope(entry)})"


def _purpose(entry: Cause) -> str:
    assert entry.remedy
    return f"{'The same answer' if entry.translates else 'The right answer'} on {entry.remedy.on}"


def listing(entries: list[Cause], versions: Versions | None) -> str:
    lines = []
    for entry in entries:
        lines += [title(entry), f"  {entry.summary}"]
        if entry.remedy:
            code = f"see `parity differences {entry.name}`" if "\n" in entry.remedy.code else entry.remedy.code
            lines.append(f"  {_purpose(entry)}, for its example of {entry.example.loss}: {code}")
        lines += [*[f"  {entry.guidance}"] * bool(entry.guidance), ""]
    count = {0: "No entry matches", 1: "1 entry matches"}.get(len(entries), f"{len(entries)} entries match")
    lines.append(f"{count} on {'any release' if versions is None else _releases(versions)}.")
    if entries:
        lines.append(f"For an entry's example and remedy as programs, name it: parity differences {entries[0].name}")
    elif versions is not None:
        lines.append("--all-releases searches the other releases too.")
    return "\n".join(lines)


def _releases(versions: Versions) -> str:
    present = ", ".join(f"{name} {versions.release(name)}" for name in versions)
    absent = ", ".join(name for name in DISTRIBUTIONS if name not in versions)
    return ", and ".join(filter(None, [present, absent and f"the newest of what is not installed ({absent})"]))


def in_full(entry: Cause, versions: Versions, answers: list[str]) -> str:
    if entry.kind is Kind.SLIP:
        return f"{entry.name} (a slip in a user's code)\n\n{entry.summary}"
    case, implementation = entry.example, programs.shown_by(entry)
    check = Check(implementation, EXAMPLES[entry.family][0].spec, entry.modes[0], entry.devices[0])
    conditions = [f"an upstream gradient of {case.upstream[0]:g}"] * bool(case.upstream[0] != 1)
    conditions += [f"the inputs stored {case.memory}"] * (case.memory != "contiguous")
    seen = seen_range(entry)
    paragraphs = [
        title(entry),
        entry.summary + f" It was seen on {seen}." * bool(seen),
        "" if versions.meet(*entry.versions) else f"It does not apply to {_releases(versions)}.",
        f"The example, eagerly on the CPU:\n\n{_fenced(programs.of_example(entry, versions))}",
        f"With the gradient{''.join(f' and {each}' for each in conditions)}, in the entry's mode and on its device:",
        f"    parity repro {shlex.quote(check.id)}",
        "\n".join(answers),
        f"{_purpose(entry)}:\n\n{_fenced(programs.of_remedy(entry))}" if entry.remedy else "",
        entry.guidance,
        str(entry.quotation or ""),
        entry.link and f"Upstream: {entry.link}",
    ]
    return "\n\n".join(filter(None, paragraphs))


def _fenced(program: str) -> str:
    return f"```python\n{program}\n```"
