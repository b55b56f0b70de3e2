"""COGS's own logical forms (Kim and Linzen, 2020), which are conjunctions over variables."""

import re
from collections import Counter
from collections.abc import Hashable
from functools import lru_cache

from compgen.forms.cogs import COGS, SIGNS, tokenize
from compgen.forms.formalism import MASK, TokenFormalism
from compgen.forms.renaming import Term, UpToRenaming
from compgen.forms.tree import Tree, between

_TERM = re.compile(
    # SLOG writes ? for what a question asks, and ReCOGS then gives that a term of its own.
    r"((?:\* )?\w++(?:-\w+)*+(?: \. \w+)*+|\?) \( (x _ \d+|\w+|\?)(?: , (x _ \d+|\w+|\?))? \)"
)
_LAMBDA = re.compile(r"LAMBDA (\w+) \. ")
_VARIABLE = re.compile(r"(?:x _ )?\d+")  # ReCOGS writes the number alone.
_TIGHT_VARIABLE = re.compile(r"\bx ?_ ?(\d+)\b")
# A noun, a verb or a name, in a well-spaced form.
_WORD = re.compile(r"(?<![\w-])(?<!\. )(?!nmod )([^\W\d][\w-]++)(?= \. | \( [^,)]++\)| \))")
_NUMBERED = re.compile(r"\bw(\d+)\b")

# A variable-free form repeats a shared node, so a crafted graph could double it at every level.
_LONGEST = 20_000  # characters; COGS reaches about 500

Parts = tuple[list[str], list[Term], list[Term]]  # bound variables, fronted terms, the other terms


@lru_cache(maxsize=4)  # Scoring asks several things of one prediction in a row.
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


def _as_cogs(terms: list[Term]) -> list[Term]:
    """ReCOGS's `run ( 2 ) AND agent ( 2 , 1 )` becomes COGS's `run . agent ( 2 , 1 )`."""
    bare = [len(t) == 3 and (" . " not in t[0] or t[0].startswith("nmod . ")) for t in terms]
    if not any(bare):
        return terms
    words = {term[1]: term[0].removeprefix("* ") for term in terms if len(term) == 2}
    verbs = {t[1] for t in terms if len(t) == 3 and not t[0].startswith("nmod")}
    return [
        (f"{words[term[1]]} . {term[0]}", *term[1:]) if is_bare and term[1] in words else term
        for term, is_bare in zip(terms, bare, strict=True)
        if len(term) == 3 or term[1] not in verbs
    ]


def _cut_relative_clauses(
    labels: dict[str, str], edges: dict[str, list[tuple[str, str]]], parents: dict[str, int]
) -> None:
    """A relative clause's verb points back at its noun. As in SLOG, it gets a bare copy of it."""
    clauses = [(noun, verb) for noun in edges for role, verb in edges[noun] if role == "nmod"]
    for noun, verb in clauses:
        within = [verb]
        for node in within:  # Grows, along the verbs of the clause.
            for place, (role, child) in enumerate(edges.get(node, ())):
                if child == noun:
                    copy = f"{len(labels):08}"
                    labels[copy], parents[copy] = labels[noun], 1
                    edges[node][place] = role, copy
                    parents[noun] -= 1
                elif role in ("xcomp", "ccomp") and child not in within:
                    within.append(child)
        if parents.get(noun) == 0:
            del parents[noun]


class CogsOriginal(TokenFormalism):
    """`* pen ( x _ 1 ) ; roll . theme ( x _ 2 , x _ 1 )`, and ReCOGS's spelling of it.

    The tree is a `;` over the fronted terms and, last, an `AND` over the rest. Each `LAMBDA`
    is a node above that, and a name on its own is a leaf.
    """

    name = "cogs_original"
    finds_copies = False  # COGS tests words in new roles, so its words stay atoms.

    def tokens(self, text: str) -> list[str]:
        is_spaced = text.count("_") == text.count("x _ ")
        return tokenize(text if is_spaced else _TIGHT_VARIABLE.sub(r"x _ \1", text))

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

    def parses(self, text: str) -> bool:
        return self._parts(text) is not None or text.strip().isalpha()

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
        for term in _as_cogs(self.terms(text) or []):
            word, _, role = term[0].partition(" . ")
            label = labels.setdefault(term[1], word)
            if label != word and label.removeprefix("* ") != word.removeprefix("* "):
                return None
            if bool(role) != (len(term) == 3):
                return None
            if role:
                edges.setdefault(term[1], []).append((role, term[2]))
                parents[term[2]] = parents.get(term[2], 0) + 1
        if "nmod (" in text or "nmod(" in text:
            _cut_relative_clauses(labels, edges, parents)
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
        pieces = _WORD.split(text)
        words = {word: f"w{n}" for n, word in enumerate(dict.fromkeys(pieces[1::2]))}
        pieces[1::2] = map(words.__getitem__, pieces[1::2])
        if not _NUMBERED.search(text) and (found := _free_compounds("".join(pieces))):
            return Counter({pattern.format(*words): count for pattern, count in found})
        if free := self.variable_free(text):
            return COGS.compounds(free)
        terms = _as_cogs(self.terms(text) or [])
        nouns = {term[1]: term[0] for term in terms if len(term) == 2}
        return Counter(
            f"{head}( {' , '.join(nouns.get(a) or self._symbol(a) for a in arguments)} )"
            for head, *arguments in terms
            if len(arguments) == 2
        )

    def template(self, text: str) -> str:
        if found := _free_template(_WORD.sub("w", text)):
            return found
        terms = self.terms(text)
        if terms is None:
            return super().template(text)
        return " ".join(head if rest else MASK for head, _, *rest in _as_cogs(terms))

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


@lru_cache(maxsize=1 << 14)  # With their words masked, few forms differ.
def _free_template(text: str) -> str | None:
    free = COGS_ORIGINAL.variable_free(text)
    return free and COGS.template(free)


@lru_cache(maxsize=1 << 14)
def _free_compounds(text: str) -> list[tuple[str, int]]:
    """Takes a form whose words are w0, w1 and so on. Its compounds are patterns for `format`."""
    found = COGS.compounds(COGS_ORIGINAL.variable_free(text) or "")
    return [(_NUMBERED.sub(r"{\1}", compound), count) for compound, count in found.items()]
