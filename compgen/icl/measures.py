"""Coverage and precision (Qiu et al., 2022, section C.1)."""

import functools
import re
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

from compgen.data.examples import Example
from compgen.forms.formalism import Formalism
from compgen.icl.prompts import Prompt

_PIECE = re.compile(r"\d+|[^\W\d]+")


@functools.lru_cache(maxsize=1 << 14)  # An exemplar serves many queries.
def _shown(formalism: Formalism, source: str, target: str) -> frozenset[str]:
    text = f"{source} {target}"
    return frozenset([*formalism.tokens(target), *source.split(), *_PIECE.findall(text)])


def is_covered(formalism: Formalism, query: Example, exemplars: Sequence[Example]) -> bool:
    """Whether the exemplars and the query's input hold every token of the gold target.

    A literal, such as "team lunch", is there if each of its words is.
    """
    shown = _shown(formalism, query.input, "").union(
        *(_shown(formalism, exemplar.input, exemplar.target) for exemplar in exemplars)
    )
    return all(
        token in shown or (formalism.is_literal(token) and shown.issuperset(_PIECE.findall(token)))
        for token in formalism.tokens(query.target)
    )


def describe(formalism: Formalism, query: Example, prompt: Prompt) -> dict[str, Any]:
    """What a prediction's row records of its prompt."""
    return {
        "exemplars": [exemplar.id for exemplar in prompt.exemplars],
        "prompt_tokens": prompt.tokens,
        "covered": is_covered(formalism, query, prompt.exemplars),
    }


def summarize(rows: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Precision is given for scored rows, and is None if none of them is covered."""
    counts = [len(row["exemplars"]) for row in rows]
    covered = [row for row in rows if row["covered"]]
    summary: dict[str, Any] = {
        "coverage": 100 * len(covered) / len(rows),
        "mean_exemplars": statistics.fmean(counts),
        "std_exemplars": statistics.pstdev(counts),
    }
    if "correct" in rows[0]:
        right = sum(bool(row["correct"]) for row in covered)
        summary["precision"] = 100 * right / len(covered) if covered else None
    return summary
