"""Takes from a table the columns that the user picked, or else all but its index."""

import re
from fnmatch import fnmatchcase
from itertools import pairwise
from pathlib import Path

from ...model.formats import Array
from .given import Given
from .numerals import number, numbers
from .strays import TOTAL, doubts, ends_in_total, is_index
from .tables import Table


def take(role: str, table: Table, path: Path, key: str) -> Given:
    """`key` picks columns, with commas between: by name, by a pattern such as logit_*, or by place, as in 2-4."""
    index = [column for column, name in table.names.items() if is_index(name) and (name or column == table.used[0])]
    columns = _picked(table, key) if key else _without(index, table)
    _require_no_caption(table, [column for column in index if column not in columns])
    array = numbers(table.body, columns, table.separator)
    if not key or "*" in key:
        _require_order(table, columns)
    if not key and len(columns) > 1:
        _require_no_stray(table, columns, array, path)
    if ends_in_total(array):
        line = table.body[-1].line
        raise ValueError(f"line {line} may be the total or mean of the rows above: remove it, or save them as .npy")
    ids = [column for column in index if column not in columns]
    return Given(
        role,
        array[:, 0] if len(columns) == 1 else array,
        typed=False,
        columns=table.titles(columns),
        skipped=table.titles(sorted(set(table.used) - set(columns))),
        names=[table.names[column] for column in columns] if table.names else (),
        ids=[row.cell(ids[-1]) for row in table.body] if ids else (),
        lines=[row.line for row in table.body],
    )


def _picked(table: Table, key: str) -> list[int]:
    columns = [column for pattern in key.casefold().split(",") for column in _matching(table, pattern.strip())]
    if len(set(columns)) < len(columns):
        raise ValueError(f"{key!r} picks a column twice")
    return columns


def _matching(table: Table, pattern: str) -> list[int]:
    names = {column: name.casefold() for column, name in table.names.items()}
    if found := [column for column, name in names.items() if name == pattern or fnmatchcase(name, pattern)]:
        if len(found) > 1 and "*" not in pattern:
            raise ValueError(f"several columns are called {pattern!r}")
        return found
    places = re.fullmatch(r"(\d{1,9})-(\d{1,9})", pattern)
    if places and table.used[0] < int(places[1]) <= int(places[2]) <= table.used[-1] + 1:
        return list(range(int(places[1]) - 1, int(places[2])))
    known = f"it has {', '.join(map(repr, table.titles(table.used[:20])))}" if names else "it has no header"
    raise ValueError(f"no column is called {pattern!r}: {known}; FILE:{_places(table.used)} picks all by place")


def _without(index: list[int], table: Table) -> list[int]:
    if index == table.used:
        name = table.titles(index)[0]
        raise ValueError(f"it has only the index {name!r}: if that is the data, write FILE:{_places(index)}")
    for column in index:
        if any((number(row.cell(column)) or 0) % 1 for row in table.body):
            raise ValueError(
                f"column {column + 1} is headed {table.names[column]!r} as an index is, but seems to hold data: "
                "name it, or pick columns by place, as in FILE:2-4"
            )
    return [column for column in table.used if column not in index]


def _require_no_caption(table: Table, index: list[int]) -> None:
    """A total's caption, or the gap where its id would be, may be in a column that is not read."""
    totals = [row for row in table.body for column in (table.used[0], *index) if TOTAL.fullmatch(row.cell(column))]
    for column in index:
        if [row for row in table.body if not row.cell(column)] == table.body[-1:]:
            totals.append(table.body[-1])
    if totals:
        raise ValueError(f"line {totals[0].line} seems to be a total or a mean, and not a sample: remove it")


def _require_order(table: Table, columns: list[int]) -> None:
    """Sorted as text, logit_10 comes before logit_2, and each label would then pick another class."""
    names = [re.fullmatch(r"(\D*)(\d{1,9})", table.names.get(column, "")) for column in columns]
    for before, after in pairwise(names):
        if before and after and before[1] == after[1] and int(before[2]) > int(after[2]):
            raise ValueError(
                f"column {before[0]!r} comes before {after[0]!r}: put the columns in the order of their classes, "
                f"or write FILE:{_places(columns)} to take them as they are"
            )


def _require_no_stray(table: Table, columns: list[int], array: Array, path: Path) -> None:
    for reason, doubted in doubts(array, [table.names.get(column, "") for column in columns]).items():
        if doubted.any():
            stray = columns[doubted.argmax()]
            name = f" ({table.names[stray]!r})" if table.names.get(stray) else ""
            raise ValueError(
                f"column {stray + 1}{name} {reason}, so it may not belong with the others: write "
                f"{path}:{_places([column for column in columns if column != stray])} to leave it out, "
                f"{path}:{_places([stray])} for it alone, or {path}:{_places(columns)} for all"
            )


def _places(columns: list[int]) -> str:
    """A key that picks these columns, such as 1-3,5-5."""
    taken = set(columns)
    starts = [column for column in columns if column - 1 not in taken]
    ends = [column for column in columns if column + 1 not in taken]
    return ",".join(f"{start + 1}-{end + 1}" for start, end in zip(starts, ends, strict=True))
