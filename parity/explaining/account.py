"""The answer to "why do these differ?": what each framework gives, the explanations, and how to make them agree."""

from typing import Any

import msgspec

from ..report.model import printable

HINT = "Keras's evaluate() adds regularisation to the loss, and dropout or batch normalisation changes the predictions."


class Side(msgspec.Struct):
    """One number, and what gives it."""

    label: str
    value: Any
    causes: list[str]
    does: str


class Code(msgspec.Struct):
    framework: str
    gives: str  # the label of the number
    code: str
    verified: bool  # it was run, and gave that number


class Explanation(msgspec.Struct):
    causes: list[str]  # those that set the numbers apart come first
    sides: list[Side]
    rows: list[int]  # that make most of the difference; empty if it is spread over all
    translations: list[Code] = []


class Account(msgspec.Struct):
    """Prints as a report."""

    assumed: str
    loss: str
    input: str
    frameworks: list[Side]  # by their usual calls
    calls: list[Code]
    explanations: list[Explanation]  # simplest first
    unexplained: list[str]  # labels

    @property
    def explained(self) -> bool:
        return bool(self.explanations)

    def json(self) -> bytes:
        return msgspec.json.encode({"explained": self.explained, **msgspec.to_builtins(self)}) + b"\n"

    def __str__(self) -> str:
        lines = [f"Assumed: {self.assumed} (--loss and --input override this).", "", "With their usual calls:"]
        for side in self.frameworks:
            lines.append(f"  {side.label} gives {side.value}: it {side.does}")
            lines += [_code_line(call) for call in self.calls if call.framework == side.label]
        if not self.explained:
            return "\n".join(
                [
                    *lines,
                    "",
                    f"unexplained: no known convention or slip gives {printable(', '.join(self.unexplained))}.",
                    HINT,
                ]
            )
        if len(self.explanations) > 1:
            lines += ["", "Several explanations fit, simplest first. More digits may tell them apart."]
        for count, explanation in enumerate(self.explanations, 1):
            lines += ["", f"{count}. {', '.join(explanation.causes) or 'no difference: this is the textbook loss'}"]
            lines += [f"  {printable(side.label)} = {side.value}: it {side.does}" for side in explanation.sides]
            if explanation.causes:
                rows = ", ".join(map(str, explanation.rows))
                lines.append(
                    f"  Rows responsible, counting from 0: {rows}"
                    if rows
                    else "  The difference is spread over the rows."
                )
            for translation in explanation.translations:
                lines += [
                    f"  To get {printable(translation.gives)}'s number in {translation.framework}:",
                    _code_line(translation),
                ]
        return "\n".join(
            [*lines, "", "In the code, x is the predictions with classes last, y the targets and w the weights."]
        )


def _code_line(code: Code) -> str:
    return f"    {code.code}  # {'verified by running it' if code.verified else 'not run'}"
