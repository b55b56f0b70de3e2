"""The grammar that a run decodes within: the user's, or one inferred from its training targets."""

import logging
from pathlib import Path
from typing import Any

from compgen.benchmarks.benchmark import Benchmark
from compgen.data.sampling import sample
from compgen.data.text import read_text
from compgen.errors import UserError
from compgen.experiments.config.settings import Decoding
from compgen.experiments.task_data import TaskData
from compgen.forms.grammars import inference, notation
from compgen.forms.grammars.grammar import Grammar
from compgen.forms.targets import TargetForm
from compgen.records import files
from compgen.records.saved_run import SavedRun

logger = logging.getLogger(__name__)

FILE = "targets.cfg"


def choose(settings: Decoding, data: TaskData, form: TargetForm) -> Grammar | None:
    """Returns what decoding is held to, if anything."""
    if settings.grammar:
        return from_file(settings.grammar, data.parts[0].benchmark)
    if not settings.constrain:
        return None
    cure = "Write a grammar, and name its file in Decoding.grammar."
    if type(form) is not TargetForm:
        raise UserError(f"No grammar can be inferred for a target form of your own. {cure}")
    if not all("train" in part.benchmark.splits for part in data.parts):
        raise UserError(f"{data.name} has no training targets to infer a grammar from. {cure}")
    formalisms = {part.benchmark.formalism.name: part.benchmark.formalism for part in data.parts}
    if len(formalisms) > 1:
        raise UserError(
            f"The mixture's targets are in {' and '.join(formalisms)}, so no one grammar can be "
            f"inferred. {cure}"
        )
    return inference.infer((example.target for example in data.pooled[1]), *formalisms.values())


def from_file(name: str, benchmark: Benchmark | None = None) -> Grammar:
    """A file that names no signs has those of the task's formalism."""
    path: Any = files.locate(name)
    if not path.exists() or path.is_dir():
        raise UserError(f"There is no grammar file {name}.")
    signs = [inference.signs_of(benchmark.formalism)] if benchmark else []
    text = path.read_text() if files.is_remote(name) else read_text(Path(path))
    return notation.read(text, name, *signs)


def stored(run: SavedRun) -> str:
    """Returns the path of a constrained run's grammar."""
    if not (path := run.path / FILE).exists():
        raise UserError(f"{path}, the grammar of this run, is missing.")
    return str(path)


def warn_if_narrow(grammar: Grammar, data: TaskData, form: TargetForm) -> None:
    """Looks at no test target."""
    benchmark = data.parts[0].benchmark
    split = next((name for name in ("validation", "train") if name in benchmark.splits), None)
    targets = (
        [form.write(e.target) for e in sample(benchmark.examples(split), 100)] if split else []
    )
    outside = [target for target in targets if not grammar.accepts(target)]
    if len(outside) > len(targets) / 10:
        logger.warning(
            "The grammar forbids %d of %d %s targets, such as: %.200s",
            *(len(outside), len(targets), split, outside[0]),
        )
