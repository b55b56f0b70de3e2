"""The grammar that a run decodes within: the user's, or one inferred from its training targets."""

import logging
from collections.abc import Sequence
from pathlib import Path

from compgen.benchmarks.benchmark import Benchmark
from compgen.data.examples import Example
from compgen.data.sampling import sample
from compgen.data.text import read_text
from compgen.errors import UserError
from compgen.forms.grammars import inference, notation
from compgen.forms.grammars.grammar import Grammar
from compgen.records.folder import RunFolder

logger = logging.getLogger(__name__)

FILE = "targets.cfg"


def from_file(name: str, benchmark: Benchmark | None = None) -> Grammar:
    """A file that names no signs has those of the task's formalism."""
    path = Path(name).expanduser()
    if not path.is_file():
        raise UserError(f"There is no grammar file {name}.")
    signs = [inference.signs_of(benchmark.formalism)] if benchmark else []
    return notation.read(read_text(path), name, *signs)


def from_training(tasks: Sequence[tuple[Benchmark, Sequence[Example]]]) -> Grammar:
    formalisms = {benchmark.formalism.name: benchmark.formalism for benchmark, _ in tasks}
    if len(formalisms) > 1:
        raise UserError(
            f"The mixture's targets are in {' and '.join(formalisms)}, so no one grammar can be "
            "inferred. Write one, and name it in Decoding.grammar."
        )
    targets = (example.target for _, examples in tasks for example in examples)
    return inference.infer(targets, *formalisms.values())


def stored(folder: RunFolder) -> Grammar:
    path = folder.path / FILE
    if not path.exists():
        raise UserError(f"{path}, the grammar of this run, is missing.")
    return notation.read(path.read_bytes().decode(errors="replace"), str(path))


def warn_if_narrow(grammar: Grammar, benchmark: Benchmark) -> None:
    """Looks at no test target."""
    split = next((name for name in ("validation", "train") if name in benchmark.splits), None)
    rows = sample(benchmark.examples(split), 100) if split else []
    outside = [example.target for example in rows if not grammar.accepts(example.target)]
    if len(outside) > len(rows) / 10:
        logger.warning(
            "The grammar forbids %d of %d %s targets, such as: %.200s",
            *(len(outside), len(rows), split, outside[0]),
        )
