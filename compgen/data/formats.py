"""The rows of a file in any format, before their columns have roles."""

import datetime
import itertools
import re
import zipfile
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from compgen.data import delimited
from compgen.data.json_rows import read_json_rows
from compgen.data.layout import HOW_TO_SAY, Layout
from compgen.data.text import open_bytes, open_text, read_lines
from compgen.errors import UserError, unknown

# A row's line or number, and its cells or its values by key.
Row = tuple[int, Any]

# The suffix of a file of inputs, and that of the file beside it with their targets.
PARALLEL = {".src": ".tgt", ".source": ".target"}
BINARY = (".parquet", ".xlsx")
_JSON = (".json", ".jsonl", ".ndjson")
SUFFIXES = {".tsv", ".tab", ".csv", ".txt", *_JSON, *BINARY, *PARALLEL}

_JSON_START = re.compile(r'[\s\ufeff]*(?:\[\s*)?\{\s*"[^"\t\n]*"\s*:')


def suffix_of(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def read_rows(path: Path, layout: Layout) -> Iterator[Row]:
    """A table's rows are lists of texts, and may include a header. Other rows are dicts."""
    suffix = suffix_of(path)
    if suffix == ".parquet":
        return _parquet(path)
    if suffix == ".xlsx":
        return iter(_sheet(path, layout.sheet))
    if suffix in PARALLEL:
        return _parallel(path, layout.encoding)
    with open_text(path, layout.encoding) as text:
        is_json = suffix in _JSON or _JSON_START.match(text.read(1000))
    return (
        read_json_rows(path, layout.encoding)
        if is_json
        else iter(delimited.read_rows(path, layout))
    )


def targets_file(path: Path) -> Path | None:
    """Returns where the targets of a file of inputs are, if it is such a file."""
    if (suffix := suffix_of(path)) not in PARALLEL:
        return None
    start = path.name.lower().rindex(suffix)
    return path.with_name(path.name[:start] + PARALLEL[suffix] + path.name[start + len(suffix) :])


def as_text(value: Any) -> Any:
    """Returns a typed cell as a spreadsheet shows it. A list or a dict stays as it is."""
    if isinstance(value, bool | list | dict | bytes | None):
        return value
    if isinstance(value, float) and value != value:
        return None
    if isinstance(value, datetime.datetime) and value.time() == datetime.time():
        value = value.date()
    return str(int(value) if isinstance(value, float) and value.is_integer() else value)


def _parquet(path: Path) -> Iterator[Row]:
    import pyarrow
    from pyarrow import parquet

    try:
        with open_bytes(path) as stream, parquet.ParquetFile(stream) as file:
            rows = itertools.chain.from_iterable(batch.to_pylist() for batch in file.iter_batches())
            for number, row in enumerate(rows, 1):
                # pandas keeps its index under such a name.
                yield (
                    number,
                    {k: as_text(x) for k, x in row.items() if not k.startswith("__index_")},
                )
    except (pyarrow.ArrowException, OSError) as error:
        raise UserError(f"{path} is not a whole Parquet file: {error}") from None


def _sheet(path: Path, name: str | None) -> list[Row]:
    import openpyxl

    def filled(rows: Iterable[tuple[Any, ...]]) -> list[Row]:
        texts = ([_cell(value) for value in row] for row in rows)
        found = [(number, cells) for number, cells in enumerate(texts, 1) if any(cells)]
        width = max((len(cells) for _, cells in found), default=0)
        return [(number, cells + [""] * (width - len(cells))) for number, cells in found]

    with open_bytes(path) as stream:
        try:
            book = openpyxl.load_workbook(stream, read_only=True, data_only=True)
            for sheet in book.worksheets:
                sheet.reset_dimensions()  # Some programs write wrong ones, which would cut rows.
            sheets = {s.title: filled(s.iter_rows(values_only=True)) for s in book.worksheets}
        except (zipfile.BadZipFile, KeyError, SyntaxError, ValueError, OSError) as error:
            raise UserError(f"{path} is not a whole .xlsx workbook: {error}.") from None
    if name is not None:
        if name not in sheets:
            raise UserError(f"{path}: {unknown('sheet', name, sheets)}")
        return sheets[name]
    if len(used := [title for title, rows in sheets.items() if rows]) > 1:
        raise UserError(f"{path} has the sheets {', '.join(used)}. Name the `sheet` {HOW_TO_SAY}.")
    return sheets[used[0]] if used else []


def _cell(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else (as_text(value) or "").strip()


def _parallel(path: Path, encoding: str | None) -> Iterator[Row]:
    other = targets_file(path)
    assert other
    sides = [list(read_lines(each, encoding)) for each in (path, other)]
    for lines in sides:
        while lines and not lines[-1].strip():
            lines.pop()
    if len(sides[0]) != len(sides[1]):
        raise UserError(
            f"{path} has {len(sides[0]):,} lines and {other.name} has {len(sides[1]):,}. Each "
            "input needs its target on the same line."
        )
    for number, (source, target) in enumerate(zip(*sides, strict=True), 1):
        if source.strip() or target.strip():
            yield number, {"input": source, "target": target}
