"""COGS's own logical forms (Kim and Linzen, 2020), which are conjunctions over variables."""

import re
from collections import Counter
from collections.abc import Hashable

from compgen.forms.cogs import COGS, SIGNS, tokenize
from compgen.forms.formalism import MASK, Formalism
from compgen.forms.renaming import Term, UpToRenaming
from compgen.forms.tree import Tree, between

_TERM = re.compile(
    r"((?:\* )?\w++(?:-\w+)*+(?: \. \w+)*+) \( (x _ \d+|\w+)(?: , (x _ \d+|\w+))? \)"
)
_LAMBDA = re.compile(r"LAMBDA (\w+) \. ")
_VARIABLE = re.compile(r"(?:x _ )?\d+")  # ReCOGS writes the number alone.
_TIGHT_VARIABLE = re.compile(r"\bx ?_ ?(\d+)\b")

# A variable-free form repeats a shared node, so a crafted graph could double it at every level.
_LONGEST = 20_000  # characters; COGS reaches about 500

Parts = tuple[list[str], list[Term], list[Term]]  # bound variables, fronted terms, the other terms


def _cut(text: str) -> Parts | None:
    """The parts of a form that is spaced as COGS spaces it."""
    bound, place = [], 0
    while match := _LAMBDA.match(text, place):
        bound.append(match[1])
        place = match.end()
    *fronted, body = text[place:].split(" ; ")
    terms = []
    for term in (*fronted, *body.split(" AND ")):
        if not (match := _TERM.fullmatch(term)):
            return None
        terms.append(match.groups() if match[3] else match.group(1, 2))
    return bound, terms[: len(fronted)], terms[len(fronted) :]


class CogsOriginal(Formalism):
    """`* pen ( x _ 1 ) ; roll . theme ( x _ 2 , x _ 1 )`, and ReCOGS's spelling of it.

    The tree is a `;` over the fronted terms and, last, an `AND` over the rest. Each `LAMBDA`
    is a node above that, and a name on its own is a leaf.
    """

    name = "cogs_original"

    def tokens(self, text: str) -> list[str]:
        return tokenize(_TIGHT_VARIABLE.sub(r"x _ \1", text))

    def parse(self, text: str) -> Tree | None:
        if (parts := self._parts(text)) is None:
            return Tree(text.strip()) if text.strip().isalpha() else None
        fronted, body = (
            tuple(Tree(head, tuple(map(Tree, rest))) for head, *rest in terms)
            for terms in parts[1:]
        )
        tree = Tree(";", (*fronted, Tree("AND", body)))
        for variable in reversed(parts[0]):
            tree = Tree(f"LAMBDA {variable}", (tree,))
        return tree

    def show(self, tree: Tree) -> str:
        def pieces(node: Tree) -> list[str | Tree]:
            if not node.children:
                return [node.label]
            if node.label in (";", "AND") and node.children[0].children:
                return between(node.label, node.children)
            if node.children[0].children:
                return [node.label, ".", *node.children]
            return [node.label, "(", *between(",", node.children), ")"]

        return " ".join(tree.spell(pieces))

    def terms(self, text: str) -> list[Term] | None:
        """Each term as (head, argument) or (head, argument, argument), in order."""
        parts = self._parts(text)
        return parts and parts[1] + parts[2]

    def variable_free(self, text: str) -> str | None:
        """The variable-free form, by Qiu et al.'s rules. None if there is none."""
        labels: dict[str, str] = {}
        edges: dict[str, list[tuple[str, str]]] = {}
        parents: dict[str, int] = {}
        for term in self.terms(text) or ():
            word, _, role = term[0].partition(" . ")
            label = labels.setdefault(term[1], word)
            if label != word and label.removeprefix("* ") != word.removeprefix("* "):
                return None
            if bool(role) != (len(term) == 3):
                return None
            if role:
                edges.setdefault(term[1], []).append((role, term[2]))
                parents[term[2]] = parents.get(term[2], 0) + 1
        order = [node for node in labels if node not in parents]
        names = parents.keys() - labels.keys()
        if len(order) != 1 or not all(map(_VARIABLE.fullmatch, labels)):
            return None
        for node in order:  # Grows, so that each node follows all its parents.
            for _, child in edges.get(node, ()):
                parents[child] -= 1
                if not parents[child]:
                    order.append(child)
        if any(parents.values()) or any(map(_VARIABLE.fullmatch, names)):  # a cycle, or no label
            return None
        for node in reversed(order):
            if node in edges:
                roles = [f"{role} = {labels.get(child, child)}" for role, child in edges[node]]
                labels[node] += f" ( {' , '.join(roles)} )"
                if len(labels[node]) > _LONGEST:
                    return None
        return labels[order[0]]

    def is_literal(self, token: str) -> bool:
        return _VARIABLE.fullmatch(token) is not None

    def atoms(self, text: str) -> frozenset[str]:
        words = set(self.tokens(text)) - SIGNS - {"x", "_", "AND"}
        return frozenset(word for word in words if not word.isdigit())

    def compounds(self, text: str) -> Counter[str]:
        """Those of the variable-free form, so that a word's position plays no part."""
        if free := self.variable_free(text):
            return COGS.compounds(free)
        terms = self.terms(text) or []
        words = {term[1]: term[0] for term in terms if len(term) == 2}
        return Counter(
            f"{head}( {' , '.join(words.get(a) or self._symbol(a) for a in arguments)} )"
            for head, *arguments in terms
            if len(arguments) == 2
        )

    def template(self, text: str) -> str:
        if free := self.variable_free(text):
            return COGS.template(free)
        terms = self.terms(text)
        if terms is None:
            return super().template(text)
        return " ".join(head if rest else MASK for head, _, *rest in terms)

    def semantic_key(self, text: str) -> Hashable | None:
        """The same whatever the order of the terms and the numbers of the variables."""
        if (parts := self._parts(text)) is None:
            return self.parse(text)
        bound, terms = parts[0], parts[1] + parts[2]
        arguments = {argument for term in terms for argument in term[1:]}
        variables = {*filter(_VARIABLE.fullmatch, arguments), *bound}
        return UpToRenaming([("LAMBDA", *bound), *terms], variables)

    def _parts(self, text: str) -> Parts | None:
        # The first try spares well-spaced forms the tokenizer, but takes `x_1` for a name.
        return ("x_" not in text and _cut(text)) or _cut(" ".join(self.tokens(text)))


COGS_ORIGINAL = CogsOriginal()
