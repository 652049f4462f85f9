"""The answer to "why do these differ?": what each framework gives, the explanations, and how to make them agree."""

from typing import Any

import msgspec

from ...encoding import as_json
from ...report.model import printable

NOTABLE_MARGIN = 1e-3  # relative
MOST_COLUMNS = 12  # that are printed; the JSON has all


class Read(msgspec.Struct):
    """What was taken from one file or argument."""

    role: str
    source: str
    shape: tuple[int, ...]
    dtype: str | None  # text and lists have none
    columns: list[str]  # of a table, by name or by number
    skipped: list[str]

    def __str__(self) -> str:
        parts = [f"shape {self.shape}", *filter(None, [self.dtype])]
        parts += [f"columns {_listed(self.columns)}"] if self.columns else []
        parts += [f"not read: {_listed(self.skipped)}"] if self.skipped else []
        return printable(f"{self.role}{f' from {self.source}' if self.source else ''}: {'; '.join(parts)}")


class Side(msgspec.Struct):
    """One number, and what gives it."""

    label: str
    value: Any
    causes: list[str]
    does: str
    margin: float = 0.0  # how far rounding may move a value that was worked out and not run

    @property
    def shown(self) -> str:
        wide = self.margin > NOTABLE_MARGIN * abs(float(self.value)) > 0
        return f"{self.value} (give or take {self.margin:g} of rounding)" if wide else str(self.value)


class Code(msgspec.Struct):
    framework: str
    gives: str  # the label of the number
    code: str
    verified: bool  # it was run, and gave that number

    def __str__(self) -> str:
        return f"{self.code}  # {'verified by running it' if self.verified else 'not run'}"


class Explanation(msgspec.Struct):
    causes: list[str]  # those that set the numbers apart come first
    sides: list[Side]
    rows: list[int]  # that make most of the difference; empty if it is spread over all
    loss: str
    assumed: str  # the reading of the arrays that it rests on
    translations: list[Code] = []

    def lines(self, count: int, assumed: str) -> list[str]:
        """`assumed` is what the report has said so far."""
        if self.assumed == assumed:
            lines = [f"{count}. {', '.join(self.causes) or 'no difference: this is the textbook loss'}"]
        else:
            lines = [f"{count}. {', '.join([*self.causes, f'if the loss is {self.assumed}'])}"]
        lines += [f"  {printable(side.label)} = {side.shown}: it {side.does}" for side in self.sides]
        if self.causes and self.rows:
            lines.append(f"  Rows responsible, counting from 0: {', '.join(map(str, self.rows))}")
        for code in self.translations:
            lines += [f"  To get {printable(code.gives)}'s number in {code.framework}:", f"    {code}"]
        return lines


class Account(msgspec.Struct):
    """Prints as a report."""

    assumed: str
    loss: str
    input: str
    textbook: Any  # the loss's plain mean, with no weights
    frameworks: list[Side]  # by their usual calls
    calls: list[Code]
    explanations: list[Explanation]  # simplest first
    sure: bool  # there is just one, and luck is unlikely to have given it
    doubts: list[str]  # why it is not sure, and what would help
    unexplained: list[str]  # labels
    hints: list[str]  # what the arrays suggest about those
    alternatives: list[str]  # the other losses that the arrays fit
    read: list[Read]
    variables: dict[str, str]  # the dtype and shape of each name in the code
    meanings: dict[str, str]  # and what it stands for
    notes: list[str]

    @property
    def explained(self) -> bool:
        return bool(self.explanations)

    def json(self) -> bytes:
        return as_json({"explained": self.explained, **msgspec.to_builtins(self)}) + b"\n"

    def __str__(self) -> str:
        lines = ["Read:", *(f"  {each}" for each in self.read)]
        lines += [f"Assumed: {self.assumed} (--loss and --input override this)."]
        lines += [f"The arrays also fit: {', '.join(self.alternatives)}.", ""] if self.alternatives else [""]
        lines += [f"The textbook formula, with a plain mean and no weights, gives {self.textbook}."]
        lines += ["With their usual calls:"] if self.frameworks else []
        for side in self.frameworks:
            lines.append(f"  {side.label} gives {side.shown}: it {side.does}")
            lines += [f"    {call}" for call in self.calls if call.framework == side.label]
        if not self.explained:
            numbers = printable(", ".join(self.unexplained))
            lines += ["", f"unexplained: no known convention or slip gives {numbers}.", *map(printable, self.hints)]
        if self.doubts:
            lines += ["", *map(printable, self.doubts)]
        for count, explanation in enumerate(self.explanations, 1):
            lines += ["", *explanation.lines(count, self.assumed)] if explanation.sides else []
        if self.notes:
            lines += ["", *map(printable, self.notes)]
        lines += ["", "In the code:"]
        lines += [f"  {name} is {self.meanings[name]}: {kind}" for name, kind in self.variables.items()]
        return "\n".join(lines)


def _listed(names: list[str]) -> str:
    if len(names) > MOST_COLUMNS:
        names = [*names[: MOST_COLUMNS - 3], "...", *names[-2:]]
    return ", ".join(names)
