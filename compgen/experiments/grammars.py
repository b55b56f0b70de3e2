"""The grammar that a run decodes within: the user's, or one inferred from its training targets."""

from pathlib import Path
from typing import Any

from compgen.benchmarks import task_grammar
from compgen.benchmarks.benchmark import Benchmark
from compgen.data.text import read_text
from compgen.errors import UserError
from compgen.experiments.config.settings import Decoding
from compgen.experiments.task_data import TaskData
from compgen.forms.grammars import inference, notation
from compgen.forms.grammars.grammar import Grammar
from compgen.forms.targets import TargetForm
from compgen.records import files
from compgen.records.saved_run import SavedRun

FILE = "targets.cfg"


def choose(
    settings: Decoding, data: TaskData, form: TargetForm, run: SavedRun | None = None
) -> Grammar | None:
    """Returns what decoding is held to, if anything.

    A `run` that has inferred its grammar keeps it, since another release may infer another.
    """
    if settings.grammar:
        return from_file(settings.grammar, data.parts[0].benchmark)
    if not settings.constrain:
        return None
    if run and run.started and (run.path / FILE).exists():
        before = run.read_config().flat_settings
        if before.get("Decoding.constrain") and not before.get("Decoding.grammar"):
            return from_file(stored(run))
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
    return task_grammar.infer(*data.pooled)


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
