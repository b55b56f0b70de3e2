"""CFQ's dialect of SPARQL: a head and a set of conjuncts. any_sparql.py reads the rest."""

import re
from collections import Counter
from collections.abc import Hashable, Iterable, Mapping

from compgen.forms.formalism import MASK, TokenFormalism
from compgen.forms.renaming import UpToRenaming
from compgen.forms.tree import Tree

Triple = tuple[str, str, str]  # A filter is (subject, "!=", object).

_SIGNS = frozenset("(){},.")
_PLACEHOLDER = re.compile(r"M\d+")
_ENTITY = re.compile(r"M\d+|(?:ns:)?m[._]\w+")
_HEAD = re.compile(r"SELECT (?:count \( \* \)|(?:DISTINCT )?\?\w+(?: \?\w+)*) WHERE")
# No node of CFQ has more links than this. Pairing all of a degenerate one's would be quadratic.
_PAIRED = 32


def spell(triple: Triple) -> str:
    text = " ".join(triple)
    return f"FILTER ( {text} )" if triple[1] == "!=" else text


def query(head: str, triples: Iterable[Triple]) -> str:
    return f"{head} {{ {' . '.join(map(spell, triples))} }}"


class Sparql(TokenFormalism):
    """Raw or preprocessed. The tree is the head over its relations, each over its two ends."""

    name = "sparql"

    _braces = ("{", "}")

    def tokens(self, text: str) -> list[str]:
        for sign in "(){},":
            text = text.replace(sign, f" {sign} ")
        return text.split()

    def triples(self, text: str) -> tuple[str, list[Triple]] | None:
        """The head and the conjuncts, in order and with their repeats. None if malformed."""
        head, items = self._cut(text)
        triples = []
        for item in items:
            if (triple := self._triple(item.split())) is None:
                return None
            triples.append(triple)
        return (head, triples) if triples else None

    def conjuncts(self, text: str) -> tuple[str, frozenset[str]] | None:
        """The head and the set of conjuncts, by which CFQ's set match compares queries."""
        parts = self.triples(text)
        return parts and (parts[0], frozenset(map(spell, parts[1])))

    def parse(self, text: str) -> Tree | None:
        if (parts := self.triples(text)) is None:
            return None
        return Tree(parts[0], tuple(Tree(r, (Tree(s), Tree(o))) for s, r, o in parts[1]))

    def show(self, tree: Tree) -> str:
        triples = ((c.children[0].label, c.label, c.children[1].label) for c in tree.children)
        return query(tree.label, triples)

    def is_literal(self, token: str) -> bool:
        return _PLACEHOLDER.fullmatch(token) is not None

    def atoms(self, text: str) -> frozenset[str]:
        return frozenset(map(self._symbol, set(self.tokens(text)).difference(_SIGNS, self._braces)))

    def compounds(self, text: str) -> Counter[str]:
        """Each relation with the kinds of its ends, and each two relations that meet at a node.

        The query is a graph, so the order and the depth of its tree mean nothing.
        """
        found: list[str] = []
        links: dict[str, set[str]] = {}
        for subject, relation, thing in dict.fromkeys((self.triples(text) or ("", []))[1]):
            ends = ["?" if end[0] == "?" else self._symbol(end) for end in (subject, thing)]
            found.append(f"{relation}( {ends[0]} , {ends[1]} )")
            if relation == "a":
                links.setdefault(subject, set()).add(f"{thing}( * )")
            elif relation != "!=":
                links.setdefault(subject, set()).add(f"{relation}( * , __ )")
                links.setdefault(thing, set()).add(f"{relation}( __ , * )")
        return Counter(found + self._meetings(links))

    def template(self, text: str) -> str:
        """The query with its entities masked, genders and nationalities among them."""
        if (parts := self.triples(text)) is None:
            return super().template(text)

        def masked(end: str) -> str:
            return MASK if _ENTITY.fullmatch(end) else end

        return query(parts[0], sorted((masked(s), r, masked(o)) for s, r, o in parts[1]))

    def semantic_key(self, text: str) -> Hashable | None:
        """The same whatever the conjuncts' order and repeats, and the variables' names."""
        if (parts := self.triples(text)) is None:
            return None
        head, triples = parts
        mirrored = [(o, r, s) for s, r, o in triples if r == "!="]
        terms = [tuple(head.split()), *triples, *mirrored]
        return UpToRenaming(terms, {word for term in terms for word in term if word[0] == "?"})

    def _meetings(self, links: Mapping[str, set[str]]) -> list[str]:
        """Each two links of a node."""
        found: list[str] = []
        for meeting in map(sorted, links.values()):
            for i, link in enumerate(meeting, 1):
                found += [f"{link} {other}" for other in meeting[i : i + _PAIRED]]
        return found

    def _cut(self, text: str) -> tuple[str, list[str]]:
        """The head and the items between the braces. No items if the frame is malformed."""
        opening, closing = self._braces
        head, _, body = " ".join(self.tokens(text)).partition(f" {opening} ")
        if not body.endswith(f" {closing}") or not _HEAD.fullmatch(head):
            return head, []
        return head, body.removesuffix(f" {closing}").split(" . ")

    def _triple(self, words: list[str]) -> Triple | None:
        filtered = words[:2] == ["FILTER", "("] and words[-1] == ")"
        words = words[2:-1] if filtered else words
        if len(words) != 3 or filtered != (words[1] == "!=") or not self._are_names(words):
            return None
        return words[0], words[1], words[2]

    def _are_names(self, words: list[str]) -> bool:
        return _SIGNS.isdisjoint(words) and not any(brace in words for brace in self._braces)


def preprocess(raw: str) -> str:
    """A raw query in the form of Google's baselines: one line, with no leading `ns:`."""
    words = (word.removeprefix("ns:") for word in raw.replace("count(*)", "count ( * )").split())
    return " ".join("m_" + word[2:] if word.startswith("m.") else word for word in words)


SPARQL = Sparql()
