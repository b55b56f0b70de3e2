"""The rows of a file of predictions: plain lines, or any table or JSON that data can be."""

import csv
import json
import re
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from compgen.data import formats
from compgen.data.examples import Example
from compgen.data.layout import Layout, find_role
from compgen.data.text import Origin, open_bytes, read_lines
from compgen.errors import UserError
from compgen.forms.words import composed

# T5X ends its names with the shard: task-predict.jsonl-00000-of-00001.
_SHARD = re.compile(r"-\d+-of-\d+(?=(\.gz)?$)")
_JSON = (".json", ".jsonl", ".ndjson")


class Row(NamedTuple):
    prediction: str
    id: str | None = None
    input: str | None = None


def gist(text: str) -> str:
    """What survives another system's casing and spacing."""
    return re.sub(r"\W+", "", composed(text).casefold())


def read_file(origin: Origin, name: str, examples: Sequence[Example]) -> list[Row]:
    """A stream is first saved, since a table is read more than once."""
    with tempfile.TemporaryDirectory() as folder:
        suffix = formats.suffix_of(Path(_SHARD.sub("", name)))
        path = Path(folder, f"predictions{suffix if suffix in formats.SUFFIXES else ''}")
        with open_bytes(origin) as stream, path.open("wb") as copy:
            shutil.copyfileobj(stream, copy)
        try:
            return _read(path, examples)
        except UserError as error:
            raise UserError(str(error).replace(str(path), name)) from None


def _read(path: Path, examples: Sequence[Example]) -> list[Row]:
    if path.suffix in formats.BINARY:
        return _from_rows(path, list(formats.read_rows(path, Layout())), examples)
    lines = list(read_lines(path, longest=2**62))
    filled = [line for line in lines if line.strip()]
    first = _loads(filled[0]) if filled else None
    if path.suffix in _JSON or (isinstance(first, dict) and "prediction" in first):
        whole = _loads("\n".join(lines)) if len(filled) == 1 or first is None else None
        if isinstance(whole, dict) and "prediction" not in whole:  # SQuAD's {id: prediction}
            if all(isinstance(text, str) for text in whole.values()):
                return [Row(text, identifier) for identifier, text in whole.items()]
        elif isinstance(whole, list) and all(isinstance(text, str) for text in whole):
            return list(map(Row, whole))
        return _from_rows(path, list(formats.read_rows(path, Layout())), examples)
    has_header = len(lines) > len(examples) and find_role(lines[:1], "prediction") == 0
    if not "".join(lines[len(examples) + has_header :]).strip():
        lines = lines[: len(examples) + has_header]
    if filled and sum("\t" in line for line in filled) > 0.9 * len(filled):
        if not any("\t" in example.target for example in examples):
            return _from_rows(path, list(formats.read_rows(path, Layout(delimiter="\t"))), examples)
    elif path.suffix in (".csv", ".tsv") and (rows := _comma_separated(path, lines, examples)):
        return rows
    return list(map(Row, lines[has_header:]))


def _comma_separated(path: Path, lines: list[str], examples: Sequence[Example]) -> list[Row] | None:
    """Returns None if the commas are only the programs' own."""
    inputs = {gist(example.input) for example in examples}
    for delimiter in ",;" if path.suffix == ".csv" else "\t":
        try:
            table = list(csv.reader((f"{x}\n" for x in lines), delimiter=delimiter, strict=True))
        except csv.Error:
            continue
        widths = {len(cells) for cells in table if cells}
        is_named = table and find_role(table[0], "prediction") is not None
        has_inputs = 2 * sum(any(gist(x) in inputs for x in row) for row in table) > len(table)
        has_ids = [row[:1] for row in table[-len(examples) :]] == [[e.id] for e in examples]
        if max(widths, default=0) > 1 and (is_named or has_inputs or has_ids):
            rows = list(formats.read_rows(path, Layout(delimiter=delimiter)))
            return _from_rows(path, rows, examples)
        # One column. A program that is a string literal may never have been quoted for CSV.
        is_quoted = any(line.startswith('"') for line in lines)
        if (
            widths == {1}
            and is_quoted
            and not any(e.target in lines for e in examples if e.target[:1] == '"')
        ):
            has_header = len(table) == len(examples) + 1 and bool(is_named)
            return [Row("".join(cells)) for cells in table[has_header:]]
    return None


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _from_rows(path: Path, rows: list[formats.Row], examples: Sequence[Example]) -> list[Row]:
    if rows and all(isinstance(cells, list) for _, cells in rows):
        names, rows = _columns(path, rows, examples)
        for line, cells in rows:
            if any(cells[len(names) :]):
                raise UserError(
                    f"{path}, line {line}: {len(cells)} columns in place of {len(names)}."
                )
        blank = dict.fromkeys(names, "")
        rows = [(line, blank | dict(zip(names, cells, strict=False))) for line, cells in rows]
    return [_row(value, f"{path}, line {line}") for line, value in rows]


def _columns(
    path: Path, rows: list[formats.Row], examples: Sequence[Example]
) -> tuple[list[str], list[formats.Row]]:
    """Returns the columns' names, and the rows below the header. With none, content decides."""
    first = list(map(str, rows[0][1]))
    if find_role(first, "prediction") is not None and len(rows) != len(examples):
        return first, rows[1:]
    has_header = len(rows) == len(examples) + 1 and any(
        find_role(first, role) is not None for role in ("input", "target", "id")
    )
    rows, ids = rows[has_header:], {example.id for example in examples}
    inputs = {gist(example.input) for example in examples}
    columns = [["".join(map(str, c[n : n + 1])) for _, c in rows] for n in range(len(first))]
    names = [""] * len(columns)
    for number, cells in enumerate(columns):
        texts = [gist(cell) for cell in cells]
        has_inputs = 2 * sum(text in inputs for text in texts) > len(texts) or all(
            gist(example.input) in text for example, text in zip(examples, texts, strict=False)
        )
        if "id" not in names and set(cells) == ids:
            names[number] = "id"
        elif "input" not in names and has_inputs and names.count("") > 1:
            names[number] = "input"
    left = [number for number, name in enumerate(names) if not name and any(columns[number])]
    if len({tuple(columns[number]) for number in left}) != 1:
        raise UserError(
            f"{path} has {len(columns)} columns, and it is not clear which holds the predictions. "
            "Add a header in which that one is called `prediction`."
        )
    names[left[0]] = "prediction"
    return [name or f"column {number}" for number, name in enumerate(names)], rows


def _row(value: Any, where: str) -> Row:
    if isinstance(value, str):
        return Row(value)
    keys = list(value) if isinstance(value, Mapping) else []
    if (place := find_role(keys, "prediction")) is None:
        found = f"the keys {', '.join(keys[:8])}" if keys else "no object"
        raise UserError(f'{where} has {found}, and needs the key "prediction".')
    if not isinstance(prediction := value[keys.pop(place)], str):
        raise UserError(f'{where}: "prediction" must be one string, and is {prediction!r:.40}.')
    source = None if (place := find_role(keys, "input")) is None else value[keys[place]]
    # We write the input as text. T5X (`inputs`) and SeqIO (`input`) write a task's features.
    if isinstance(source, Mapping):
        source = source.get("inputs_pretokenized")
    identifier = None if value.get("id") is None else str(value["id"])
    return Row(prediction, identifier, source if isinstance(source, str) else None)
