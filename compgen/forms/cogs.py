"""COGS's logical forms: the original, with variables, and the variable-free one."""

import re
from collections import Counter
from collections.abc import Hashable

from compgen.forms.formalism import MASK, Formalism
from compgen.forms.renaming import Term, canonical, node_key
from compgen.forms.tree import Tree, between

_TOKEN = re.compile(r"[(),=*;.]|[^\s(),=*;.]+")
_SIGNS = frozenset("(),=*;.")
_ROLE = re.compile(r"[^\s(),=*;.]+(?: \. [^\s(),=*;.]+)*")
_HEAD = re.compile(r"(?:\* )?[^\s(),=*;.]+")
_TERM = re.compile(r"(\* )?(\w+(?:-\w+)*(?: \. \w+)*) \( (x _ \d+|\w+)(?: , (x _ \d+|\w+))? \)")
_LAMBDAS = re.compile(r"(?:LAMBDA \w+ \. )*")
_VARIABLE = re.compile(r"(?:x _ )?\d+")  # ReCOGS writes the number alone.
_TIGHT_VARIABLE = re.compile(r"\bx ?_ ?(\d+)\b")

# A variable-free form repeats a shared node, so a crafted graph could double it at every level.
_MOST_NODES = 100_000


class Cogs(Formalism):
    """`give ( agent = Mia , theme = * pen )`: a word's children are roles, and a role's a word."""

    name = "cogs"

    def tokens(self, text: str) -> list[str]:
        return _TOKEN.findall(text)

    def parse(self, text: str) -> Tree | None:
        stack: list[tuple[str, list[Tree]]] = []  # words and roles, by turns
        words: list[str] = []
        done: Tree | None = None
        for token in [*self.tokens(text), ""]:
            if token and token not in "(),=":
                words.append(token)
                continue
            label, words = " ".join(words), []
            in_role = len(stack) % 2 == 0  # The root stands as if in a role.
            if token == "=" and not in_role and _ROLE.fullmatch(label):
                stack.append((label, []))
                continue
            if token == "=" or not in_role or (label if done else not _HEAD.fullmatch(label)):
                return None
            if token == "(" and not done:
                stack.append((label, []))
                continue
            filler = done or Tree(label)
            if not token or not stack or token == "(":
                return None if token or stack else filler
            role = stack.pop()[0]
            stack[-1][1].append(Tree(role, (filler,)))
            done = Tree(stack[-1][0], tuple(stack.pop()[1])) if token == ")" else None
        return None

    def show(self, tree: Tree) -> str:
        return self._spell(tree, masked=False)

    def atoms(self, text: str) -> frozenset[str]:
        return frozenset(self.tokens(text)) - (_SIGNS - {"*"})

    def template(self, text: str) -> str:
        """The roles alone: in COGS every noun, name and verb is a literal."""
        tree = self.parse(text)
        return self._spell(tree, masked=True) if tree else super().template(text)

    def semantic_key(self, text: str) -> Hashable | None:
        """The same whatever the order of a word's roles."""
        tree = self.parse(text)
        if tree is None:
            return None
        return tree.fold(lambda node, keys: node_key(node.label, sorted(keys)))

    @staticmethod
    def _spell(tree: Tree, *, masked: bool) -> str:
        def pieces(word: Tree) -> list[str | Tree]:
            spelt: list[str | Tree] = [MASK if masked else word.label]
            for place, role in enumerate(word.children):
                spelt += ["," if place else "(", role.label, "=", *role.children]
            return [*spelt, ")"] if word.children else spelt

        return " ".join(tree.spell(pieces))


class CogsOriginal(Formalism):
    """`* pen ( x _ 1 ) ; roll . theme ( x _ 2 , x _ 1 )`, and ReCOGS's spelling of it.

    The tree is a `;` over the fronted terms and, last, an `AND` over the rest. Each `LAMBDA`
    is a node above that, and a name on its own is a leaf.
    """

    name = "cogs_original"

    def tokens(self, text: str) -> list[str]:
        return _TOKEN.findall(_TIGHT_VARIABLE.sub(r"x _ \1", text))

    def parse(self, text: str) -> Tree | None:
        text = " ".join(self.tokens(text))
        if text.isalpha():
            return Tree(text)
        lambdas = _LAMBDAS.findall(text[: text.find("(") + 1])[0]
        *fronted, body = text[len(lambdas) :].split(" ; ")
        terms = []
        for term in (*fronted, *body.split(" AND ")):
            if not (match := _TERM.fullmatch(term)):
                return None
            star, head, *arguments = match.groups()
            terms.append(Tree((star or "") + head, tuple(Tree(a) for a in arguments if a)))
        tree = Tree(";", (*terms[: len(fronted)], Tree("AND", tuple(terms[len(fronted) :]))))
        for variable in reversed(lambdas.split()[1::3]):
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
        tree = self.parse(text)
        if tree is None:
            return None
        return [
            (node.label, *(child.label for child in node.children))
            for node in tree.walk()
            if node.children and not node.children[0].children
        ]

    def variable_free(self, text: str) -> Tree | None:
        """The same meaning as a `Cogs` tree, by Qiu et al.'s rules. None if it has none."""
        terms = self.terms(text)
        if not terms:
            return None
        labels: dict[str, str] = {}
        edges: dict[str, list[tuple[str, str]]] = {}
        for head, node, *child in terms:
            word, _, role = head.partition(" . ")
            if labels.setdefault(node, word).removeprefix("* ") != word.removeprefix("* "):
                return None
            if bool(role) != bool(child) or not _VARIABLE.fullmatch(node):
                return None
            edges.setdefault(node, []).extend((role, argument) for argument in child)
        parents = Counter(child for out in edges.values() for _, child in out)
        order = [node for node in edges if not parents[node]]
        if len(order) != 1 or any(_VARIABLE.fullmatch(n) and n not in labels for n in parents):
            return None
        for node in order:  # Grows, so that each node follows all its parents.
            for _, child in edges.get(node, ()):
                parents[child] -= 1
                if not parents[child]:
                    order.append(child)
        if any(parents.values()):  # a cycle
            return None
        trees: dict[str, Tree] = {}
        sizes: dict[str, int] = {}
        for node in reversed(order):
            out = edges.get(node, ())
            roles = tuple(Tree(role, (trees[child],)) for role, child in out)
            trees[node] = Tree(labels.get(node, node), roles)
            sizes[node] = 1 + sum(sizes[child] for _, child in out)
        return trees[order[0]] if sizes[order[0]] <= _MOST_NODES else None

    def is_literal(self, token: str) -> bool:
        return _VARIABLE.fullmatch(token) is not None

    def atoms(self, text: str) -> frozenset[str]:
        words = set(self.tokens(text)) - (_SIGNS - {"*"}) - {"x", "_", "AND"}
        return frozenset(word for word in words if not word.isdigit())

    def compounds(self, text: str) -> Counter[str]:
        """Those of the variable-free form, so that a word's position plays no part."""
        if tree := self.variable_free(text):
            return COGS.compounds(COGS.show(tree))
        terms = self.terms(text) or []
        words = {term[1]: term[0] for term in terms if len(term) == 2}
        return Counter(
            f"{head}( {' , '.join(words.get(a) or self._symbol(a) for a in arguments)} )"
            for head, *arguments in terms
            if len(arguments) == 2
        )

    def template(self, text: str) -> str:
        if tree := self.variable_free(text):
            return COGS.template(COGS.show(tree))
        terms = self.terms(text)
        if terms is None:
            return super().template(text)
        return " ".join(head if rest else MASK for head, _, *rest in terms) or MASK

    def semantic_key(self, text: str) -> Hashable | None:
        """The same whatever the order of the terms and the numbers of the variables."""
        terms = self.terms(text)
        if terms is None:
            return None
        tokens = self.tokens(text)
        bound = [tokens[i + 1] for i, token in enumerate(tokens[:-1]) if token == "LAMBDA"]
        whole = [("LAMBDA", *bound), *terms] if terms else [tuple(tokens)]
        variables = {a for term in terms for a in term[1:] if self.is_literal(a)}.union(bound)
        return canonical(whole, variables.__contains__)


COGS = Cogs()
COGS_ORIGINAL = CogsOriginal()
