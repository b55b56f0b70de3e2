"""Keys for programs that do not depend on the order of their parts or on their variables' names."""

import hashlib
from collections import Counter
from collections.abc import Callable, Iterable

Term = tuple[str, ...]

# Real programs settle within a dozen rounds. The cap keeps a degenerate one from taking hours.
_ROUNDS = 100


def node_key(label: str, keys: Iterable[str]) -> str:
    """A node's key from its children's. Long ones are digested, so depth costs linear time."""
    key = f"{len(label)}:{label}({','.join(keys)})"
    if len(key) < 1000:
        return key
    return hashlib.sha256(key.encode("utf-8", "surrogatepass")).hexdigest()


def canonical(terms: Iterable[Term], is_variable: Callable[[str], bool]) -> frozenset[Term]:
    """The terms, with variables numbered by their place in the graph that the terms form.

    Equal results always mean equal programs. The converse rests on colour refinement, which
    holds for trees and fails only for highly regular graphs.
    """
    distinct = list(dict.fromkeys(terms))
    colours = {word: 0 for term in distinct for word in term if is_variable(word)}

    def coloured(term: Term) -> Term:
        # No token starts with a space, so no constant can pass for a variable.
        return tuple(f" {colours[word]}" if word in colours else word for word in term)

    for _ in range(_ROUNDS):
        before = len(set(colours.values()))
        if before == len(colours):
            break
        uses: dict[str, list[tuple[int, Term]]] = {variable: [] for variable in colours}
        for term in distinct:
            shape = coloured(term)
            for place, word in enumerate(term):
                if word in uses:
                    uses[word].append((place, shape))
        roles = {variable: (colours[variable], *sorted(uses[variable])) for variable in colours}
        ranks = {role: rank for rank, role in enumerate(sorted(set(roles.values())))}
        colours = {variable: ranks[role] for variable, role in roles.items()}
        if len(ranks) == before:  # What is still tied is symmetric, so any one may go first.
            tied = min(colour for colour, n in Counter(colours.values()).items() if n > 1)
            colours[next(v for v, colour in colours.items() if colour == tied)] = before
    colours = {v: rank for rank, v in enumerate(sorted(colours, key=colours.__getitem__))}
    return frozenset(map(coloured, distinct))
