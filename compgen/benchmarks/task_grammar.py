"""The grammar that a task's training examples give, and how much of its gold a grammar admits."""

import functools
import logging
from collections.abc import Sequence
from typing import Any

from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import Example
from compgen.forms.flat import grammar as flat_grammar
from compgen.forms.flat.form import Flat
from compgen.forms.grammars import inference
from compgen.forms.grammars.grammar import Grammar
from compgen.forms.targets import TargetForm

logger = logging.getLogger(__name__)

_CHECKED = 1000


def infer(
    task: Benchmark,
    train: Sequence[Example],
    *,
    tight: bool = False,
    form: TargetForm | None = None,
) -> Grammar:
    """The tight grammar is for sampling, and admits no new words."""
    if isinstance(form, Flat):
        return flat_grammar.infer(form, [(example.input, example.target) for example in train])
    return inference.infer(
        [example.target for example in train],
        task.formalism,
        tight=tight,
        inputs=None if tight else [example.input for example in train],
        any_names="{" in task.database or len({e.extra.get("db_id") for e in train}) > 1,
    )


def coverage(grammar: Grammar, task: Benchmark, form: TargetForm) -> dict[str, Any] | None:
    """Says, and returns, how much of validation's gold the grammar admits. It reads no test set."""
    split = next((name for name in ("validation", "train") if name in task.splits), None)
    if split is None:
        return None
    examples = task.sample(split, _CHECKED if split == "validation" else _CHECKED // 10)
    written = ((example.input, form.write(example.target)) for example in examples)
    accepts = functools.cache(grammar.accepts)
    outside = [
        text
        for source, text in written
        if not (accepts if (own := grammar.for_input(source)) is grammar else own.accepts)(text)
    ]
    admitted, total = len(examples) - len(outside), len(task.examples(split))
    said = f"The grammar admits {admitted:,} of {len(examples):,} {split} targets"
    said += f" (a sample of {total:,})" * (total > len(examples))
    if outside:
        logger.warning(
            "%s, so %.1f%% can't be got right. One is: %.200s",
            said,
            100 * len(outside) / len(examples),
            outside[0],
        )
    else:
        logger.info("%s.", said)
    return {"split": split, "n": len(examples), "admitted": 100 * admitted / len(examples)}
