"""CSL's samples for a task: as a folder that is a task itself, or inside a run."""

import dataclasses
import hashlib
import logging
import random
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from compgen.benchmarks import split_folder
from compgen.benchmarks.benchmark import Benchmark
from compgen.csl.learner import Learner
from compgen.csl.settings import Csl
from compgen.data.examples import Example
from compgen.data.sampling import sample
from compgen.data.text import read_text
from compgen.errors import UserError
from compgen.experiments import grammars
from compgen.experiments.config.settings import Evaluation
from compgen.experiments.task_data import TaskData
from compgen.forms.grammars import notation
from compgen.records import files
from compgen.records.saved_run import SavedRun
from compgen.training import hosts

logger = logging.getLogger(__name__)

FOLDER = "csl"  # In a run's.
RULES = "rules.qcfg"


def fingerprint(settings: Csl) -> list[str | None]:
    """Returns the SHA-256 of the user's grammar and seed rules."""
    names = (settings.grammar, settings.seeds)
    return [name and hashlib.sha256(_read(name).encode()).hexdigest() for name in names]


def _read(name: str) -> str:
    if not (path := Path(name).expanduser()).is_file():
        raise UserError(f"There is no file {name}, which Csl.grammar or Csl.seeds names.")
    return read_text(path)


def _learn(settings: Csl, task: Benchmark, train: Sequence[Example]) -> Learner:
    logger.info("Inducing a grammar of %s's %d training rows.", task.name, len(train))
    return Learner(
        train,
        task.formalism,
        settings.recipe(task.formalism),
        grammar=grammars.from_file(settings.grammar, task) if settings.grammar else None,
        seed_rules=(_read(settings.seeds), settings.seeds) if settings.seeds else ("", ""),
    )


def _grammar_files(learner: Learner) -> dict[str, str]:
    return {RULES: learner.rules_text(), grammars.FILE: notation.write(learner.tight)}


def of_run(settings: Csl, data: TaskData, folder: SavedRun, within: str) -> list[Example]:
    """Drawn once and kept, so that every host and every restart trains on the same."""
    if len(data.parts) > 1:
        raise UserError(
            f"{data.name} is a mixture. Run `cgen augment` on each of its tasks, and mix those."
        )
    path = folder.path / FOLDER / within / "samples.jsonl"

    def draw() -> None:
        if not (folder.started and path.exists()):
            learner = _learn(settings, data.parts[0].benchmark, data.training(data.parts[0]))
            for name, text in _grammar_files(learner).items():
                files.write_text(path.parent / name, text)
            samples = learner.sample(settings.samples)
            files.write_jsonl(path, ({"input": e.input, "target": e.target} for e in samples))

    hosts.on_leader(draw)
    return [Example(f"csl-{number}", **row) for number, row in enumerate(files.read_jsonl(path))]


def write_task(
    task: Benchmark, settings: Csl, options: Evaluation, examples: int | None, out: Path
) -> dict[str, Any]:
    """Returns what CSL found in `examples` training rows, and how it parses the other splits."""
    train = sample(task.examples("train"), examples, seed=options.sample_seed)
    others = {split: task.examples(split) for split in task.splits if split != "train"}
    learner = _learn(settings, task, train)
    samples = learner.sample(settings.samples)
    known = {(example.input, example.target) for example in train}
    limit = options.limit if isinstance(options.limit, int) else None
    report = {
        **learner.summary(),
        "samples": len(samples),
        "new_samples": len({(e.input, e.target) for e in samples} - known),
        "copies_of_train": (copies := max(1, len(samples) // len(train))),
        "splits": {
            split: learner.score(task.sample(split, limit, seed=options.sample_seed))
            for split in others
        },
    }
    mixed = [dataclasses.replace(e, id=f"{e.id}-{copy}") for copy in range(copies) for e in train]
    mixed += samples
    random.Random(settings.seed).shuffle(mixed)
    made_by = {"by": "csl", **dataclasses.asdict(settings.recipe(task.formalism)), "found": report}
    del made_by["minutes"]
    beside = {name: text.encode() for name, text in _grammar_files(learner).items()}
    split_folder.write_task(
        out, {"train": mixed, **others}, split_folder.pool_of(task), made_by, beside
    )
    return report
