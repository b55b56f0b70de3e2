"""Which column of a user's file is which: as they say, or by the usual names."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass

from compgen.errors import UserError, unknown

logger = logging.getLogger(__name__)


@dataclass(frozen=True)
class Layout:
    """What a user may say about their files. Whatever is None is worked out from the file."""

    input: str | int | None = None  # a column's name, or its number from 1
    target: str | int | None = None
    category: str | int | None = None
    header: bool | None = None
    delimiter: str | None = None
    quoted: bool | None = None  # whether double quotes enclose cells, as in CSV
    encoding: str | None = None
    sheet: str | None = None  # of a workbook


HOW_TO_SAY = "in the folder's task.json, as a flag of `cgen split`, or as an argument in Python"

# For each role, the names that surely mean it, and then those that do if no other column does.
_USUAL = {
    "target": (
        {"target", "targets", "output", "outputs", "tgt", "program", "logicalform", "lf", "mr",
         "parse", "semanticparse", "meaningrepresentation", "plan", "lispress", "funql", "sparql",
         "sql", "actions", "targettext", "outputtext", "completion", "sparqlpatternmodentities"},
        {"query", "code", "form", "meaning", "semantics", "formula", "gold", "label", "answer",
         "response", "action"},
    ),
    "input": (
        {"input", "inputs", "source", "src", "utterance", "question", "sentence", "nl", "command",
         "commands", "inputtext", "sourcetext", "naturallanguage", "questionpatternmodentities"},
        {"text", "query", "prompt", "instruction", "request"},
    ),
    "category": ({"category", "gentype", "generalizationtype"}, set()),
    "id": ({"id"}, set()),
}  # fmt: skip
_PREDICTION = (
    {"prediction", "predictions", "predicted", "pred", "hypothesis", "hyp", "generated"},
    {"generatedtext", "predictedsql", "modeloutput", "output"},
)
_REMARK = re.compile(r"(?<=\w) [(\[]\w(?:[\w .-]*\w)?[)\]]$")  # Question (English)


def _key(name: object) -> str:
    return re.sub(r"[\W_]", "", str(name)).casefold()


def is_usual(name: str) -> bool:
    """Whether a column of this name could be taken for one with a role."""
    keys = {_key(name), _key(_REMARK.sub("", name))}
    return any(keys & names for tiers in (*_USUAL.values(), _PREDICTION) for names in tiers)


def find_role(names: Sequence[str], role: str) -> int | None:
    """Returns the place of the name that fits a role best, or "prediction", if any does."""
    keys = [_key(name) if len(name) < 60 and "(" not in name else "" for name in names]
    tiers = _PREDICTION if role == "prediction" else _USUAL[role]
    return next((n for tier in ({role}, *tiers) for n, key in enumerate(keys) if key in tier), None)


def named_roles(cells: Sequence[str], layout: Layout) -> int:
    """How many of the input and the target a row names, were it a header."""
    plain = (_REMARK.sub("", cell.strip()) for cell in cells)
    keys = {_key(cell) for cell in plain if re.fullmatch(r"[\w .:*#-]+", cell)}
    wanted = [
        {_key(name)}
        if isinstance(name := getattr(layout, role), str)
        else set().union(*_USUAL[role])
        for role in ("input", "target")
    ]
    named = sum(isinstance(name, str) and name in cells for name in (layout.input, layout.target))
    found = sum(bool(keys & names) for names in wanted)
    return max(named, min(found, len(keys & (wanted[0] | wanted[1]))))


def assign(names: Sequence[str], layout: Layout, where: str) -> dict[str, int]:
    """The place of each role among columns with these names."""
    keys = [_key(name) for name in names]
    if not all(find_role(names, role) is not None for role in ("input", "target")):
        keys = [_key(_REMARK.sub("", name)) for name in names]
    places = {role: _find(choice, names, where) for role, choice in _choices(layout).items()}
    for tier in (0, 1):
        for role, usual in _USUAL.items():
            free = [
                i for i, key in enumerate(keys) if key in usual[tier] and i not in places.values()
            ]
            if role in places or not free:
                continue
            # Other files use `source` for where a row came from.
            free = [i for i in free if keys[i] != "source"] or free
            if len(free) > 1:
                raise UserError(
                    f"{where}: both {names[free[0]]!r} and {names[free[1]]!r} could be the "
                    f"{role}. Name the `{role}` column {HOW_TO_SAY}."
                )
            places[role] = free[0]
    left = [i for i, key in enumerate(keys) if key and i not in places.values()]
    missing = [role for role in ("input", "target") if role not in places]
    if len(missing) == len(left) == 1 or (layout.header and len(missing) == len(left)):
        for role, place in zip(missing, left, strict=True):
            logger.info("%s: reading %r as the %s.", where, names[place], role)
            places[role] = place
    elif missing:
        raise UserError(
            f"{where}: cannot tell the {' and the '.join(missing)} among the columns "
            f"{', '.join(map(repr, names[:20]))}. Name `{'` and `'.join(missing)}` {HOW_TO_SAY}."
        )
    return _distinct(places, where)


def assign_by_position(width: int, layout: Layout, where: str) -> dict[str, int]:
    """The same for a file with no header: input, target and, if there is a third, category."""
    places = {role: _find(choice, [""] * width, where) for role, choice in _choices(layout).items()}
    if "input" not in places or "target" not in places:
        if not 2 <= width <= 3:
            raise UserError(
                f"{where}: {width} column(s) and no header that names the input and the target. "
                f"Add one, or give `input` and `target` as column numbers {HOW_TO_SAY}."
            )
        roles = [role for role in ("input", "target", "category") if role not in places]
        places.update(
            zip(roles, [i for i in range(width) if i not in places.values()], strict=False)
        )
    return _distinct(places, where)


def other_columns(
    path: object, names: list[str], places: dict[str, int], layout: Layout
) -> dict[str, int]:
    """Returns the place of each named column that has no role, and says which ones were guessed."""
    others: dict[str, int] = {}
    for place, name in enumerate(names):
        if name and place not in places.values():
            others[f"{name} ({place + 1})" if name in others else name] = place
    named = (layout.input or "input", layout.target or "target")
    if others and (names[places["input"]], names[places["target"]]) != named:
        used = " and ".join(
            f"{names[places[role]]!r} as the {role}" for role in ("input", "target")
        )
        logger.info("%s: reading %s. Also kept: %.200s.", path, used, ", ".join(others))
    return others


def _choices(layout: Layout) -> dict[str, str | int]:
    choices = {role: getattr(layout, role) for role in ("input", "target", "category")}
    return {role: choice for role, choice in choices.items() if choice is not None}


def _find(choice: str | int, names: Sequence[str], where: str) -> int:
    if isinstance(choice, int):
        if not 1 <= choice <= len(names):
            raise UserError(
                f"{where}: there is no column {choice}; they run from 1 to {len(names)}."
            )
        return choice - 1
    found = [i for i, name in enumerate(names) if name == choice]
    found = found or [i for i, name in enumerate(names) if name and _key(name) == _key(choice)]
    if len(found) > 1:
        raise UserError(f"{where}: {len(found)} columns are called {choice!r}. Give its number.")
    if not found:
        hint = "" if any(names) else "The file has no header; give the column's number."
        raise UserError(f"{where}: {unknown('column', choice, filter(None, names), hint)}")
    return found[0]


def _distinct(places: dict[str, int], where: str) -> dict[str, int]:
    if places["input"] == places["target"]:
        raise UserError(f"{where}: the input and the target are the same column.")
    return places
