"""The functions that a translated query calls, where SQLite's own would give something else.

SQLite has no types to check beforehand. So each looks at its values, and raises `Untranslatable`
for one on which databases differ.
"""

import calendar
import contextlib
import datetime
import decimal
import functools
import math
import re
import sqlite3
import unicodedata
from collections.abc import Callable, Iterator
from typing import Any

from compgen.execution.dialects.traits import Traits, traits_of
from compgen.execution.judge import Failed, Untranslatable

PREFIX = "compgen_"
COLLATION = "compgen"
NUMERAL = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d{1,6})?)?)?")
MONTHS = {"MONTH": 1, "QUARTER": 3, "YEAR": 12}
SECONDS = {"SECOND": 1, "MINUTE": 60, "HOUR": 3600, "DAY": 86_400, "WEEK": 604_800}
FIELDS = ("YEAR", "QUARTER", "MONTH", "DAY", "HOUR", "MINUTE")

_raised: list[Failed] = []  # SQLite reports only that a function raised something.


@contextlib.contextmanager
def raising() -> Iterator[None]:
    """Raises what a function did, in place of SQLite's error."""
    _raised.clear()
    try:
        yield
    except sqlite3.Error:
        if _raised:
            raise _raised[0] from None
        raise


def _number(value: Any) -> Any:
    if not isinstance(value, int | float):
        raise Untranslatable(f"{value!r:.40} is used as a number")
    return value


def _text(value: Any) -> str:
    if not isinstance(value, str | int):
        raise Untranslatable(f"{value!r:.40} is used as text")
    return str(value)


def _moment(value: Any) -> datetime.datetime:
    if isinstance(value, str) and _MOMENT.fullmatch(value):
        with contextlib.suppress(ValueError):
            return datetime.datetime.fromisoformat(value)
    raise Untranslatable(f"{value!r:.40} is used as a date")


def _parsed(value: Any) -> Any:
    if isinstance(value, str) and NUMERAL.fullmatch(value):
        return float(value) if "." in value else int(value)
    return _number(value)


def _divide(left: Any, right: Any, truncates: bool, is_safe: bool) -> Any:
    if not _number(right):
        if is_safe:
            return None
        raise Failed("division by zero")
    if truncates and isinstance(left, int) and isinstance(right, int):
        return abs(left) // abs(right) * (1 if (left < 0) == (right < 0) else -1)
    return _number(left) / right


def _remainder(left: Any, right: Any, is_safe: bool) -> Any:
    if isinstance(left, float) or isinstance(right, float):
        if _number(left) % 1 or _number(right) % 1:
            raise Untranslatable("the remainder of a fraction")
        return math.fmod(left, right) if right else _divide(left, right, True, is_safe)
    quotient = _divide(left, right, True, is_safe)
    return None if quotient is None else left - right * quotient


def _round(value: Any, digits: Any, is_decimal: bool) -> float:
    """A half goes away from zero in a decimal type, and often to the even digit in a float."""
    exact = decimal.Decimal(value if isinstance(value, int) else f"{_number(value):.15g}")
    step = decimal.Decimal(1).scaleb(-digits)
    away = exact.quantize(step, decimal.ROUND_HALF_UP)
    if not is_decimal and away != exact.quantize(step, decimal.ROUND_HALF_DOWN):
        raise Untranslatable(f"rounding {value} depends on its type")
    return float(away)


def _integer(value: Any, is_decimal: bool) -> int:
    if isinstance(number := _parsed(value), int):
        return number
    if isinstance(value, str):
        raise Untranslatable(f"{value!r:.40} is used as an integer")
    return int(_round(value, 0, is_decimal))


def _shift(value: Any, amount: Any, unit: str, keeps_dates: bool) -> str:
    """A month after 31 January is the end of February."""
    moment = _moment(value)
    if unit in MONTHS:
        year, month = divmod(12 * moment.year + moment.month - 1 + amount * MONTHS[unit], 12)
        day = min(moment.day, calendar.monthrange(year, month + 1)[1])
        moment = moment.replace(year, month + 1, day)
    else:
        moment += datetime.timedelta(seconds=amount * SECONDS[unit])
    is_date = keeps_dates and len(value) == 10 and SECONDS.get(unit, math.inf) >= SECONDS["DAY"]
    return str(moment.date() if is_date else moment)


def _field(value: Any, unit: str) -> int:
    moment = _moment(value)
    return (moment.month + 2) // 3 if unit == "QUARTER" else getattr(moment, unit.lower())


def _substring(value: Any, start: Any, length: Any = None) -> str:
    if start < 1 or (length or 0) < 0:
        raise Untranslatable("a substring that starts before the first character")
    return _text(value)[start - 1 :][:length]


def _in_case(value: Any, case: Callable[[str], str]) -> str:
    if len(changed := case(_text(value))) != len(_text(value)):
        raise Untranslatable(f"the case of {value!r:.40}")
    return changed


@functools.lru_cache(1 << 14)
def _folded(text: str, ignores_accents: bool) -> str:
    if ignores_accents and not text.isascii():
        parts = unicodedata.normalize("NFD", text)
        return "".join(part for part in parts if not unicodedata.combining(part)).casefold()
    return text.lower()


def _like(traits: Traits, value: Any, pattern: Any, escape: str, ignores_case: bool) -> bool:
    value, pattern = _text(value), _text(pattern)
    if ("[" in pattern and traits.like_has_classes) or (
        "\\" in pattern and not (escape or traits.is_checked)
    ):
        raise Untranslatable(f"the pattern {pattern!r:.40}")
    if ignores_case:
        value, pattern, escape = (
            _folded(text, traits.ignores_accents) for text in (value, pattern, escape)
        )
    return _pattern(pattern, escape).fullmatch(value) is not None


@functools.lru_cache(64)
def _pattern(pattern: str, escape: str) -> re.Pattern[str]:
    """Each part between two % takes its first match, so nothing is tried twice."""
    parts = [""]
    for piece in re.findall(f"(?s){re.escape(escape)}.|." if escape else "(?s).", pattern):
        if piece == escape:
            raise Untranslatable(f"the pattern {pattern!r:.40}")
        if piece == "%":
            parts.append("")
        else:
            parts[-1] += "." if piece == "_" else re.escape(piece[-1])
    middle = "".join(f"(?>.*?{part})" for part in parts[1:-1])
    return re.compile(parts[0] + middle + f".*{parts[-1]}" * (len(parts) > 1), re.DOTALL)


def _order(traits: Traits, left: str, right: str) -> int:
    if traits.ignores_end_spaces:
        left, right = left.rstrip(" "), right.rstrip(" ")
    if traits.ignores_case:
        left, right = _folded(left, traits.ignores_accents), _folded(right, traits.ignores_accents)
    return (left > right) - (left < right)


class _Only:
    """The value of a subquery. Of several rows SQLite would take the first."""

    def __init__(self) -> None:
        self._values: list[Any] = []

    def step(self, value: Any) -> None:
        if self._values:
            _raised.append(Failed("a subquery that is used as a value gives several rows"))
            raise _raised[-1]
        self._values.append(value)

    def finalize(self) -> Any:
        return self._values[0] if self._values else None


_FUNCTIONS: dict[str, Callable[..., Any]] = {
    "number": _number,
    "numeral": _parsed,
    "text": _text,
    "real": lambda value: float(_parsed(value)),
    "integer": _integer,
    "divide": _divide,
    "remainder": _remainder,
    "round": _round,
    "floor": lambda value: type(_number(value))(math.floor(value)),
    "ceil": lambda value: type(_number(value))(math.ceil(value)),
    "date": lambda value: str(_moment(value).date()),
    "timestamp": lambda value: str(_moment(value)),
    "shift": _shift,
    "field": _field,
    "days": lambda end, start: (_moment(end).date() - _moment(start).date()).days,
    "format": lambda value, form: _moment(value).strftime(form),
    "upper": lambda value: _in_case(value, str.upper),
    "lower": lambda value: _in_case(value, str.lower),
    "length": lambda value, in_bytes: len(_text(value).encode() if in_bytes else _text(value)),
    "substring": _substring,
}


def _called(function: Callable[..., Any], *values: Any) -> Any:
    try:
        return None if None in values else function(*values)
    except Failed as error:
        _raised.append(error)
        raise
    except (ArithmeticError, ValueError, TypeError):
        _raised.append(Untranslatable(f"the values {values!r:.60}"))
        raise


def register(connection: sqlite3.Connection, dialect: str) -> None:
    traits = traits_of(dialect)
    for name, function in (_FUNCTIONS | {"like": functools.partial(_like, traits)}).items():
        called = functools.partial(_called, function)
        connection.create_function(PREFIX + name, -1, called, deterministic=True)
    connection.create_aggregate(f"{PREFIX}only", 1, _Only)
    connection.create_collation(COLLATION, functools.partial(_order, traits))
