"""Finds a formalism by its name, as a user's plug-in, or from a look at some programs."""

import re
from collections.abc import Iterable
from pathlib import Path

from compgen.errors import UserError, unknown
from compgen.forms.calls import CALLS, FUNQL
from compgen.forms.cogs import COGS
from compgen.forms.cogs_original import COGS_ORIGINAL
from compgen.forms.formalism import Formalism
from compgen.forms.lists import LISPRESS, SEXPR, TOP
from compgen.forms.plain import TOKENS
from compgen.forms.plugins import load
from compgen.forms.reversible import REVERSIBLE
from compgen.forms.sparql import SPARQL

# From the most particular to the most general, each with a sign of it that parsing doesn't ask for.
_SIGNS = {
    SPARQL: "",
    REVERSIBLE: "",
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


def detect(targets: Iterable[str]) -> Formalism:
    """The first formalism that parses nine programs in ten, or else plain tokens."""
    programs = list(targets)
    programs = programs[:: len(programs) // _LOOKED_AT + 1]
    for formalism, sign in _SIGNS.items():
        signed = sum(re.search(sign, program) is not None for program in programs)
        if signed * 3 > len(programs):
            parsed = sum(formalism.parse(program) is not None for program in programs)
            if parsed >= 0.9 * len(programs):
                return formalism
    return TOKENS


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
