"""The unit of data."""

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
