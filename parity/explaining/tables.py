"""Reads a table of numbers, as people and spreadsheets save it. What could be read two ways is an error."""

import csv
import io
import re
from fnmatch import fnmatchcase
from pathlib import Path

import numpy as np
from charset_normalizer import from_bytes

from ..errors import ParityError
from ..formats import Array

LIMIT = 256 << 20
_INDEX_NAMES = ("", "#", "id", "idx", "index", "row", "unnamed: 0")
_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " "})
_SPOILED = re.compile(r"#?n/?a|null|none|#\S+[!?]|(about|approx\.?|[~<>])\s*-?[\d.,]+|-", re.IGNORECASE)
_WORDS = {"true": "1", "false": "0"}

Row = tuple[int, list[str]]  # a line's number and its cells


def read(path: Path, key: str = "") -> Array:
    """`key` picks columns by name: one, several with commas between, or a pattern such as logit_*."""
    if path.stat().st_size > LIMIT:
        raise ParityError(f"{path} is larger than {LIMIT >> 20} MiB, the limit for text: save it as .npy")
    if (
        decoded := from_bytes(path.read_bytes(), cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()
    ) is None:
        raise ParityError(f"{path} is not a text file")
    try:
        return _table(str(decoded).translate(_SPELLINGS), key)
    except (ValueError, csv.Error) as error:
        raise ParityError(f"{path}: {error}") from None


def _table(text: str, key: str) -> Array:
    text = re.sub(r"\A\ufeff?(?i:sep=.(?=\r|\n))?", "", text)
    text = re.sub(r"(?m)^# .*", "", text)  # comments, as NumPy writes them
    last = next((line for line in reversed(text.splitlines()) if re.search(r"\d", line)), "")
    separator = next((each for each in "\t;|," if each in last), " " if " " in last.strip() else ",")
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=separator, skipinitialspace=True)
    rows = [(reader.line_num, [cell.strip() for cell in cells]) for cells in reader]
    rows = [(line, cells) for line, cells in rows if any(cells)]
    start = next((number for number, (_, cells) in enumerate(rows) if _is_data(cells)), None)
    if start is None:
        raise ValueError("it holds no row of numbers")
    start += _numbers_its_columns(rows[start:])
    body, header = rows[start:], [cell.casefold() for cell in rows[start - 1][1]] if start else []
    width = max(len(cells) for _, cells in body)
    used = [column for column in range(width) if any(column < len(cells) and cells[column] for _, cells in body)]
    if separator == "," and len(used) == 2 and len(list(filter(None, header))) < 2 and _could_be_decimals(body):
        raise ValueError(
            f"line {body[0][0]}, {','.join(body[0][1])!r}, may be one number with a decimal comma: use a decimal point"
        )
    names = dict(enumerate(header)) if len(header) > used[-1] else {}
    used = sorted({*used, *(column for column, name in names.items() if name and column > used[0])})
    columns = _picked(key, used, names) if key else _without_index(used, names, body)
    table = np.array([[_number(line, cells, column) for column in columns] for line, cells in body])
    return table[:, 0] if len(columns) == 1 else table


def _parsed(cell: str) -> float | None:
    try:
        return float(_WORDS.get(cell.lower(), cell).replace(",", ".").replace("_", " "))
    except ValueError:
        return None


def _is_data(cells: list[str]) -> bool:
    """A title or a header has no numbers; a row of data may have a name, or a missing or damaged number."""
    return any(_parsed(cell) is not None or _SPOILED.fullmatch(cell) for cell in cells)


def _number(line: int, cells: list[str], column: int) -> float:
    cell = cells[column] if column < len(cells) else ""
    if (number := _parsed(cell)) is None:
        problem = f"holds {cell!r}, which is not a number" if cell else "is empty"
        raise ValueError(f"line {line}, column {column + 1} {problem} (FILE:NAME picks columns by their header)")
    return number


def _could_be_decimals(body: list[Row]) -> bool:
    """Whether two columns of whole numbers could be one column with decimal commas."""
    whole = all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?,*", ",".join(cells)) for _, cells in body)
    return whole and any(len(cells) < 2 or len(cells[1]) > 1 for _, cells in body)


def _numbers_its_columns(rows: list[Row]) -> bool:
    """Whether the first row is the header 0, 1, 2, ... that pandas writes."""
    (line, first), rest = rows[0], rows[1:]
    names = first[1:] if first[0] == "" else first
    if not rest or names != [str(number) for number in range(len(names))]:
        return False
    if first[0] == "" and rest[0][1][0]:
        return True
    if not all(re.search(r"[.,e]|nan|inf", cell, re.IGNORECASE) for _, cells in rest for cell in cells if cell):
        return False
    if len(names) < 3:
        raise ValueError(
            f"line {line}, {','.join(first)!r}, may be a header or data: remove it, or write it with decimal points"
        )
    return True


def _without_index(used: list[int], names: dict[int, str], body: list[Row]) -> list[int]:
    first = [_parsed(cells[used[0]]) if used[0] < len(cells) else None for _, cells in body]
    if len(used) > 1 and names.get(used[0]) in _INDEX_NAMES and all(names[column] for column in used[1:]):
        return used[1:]
    counts = any(first == list(range(start, start + len(body))) for start in (0, 1))
    if len(used) > 1 and len(body) > 3 and counts and "." not in body[0][1][used[0]]:
        raise ValueError("its first column may be row numbers or data: head it `index`, or pick columns with FILE:NAME")
    return used


def _picked(key: str, used: list[int], names: dict[int, str]) -> list[int]:
    columns = []
    for pattern in key.casefold().split(","):
        found = [
            column
            for column in used
            if column in names and (names[column] == pattern or fnmatchcase(names[column], pattern.strip()))
        ]
        if not found:
            raise ValueError(
                f"no column is called {pattern!r}: "
                + (f"it has {', '.join(names.values())}" if names else "it has no header")
            )
        if len(found) > 1 and "*" not in pattern:
            raise ValueError(f"several columns are called {pattern!r}")
        columns += found
    return columns
