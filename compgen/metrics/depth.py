"""How deeply a COGS program nests clauses and prepositional phrases, in either of its forms."""

import re

_KINDS = {"ccomp": "cp", "nmod": "pp"}
_TERM = re.compile(r"\. (ccomp|nmod)(?: \. \w+)? \( x _ (\d+) , x _ (\d+)")
_EDGE_OR_BRACKET = re.compile(r"\b(ccomp|nmod)\b[^=(),]*=|([(),])")


def recursion_depths(target: str) -> dict[str, int]:
    """The longest chain of sentential complements (`cp`) and of noun modifiers (`pp`)."""
    deepest = dict.fromkeys(_KINDS.values(), 0)
    if "=" in target:
        path: list[str | None] = [None]  # the edge being followed at each open bracket
        for edge, bracket in _EDGE_OR_BRACKET.findall(target):
            if edge:
                path[-1] = edge
                deepest[_KINDS[edge]] = max(deepest[_KINDS[edge]], path.count(edge))
            elif bracket == "(":
                path.append(None)
            elif bracket == ",":
                path[-1] = None
            elif len(path) > 1:
                path.pop()
    else:
        depth: dict[tuple[str, str], int] = {}
        for edge, parent, child in _TERM.findall(target):  # A parent's term precedes its child's.
            depth[edge, child] = depth.get((edge, parent), 0) + 1
            deepest[_KINDS[edge]] = max(deepest[_KINDS[edge]], depth[edge, child])
    return deepest
