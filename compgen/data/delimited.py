"""Cuts the lines of a TSV or CSV file into cells, working out its delimiter and its quoting."""

import csv
import logging
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from compgen.data.layout import HOW_TO_SAY, Layout, named_roles
from compgen.data.text import LONGEST_ROW, read_lines, too_long
from compgen.errors import UserError

logger = logging.getLogger(__name__)

Row = tuple[int, list[str]]  # the line where it starts, and its cells

TITLE_ROWS = 20  # how far down a header may stand
_DELIMITERS = "\t,;|"
_LOOKED_AT = 200
_QUOTED = re.compile(r'"(?:[^"]|"")*+"')
_CELL = re.compile(rf'({_QUOTED.pattern}|[^"\t\n]*+)[\t\n]')


def read_rows(path: Path, layout: Layout) -> list[Row]:
    """Every row that is not blank, with the spaces round its cells removed."""
    lines = list(read_lines(path, layout.encoding))
    delimiter = layout.delimiter
    if lines and (declared := re.fullmatch(r'"?sep=(.)"?', lines[0])):  # Excel's own hint
        delimiter, lines[0] = delimiter or declared[1], ""
    delimiter = delimiter or _delimiter(path, lines, layout)
    quoted = layout.quoted
    if quoted is None:
        quoted = delimiter != "\t" or _saved_with_quotes(path, lines)
    return list(_cut(path, lines, delimiter, quoted))


def _balanced(text: str) -> bool:
    return all(text.count(left) == text.count(right) for left, right in ("()", "[]", "{}"))


def _cut(path: Path, lines: Sequence[str], delimiter: str, quoted: bool) -> Iterator[Row]:
    rows = enumerate((line.split(delimiter) for line in lines), 1)
    for number, cells in _unquote(path, lines, delimiter) if quoted else rows:
        cells = [cell.strip() for cell in cells]
        if any(cells):
            yield number, cells


def _unquote(path: Path, lines: Sequence[str], delimiter: str) -> Iterator[Row]:
    csv.field_size_limit(max(csv.field_size_limit(), LONGEST_ROW))
    reader = csv.reader(
        (line + "\n" for line in lines), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    number = 1
    try:
        for cells in reader:
            if sum(map(len, cells)) > LONGEST_ROW:
                raise too_long(path, number)
            yield number, cells
            number = reader.line_num + 1
    except csv.Error as error:
        if "limit" in str(error):
            raise too_long(path, number) from None
        raise UserError(
            f"{path}, line {number}: a cell opens with a double quote and does not end with one. "
            f'In CSV a quote inside a cell is doubled: "say ""hi""".'
        ) from None


def _saved_with_quotes(path: Path, lines: Sequence[str]) -> bool:
    """Whether a spreadsheet or pandas quoted this TSV file. If not, quotes belong to the text."""
    if not any('"' in line for line in lines):
        return False
    text = "\n".join(lines) + "\n"
    quoted, bare, place = [], [], 0
    while place < len(text):
        cell = _CELL.match(text, place)
        # A cell with both a tab and a line break is two stray quotes, some rows apart.
        if cell is None or ("\t" in cell[1] and "\n" in cell[1]):
            return False
        if cell[1].startswith('"'):
            quoted.append(cell[1][1:-1])
        elif not re.fullmatch(r"[\d.\s]*", cell[1]):
            bare.append(cell[1])
        place = cell.end()
    # A program may be one string literal, so well-formed quoting is not proof enough.
    needed = any(re.search('["\t\n]', cell) for cell in quoted)
    for_commas = all("," in cell for cell in quoted) and not any("," in cell for cell in bare)
    if needed or for_commas or not bare:
        logger.info("%s has its cells in quotes, as spreadsheets save them.", path)
        return True
    return False


def _delimiter(path: Path, lines: Sequence[str], layout: Layout) -> str:
    start = [line for line in lines if line.strip()][:_LOOKED_AT]
    fits = {}
    for delimiter in _DELIMITERS:
        rows: list[list[str]] = []
        with suppress(UserError):  # The rows before a broken one still count.
            rows.extend(cells for _, cells in _cut(path, start, delimiter, delimiter != "\t"))
        if any(named_roles(cells, layout) == 2 for cells in rows[:TITLE_ROWS]):
            return delimiter
        widths = Counter(len(cells) for cells in rows if len(cells) > 1)
        if widths:
            # A delimiter that is really part of the programs cuts through their brackets.
            width = widths.most_common(1)[0][0]
            whole = sum(len(row) == width and all(map(_balanced, row)) for row in rows)
            fits[delimiter] = (whole / len(rows), whole)
    tabbed = sum("\t" in line.strip() for line in start)
    if tabbed * 2 >= len(start) or (tabbed and ".tsv" in path.name.lower()):
        return "\t"
    best = [sign for sign, fit in fits.items() if fit == max(fits.values()) and fit[0] > 0.5]
    if len(best) > 1:
        raise UserError(
            f"{path}: both {best[0]!r} and {best[1]!r} could separate its columns. "
            f"Add a header, or give the `delimiter` {HOW_TO_SAY}."
        )
    if best:
        return best[0]
    raise UserError(
        f"{path}: no tab, comma or semicolon cuts its lines into even columns. Put a tab between "
        "the input and the target or, in CSV, double quotes round each cell that has a comma."
    )
