"""COGS's variable-free logical forms (Qiu et al., 2022)."""

import re
from collections.abc import Hashable
from functools import lru_cache

from compgen.forms.formalism import MASK, TokenFormalism
from compgen.forms.renaming import node_key
from compgen.forms.tree import Tree

SIGNS = frozenset("(),=;.")

_ROLE = re.compile(r"[^\s(),=*;.]+(?: \. [^\s(),=*;.]+)*")
_HEAD = re.compile(r"(?:\* )?[^\s(),=*;.]+")


def tokenize(text: str) -> list[str]:
    for sign in "(),=*;.":
        text = text.replace(sign, f" {sign} ")
    return text.split()


@lru_cache(maxsize=4)  # Scoring asks several things of one prediction in a row.
def _parse(text: str) -> Tree | None:
    stack: list[tuple[str, list[Tree]]] = []  # words and roles, by turns
    words: list[str] = []
    done: Tree | None = None
    for token in [*tokenize(text), ""]:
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


_FILLER = re.compile(f"= {_HEAD.pattern}")


@lru_cache(maxsize=4)
def _masked(text: str) -> str:
    return _FILLER.sub(f"= {MASK}", " ".join(["=", *tokenize(text)]))[2:]


@lru_cache(maxsize=1 << 14)  # Many programs share a template, and it alone decides this.
def _is_well_formed(template: str) -> bool:
    return _parse(template) is not None


class Cogs(TokenFormalism):
    """`give ( agent = Mia , theme = * pen )`: a word's children are roles, and a role's a word."""

    name = "cogs"
    finds_copies = False  # COGS tests words in new roles, so its words stay atoms.

    def tokens(self, text: str) -> list[str]:
        return tokenize(text)

    def parse(self, text: str) -> Tree | None:
        return _parse(text)

    def parses(self, text: str) -> bool:
        return _is_well_formed(_masked(text))

    def show(self, tree: Tree) -> str:
        def pieces(word: Tree) -> list[str | Tree]:
            spelt: list[str | Tree] = [word.label]
            for place, role in enumerate(word.children):
                spelt += ["," if place else "(", role.label, "=", *role.children]
            return [*spelt, ")"] if word.children else spelt

        return " ".join(tree.spell(pieces))

    def atoms(self, text: str) -> frozenset[str]:
        return frozenset(self.tokens(text)) - SIGNS

    def template(self, text: str) -> str:
        """The roles alone: in COGS every noun, name and verb is a literal."""
        masked = _masked(text)
        return masked if _is_well_formed(masked) else super().template(text)

    def semantic_key(self, text: str) -> Hashable | None:
        """The same whatever the order of a word's roles."""
        tree = self.parse(text)
        if tree is None:
            return None
        return tree.fold(lambda node, keys: node_key(node.label, sorted(keys)))


COGS = Cogs()
