"""Herzig et al.'s reversible form of CFQ's queries, which groups conjuncts as a question does."""

import re
from collections.abc import Iterable, Mapping

from compgen.forms.sparql import SPARQL, Sparql, Triple, preprocess, query, spell
from compgen.forms.tree import Tree

_GROUP = re.compile(r"\( (\S+) \( (\S+(?: , \S+)*+) \) \( (\S+(?: , \S+)*+) \) \)")
# A group stands for the product of its two lists. CFQ's largest query has a few dozen conjuncts.
_MOST_CONJUNCTS = 100_000


class Reversible(Sparql):
    """`HEAD lb ( ?x0 a type ) . ( ?x0 ( relation , relation ) ( M1 , M2 ) ) rb`.

    In the tree a group is its subject, relations and objects under a `()`.
    """

    name = "sparql_rir"

    _braces = ("lb", "rb")

    def parse(self, text: str) -> Tree | None:
        head, items = self._cut(text)
        nodes = []
        for item in items:
            if group := _GROUP.fullmatch(item):
                subject, *lists = (names.split(" , ") for names in group.groups())
                if not self._are_names(subject + lists[0] + lists[1]) or "!=" in lists[0]:
                    return None
                columns = (Tree(",", tuple(map(Tree, names))) for names in lists)
                nodes.append(Tree("()", (Tree(subject[0]), *columns)))
            elif item[:2] + item[-2:] == "(  )" and (triple := self._triple(item[2:-2].split())):
                nodes.append(Tree(triple[1], (Tree(triple[0]), Tree(triple[2]))))
            else:
                return None
        return Tree(head, tuple(nodes)) if nodes else None

    def show(self, tree: Tree) -> str:
        items = []
        for node in tree.children:
            subject, *rest = node.children
            if node.label == "()":
                items.append(_group(subject.label, *([n.label for n in c.children] for c in rest)))
            else:
                items.append(spell((subject.label, node.label, rest[0].label)))
        return _frame(tree.label, items)

    def triples(self, text: str) -> tuple[str, list[Triple]] | None:
        if (tree := self.parse(text)) is None:
            return None
        triples: list[Triple] = []
        for node in tree.children:
            subject, *rest = node.children
            relations, things = (c.children for c in rest) if rest[1:] else ([node], rest)
            if len(triples) + len(relations) * len(things) > _MOST_CONJUNCTS:
                return None
            triples += [(subject.label, r.label, o.label) for r in relations for o in things]
        return tree.label, triples


def to_reversible(raw: str) -> str | None:
    """The reversible form of a raw query, one with its `ns:` prefixes. None if it is malformed."""
    if (parts := SPARQL.triples(raw)) is None:
        return None
    head, triples = parts
    # A plain conjunct is its own key, and a (subject, relation) collects its objects.
    things: dict[tuple[str, ...], list[str]] = {}
    for s, r, o in triples:
        if r in ("a", "!="):
            things[shorten(s), r, shorten(o)] = []
        else:
            things.setdefault((shorten(s), shorten(r)), []).append(shorten(o))
    relations: dict[tuple[tuple[str, ...], tuple[str, ...]], list[str]] = {}
    for key, objects in things.items():
        relations.setdefault((key[:1] if objects else key, tuple(objects)), []).append(key[1])
    items = (
        _group(key[0], names, objects) if objects else spell((key[0], key[1], key[2]))
        for (key, objects), names in relations.items()
    )
    return _frame(head, items)


def from_reversible(text: str, long_names: Mapping[str, str]) -> str | None:
    """The query in Google's preprocessed form, sorted as gold queries are, with no repeats."""
    if (parts := REVERSIBLE.triples(text)) is None:
        return None
    long = long_names.get
    triples = {(long(s, s), long(r, r), long(o, o)) for s, r, o in parts[1]}
    return preprocess(query(parts[0], sorted(triples, key=spell)))


def shorten(name: str) -> str:
    """What follows the last `ns:`, with `#` for a leading `^`."""
    return "#" * (name[0] == "^") + name.rpartition("ns:")[2] if "ns:" in name else name


def long_names(raw_queries: Iterable[str]) -> dict[str, str]:
    """What each shortened name stands for. Raises ValueError if one stands for two."""
    table: dict[str, str] = {}
    for name in sorted({word for raw in raw_queries for word in raw.split() if "ns:" in word}):
        if (other := table.setdefault(shorten(name), name)) != name:
            raise ValueError(f"{other} and {name} both shorten to {shorten(name)}")
    return table


def _group(subject: str, relations: Iterable[str], things: Iterable[str]) -> str:
    return f"{subject} ( {' , '.join(relations)} ) ( {' , '.join(things)} )"


def _frame(head: str, items: Iterable[str]) -> str:
    return f"{head.replace('count ( * )', 'count(*)')} lb ( {' ) . ( '.join(items)} ) rb"


REVERSIBLE = Reversible()
