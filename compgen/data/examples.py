"""The unit of data."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass, fields


@dataclass(frozen=True, slots=True)
class Example:
    """An input and its gold output, as text. The id is unique within a split."""

    id: str
    input: str
    target: str
    category: str | None = None
    # Further outputs that count as right, such as SQuAD's other answers.
    alternatives: tuple[str, ...] = ()


def fingerprint(examples: Iterable[Example]) -> str:
    """A digest of what the examples say, in their order. Ids are left out: they name rows only."""
    digest = hashlib.sha256()
    for example in examples:
        said = (example.input, example.target, example.category, example.alternatives)
        digest.update(json.dumps(said).encode())
    return digest.hexdigest()


def to_json(example: Example) -> str:
    """One line of JSON, without the fields that are empty."""
    values = {field.name: getattr(example, field.name) for field in fields(example)}
    return json.dumps({key: value for key, value in values.items() if value}, ensure_ascii=False)
