"""Targets with no structure that we know of: SCAN's actions, prose."""

from collections import Counter
from itertools import pairwise

from compgen.forms.formalism import Formalism
from compgen.forms.tree import Tree


class Tokens(Formalism):
    """A flat sequence, whose compounds are its bigrams."""

    name = "tokens"

    def parse(self, text: str) -> Tree | None:
        tokens = self.tokens(text)
        return Tree("", tuple(map(Tree, tokens))) if tokens else None

    def show(self, tree: Tree) -> str:
        return " ".join(child.label for child in tree.children)

    def compounds(self, text: str) -> Counter[str]:
        return Counter(map(" ".join, pairwise(self._masked(self.tokens(text)))))


TOKENS = Tokens()
