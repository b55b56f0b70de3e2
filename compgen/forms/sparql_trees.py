"""From rdflib's tree of a SPARQL query to ours. Its parser is slow, so this runs in a worker."""

import functools
import logging
import re
import sys
from collections.abc import Iterator
from typing import Any
from urllib.parse import urljoin

from rdflib.plugins.sparql.parser import parseQuery

from compgen.forms.formalism import MASK
from compgen.forms.sparql_text import GROUP, is_variable, numbered
from compgen.forms.tree import Flat, Tree

logging.getLogger("rdflib").setLevel(logging.ERROR)

_DEEPEST = 20_000  # The parser goes a dozen calls deeper for each triple.
_W3 = "http://www.w3.org/"
_PREFIXES = {
    "rdf": f"{_W3}1999/02/22-rdf-syntax-ns#",
    "rdfs": f"{_W3}2000/01/rdf-schema#",
    "xsd": f"{_W3}2001/XMLSchema#",
    "owl": f"{_W3}2002/07/owl#",
}
# The relations whose object is a class, and so no entity: RDF's, Wikidata's and Freebase's.
_TYPING = re.compile(r"a|.*[:/](?:P31|type\.object\.type)>?")
# What each of these does depends on the patterns before it.
_SEQUENTIAL = {"OptionalGraphPattern": "OPTIONAL", "MinusGraphPattern": "MINUS", "Bind": "BIND"}
_OPERATORS = {
    "ConditionalOrExpression": "||", "ConditionalAndExpression": "&&", "PathAlternative": "|",
    "PathSequence": "/", "GroupOrUnionGraphPattern": "UNION",
}  # fmt: skip
_LABELS = {
    "SelectQuery": "SELECT", "SubSelect": "SELECT", "AskQuery": "ASK", "vars": "AS",
    "ConstructQuery": "CONSTRUCT", "DescribeQuery": "DESCRIBE", "GroupClause": "GROUP BY",
    "OrderClause": "ORDER BY", "HavingClause": "HAVING", "InlineData": "VALUES",
    "ValuesClause": "VALUES", "PathEltOrInverse": "^", "UnaryNot": "!", "DatasetClause": "FROM",
    "GraphGraphPattern": "GRAPH", "ServiceGraphPattern": "SERVICE", "OrderCondition": "ASC",
}  # fmt: skip
# Parts that would be mistaken for their neighbours without their names.
_NAMED_PARTS = ("limit", "offset", "named", "separator")


def nodes(text: str) -> tuple[Flat, Flat] | None:
    """Returns the tree as it is and with its literals masked, or None if the query is malformed."""
    text, names = numbered(text)
    if (found := _parse(text)) is None:
        return None
    prologue, query = found
    try:
        exact, masked = (_Reader(prologue, names, x).tree(query).flat() for x in (False, True))
    except (RecursionError, ValueError):
        return None
    return exact, masked


@functools.lru_cache(1 << 8)
def _parse(text: str) -> Any:
    """Returns rdflib's tree, which the caller may not change."""
    before = sys.getrecursionlimit()
    sys.setrecursionlimit(_DEEPEST)
    try:
        return parseQuery(text)
    except MemoryError:
        raise
    except Exception:  # Besides its own errors, it raises Python's on deep or broken queries.
        return None
    finally:
        sys.setrecursionlimit(before)


def _is_named(node: Any) -> bool:
    """Whether it is one of the parser's nodes, and no term or list."""
    return isinstance(node, dict)


class _Reader:
    """Reads one query. A triple is its relation over its two ends."""

    def __init__(self, prologue: Any, names: list[str], masked: bool) -> None:
        self._names, self._masked = names, masked
        self._base, self._prefixes = "", dict(_PREFIXES)
        self._blanks: dict[str, int] = {}
        for declared in prologue:
            if declared.name == "Base":
                self._base = self._iri(declared.iri)
            else:
                self._prefixes[declared.prefix or ""] = self._iri(declared.iri)

    def tree(self, node: Any, *, is_symbol: bool = False) -> Tree:
        """If it `is_symbol`, an IRI is a relation, a class or a function, and is never masked."""
        kind = node.name if _is_named(node) else type(node).__name__
        if kind == "Variable":
            return Tree(f"?{node}")
        if kind == "BNode":
            return Tree(f"_:{self._blanks.setdefault(node, len(self._blanks))}")
        if kind in ("URIRef", "pname"):
            return Tree(MASK if self._masked and not is_symbol else self._name(node))
        if kind in ("Literal", "literal"):
            return Tree(MASK if self._masked else self._literal(node))
        if kind == "str":
            return Tree(node.upper())
        if not _is_named(node):
            return Tree("()", tuple(self.tree(each, is_symbol=is_symbol) for each in node))
        if kind in ("GroupGraphPatternSub", "FakeGroupGraphPatten"):  # sic
            return self._group(node.part or ())
        return self._compound(kind, node, is_symbol or kind.startswith("Path"))

    def _compound(self, kind: str, node: Any, is_symbol: bool) -> Tree:
        if kind == "InversePath":
            raise ValueError("rdflib drops the relation of `!^p`.")
        if kind == "Function":
            arguments = (self.tree(each) for each in node.expr or ())
            return Tree(f"{self._name(node.iri)}{' DISTINCT' * bool(node.distinct)}", (*arguments,))
        label = _LABELS.get(kind) or re.sub(r"^(Builtin|Aggregate)_", "", kind).upper()
        parts: list[Tree] = []
        for key, value in node.items():
            if key in ("modifier", "distinct", "silent"):
                label += f" {value.upper()}" if value else ""
            elif key in ("order", "mod"):
                label = value.upper() if key == "order" else f"PATH{value}"
            elif key in _NAMED_PARTS:
                parts.append(Tree(key.upper(), (self.tree(value),)))
            elif key == "template":
                parts.append(Tree("TEMPLATE", (Tree(GROUP, (*self._triples(value),)),)))
            elif key not in ("op", "service_string"):
                items = value if type(value) is list else [value]
                parts += (self.tree(item, is_symbol=is_symbol) for item in items)
        if operators := node.op:
            operators = operators if isinstance(operators, list) else [operators]
            tree = parts[0]
            for operator, other in zip(operators, parts[1:], strict=True):
                tree = Tree(operator.upper(), (tree, other))
            return tree
        # The grammar wraps everything in a node for each level of precedence.
        is_wrapper = kind in _OPERATORS or label in ("PATHELT", "AS") or kind.endswith("Expression")
        if is_wrapper and len(parts) == 1:
            return parts[0]
        return Tree(_OPERATORS.get(kind, label), tuple(parts))

    def _group(self, parts: Any) -> Tree:
        """A filter holds for its whole group, wherever it stands."""
        joined: list[Tree] = []
        filters: list[Tree] = []
        for part in parts:
            if part.name == "TriplesBlock":
                joined += self._triples(part.triples)
            elif part.name == "Filter":
                test = self.tree(part.expr)
                tests = test.children if test.label == "&&" else [test]
                filters += (Tree("FILTER", (each,)) for each in tests)
            elif part.name in _SEQUENTIAL:
                before = self._joined(joined)
                joined = [Tree(_SEQUENTIAL[part.name], (before, *self.tree(part).children))]
            else:
                joined.append(self.tree(part))
        return self._joined(joined + filters)

    def _joined(self, items: list[Tree]) -> Tree:
        """A repeated triple or filter adds nothing. Masked ones only look like repeats."""
        kept: dict[object, Tree] = {}
        for place, item in enumerate(items):
            counts = self._masked or item.label in ("UNION", "SELECT", "VALUES", GROUP)
            kept.setdefault(place if counts else item, item)
        return Tree(GROUP, tuple(kept.values()))

    def _triples(self, blocks: Any) -> Iterator[Tree]:
        terms = [term for block in blocks for term in block]
        for subject, verb, thing in zip(terms[::3], terms[1::3], terms[2::3], strict=True):
            relation = self.tree(verb, is_symbol=True)
            is_typing = any(_TYPING.fullmatch(node.label) for node in relation.walk())
            ends = self.tree(subject), self.tree(thing, is_symbol=is_typing)
            if relation.children or is_variable(relation.label):
                yield Tree("TRIPLE", (ends[0], relation, ends[1]))
            else:
                yield Tree(relation.label, ends)

    def _name(self, node: Any) -> str:
        """A full IRI, or a prefixed name if only the endpoint knows its prefix."""
        if _is_named(node):
            prefix, local = node.prefix or "", node.localname or ""
            local = re.sub(r"^(\d+)_", lambda match: self._numbered(match[1]), local)
            local = local.replace("\\", "")
            if prefix not in self._prefixes:
                return f"{prefix}:{local}"
            iri = self._prefixes[prefix] + local
        else:
            iri = self._iri(node)
        return "a" if iri == f"{_PREFIXES['rdf']}type" else f"<{iri}>"

    def _iri(self, node: str) -> str:
        iri = self._numbered(node) if node.isdecimal() else str(node)
        return urljoin(self._base, iri) if self._base and ":" not in iri else iri

    def _numbered(self, number: str) -> str:
        if int(number) >= len(self._names):
            raise ValueError("The name is not one that sparql_text.py numbered.")
        return self._names[int(number)]

    def _literal(self, node: Any) -> str:
        if _is_named(node):
            text, language = node.string, node.lang
            kind = None if node.datatype is None else self._name(node.datatype)
        else:
            text, language, kind = node, None, node.datatype and f"<{node.datatype}>"
        if language:
            return f'"{text}"@{language.lower()}'
        is_plain = kind in (None, f"<{_PREFIXES['xsd']}string>")
        return f'"{text}"' if is_plain else f'"{text}"^^{kind}'
