"""Other values for the plain options that both sides take."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from .sides import Setting

MOST_OPTIONS, MOST_WORDS = 12, 4
REDUCTIONS = ("mean", "sum", "none")


def settings(options: Mapping[str, object], words: Sequence[str], pinned: Collection[str]) -> Iterator[Setting]:
    """One option at a time. `words` are those in the reference's code."""
    for name in [name for name in options if name not in pinned][:MOST_OPTIONS]:
        yield from (((name, value),) for value in _others(options[name], words))


def _others(value: object, words: Sequence[str]) -> list[object]:
    """A number stays in any range from 0, and a word that the reference refuses is outside its domain."""
    if isinstance(value, bool):
        return [not value]
    if isinstance(value, float):
        return [float(f"{value * 0.625:.3g}") if value else 0.125]
    choices = REDUCTIONS if value in REDUCTIONS else words[:MOST_WORDS] if value in words else ()
    return [word for word in choices if word != value]
