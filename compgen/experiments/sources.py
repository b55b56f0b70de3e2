"""What `--model` names: a short name, a hub id, a model folder, a T5X checkpoint or a run."""

import dataclasses
import hashlib
import json
import logging
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from jax.sharding import Mesh

from compgen.errors import UserError, unknown
from compgen.experiments import scratch
from compgen.experiments.compressing import compressed
from compgen.experiments.config.configure import short_names
from compgen.experiments.config.settings import ARCHITECTURES, Config
from compgen.experiments.config.values import as_json, convert
from compgen.experiments.stages import Stages
from compgen.experiments.task_data import TaskData
from compgen.gscan.tokenizer import GridTokenizer
from compgen.icl.endpoint import is_endpoint
from compgen.models import t5x
from compgen.models.compression import Compression
from compgen.models.decoder import Decoder
from compgen.models.huggingface import hub, reading
from compgen.models.network import PROMPT, Numerics, Weights
from compgen.models.source import Architecture, Source
from compgen.models.tokenizer import CausalTokenizer, Tokenizer, read_own
from compgen.models.weights import Layout, cast, in_float32, layout
from compgen.models.words import WordTokenizer
from compgen.records import files
from compgen.records.folder import RunFolder
from compgen.training.checkpoints import Checkpoints
from compgen.tuning import lora

logger = logging.getLogger(__name__)

# The vocabulary of every published T5X checkpoint, which holds none itself.
_T5_TOKENIZER = "google-t5/t5-small"
# For a decoder-only shape that starts from random weights and names none.
CAUSAL_TOKENIZER = "HuggingFaceTB/SmolLM2-135M"


def open_with_data(config: Config) -> tuple[Source, TaskData, Stages | None]:
    """Most tasks are read with the model's tokenizer at hand. Some tokenizers need the task."""
    if not scratch.depends_on_data(config):
        source = open_model(config)
        data = TaskData(config, source.tokenizer)
        return source, data, None if config.run.method == "none" else Stages(config, data)
    scratch.check(config)
    data = TaskData(config, None)
    stages = Stages(config, data)
    source = scratch.open_model(config, stages.tasks)
    return compressed(source, config.compression, config.run.method), data, stages


def open_model(config: Config) -> Source:
    """The model that a run starts from."""
    if scratch.depends_on_data(config):
        return open_with_data(config)[0]
    source = compressed(_open_model(config), config.compression, config.run.method)
    if scratch.reads_grids(source.architecture) and config.run.method not in ("finetune", "none"):
        raise UserError("A grid model can only be fine-tuned. Use --method finetune.")
    is_causal = isinstance(source.tokenizer, CausalTokenizer)
    if is_causal != isinstance(source.architecture, Decoder):
        kind = "a decoder-only model's" if is_causal else "T5's"
        raise UserError(
            f"The tokenizer is {kind}, and {config.run.model} is not of that kind. Name another "
            "in Model.tokenizer."
        )
    return source


def _open_model(config: Config) -> Source:
    name = config.model.weights or config.run.model
    if not config.model.pretrained:
        if config.run.method != "finetune":
            raise UserError("With Model.pretrained=False, only --method finetune makes sense.")
        if config.architecture is None:
            found = open_named(name, config.model.tokenizer)
            return Source(found.architecture, found.tokenizer, None, "random")
        on_hub = hub.is_hub_id(name) or Path(name).is_dir()
        usual = CAUSAL_TOKENIZER if isinstance(config.architecture, Decoder) else _T5_TOKENIZER
        tokenizer = config.model.tokenizer or (name if on_hub else usual)
        return Source(config.architecture, reading.open_tokenizer(tokenizer), None, "random")
    if name in short_names() and not Path(name).exists():
        raise UserError(
            f"{name} is a shape with no public weights. Use an open model, such as "
            f"{CAUSAL_TOKENIZER}, or train the shape from scratch with Model.pretrained=False."
        )
    source = open_named(name, config.model.tokenizer)
    if config.architecture and type(config.architecture) is not type(source.architecture):
        kinds = [type(shape).__name__ for shape in (config.architecture, source.architecture)]
        raise UserError(f"Settings are given for a {kinds[0]}, and {name} is a {kinds[1]}.")
    if config.architecture and config.architecture != source.architecture:
        ours, theirs = vars(config.architecture), vars(source.architecture)
        field = next(key for key in ours if ours[key] != theirs.get(key))
        raise UserError(
            f"{type(config.architecture).__name__}.{field} is {ours[field]!r}, but the weights of "
            f"{name} have {theirs.get(field)!r}. Set Model.pretrained=False to train a new shape."
        )
    return source


def open_named(name: str, tokenizer_name: str | None = None) -> Source:
    if is_endpoint(name):
        raise UserError("An endpoint can only be prompted. Use it with `cgen run --method icl`.")
    tokenizer = reading.open_tokenizer(tokenizer_name) if tokenizer_name else None
    if is_run(name):
        return open_run(RunFolder(name))
    if checkpoint := t5x.find(name):
        return t5x.open_model(checkpoint, tokenizer or reading.open_tokenizer(_T5_TOKENIZER))
    if files.is_remote(name):
        raise UserError(f"{name} is neither a run folder nor a T5X checkpoint.")
    parent = Path(name).expanduser().parent
    if Path(name).expanduser().is_dir() or (hub.is_hub_id(name) and not parent.is_dir()):
        return reading.open_model(name, tokenizer)
    siblings = [str(path) for path in parent.iterdir()] if "/" in name and parent.is_dir() else []
    if hub.is_hub_id(name):  # It may be either: a folder here can share a publisher's name.
        try:
            return reading.open_model(name, tokenizer)
        except UserError:
            pass
    hint = "Give a short name such as t5-small, a Hugging Face id, or a folder."
    raise unknown("model", name, [*short_names(), *siblings], hint)


def is_run(name: str) -> bool:
    return (files.locate(name) / "config.gin").exists() and RunFolder(name).started


def describe(config: Config, source: Source, prompt_length: int) -> dict[str, Any]:
    """What a run must record for `open_run` to rebuild its model."""
    name = config.model.weights or config.run.model
    return {
        "kind": type(source.architecture).__name__,
        "architecture": dataclasses.asdict(source.architecture),
        "prompt_length": prompt_length,
        "compression": as_json(source.compression),
        "base": os.fspath(files.locate(name)) if Path(name).expanduser().exists() else name,
        "base_fingerprint": source.fingerprint,
    }


def open_run(folder: RunFolder) -> Source:
    """A run's selected checkpoint, over the frozen weights that it was trained on.

    LoRA's products are added to those, so whatever uses the run sees a plain model.
    """
    record = folder.read_config()
    model, method = record["model"], record["settings"]["Run"]["method"]
    if method == "icl":
        raise UserError(
            f"{folder.path} is an in-context run, with no weights of its own: it prompts "
            f"{model['base']}. `cgen predict` takes it, and `cgen run` scores its other splits."
        )
    tokenizer = run_tokenizer(folder)
    base = None if method == "finetune" else _open_base(folder, model, record)
    compression = convert("Compression", model.get("compression", {}), Compression)
    base = base and compressed(base, compression, method)
    if method == "none" and base:
        return dataclasses.replace(base, tokenizer=tokenizer)

    checkpoints = Checkpoints(folder.checkpoints)
    progress = checkpoints.last()
    if progress is None:
        cause = "They were deleted" if folder.complete else "It has not saved any yet"
        raise UserError(f"The run in {folder.path} has no weights. {cause}.")
    step = progress.selected_step
    if not folder.complete:
        logger.warning("The run in %s is unfinished. Using its step %d.", folder.path, step)

    def load(wanted: Layout) -> Weights:
        if base is None or base.load is None:
            return checkpoints.read_weights(step, wanted)
        if method == "lora":
            merged = base.load(in_float32(wanted))  # The sum is rounded, and not its terms.
            settings, adapters = read_lora(folder, next(iter(wanted.values())).sharding.mesh)
            settings.merge(merged, adapters)
            return cast(merged, wanted)
        frozen = base.load({name: array for name, array in wanted.items() if name != PROMPT})
        return frozen | checkpoints.read_weights(step, {PROMPT: wanted[PROMPT]})

    digest = hashlib.sha256(json.dumps([record["identity"], step], sort_keys=True).encode())
    return Source(
        _architecture(model),
        tokenizer,
        load,
        digest.hexdigest(),
        model["prompt_length"],
        tuple(record.get("output_tokens", ())),
        compression,
    )


def run_tokenizer(folder: RunFolder) -> Tokenizer:
    kinds = {"words": WordTokenizer, "grid": GridTokenizer}
    return read_own(folder.path / reading.OWN_TOKENIZER, kinds)


def _architecture(model: Mapping[str, Any]) -> Architecture:
    return ARCHITECTURES[model["kind"]](**model["architecture"])


def read_lora(folder: RunFolder, mesh: Mesh) -> tuple[lora.Lora, Weights]:
    """The settings and the selected matrices of a LoRA run that `open_run` has opened."""
    record, checkpoints = folder.read_config(), Checkpoints(folder.checkpoints)
    settings = lora.Lora(**record["settings"]["Lora"])
    model = _architecture(record["model"]).build(Numerics())
    settings.adapt(model)
    whole, progress = layout(model, mesh), checkpoints.last()
    assert progress
    wanted = {name: whole[name] for name in lora.trainable(model)}
    return settings, checkpoints.read_weights(progress.selected_step, wanted)


def _open_base(folder: RunFolder, model: Mapping[str, Any], record: Mapping[str, Any]) -> Source:
    cure = "If it has moved, repeat the run's command with the new --model: that trains nothing."
    try:
        base = open_named(model["base"], record["settings"]["Model"]["tokenizer"])
    except UserError as error:
        raise UserError(f"The run in {folder.path} needs its base model. {error}\n{cure}") from None
    if base.fingerprint != model["base_fingerprint"]:
        raise UserError(f"{model['base']} has changed since {folder.path} was run on it. {cure}")
    return base


def inherited_bindings(name: str) -> list[str]:
    """If `name` is a run, what scoring its model takes over from it: the task and its lengths."""
    if not is_run(name):
        return []
    record = RunFolder(name).read_config()
    return [
        *(f"import {module}" for module in record["imports"]),
        f"Run.task={record['task']!r}",
        *(f"Lengths.{key}={value!r}" for key, value in record["settings"]["Lengths"].items()),
    ]
