"""Keys for programs that do not depend on the order of their parts or on their variables' names."""

import hashlib
from collections import Counter
from collections.abc import Container, Iterable, Mapping
from functools import cached_property

Term = tuple[str, ...]

# Real programs settle within a dozen rounds. The cap keeps a degenerate one from taking hours.
_ROUNDS = 100


def node_key(label: str, keys: Iterable[str]) -> str:
    """A node's key from its children's. Long ones are digested, so depth costs linear time."""
    key = f"{len(label)}:{label}({','.join(keys)})"
    if len(key) < 1000:
        return key
    return hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()


class UpToRenaming:
    """A set of terms that equals any other that differs only in the names of its variables.

    Equal always means the same program. The converse rests on colour refinement, which holds for
    trees and fails only for highly regular graphs.
    """

    def __init__(self, terms: Iterable[Term], variables: Container[str]) -> None:
        self._terms, self._variables = list(dict.fromkeys(terms)), variables
        # Most programs differ here already, and are spared the search for a renaming.
        self._shape = frozenset(
            [tuple(["" if word in variables else word for word in term]) for term in self._terms]
        )

    @cached_property
    def ranks(self) -> dict[str, int]:
        """A number for each variable, by its place in the graph that the terms form."""
        return _ranks(self._terms, self._variables)

    @cached_property
    def _canonical(self) -> frozenset[Term]:
        ranks = self.ranks
        return frozenset([_coloured(term, ranks) for term in self._terms])

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, UpToRenaming) or self._shape != other._shape:
            return False
        return len(self._terms) == len(other._terms) and self._canonical == other._canonical

    def __hash__(self) -> int:
        return hash(self._shape)


def _coloured(term: Term, colours: Mapping[str, int]) -> Term:
    # No token starts with a space, so no constant can pass for a variable.
    return tuple([f" {colours[word]}" if word in colours else word for word in term])


def _ranks(distinct: list[Term], variables: Container[str]) -> dict[str, int]:
    colours = {word: 0 for term in distinct for word in term if word in variables}
    for _ in range(_ROUNDS):
        before = len(set(colours.values()))
        if before == len(colours):
            break
        uses: dict[str, list[tuple[int, Term]]] = {variable: [] for variable in colours}
        for term in distinct:
            shape = _coloured(term, colours)
            for place, word in enumerate(term):
                if word in uses:
                    uses[word].append((place, shape))
        roles = {variable: (colours[variable], *sorted(uses[variable])) for variable in colours}
        ranks = {role: rank for rank, role in enumerate(sorted(set(roles.values())))}
        colours = {variable: ranks[role] for variable, role in roles.items()}
        if len(ranks) == before:  # What is still tied is symmetric, so any one may go first.
            tied = min(colour for colour, n in Counter(colours.values()).items() if n > 1)
            colours[next(v for v, colour in colours.items() if colour == tied)] = before
    return {v: rank for rank, v in enumerate(sorted(colours, key=colours.__getitem__))}
