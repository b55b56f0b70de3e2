"""Bracket trees whose label stands inside the bracket: S-expressions, Lispress and TOP."""

import re
from collections import Counter
from collections.abc import Hashable
from typing import ClassVar

from compgen.forms.formalism import MASK, PUNCTUATION, Formalism, TokenFormalism
from compgen.forms.renaming import node_key
from compgen.forms.tree import Tree


class SExpressions(TokenFormalism):
    """`(f a (g b))`. `(f)` is the leaf `f()`, and a list that starts with a list is a `()`."""

    name = "sexpr"

    def parse(self, text: str) -> Tree | None:
        stack: list[list[Tree]] = [[]]
        for token in self.tokens(text):
            if token == "(":
                stack.append([])
            elif token == '"' or (token == ")" and len(stack) == 1):
                return None
            elif token == ")":
                items = stack.pop()
                head = items[0] if items else None
                if (
                    not head
                    or head.children
                    or head.label[-1] == ")"
                    or self.is_literal(head.label)
                ):
                    stack[-1].append(Tree("()", tuple(items)))
                else:
                    stack[-1].append(Tree(head.label + "()" * (len(items) == 1), tuple(items[1:])))
            else:
                stack[-1].append(Tree(token))
        return stack[0][0] if len(stack) == len(stack[0]) == 1 else None

    def show(self, tree: Tree) -> str:
        def pieces(node: Tree) -> list[str | Tree]:
            if not node.children and not node.label.endswith("()"):
                return [node.label]
            head = node.label.removesuffix("()")
            return ["(", *([head] if head else []), *node.children, ")"]

        tokens = tree.spell(pieces)
        return "".join(
            token if self._touch(before, token) else f" {token}"
            for before, token in zip(["(", *tokens], tokens, strict=False)
        )

    def _touch(self, left: str, right: str) -> bool:
        return left == "(" or right == ")"


class Lispress(SExpressions):
    """SMCalFlow's programs. A type argument, `(^(Event) f)`, is a `^` over the type and `f`."""

    name = "lispress"

    def semantic_key(self, text: str) -> Hashable | None:
        """The same however the constraints that `&` joins are ordered and grouped."""

        def joined(keys: list[str]) -> str:
            return keys[0] if len(keys) == 1 else node_key("&", sorted(keys))

        def conjuncts(node: Tree, arguments: list[list[str]]) -> list[str]:
            if node.label != "&" or len(arguments) < 2:
                return [node_key(node.label, map(joined, arguments))]
            *others, longest = sorted(arguments, key=len)
            longest.extend(key for keys in others for key in keys)
            return longest

        tree = self.parse(text)
        return joined(tree.fold(conjuncts)) if tree else None

    def _touch(self, left: str, right: str) -> bool:
        return super()._touch(left, right) or (left in ("^", "#") and right == "(")


class Top(Formalism):
    """Task-oriented parses, `[IN:GET_WEATHER in [SL:LOCATION Paris ] ]`. Words are literals.

    A parse that starts with a round bracket has round ones throughout. The other kind is text.
    """

    name = "top"
    finds_copies = False

    _TOKENS: ClassVar = {
        "[]": re.compile(r"\[\s*[^\s\[\]]*|\]|[^\s\[\]]+"),
        "()": re.compile(r"\(\s*[^\s()]*|\)|[^\s()]+"),
    }

    @staticmethod
    def brackets(text: str) -> str:
        return "()" if text.lstrip().startswith("(") else "[]"

    def tokens(self, text: str) -> list[str]:
        return ["".join(token.split()) for token in self._TOKENS[self.brackets(text)].findall(text)]

    def parse(self, text: str) -> Tree | None:
        """Its labels start with a square bracket, whichever kind the text has."""
        opening, closing = tuple(self.brackets(text))
        stack: list[tuple[str, list[Tree]]] = [("", [])]
        for token in self.tokens(text):
            if token[0] == opening and len(token) > 1:
                stack.append((f"[{token[1:]}", []))
            elif token == opening or len(stack) == 1:
                return None
            elif token == closing:
                label, children = stack.pop()
                stack[-1][1].append(Tree(label, tuple(children)))
            else:  # A word in square brackets must not pass for a label.
                stack[-1][1].append(Tree(f"\\{token}" if token[0] in "[]" else token))
        return stack[0][1][0] if len(stack) == len(stack[0][1]) == 1 else None

    def show(self, tree: Tree, brackets: str = "[]") -> str:
        def pieces(node: Tree) -> list[str | Tree]:
            if self.is_literal(node.label):
                return [node.label[node.label[:2] in ("\\[", "\\]") :]]
            return [brackets[0] + node.label[1:], *node.children, brackets[1]]

        return " ".join(tree.spell(pieces))

    def is_literal(self, token: str) -> bool:
        return token[:1] not in "[]"

    def symbols(self, text: str) -> set[str]:
        return set(self._structure(text))

    def atoms(self, text: str) -> frozenset[str]:
        structure = self._structure(text)
        has_words = len(structure) < len(self.tokens(text))
        return frozenset([*structure, *[MASK] * has_words]) - PUNCTUATION

    def compounds(self, text: str) -> Counter[str]:
        """Each intent or slot with each one directly inside it, wherever the words put it."""
        tree = self.parse(text)
        return Counter(
            f"{node.label} {child.label}"
            for node in (tree.walk() if tree else ())
            for child in node.children
            if not self.is_literal(child.label)
        )

    def template(self, text: str) -> str:
        return " ".join(self._structure(text))

    def _structure(self, text: str) -> list[str]:
        """The labels and the closing brackets."""
        brackets = self.brackets(text)
        return [token for token in self.tokens(text) if token[0] in brackets]


SEXPR = SExpressions()
LISPRESS = Lispress()
TOP = Top()
