"""A run's model as a Hugging Face folder."""

import dataclasses
import os
import tempfile
from pathlib import Path

import numpy as np

from compgen.errors import UserError
from compgen.experiments import placed, sources
from compgen.experiments.config.settings import Model
from compgen.experiments.parser import stored_config
from compgen.models.huggingface.adapters import write_lora
from compgen.models.huggingface.writing import family_of, write_model
from compgen.records import files
from compgen.records.folder import RunFolder
from compgen.tuning import lora


def export(run: str | os.PathLike[str], out: str | os.PathLike[str]) -> None:
    """`out` appears whole or not at all."""
    if files.is_remote(out):
        raise UserError("An export is written to a local folder. Copy it to the bucket afterwards.")
    target = Path(out).expanduser().resolve()
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise UserError(f"{out} already exists and is not empty. Choose another folder.")
    folder = RunFolder(run)
    record = folder.read_config()
    config = dataclasses.replace(stored_config(folder), model=Model(dtype="float32"))
    source = sources.open_run(folder)
    family_of(source.architecture)  # Refuses before the weights are read.
    if source.compression.windows:
        raise UserError("transformers can't compress inputs, so this model can't be exported.")
    model = placed.place_to_use(config, source)
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=f".{target.name}.") as scratch:
        draft = Path(scratch) / "model"
        write_model(
            draft,
            source.architecture,
            model.load(config, source),
            source.tokenizer,
            characters=record["characters"],
            max_new_tokens=record["output_lengths"]["limit"],
            output_tokens=source.output_tokens,
        )
        if record["settings"]["Run"]["method"] == "lora":
            settings, thin = sources.read_lora(folder, model.placement.mesh)
            factors = {
                f"{layer}/kernel": (
                    np.asarray(thin[f"{layer}/{lora.DOWN}"]),
                    np.asarray(thin[f"{layer}/{lora.UP}"]),
                )
                for layer in lora.layers(thin)
            }
            base = record["model"]["base"]
            write_lora(
                draft / "lora", source.architecture, factors, scale=settings.scale, base=base
            )
        draft.replace(target)
