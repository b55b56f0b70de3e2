"""The unit of data."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import dataclass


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
        fields = (example.input, example.target, example.category, example.alternatives)
        digest.update(json.dumps(fields).encode())
    return digest.hexdigest()
