"""Reads a table of numbers, as people and spreadsheets save it. What could be read two ways is a ValueError."""

import csv
import io
import re
from contextlib import suppress
from typing import NamedTuple

from charset_normalizer import from_bytes

from .numerals import Row, number
from .strays import is_index, is_no_class

_SEPARATORS = "\t;|, "  # the later ones may also stand inside a cell
_SPELLINGS = str.maketrans({"\N{MINUS SIGN}": "-", "\N{NO-BREAK SPACE}": " ", "\N{BYTE ORDER MARK}": ""})
_REMARKS = ("# ", "sep=")  # NumPy's comments and Excel's hint
_DAMAGED = re.compile(r"#?n/?a|null|none|#\S+[!?]|(about|approx\.?|[~<>])\s*-?[\d.,]+|-", re.IGNORECASE)


class Table(NamedTuple):
    """Columns count from 0 here, and from 1 for the user."""

    body: list[Row]
    used: list[int]  # the columns that hold anything
    names: dict[int, str]  # empty without a header
    separator: str

    def titles(self, columns: list[int]) -> list[str]:
        return [self.names.get(column) or str(column + 1) for column in columns]


def parse(content: bytes) -> Table:
    if (decoded := from_bytes(content, cp_isolation=["utf_8", "utf_16", "cp1252"], threshold=1).best()) is None:
        raise ValueError("it is not a text file")
    text = str(decoded).translate(_SPELLINGS).replace("\r\r\n", "\n")  # as csv.writer ends lines on Windows
    saved = list(io.StringIO(text, newline=None))
    lines = ["\n" if line.startswith(_REMARKS) else line for line in saved]
    separator = _separator(lines)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = [Row(reader.line_num, list(map(str.strip, cells))) for cells in reader if any(map(str.strip, cells))]
    start = next((place for place, row in enumerate(rows) if _holds_numbers(row)), None)
    if start is None:
        raise ValueError("it holds no row of numbers")
    if _numbers_its_columns(rows[start], rows[start + 1 :]):
        start += 1
    header = rows[start - 1] if start else Row(0, [])
    table = _headed(header, rows[start:], separator)
    if len(table.used) == 1:
        _require_no_gap(header, table.body, saved)
    return table


def _require_no_gap(header: Row, body: list[Row], lines: list[str]) -> None:
    """In a single column, an empty line is an empty cell. pandas writes one as `""`, which also shows at the end."""
    is_name = len("".join(header.cells).split()) == 1  # a title has several words, and may stand apart
    first = header.line if is_name else body[0].line
    for place, line in enumerate(map(str.strip, lines), 1):
        if (place > header.line and line == '""') or (first < place < body[-1].line and not line.strip('",;| ')):
            raise ValueError(f"line {place} is empty, so a number may be missing: fill it in, or remove the line")


def _separator(lines: list[str]) -> str:
    """Sniffed from the last row less its quoted text, since a title or a name may be punctuated in any way."""
    last = next((line for line in reversed(lines) if re.search(r"\d", line)), "")
    sniffer = csv.Sniffer()
    sniffer.preferred = list(_SEPARATORS)
    with suppress(csv.Error):  # a single column shows no separator
        return sniffer.sniff(re.sub(r'"[^"]*"|\'', "0", last).strip(" \n"), _SEPARATORS).delimiter
    return ","


def _holds_numbers(row: Row) -> bool:
    """A title or a header has none; a row of data may have a name, or a missing or damaged number."""
    text = "".join(row.cells)
    only_figures = any(map(str.isdigit, text)) and not any(map(str.isalpha, text))
    return only_figures or any(number(cell) is not None or _DAMAGED.fullmatch(cell) for cell in row.cells)


def _numbers_its_columns(first: Row, rest: list[Row]) -> bool:
    """Whether the first row is the header 0, 1, 2, ... that pandas writes, perhaps beside other names."""
    numerals = [cell for cell in first.cells if number(cell) is not None]
    from_zero, from_one = (numerals == [str(start + count) for count in range(len(numerals))] for start in (0, 1))
    if not rest or not numerals or not (from_zero or from_one):
        return False
    if words := [cell for cell in first.cells if cell and number(cell) is None]:
        return from_zero and any(is_index(word) or is_no_class(word) for word in words)
    if not first.cell(0) and rest[0].cell(0):  # the corner above an index
        return from_zero
    if not all(re.search(r"[.,e]|nan|inf", cell, re.IGNORECASE) for row in rest for cell in row.cells if cell):
        return False
    if len(numerals) < 3 or from_one:
        raise ValueError(
            f"line {first.line}, {','.join(first.cells)!r}, may be a header or data: "
            "remove it, or write it with decimal points"
        )
    return True


def _headed(header: Row, body: list[Row], separator: str) -> Table:
    """The row above the numbers names their columns if it spans them, and is otherwise a title."""
    used = [column for column in range(max(len(row.cells) for row in body)) if any(row.cell(column) for row in body)]
    named = [column for column, name in enumerate(header.cells) if name]
    if separator == "," and len(used) == 2 and len(named) < 2 and _could_be_decimals(body):
        raise ValueError(f"line {body[0].line} may be one number with a decimal comma: use a decimal point")
    is_padded_title = len(used) > 1 and named == [0]
    if len(header.cells) > used[-1] and not is_padded_title:
        used = sorted({*used, *(column for column in named if column > used[0])})
        return Table(body, used, {column: header.cells[column] for column in used}, separator)
    if separator == "," and len(named) > 1 and header.line + 1 == body[0].line:
        wide = next(row for row in body if row.cell(used[-1]))
        raise ValueError(
            f"line {wide.line} has {used[-1] + 1} columns, but the header on line {header.line} has "
            f"{len(header.cells)}: name every column, and write numbers without commas"
        )
    return Table(body, used, {}, separator)


def _could_be_decimals(body: list[Row]) -> bool:
    """Whether two columns of whole numbers could be one column with decimal commas."""
    whole = all(re.fullmatch(r"-?\d+(,\d+([eE][-+]?\d+)?)?,*", ",".join(row.cells)) for row in body)
    return whole and any(len(row.cell(1)) != 1 for row in body)
