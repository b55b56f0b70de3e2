"""Shows how targets are read: each one's tree, atoms and template."""

from collections.abc import Iterator, Sequence
from typing import Any

from compgen.data.examples import Example, pairs
from compgen.forms.copies import with_copies
from compgen.forms.formalism import Formalism
from compgen.forms.tree import Tree
from compgen.report.names import printable

_DEEPEST = 30  # Deeper nodes are not indented further.
_MOST_LINES = 40  # of a tree that nobody asked for


def readings(examples: Sequence[Example], formalism: Formalism, count: int) -> list[dict[str, Any]]:
    """Reads `count` different targets, spread evenly over the examples."""
    formalism = with_copies(formalism, pairs(examples))
    distinct = list({example.target: example for example in examples}.values())
    count = min(count, len(distinct))
    return [
        {
            "input": example.input,
            "target": example.target,
            "tree": list(_outline(tree)) if (tree := formalism.parse(example.target)) else None,
            "atoms": sorted(formalism.atoms(example.target)),
            "template": formalism.template(example.target),
        }
        for example in (distinct[n * len(distinct) // count] for n in range(count))
    ]


def as_text(reading: dict[str, Any], most: int | None = None) -> str:
    """`most` limits the lines of the tree."""
    tree = reading["tree"] or ["none: the target does not parse"]
    if most and len(tree) > most:
        tree = [*tree[:most], f"and {len(tree) - most:,} more nodes"]
    rows = [(key, reading[key]) for key in ("input", "target")]
    rows += [("" if number else "tree", line) for number, line in enumerate(tree)]
    rows += [("atoms", "  ".join(reading["atoms"])), ("template", reading["template"])]
    return "\n".join(f"{label:10}{printable(text)}" for label, text in rows)


def one_reading(examples: Sequence[Example], formalism: Formalism) -> str:
    """For a command to show before it relies on the formalism."""
    [reading] = readings(examples, formalism, 1)
    title = f"One target, read as {formalism.name} (`cgen audit --show N` shows more):"
    return f"{title}\n{as_text(reading, _MOST_LINES)}"


def _outline(tree: Tree) -> Iterator[str]:
    """A line for each node, indented by its depth."""
    stack = [(tree, 0)]
    while stack:
        node, depth = stack.pop()
        yield "  " * min(depth, _DEEPEST) + (node.label or '""')
        stack.extend((child, depth + 1) for child in reversed(node.children))
