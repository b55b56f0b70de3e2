"""The clauses and operators that mean in SQLite what they mean elsewhere."""

from typing import Any

from sqlglot import exp

from compgen.execution.dialects.kinds import Kinds
from compgen.execution.dialects.traits import Traits
from compgen.execution.judge import Untranslatable

_MODIFIERS = "with_ order limit offset"
# A kind of node -> the parts that it may have.
SAME: dict[type, str] = {
    exp.Select: f"expressions distinct from_ joins where group having windows {_MODIFIERS}",
    exp.Union: f"this expression distinct {_MODIFIERS}",
    exp.Intersect: f"this expression distinct {_MODIFIERS}",
    exp.Except: f"this expression distinct {_MODIFIERS}",
    exp.Subquery: f"this alias {_MODIFIERS}",
    exp.With: "expressions recursive",
    exp.CTE: "this alias",
    exp.Table: "this alias",
    exp.TableAlias: "this columns",
    exp.Join: "this on using side kind method",
    exp.Alias: "this alias",
    exp.Column: "this table",
    exp.Ordered: "this desc nulls_first",
    exp.Limit: "expression",
    exp.Offset: "expression",
    exp.Fetch: "direction count limit_options",
    exp.LimitOptions: "rows",
    exp.Window: "this partition_by order spec over alias",
    exp.WindowSpec: "kind start start_side end end_side",
    exp.Count: "this big_int",
    exp.Coalesce: "this expressions is_nvl",
    exp.If: "this true false",
    exp.Is: "this expression negate",
    exp.Lag: "this offset default",
    exp.Lead: "this offset default",
    exp.Literal: "this is_string",
    **dict.fromkeys((exp.And, exp.Or, exp.Filter), "this expression"),
    **dict.fromkeys((exp.Group, exp.Order, exp.Distinct), "expressions"),
    **dict.fromkeys((exp.Star, exp.Null, exp.RowNumber, exp.Rank, exp.DenseRank), ""),
    **dict.fromkeys((exp.CurrentDate, exp.CurrentTimestamp), ""),
    **dict.fromkeys((exp.From, exp.Where, exp.Having, exp.Paren, exp.Not, exp.Exists), "this"),
    **dict.fromkeys((exp.Boolean, exp.Min, exp.Max, exp.Ntile), "this"),
    **dict.fromkeys((exp.FirstValue, exp.LastValue), "this"),
}


def refuse(node: Any, dialect: str) -> Untranslatable:
    return Untranslatable(node.sql(dialect)[:100] or node.key)


def check(node: Any, kinds: Kinds, traits: Traits, dialect: str) -> None:
    """Refuses the uses of those clauses that would not keep their meaning."""
    if isinstance(node, exp.SetOperation):
        # INTERSECT binds tighter than the others, except in SQLite.
        sides = [type(each) for each in (node.this, node.expression)]
        is_faithful = not (isinstance(node, exp.Intersect) and {exp.Union, exp.Except} & {*sides})
        is_faithful &= not isinstance(node.expression, exp.SetOperation)
        is_faithful &= not (traits.ignores_case and (node.this.is_star or node.expression.is_star))
        outputs = zip(node.left.selects, node.right.selects, strict=False)
        is_faithful &= all(kinds.are_alike(*pair) for pair in outputs)
    elif isinstance(node, exp.Select):
        is_faithful = not (traits.ignores_case and node.is_star and node.args.get("distinct"))
    elif isinstance(node, exp.Join):
        is_faithful = _is_plain_join(node, kinds, traits)
    elif isinstance(node, exp.Having):
        # Of an alias and a column with one name, SQLite takes the column and MySQL the alias.
        bare = node.walk(prune=lambda each: isinstance(each, exp.AggFunc | exp.Query))
        names = {
            each.name.lower() for each in bare if isinstance(each, exp.Column) and not each.table
        }
        is_faithful = not any(
            isinstance(each, exp.Alias) and each.alias.lower() in names & kinds.columns.keys()
            for each in node.parent.selects  # type: ignore[union-attr]
        )
    elif isinstance(node, exp.Literal):
        is_faithful = bool(node.name) or not traits.empty_is_null
    elif isinstance(node, exp.WindowSpec):  # SQLite's dates are text, and have no distance.
        bounds = (node.args.get("start"), node.args.get("end"))
        is_faithful = node.text("kind").upper() == "ROWS" or not any(
            isinstance(bound, exp.Expr) for bound in bounds
        )
    else:
        return
    if not is_faithful:
        raise refuse(node, dialect)


def _is_plain_join(join: Any, kinds: Kinds, traits: Traits) -> bool:
    if join.kind not in ("", "INNER", "OUTER", "CROSS") or join.method not in ("", "NATURAL"):
        return False
    # Elsewhere a comma binds less tightly than JOIN, which shows in an outer join.
    earlier = join.parent.args["joins"][: join.index]
    if join.side in ("RIGHT", "FULL") and not all(each.args.get("on") for each in earlier):
        return False
    # No collation can be named for columns that are joined by name.
    return not traits.ignores_case or (
        not join.method and all(kinds.is_number(name.name) for name in join.args.get("using") or ())
    )
