"""Another dialect's query as one for SQLite. What is not known to keep its meaning is refused.

sqlglot's own translation does its best with anything, and often changes the answer: LIKE loses its
case, a cast truncates, and an interval runs past the end of a month.
"""

import functools
import re
from typing import Any

from sqlglot import exp

from compgen.execution.dialects import clauses, functions
from compgen.execution.dialects.kinds import Kind, Kinds, declared, quoted
from compgen.execution.dialects.traits import traits_of

_COMPARISONS = (
    exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Nullif,
)  # fmt: skip
_FIELDS = (exp.Year, exp.Quarter, exp.Month, exp.Day, exp.Hour, exp.Minute)
# These differ too much between databases to be run for one that was not checked.
_CHECKED_ONLY = (
    exp.Concat, exp.DPipe, exp.Length, exp.Substring, exp.Left, exp.Trim, exp.Replace, exp.Round,
    exp.Mod, exp.Interval, exp.DateAdd, exp.DateSub, exp.DateDiff, exp.TimeToStr, exp.Floor,
    exp.Ceil,
)  # fmt: skip
_SIMPLE_FORMAT = re.compile(r"(%[YmdHMS]|[-/: ])+")


def _call(name: str, *arguments: Any) -> Any:
    """A function of functions.py."""
    return _native(functions.PREFIX + name, *arguments)


def _native(name: str, *arguments: Any) -> Any:
    return exp.Anonymous(this=name, expressions=list(map(exp.convert, arguments)))


class Translator:
    """Builds a new tree. A node of type X goes to `_on_x`, or else is copied as it is."""

    def __init__(self, kinds: Kinds, dialect: str) -> None:
        self._kinds, self._dialect, self._traits = kinds, dialect, traits_of(dialect)

    def visit(self, node: Any) -> Any:
        if isinstance(node, list):
            return list(map(self.visit, node))
        if not isinstance(node, exp.Expr):
            return node
        self._require(node, self._traits.is_checked or not isinstance(node, _CHECKED_ONLY))
        clauses.check(node, self._kinds, self._traits, self._dialect)
        if isinstance(node, _COMPARISONS):
            return self._comparison(node)
        if isinstance(node, _FIELDS):
            return _call("field", self._only_argument(node), node.key.upper())
        return getattr(self, f"_on_{node.key}", self._copy)(node)

    def _require(self, node: Any, holds: object) -> None:
        if not holds:
            raise clauses.refuse(node, self._dialect)

    def _parts(self, node: Any, names: str, ignored: str = "") -> list[Any]:
        """Returns these parts of a node, which must have no others."""
        known = f"{names} {ignored}".split()
        self._require(node, all(name in known for name, part in node.args.items() if part))
        return [node.args.get(name) for name in names.split()]

    def _only_argument(self, node: Any) -> Any:
        return self.visit(*self._parts(node, "this"))

    def _copy(self, node: Any) -> Any:
        self._require(node, type(node) in clauses.SAME)
        self._parts(node, clauses.SAME[type(node)])
        return type(node)(**{name: self.visit(part) for name, part in node.args.items()})

    def _collated(self, node: Any) -> Any:
        """SQLite carries a named collation up through every expression that holds it."""
        if not (self._traits.ignores_case or self._traits.ignores_end_spaces):
            return node
        return exp.Collate(this=node, expression=exp.var(functions.COLLATION))

    # Names and values

    def _on_identifier(self, node: Any) -> Any:
        return exp.Identifier(this=quoted(node.name), quoted=False)

    def _on_column(self, node: Any) -> Any:
        copied, kind = self._copy(node), self._kinds(node)
        if node.is_star or (kind and kind in Kind.NUMBER):
            # A truth value may be stored as text, which SQLite reads as false.
            is_test = kind is Kind.BOOLEAN and not isinstance(node.parent, exp.Select | exp.Ordered)
            return _call("number", copied) if is_test else copied
        collated = self._collated(copied)
        is_output = collated is not copied and isinstance(node.parent, exp.Select)
        return exp.Alias(this=collated, alias=self.visit(node.this)) if is_output else collated

    def _on_literal(self, node: Any) -> Any:
        return self._collated(self._copy(node)) if node.is_string else self._copy(node)

    def _on_national(self, node: Any) -> Any:
        return self._collated(exp.Literal.string(node.name))

    def _on_anonymous(self, node: Any) -> Any:
        self._require(node, node.name.upper() == "NOW" and not node.expressions)
        return exp.CurrentTimestamp()

    def _on_subquery(self, node: Any) -> Any:
        holders = (exp.From, exp.Join, exp.SetOperation, exp.Subquery, exp.CTE, exp.Exists)
        is_source = isinstance(node.parent, holders) and node.arg_key != "on"
        if is_source or node.parent is None or node.arg_key == "query":
            return self._copy(node)
        rows = exp.var("compgen_rows")
        only = exp.select(_call("only", exp.var("x"))).from_(rows)
        alias = exp.TableAlias(this=rows.copy(), columns=[exp.var("x")])
        self._require(node, node.is_wrapper)
        only.set("with_", exp.With(expressions=[exp.CTE(this=self.visit(node.this), alias=alias)]))
        return self._collated(exp.Subquery(this=only))

    # Comparisons

    def _comparable(self, *operands: Any) -> list[Any]:
        """SQLite would compare dates as text, and take any number for less than any text."""
        kinds = self._kinds.of_all(*operands)
        if kinds & Kind.MOMENT:
            for each in operands:  # Beside a date, some databases cut the time off a literal.
                is_cut = kinds & Kind.DATE and each.is_string and len(each.name) > 10
                self._require(each.parent, self._dialect == "mysql" or not is_cut)
                self._require(each.parent, not isinstance(each.parent, exp.Nullif))
            return [_call("timestamp", self.visit(each)) for each in operands]
        if kinds & Kind.NUMBER:
            return [
                _call("numeral", self.visit(x)) if self._kinds(x) & Kind.TEXT else self.visit(x)
                for x in operands
            ]
        return self.visit(list(operands))

    def _comparison(self, node: Any) -> Any:
        operands = self._parts(node, "this expression")
        left, right = self._comparable(*operands)
        compared = exp.paren(type(node)(this=left, expression=right), copy=False)
        return self._without_index(compared, operands)

    def _without_index(self, test: Any, operands: list[Any]) -> Any:
        """SQLite 3.40 looks text up by its length, and so misses an equal value of another."""
        if not test.find(exp.Collate) or all(map(self._kinds.is_plain, operands)):
            return test
        return _native("IFNULL", test, exp.Null())

    def _on_between(self, node: Any) -> Any:
        this, low, high = self._comparable(*self._parts(node, "this low high"))
        return exp.paren(exp.Between(this=this, low=low, high=high), copy=False)

    def _on_in(self, node: Any) -> Any:
        this, values, query = self._parts(node, "this expressions query")
        if not query:
            self._require(node, values)
            left, *right = self._comparable(this, *values)
            test = exp.paren(exp.In(this=left, expressions=right), copy=False)
            return self._without_index(test, [this, *values])
        self._require(node, self._kinds.are_alike(this, query))
        return exp.paren(exp.In(this=self.visit(this), query=self.visit(query)), copy=False)

    def _on_case(self, node: Any) -> Any:
        this, branches, default = self._parts(node, "this ifs default")
        tests = [branch.this for branch in branches]
        this, *tests = self._comparable(this, *tests) if this else (None, *self.visit(tests))
        ifs = [
            exp.If(this=test, true=self.visit(branch.args["true"]))
            for test, branch in zip(tests, branches, strict=True)
        ]
        return exp.Case(this=this, ifs=ifs, default=self.visit(default))

    def _on_like(self, node: Any, escape: str | None = None) -> Any:
        this, pattern, is_negated = self._parts(node, "this expression negate")
        escape = self._traits.like_escape if escape is None else escape
        ignores_case = self._traits.ignores_case or isinstance(node, exp.ILike)
        found = _call("like", self.visit(this), self.visit(pattern), escape, ignores_case)
        return exp.paren(exp.Not(this=found), copy=False) if is_negated else found

    _on_ilike = _on_like

    def _on_escape(self, node: Any) -> Any:
        like, escape = self._parts(node, "this expression")
        self._require(node, isinstance(like, exp.Like | exp.ILike))
        self._require(node, escape.is_string and len(escape.name) == 1)
        return self._on_like(like, escape.name)

    # Numbers

    def _number(self, node: Any) -> Any:
        """SQLite would do arithmetic on the first digits of a date."""
        if isinstance(node, exp.Distinct):
            return exp.Distinct(expressions=[*map(self._number, *self._parts(node, "expressions"))])
        kind = self._kinds(node)
        return (
            self.visit(node) if kind and kind in Kind.NUMBER else _call("number", self.visit(node))
        )

    def _on_add(self, node: Any) -> Any:
        left, right = self._parts(node, "this expression")
        if isinstance(right, exp.Interval) and not isinstance(node, exp.Mul):
            return self._shifted(left, right, *self._parts(right, "this unit"))
        return exp.paren(type(node)(this=self._number(left), expression=self._number(right)), False)

    _on_sub = _on_mul = _on_add

    def _on_neg(self, node: Any) -> Any:
        return type(node)(this=exp.paren(self._number(*self._parts(node, "this")), copy=False))

    def _on_sum(self, node: Any) -> Any:
        return type(node)(this=self._number(*self._parts(node, "this")))

    _on_abs = _on_sum

    def _on_avg(self, node: Any) -> Any:
        self._require(
            node, not self._traits.averages_integers or self._kinds(node) in Kind.FRACTION
        )
        return self._on_sum(node)

    def _on_div(self, node: Any) -> Any:
        left, right, is_typed, is_safe = self._parts(node, "this expression typed safe")
        kind = self._kinds(node)
        self._require(node, not (is_typed and kind & Kind.AMBIGUOUS))
        # SQLite stores a decimal that is whole as an integer.
        truncates = bool(is_typed) and not kind & Kind.FRACTION
        return _call("divide", self.visit(left), self.visit(right), truncates, bool(is_safe))

    def _on_mod(self, node: Any) -> Any:
        operands = self.visit(self._parts(node, "this expression", "safe"))
        return _call("remainder", *operands, self._dialect == "mysql")

    def _on_floor(self, node: Any) -> Any:
        return _call(node.key, self._only_argument(node))

    _on_ceil = _on_floor

    def _is_decimal(self, node: Any) -> bool:
        return bool(kind := self._kinds(node)) and kind in Kind.WHOLE | Kind.DECIMAL

    def _on_round(self, node: Any) -> Any:
        this, digits = self._parts(node, "this decimals")
        return _call("round", self.visit(this), self.visit(digits) or 0, self._is_decimal(this))

    def _on_cast(self, node: Any) -> Any:
        this, to = self._parts(node, "this to")
        value, kind = self.visit(this), declared(to.this.name)
        sizes = [each.name for each in to.expressions]
        # Not arrays, unsigned numbers or time zones.
        self._require(node, not re.search("^U|TZ$|RANGE|MONEY", to.this.name))
        if kind is Kind.DECIMAL:
            self._require(node, self._traits.is_checked and all(map(str.isdecimal, sizes)))
            if not sizes and self._dialect == "postgres":
                return _call("real", value)
            return _call("round", _call("numeral", value), int([*sizes, 0, 0][1]), True)
        self._require(node, not sizes)
        if kind in (Kind.DATE, Kind.TIMESTAMP, Kind.FLOAT):
            return _call({Kind.DATE: "date", Kind.TIMESTAMP: "timestamp"}.get(kind, "real"), value)
        self._require(node, self._traits.is_checked)
        if kind is Kind.TEXT:  # In PostgreSQL a bare CHAR holds one character.
            self._require(node, self._dialect == "mysql" or not to.is_type("char", "nchar"))
            return self._collated(self._text(this))
        self._require(node, kind and kind in Kind.WHOLE)
        return _call("integer", value, self._is_decimal(this))

    # Text

    def _text(self, node: Any) -> Any:
        """Databases spell fractions and truth values each in its own way."""
        self._require(node.parent, not self._kinds(node) & (Kind.FRACTION | Kind.BOOLEAN))
        return _call("text", self.visit(node))

    def _on_upper(self, node: Any) -> Any:
        return _call(node.key, self._only_argument(node))

    _on_lower = _on_upper

    def _on_length(self, node: Any) -> Any:
        this, in_bytes = self._parts(node, "this binary")
        return _call("length", self._text(this), bool(in_bytes))

    def _on_substring(self, node: Any) -> Any:
        this, start, length = self._parts(node, "this start length")
        self._require(node, start)
        return _call("substring", self._text(this), *self.visit([start, *[length] * bool(length)]))

    def _on_left(self, node: Any) -> Any:
        this, length = self._parts(node, "this expression", "negative_length_returns_empty")
        return _call("substring", self._text(this), 1, self.visit(length))

    def _on_trim(self, node: Any) -> Any:
        this, side = self._parts(node, "this position")
        name = {"LEADING": "LTRIM", "TRAILING": "RTRIM"}.get(str(side).upper(), "TRIM")
        return _native(name, self._text(this))

    def _on_replace(self, node: Any) -> Any:
        parts = self._parts(node, "this expression replacement")
        self._require(node, all(parts))
        return _native("REPLACE", *map(self._text, parts))

    def _on_dpipe(self, node: Any) -> Any:
        left, right = map(self._text, self._parts(node, "this expression", "safe"))
        return exp.paren(exp.DPipe(this=left, expression=right), copy=False)

    def _on_concat(self, node: Any) -> Any:
        parts, skips_nulls = self._parts(node, "expressions coalesce", "safe")
        texts = [
            _native("IFNULL", self._text(x), "") if skips_nulls else self._text(x) for x in parts
        ]
        return exp.paren(functools.reduce(lambda a, b: exp.DPipe(this=a, expression=b), texts))

    # Dates

    def _on_date(self, node: Any) -> Any:
        return _call("date", self.visit(*self._parts(node, "this", "default_date")))

    _on_tsordstodate = _on_date

    def _on_tsordstotimestamp(self, node: Any) -> Any:
        return _call("timestamp", self._only_argument(node))

    def _on_extract(self, node: Any) -> Any:
        unit, this = self._parts(node, "this expression", "date_part")
        self._require(node, unit.name.upper() in functions.FIELDS)
        return _call("field", self.visit(this), unit.name.upper())

    def _on_dateadd(self, node: Any) -> Any:
        this, amount, unit = self._parts(node, "this expression unit")
        return self._shifted(this, node, amount, unit)

    _on_datesub = _on_dateadd

    def _shifted(self, moment: Any, interval: Any, amount: Any, unit: Any) -> Any:
        name = unit.name.upper().removesuffix("S") if unit else ""
        self._require(interval, self._traits.is_checked)
        self._require(interval, name in functions.MONTHS | functions.SECONDS)
        self._require(interval, isinstance(amount, exp.Literal))
        self._require(interval, re.fullmatch(r"[-+]?\d{1,9}", amount.name))
        sign = -1 if isinstance(moment.parent, exp.Sub | exp.DateSub) else 1
        steps = sign * int(amount.name)
        return _call("shift", self.visit(moment), steps, name, self._dialect == "mysql")

    def _on_datediff(self, node: Any) -> Any:
        self._require(node, self._dialect == "mysql")
        return _call(
            "days", *self.visit(self._parts(node, "this expression", "date_part_boundary"))
        )

    def _on_timetostr(self, node: Any) -> Any:
        this, form = self._parts(node, "this format")
        self._require(node, form.is_string and _SIMPLE_FORMAT.fullmatch(form.name))
        return self._collated(_call("format", self.visit(this), form.name))
