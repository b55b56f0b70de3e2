"""Targets with no structure that we know of: SCAN's actions, prose."""

from collections import Counter
from itertools import pairwise

from compgen.forms.formalism import TokenFormalism
from compgen.forms.tree import Tree


class Tokens(TokenFormalism):
    """A flat sequence, whose compounds are its bigrams."""

    name = "tokens"

    def parse(self, text: str) -> Tree | None:
        tokens = self.tokens(text)
        return Tree("", tuple(map(Tree, tokens))) if tokens else None

    def show(self, tree: Tree) -> str:
        return " ".join(child.label for child in tree.children)

    def compounds(self, text: str) -> Counter[str]:
        return Counter(map(" ".join, pairwise(self._masked(self.tokens(text)))))


class Unknown(Tokens):
    """Programs that no formalism fits.

    They can be trained on and matched exactly. Their tokens are not their atoms, so nothing that
    rests on atoms, compounds or templates may be reported.
    """

    name = "unknown"
    is_known = False


TOKENS = Tokens()
UNKNOWN = Unknown()
