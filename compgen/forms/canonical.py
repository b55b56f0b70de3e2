"""`--form canonical`: a query's conjuncts are written in groups, in one order, and sorted back."""

import collections
import functools
from collections.abc import Iterable, Mapping
from typing import Any

from compgen.errors import UserError
from compgen.forms import reversible
from compgen.forms.formalism import Formalism
from compgen.forms.reversible import REVERSIBLE
from compgen.forms.spacing import Spacing
from compgen.forms.sparql import SPARQL, query, spell
from compgen.forms.targets import TargetForm


class Canonical(TargetForm):
    """Outputs that have the same conjuncts stand for the same target, however they group them."""

    def __init__(self, table: Mapping[str, Any]) -> None:
        """`table` is what `learn` returned."""
        self._heads: Mapping[str, str] = table["heads"]
        self._spacing = Spacing(table["spacing"])
        self._written = functools.lru_cache(1 << 17)(_write)

    def write(self, target: str) -> str:
        """A malformed target stays as it is."""
        return self._written(target)

    def read(self, output: str) -> str | None:
        if (parts := REVERSIBLE.triples(output)) is None:
            return None
        head, triples = parts
        body = self._spacing.join(SPARQL.tokens(query("", sorted(triples, key=spell))))
        return self._heads.get(head, f"{head} ") + body


def _write(target: str) -> str:
    if (parts := SPARQL.triples(target)) is None:
        return target
    head, counts = parts[0], collections.Counter(sorted(parts[1], key=spell))
    repeats = (triple for triple, count in counts.items() for _ in range(count - 1))
    return reversible.frame(head, [*reversible.groups(counts), *map(spell, repeats)])


def learn(formalism: Formalism, targets: Iterable[str]) -> dict[str, Any]:
    """Returns how the training targets spell their heads, and where they have spaces."""
    if formalism.name != SPARQL.name:
        raise UserError(f"Only SPARQL has a canonical form, and the targets are {formalism.name}.")
    heads, bodies = dict[str, str](), list[str]()
    for target in dict.fromkeys(targets):
        if parts := SPARQL.triples(target):
            if parts[1] != sorted(parts[1], key=spell):
                raise UserError(
                    "The canonical form restores conjuncts in alphabetical order, and those of "
                    f"{target!r:.200} are in another. Sort every target's conjuncts to use it."
                )
            head, brace, body = " ".join(target.split()).partition("{")
            heads.setdefault(parts[0], head)
            bodies.append(brace + body)
    return {"heads": heads, "spacing": Spacing.of(bodies, SPARQL.tokens).habits}
