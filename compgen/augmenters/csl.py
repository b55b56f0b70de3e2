"""CSL (Qiu et al., 2022): samples from an induced grammar of inputs and targets."""

import hashlib
import logging
from collections.abc import Sequence
from pathlib import Path

from compgen.augmenters.augmenter import Augmented, Sampling
from compgen.benchmarks.benchmark import Benchmark
from compgen.csl.learner import Learner
from compgen.csl.settings import Csl
from compgen.data import examples
from compgen.data.examples import Example
from compgen.data.text import read_text
from compgen.errors import GaveUp, UserError
from compgen.forms.grammars import notation
from compgen.records import grammar_files

logger = logging.getLogger(__name__)

RULES = "rules.qcfg"

# The last induction, which a run's samples, its parser and its other seeds share.
_last: dict[object, Learner | GaveUp] = {}


def augment(task: Benchmark, train: Sequence[Example], sampling: Sampling) -> Augmented:
    learner = learn(task, train, sampling.csl)
    return Augmented(
        learner.sample(sampling.samples),
        {"by": "csl", **learner.summary()},
        {RULES: learner.rules_text(), grammar_files.NAME: notation.write(learner.tight)},
    )


def learn(task: Benchmark, train: Sequence[Example], settings: Csl) -> Learner:
    recipe = settings.recipe(task.formalism)
    key = (examples.fingerprint(train), task.formalism, recipe, *fingerprint(settings))
    if key not in _last:
        _last.clear()
        logger.info("Inducing a grammar of %s's %d training rows.", task.name, len(train))
        grammar = grammar_files.read(settings.grammar, task) if settings.grammar else None
        seeds = (_read(settings.seeds), settings.seeds) if settings.seeds else ("", "")
        try:
            _last[key] = Learner(train, task.formalism, recipe, grammar=grammar, seed_rules=seeds)
        except GaveUp as error:
            _last[key] = error
    if isinstance(found := _last[key], GaveUp):
        raise found
    return found


def fingerprint(settings: Csl) -> list[str | None]:
    """Returns the SHA-256 of the user's grammar and seed rules."""
    names = (settings.grammar, settings.seeds)
    return [name and hashlib.sha256(_read(name).encode()).hexdigest() for name in names]


def _read(name: str) -> str:
    if not (path := Path(name).expanduser()).is_file():
        raise UserError(f"There is no file {name}, which Csl.grammar or Csl.seeds names.")
    return read_text(path)
