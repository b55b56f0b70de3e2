"""Reads anybody's predictions, and lines them up with the examples that they answer."""

import json
import logging
import re
from collections import defaultdict, deque
from collections.abc import Sequence
from typing import Any, NamedTuple

from compgen.data.examples import Example
from compgen.data.text import Origin, read_lines
from compgen.errors import UserError

logger = logging.getLogger(__name__)

# T5X ends its names with the shard: task-predict.jsonl-00000-of-00001.
_JSON_NAME = re.compile(r"\.(jsonl?|ndjson)(-\d+-of-\d+)?(\.gz)?$", re.IGNORECASE)


class _Row(NamedTuple):
    prediction: str
    id: str | None = None
    input: str | None = None


def _row(value: Any, where: str) -> _Row:
    if isinstance(value, str):
        return _Row(value)
    if not isinstance(value, dict) or "prediction" not in value:
        found = f"the keys {', '.join(list(value)[:8])}" if isinstance(value, dict) else "no object"
        raise UserError(f'{where} has {found}, and needs the key "prediction".')
    if not isinstance(value["prediction"], str):
        shown = json.dumps(value["prediction"])[:40]
        raise UserError(f'{where}: "prediction" must be one string, and is {shown}.')
    # We write the input as text. T5X (`inputs`) and SeqIO (`input`) write a task's features.
    source = value.get("input", value.get("inputs"))
    if isinstance(source, dict):
        source = source.get("inputs_pretokenized")
    identifier = None if value.get("id") is None else str(value["id"])
    return _Row(value["prediction"], identifier, source if isinstance(source, str) else None)


def _loads(text: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError):
        return None


def _rows(lines: list[str], name: str) -> list[_Row]:
    first = _loads(next((line for line in lines if line.strip()), ""))
    if not (isinstance(first, dict) and "prediction" in first):
        if not _JSON_NAME.search(name):
            return [_Row(line) for line in lines]
        whole = _loads("\n".join(lines))
        if isinstance(whole, list):
            return [_row(value, f"{name}, item {i}") for i, value in enumerate(whole, 1)]
        if isinstance(whole, dict) and all(isinstance(value, str) for value in whole.values()):
            return [_Row(prediction, identifier) for identifier, prediction in whole.items()]
    rows = []
    for number, line in enumerate(lines, 1):
        if line.strip():
            if (value := _loads(line)) is None:
                raise UserError(f"{name}, line {number} is not a JSON object. Is the file whole?")
            rows.append(_row(value, f"{name}, line {number}"))
    return rows


def _reordered(rows: list[_Row], have: Sequence[Any], want: Sequence[str]) -> list[_Row] | None:
    """`rows` in the order of `want`, if `have` is the same keys in some order."""
    waiting: dict[Any, deque[_Row]] = defaultdict(deque)
    for key, row in zip(have, rows, strict=True):
        waiting[key].append(row)
    try:
        return [waiting[key].popleft() for key in want]
    except IndexError:
        return None


def _gist(text: str) -> str:
    """What survives another system's casing and spacing."""
    return re.sub(r"\W+", "", text.casefold())


def _aligned(rows: list[_Row], examples: Sequence[Example], name: str) -> list[_Row]:
    ids = [example.id for example in examples]
    by_id = _reordered(rows, [row.id for row in rows], ids)
    if any(row.input is None for row in rows):
        if by_id is None and any(row.id is not None for row in rows):
            absent = min(set(ids) - {row.id for row in rows}, key=ids.index)
            raise UserError(
                f"{name} has no prediction for the id {absent!r}. Check the task and split, or "
                "leave the ids out to match by order."
            )
        return by_id or rows

    inputs = [_gist(example.input) for example in examples]

    def strangers(order: list[_Row]) -> list[int]:
        # A system may have put a prefix before the input, as T5 does.
        return [i for i, row in enumerate(order) if inputs[i] not in _gist(row.input or "")]

    by_input = _reordered(rows, [_gist(row.input or "") for row in rows], inputs)
    best = min(filter(None, (by_id, rows, by_input)), key=lambda order: len(strangers(order)))
    if odd := strangers(best):
        problem = (
            f"In {name}, {len(odd):,} of {len(rows):,} inputs are not the split's, such as "
            f"{(best[odd[0]].input or '')[:60]!r} for {examples[odd[0]].input[:60]!r}."
        )
        if 2 * len(odd) > len(rows):
            raise UserError(f"{problem} Check the task and split, or leave the inputs out.")
        logger.warning("%s They are scored where they stand.", problem)
    return best


def read_predictions(origin: Origin, name: str, examples: Sequence[Example]) -> list[str]:
    """One prediction for each example, from the file or stream called `name`.

    Rows are matched by id or by input where they have them, and otherwise by order.
    """
    rows = _rows(list(read_lines(origin)), name)
    if len(rows) != len(examples):
        hint = "Check the task and split, and give --limit if they are for a sample."
        have, want = {row.id for row in rows}, {example.id for example in examples}
        if have & want:
            hint = f"{len(want - have)} ids are missing and {len(have - want)} are unknown. {hint}"
        elif len(rows) > len(examples) and any(not row.prediction.strip() for row in rows):
            hint = "An empty line counts as an empty prediction."
        raise UserError(
            f"{name} has {len(rows)} predictions, and there are {len(examples)} examples. {hint}"
        )
    return [row.prediction for row in _aligned(rows, examples, name)]
