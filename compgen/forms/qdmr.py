"""The programs of Break (Wolfson et al., 2020): lists of steps that refer to earlier ones."""

import ast
import functools
import re
import warnings
from collections import Counter
from collections.abc import Hashable

from compgen.forms.formalism import MASK, Formalism
from compgen.forms.tree import Tree

_LONGEST = 20_000  # characters
_REFERENCE = re.compile(r"#\d+")
# The first argument of these is one of a few words, such as `count` or `max`, and no phrase.
_TAKE_A_KEYWORD = frozenset({"AGGREGATE", "GROUP", "SUPERLATIVE", "COMPARISON", "ARITHMETIC"})
_CONNECTIVES = frozenset({"logical_and", "logical_or", "if_exist"})


class Qdmr(Formalism):
    """`["SELECT['cubes']", "FILTER['#1', 'that are red']"]`, with or without the outer quotes.

    The tree is a `[]` over the steps, each an operator over its arguments.
    """

    name = "qdmr"
    finds_copies = False  # Every phrase is a literal, whether or not the question has it.

    def parse(self, text: str) -> Tree | None:
        return _parse(text.strip()) if len(text) <= _LONGEST else None

    def show(self, tree: Tree) -> str:
        return repr([f"{step.label}{[a.label for a in step.children]}" for step in tree.children])

    def atoms(self, text: str) -> frozenset[str]:
        """The operators and their keywords."""
        parts = (part for step in self._steps(text) for piece in step for part in piece.split())
        return frozenset(part for part in parts if not _REFERENCE.fullmatch(part))

    def compounds(self, text: str) -> Counter[str]:
        """Each operator with one argument, where a reference stands for its step's operator."""
        steps = self._steps(text)
        operators = {f"#{number}": step[0] for number, step in enumerate(steps, 1)}
        return Counter(
            f"{operator}( {place}: {operators.get(part, part)} )"
            for operator, *arguments in steps
            for place, argument in enumerate(arguments, 1)
            for part in argument.split()
        )

    def template(self, text: str) -> str:
        steps = (f"{operator} ( {' , '.join(rest)} )" for operator, *rest in self._steps(text))
        return " ; ".join(steps) or super().template(text)

    def semantic_key(self, text: str) -> Hashable | None:
        """The same whatever the quotes."""
        return self.parse(text)

    def _steps(self, text: str) -> list[list[str]]:
        """Each step's operator and arguments. Of a phrase, only its references are kept."""
        steps = []
        for step in tree.children if (tree := self.parse(text)) else ():
            arguments = [child.label for child in step.children]
            keywords = int(step.label in _TAKE_A_KEYWORD)
            if arguments and arguments[0] in _CONNECTIVES:
                keywords = 1 if arguments[0] == "if_exist" else 2  # Then `true` or `false`.
            steps.append([step.label, *arguments[:keywords], *map(_masked, arguments[keywords:])])
        return steps


def _masked(argument: str) -> str:
    if _REFERENCE.fullmatch(argument):
        return argument
    return " ".join([MASK, *_REFERENCE.findall(argument)])


@functools.lru_cache(1 << 14)
def _parse(text: str) -> Tree | None:
    try:
        match _expression(text):
            case ast.List(elts=[_, *_] as steps):
                return Tree("[]", tuple(map(_step, steps)))
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        pass
    return None


def _expression(text: str) -> ast.expr:
    with warnings.catch_warnings(action="ignore"):  # Python warns of an odd escape in a string.
        return ast.parse(text, mode="eval").body


def _step(node: ast.expr) -> Tree:
    if isinstance(node, ast.Constant) and isinstance(node.value, str):
        node = _expression(node.value)
    if not isinstance(node, ast.Subscript) or not isinstance(node.value, ast.Name):
        raise ValueError("A step is an operator with its arguments in square brackets.")
    arguments = []
    for item in node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]:
        if not isinstance(item, ast.Constant) or not isinstance(item.value, str):
            raise ValueError("An argument is a string.")
        arguments.append(Tree(item.value))
    return Tree(node.value.id, tuple(arguments))


QDMR = Qdmr()
