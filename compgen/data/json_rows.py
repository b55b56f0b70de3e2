"""The rows of a JSON Lines file or of a JSON array, each with the line where it starts."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from compgen.data.text import LONGEST_ROW, open_text, read_lines, read_text, too_long
from compgen.errors import UserError

_SPACE = re.compile(r"[\s\ufeff]*")
_ARRAY_OF_ROWS = re.compile(r"\s*\[\s*(?:[\[\]{]|$)")
_WRAPPER = re.compile(r'\s*\{\s*"[^"]*"\s*:\s*(?=\[\s*\{)')  # {"data": [{...}, ...]}


def _object(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    content = dict(pairs)
    if len(content) < len(pairs):
        raise ValueError("a key occurs twice in one object")
    return content


# Numbers stay as they were typed: a program `1.50` is not `1.5`.
_DECODER = json.JSONDecoder(parse_float=str, parse_int=str, object_pairs_hook=_object)


def read_json_rows(path: Path, encoding: str | None = None) -> Iterator[tuple[int, Any]]:
    """(line, value) pairs, with numbers as text. JSON Lines are streamed."""
    with open_text(path, encoding) as text:
        first = text.read(LONGEST_ROW).lstrip("\ufeff \t\n").partition("\n")[0]
    if not _is_a_row(first):
        yield from _Document(path, read_text(path, encoding)).rows()
        return
    for number, line in enumerate(read_lines(path, encoding), 1):
        if line := line.strip():
            try:
                yield number, _DECODER.decode(line)
            except (ValueError, RecursionError) as error:
                raise _broken(path, number, error) from None


def _is_a_row(line: str) -> bool:
    try:
        value = json.loads(line)
    except (ValueError, RecursionError):
        return False
    wrapped = _WRAPPER.match(line) and len(value) == 1
    return not wrapped and not _ARRAY_OF_ROWS.match(line)


def _broken(path: Path, line: int, error: Exception) -> UserError:
    cause = str(getattr(error, "msg", error)).removesuffix(" at").removesuffix(" starting")
    if isinstance(error, RecursionError):
        cause = "it nests too deeply"
    return UserError(f"{path}, line {line}: not valid JSON ({cause[0].lower()}{cause[1:]}).")


class _Document:
    """An array of rows, alone or as an object's one value; or rows that follow each other."""

    def __init__(self, path: Path, text: str) -> None:
        self._path, self._text = path, text
        self._place, self._line = 0, 1

    def rows(self) -> Iterator[tuple[int, Any]]:
        wrapper = _WRAPPER.match(self._text)
        if not wrapper and not _ARRAY_OF_ROWS.match(self._text):
            while self._next():
                yield self._row()
            return
        self._move(wrapper.end() if wrapper else 0)
        self._take("[")
        while self._next() != "]":
            yield self._row()
            if self._next() != "]":
                self._take(",")
        for closing in "]}" if wrapper else "]":
            self._take(closing)
        if self._next():
            raise _broken(self._path, self._line, ValueError("more follows the array of rows"))

    def _move(self, place: int) -> None:
        self._line += self._text.count("\n", self._place, place)
        self._place = place

    def _next(self) -> str:
        """The next character that is no space; "" at the end."""
        if space := _SPACE.match(self._text, self._place):
            self._move(space.end())
        return self._text[self._place : self._place + 1]

    def _take(self, sign: str) -> None:
        if self._next() != sign:
            raise _broken(self._path, self._line, ValueError(f"expecting {sign!r}"))
        self._place += 1

    def _row(self) -> tuple[int, Any]:
        line = self._line
        try:
            value, end = _DECODER.raw_decode(self._text, self._place)
        except (ValueError, RecursionError) as error:
            raise _broken(self._path, getattr(error, "lineno", line), error) from None
        if end - self._place > LONGEST_ROW:
            raise too_long(self._path, line)
        self._move(end)
        return line, value
