"""A user's file, in any of the usual formats, as examples."""

import json
import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from pathlib import Path
from typing import Any

from compgen.data import formats
from compgen.data.examples import Example
from compgen.data.layout import Layout, assign, named_roles, other_columns
from compgen.data.table import Record, records
from compgen.data.text import is_unicode
from compgen.errors import UserError

logger = logging.getLogger(__name__)

DEEPEST = 1000  # brackets within brackets; the benchmarks reach about 20

_STEP = {"(": 1, "[": 1, "{": 1, ")": -1, "]": -1, "}": -1}


def read_examples(path: Path, layout: Layout | None = None) -> list[Example]:
    """Every row of the file, or a UserError with the line of the first broken one."""
    layout = layout or Layout()
    unit = "row" if formats.suffix_of(path) in formats.BINARY else "line"
    return to_examples(path, _records(path, layout, unit), unit)


def to_examples(origin: object, rows: Iterable[Record], unit: str = "line") -> list[Example]:
    """Checks each record. An error names its `origin`, and its number in `unit`s."""
    examples = [
        _example(f"{origin}, {unit} {line}", row, values) for row, (line, values) in enumerate(rows)
    ]
    if not examples:
        raise UserError(f"{origin} holds no examples.")
    if len({example.id for example in examples}) < len(examples):
        logger.warning("%s repeats some ids, so its rows are numbered instead.", origin)
        return [replace(example, id=str(row)) for row, example in enumerate(examples)]
    return examples


def _example(where: str, row: int, values: dict[str, Any]) -> Example:
    others = values.pop("alternatives", None) or []
    if not isinstance(others, list) or not all(isinstance(other, str) for other in others):
        raise UserError(f"{where}: `alternatives` must be a list of texts.")
    extra = {
        name: json.dumps(cell, ensure_ascii=False) if isinstance(cell, bool) else cell
        for name, value in values.pop("extra", {}).items()
        if (cell := formats.as_text(value)) not in (None, "") and isinstance(cell, str | bool)
    }
    if not all(map(is_unicode, (*extra, *extra.values()))):
        raise UserError(f"{where}: a column has half a surrogate pair.")
    text = {}
    for role, value in values.items():
        if not isinstance(value, str | bool | None):
            raise UserError(f"{where}: the {role} must be text, not {value!r:.60}.")
        text[role] = str(value).lower() if isinstance(value, bool) else (value or "").strip()
        if not text[role] and role in ("input", "target"):
            raise UserError(f"{where}: the {role} is missing or empty.")
        if "\0" in text[role] or not (text[role].isascii() or is_unicode(text[role])):
            raise UserError(f"{where}: the {role} has a NUL or half a surrogate pair.")
        # Pasting leaves these, and no model can write one.
        text[role] = text[role].replace("\N{NO-BREAK SPACE}", " ")
    target = text["target"]
    if len(target) > DEEPEST and max(accumulate(_STEP.get(char, 0) for char in target)) > DEEPEST:
        raise UserError(f"{where}: brackets may nest {DEEPEST:,} deep at most.")
    name, category = text.get("id") or str(row), text.get("category") or None
    return Example(name, text["input"], target, category, tuple(others), extra)


def _records(path: Path, layout: Layout, unit: str) -> Iterator[Record]:
    rows = formats.read_rows(path, layout)
    first = next(rows, None)
    if first is None:
        return
    if isinstance(first[1], list):
        table = list(chain([first], rows))
        for line, cells in table:
            if not isinstance(cells, list) or not all(isinstance(cell, str) for cell in cells):
                raise UserError(f"{path}, line {line}: expected an array of texts.")
        yield from records(path, table, layout)
    else:
        yield from from_objects(path, chain([first], rows), layout, unit)


def from_objects(
    origin: object, rows: Iterable[tuple[int, Any]], layout: Layout, unit: str = "line"
) -> Iterator[Record]:
    """Reads numbered dicts, whose keys the first one gives."""
    keys: dict[str, str] = {}
    # The first row need not have a category for later ones to have one.
    awaited = layout.category if isinstance(layout.category, str) else None
    for line, row in rows:
        where = f"{origin}, {unit} {line}"
        if not isinstance(row, dict):
            raise UserError(f"{where}: expected an object with an input and a target.")
        nested = row["extra"] if isinstance(row.get("extra"), dict) else {}
        if not keys:
            keys = _roles(origin, where, row, awaited, layout)
        awaited = None if awaited in row else awaited
        extra = {key: value for key, value in row.items() if key not in keys.values()} | nested
        yield line, {role: row.get(key) for role, key in keys.items()} | {"extra": extra}
    if awaited:
        raise UserError(f"{origin}: no row has the key {awaited!r}.")


def _roles(
    origin: object, where: str, row: dict[str, Any], awaited: str | None, layout: Layout
) -> dict[str, str]:
    """Returns each role's key. Text goes first, since Spider's `sql` is a tree."""
    names = [key for key in dict.fromkeys([*row, awaited]) if key and key != "alternatives"]
    texts = [key for key in names if not isinstance(row.get(key), list | dict | bytes)]
    if unread := [key for key in names if key not in texts and key != "extra"]:
        logger.info("%s: not reading %.200s, since they are not text.", origin, ", ".join(unread))
    is_numbered = any(isinstance(x, int) for x in (layout.input, layout.target, layout.category))
    if not is_numbered and (named_roles(texts, layout) == 2 or not unread):
        names = texts
    places = assign(names, layout, where)
    other_columns(origin, [name if name in texts else "" for name in names], places, layout)
    keys = {role: names[place] for role, place in places.items()}
    return {key: key for key in ("category", "alternatives") if key not in keys.values()} | keys
