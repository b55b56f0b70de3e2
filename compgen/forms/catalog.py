"""Finds a formalism by its name, as a user's plug-in, or from a look at some programs."""

import logging
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from compgen.errors import UserError, unknown
from compgen.forms.calls import CALLS, FUNQL
from compgen.forms.cogs import COGS
from compgen.forms.cogs_original import COGS_ORIGINAL
from compgen.forms.copies import Pair, is_copy, phrase
from compgen.forms.formalism import Formalism
from compgen.forms.lists import LISPRESS, SEXPR, TOP
from compgen.forms.plain import TOKENS
from compgen.forms.plugins import load
from compgen.forms.reversible import REVERSIBLE
from compgen.forms.sparql import SPARQL
from compgen.forms.sql.formalism import SQL

logger = logging.getLogger(__name__)

# From the most particular to the most general, each with a sign of it that parsing doesn't ask for.
_SIGNS = {
    SPARQL: "",
    REVERSIBLE: "",
    SQL: r"(?is)^[\s(]*(?:select|with|insert|update|delete)\b.*\b(?:from|into|set)\b",
    COGS_ORIGINAL: r"\( ?x ?_ ?\d| ; ",
    COGS: r"\b(?:agent|theme) ?=",
    FUNQL: r"^answer ?\(",
    LISPRESS: r"\(Yield |\^\(|_\? ",
    SEXPR: r"^\(",
    TOP: r"^\[",
    CALLS: r"\(",
}
FORMALISMS = {formalism.name: formalism for formalism in (*_SIGNS, TOKENS)}

_LOOKED_AT = 300


def detect(pairs: Iterable[Pair]) -> Formalism:
    """The first formalism that parses nine targets in ten, or else plain tokens."""
    rows = list(pairs)
    rows = rows[:: len(rows) // _LOOKED_AT + 1]
    programs, nearly = [target for _, target in rows], None
    for formalism, sign in _SIGNS.items():
        signed = sum(re.search(sign, program) is not None for program in programs)
        if signed * 3 > len(programs):
            formalism = TOP if formalism is SEXPR and _is_round_top(rows) else formalism
            share = sum(map(formalism.parses, programs)) / len(programs)
            if share >= 0.9:
                return formalism
            nearly = nearly or ((formalism.name, 100 * share) if share >= 0.5 else None)
    if nearly:
        logger.warning(
            "The targets look like %s, but only %.0f%% of a sample parse, so they are read as "
            "plain tokens. Give the `formalism` to read them as that all the same.",
            *nearly,
        )
    return TOKENS


def _is_round_top(rows: Sequence[Pair]) -> bool:
    """Whether nearly all leaves are words of their inputs, and so no variables or constants."""
    found: list[bool] = []
    for source, target in rows:
        text, leaves = phrase(source), (t for t in TOP.tokens(target) if t[0] not in "()")
        found += (leaf[0] != '"' and (is_copy(leaf, text) or leaf in source) for leaf in leaves)
    return sum(found) > 0.95 * len(found)


def named(name: str, folder: Path = Path()) -> Formalism:
    """One of ours, or a user's: `module:Name`, or `file.py:Name` with a path from `folder`."""
    if name in FORMALISMS:
        return FORMALISMS[name]
    if ":" not in name:
        hint = f"Choose from {', '.join(FORMALISMS)}, or name your own as file.py:Class."
        raise unknown("formalism", name, FORMALISMS, hint)
    found = load("formalism", name, folder)
    if isinstance(found, type) and issubclass(found, Formalism):
        found = found()
    if not isinstance(found, Formalism) or type(found).parse is Formalism.parse:
        raise UserError(f"{name} must be a subclass of compgen.forms.Formalism with a `parse`.")
    return found
