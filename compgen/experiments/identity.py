"""What makes a run the run that it is, and so whether a folder may be resumed."""

import dataclasses
import functools
import hashlib
from collections.abc import Mapping
from typing import Any

from compgen.errors import UserError
from compgen.experiments import augmentation, grammars
from compgen.experiments.config.settings import ARCHITECTURES, SECTIONS, Config
from compgen.experiments.config.values import as_json
from compgen.experiments.placed import TRAINABLE
from compgen.experiments.stages import Stages
from compgen.experiments.task_data import TaskData
from compgen.forms.grammars import notation
from compgen.models.source import Source
from compgen.records.folder import RunFolder

# How a run executes: these change nothing that it finds.
_EXECUTION = (
    "Run.out", "Mesh", "Saving", "Endpoint.concurrency", "Endpoint.retries", "Endpoint.timeout",
    "Endpoint.key_variable", "Endpoint.cache",
)  # fmt: skip
# Names and paths, for which the fingerprints of what they lead to stand.
_LOCATIONS = {
    "Run.task": "training data",
    "Train.stages": "stages",
    "Run.model": "weights",
    "Model.weights": "weights",
    "Model.tokenizer": "tokenizer",
    "Endpoint.model": "weights",
    "Icl.encoder": "retriever",
    "Icl.draft": "retriever",
    "Icl.retrieve_on": "retriever",
    "Decoding.grammar": "grammar",
    "Csl.grammar": "augmentation",
    "Csl.seeds": "augmentation",
}
_TRAINING = ("Train", "Optimizer", "Validation")


def flatten(settings: Mapping[str, Mapping[str, Any]]) -> dict[str, Any]:
    return {f"{name}.{key}": v for name, fields in settings.items() for key, v in fields.items()}


@functools.cache
def defaults() -> dict[str, Any]:
    """What each setting meant before a version had it."""
    sections = {cls.__name__: vars(cls()) for cls in (*SECTIONS.values(), *ARCHITECTURES.values())}
    return as_json(flatten(sections))


def execution_settings(config: Config) -> list[str]:
    return [name for name in flatten(config.settings()) if name.startswith(_EXECUTION)]


def of_source(source: Source) -> dict[str, Any]:
    """A model's part of a run's identity."""
    shape = {type(source.architecture).__name__: dataclasses.asdict(source.architecture)}
    found = {"weights": source.fingerprint, "tokenizer": source.tokenizer.fingerprint()}
    return found | flatten(shape)


def identity(
    config: Config, model: Mapping[str, Any], data: TaskData, stages: Stages | None
) -> dict[str, Any]:
    """The steps are no part of it, but through the schedule. Nor is what is scored at the end."""
    method, steps = config.run.method, len(stages.spans[-1]) if stages else 0
    samples = bool(stages and stages.samples)
    unused = [
        *_EXECUTION, *_LOCATIONS, "Train.steps", "Evaluation", *ARCHITECTURES,
        *["Prompt"] * (method != "prompt"), *_TRAINING * (method not in TRAINABLE),
        *["Icl"] * (method != "icl"), *["Lora"] * (method != "lora"),
        *["Csl"] * (not samples),
    ]  # fmt: skip
    settings = dataclasses.replace(config, optimizer=config.optimizer.for_steps(steps)).settings()
    found = {k: v for k, v in flatten(settings).items() if not k.startswith(tuple(unused))}
    if not config.lengths.truncate_inputs:  # Then the lengths only guard.
        del found["Lengths.inputs"]
    del found["Lengths.targets"]
    found |= data.fingerprints() if data.trains else {"task": data.name}
    if data.grammar:
        found["grammar"] = hashlib.sha256(notation.write(data.grammar).encode()).hexdigest()
    found["Csl.samples"] = config.csl.samples
    found["stages"] = stages and stages.fingerprint()
    if samples:
        found["augmentation"] = augmentation.fingerprint(config.csl)
    if method == "icl" and isinstance(config.icl.retriever, str):
        found["Icl.retriever"] = config.icl.retriever.rpartition("/")[2]  # Its file may move.
    return as_json({**found, **model})


def changed(stored: Mapping[str, Any], record: Mapping[str, Any]) -> list[str]:
    """The parts of the identity in which two records differ."""
    old, new = defaults() | stored["identity"], record["identity"]
    return [name for name in new if old.get(name) != new[name]]


def check(folder: RunFolder, record: Mapping[str, Any]) -> None:
    """Refuses a folder that holds anything but this run, naming the differences."""
    if not folder.started:
        names = {path.name for path in folder.path.iterdir()} if folder.path.is_dir() else set()
        # Besides hidden files, what a run that was killed as it began may have left.
        if others := sorted(n for n in names - _FIRST_FILES if not n.startswith(".")):
            raise UserError(
                f"{folder.path} is not a run folder, and is not empty (it has {others[0]}). "
                "Choose another --out."
            )
        return
    stored = folder.read_config()
    if not (differing := changed(stored, record)):
        return
    old, new = defaults() | stored["identity"], record["identity"]
    before, after = flatten(stored["settings"]), flatten(record["settings"])
    differences = [
        f"{name} was {before.get(name)!r} and is now {after[name]!r}"
        for name, content in _LOCATIONS.items()
        if content in differing and before.get(name) != after[name]
    ]
    for name in differing:
        said = f"{name} was {old.get(name)!r} and is now {new[name]!r}"
        differences.append(said if "." in name else f"the {name} changed")
    cure = "Choose another --out, or delete it."
    if "Optimizer.decay_steps" in differing and stored["steps"] != record["steps"]:
        cure = "Its learning rate decays over its own steps, so they can't change. " + cure
    raise UserError(f"{folder.path} holds another run: {'; '.join(differences)}.\n{cure}")


_FIRST_FILES = {"config.gin", "compgen_tokenizer.json", grammars.FILE, augmentation.FOLDER}
