"""A model laid out on the devices of this job."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax

from compgen.data.folders import cache_dir
from compgen.errors import UserError
from compgen.experiments.config.settings import Config
from compgen.models import weights
from compgen.models.compression import Compression
from compgen.models.encoder_decoder import EncoderDecoder
from compgen.models.network import PROMPT, LanguageModel, Numerics, Weights
from compgen.models.source import Architecture, Source
from compgen.training import hosts, mesh
from compgen.training.feed import Corpus
from compgen.tuning import finetune, lora, prompt

# Method -> the names of the weights that it trains.
TRAINABLE = {"finetune": finetune.trainable, "prompt": prompt.trainable, "lora": lora.trainable}


def start_devices() -> None:
    hosts.start()
    if jax.config.values["jax_compilation_cache_dir"] is None:
        jax.config.update("jax_compilation_cache_dir", str(cache_dir() / "compiled"))


def prompt_length(config: Config, inherited: int) -> int:
    if config.run.method != "prompt":
        return inherited
    if inherited not in (0, config.prompt.length):
        raise UserError(
            f"{config.run.model} already has a prompt of {inherited} tokens. Set Prompt.length to "
            "that to go on tuning it."
        )
    return config.prompt.length


@dataclasses.dataclass(frozen=True)
class Placed:
    """Shapes and shardings. Nothing is allocated until `load`."""

    model: LanguageModel
    placement: mesh.Placement
    trainable: weights.Layout
    frozen: weights.Layout

    @property
    def layout(self) -> weights.Layout:
        return {**self.frozen, **self.trainable}

    @property
    def passes(self) -> int:
        """Backward costs as much as forward for the activations, and again for the matrices."""
        return 2 if self.frozen else 3

    def load(self, config: Config, source: Source) -> Weights:
        """The weights that the run starts from."""
        if source.load is None:
            return weights.random_weights(self.model, self.layout, config.run.seed)
        wanted = dict(self.layout)
        new_prompt = None if source.prompt_length else wanted.pop(PROMPT, None)
        adapters = {name: wanted.pop(name) for name in lora.trainable(self.model)}
        loaded = source.load(wanted) | weights.random_weights(self.model, adapters, config.run.seed)
        if new_prompt:
            loaded[PROMPT] = config.prompt.initial(loaded, new_prompt, config.run.seed)
        return loaded


def place_to_train(
    config: Config, architecture: Architecture, corpus: Corpus, **options: Any
) -> Placed:
    tokens = corpus.target_tokens if config.train.restrict_outputs else ()
    return place(config, architecture, output_tokens=tokens, longest=corpus.longest, **options)


def place_to_use(config: Config, source: Source) -> Placed:
    return place(
        config,
        source.architecture,
        inherited_prompt=source.prompt_length,
        output_tokens=source.output_tokens,
        compression=source.compression,
    )


def place(
    config: Config,
    architecture: Architecture,
    *,
    inherited_prompt: int = 0,
    output_tokens: tuple[int, ...] = (),
    compression: Compression | None = None,
    longest: int = 0,
    devices: Sequence[Any] | None = None,
    memory: int | None = None,
) -> Placed:
    """On this job's devices, unless others are described. `longest` is an example's tokens."""
    devices = devices or jax.devices()
    dtype = config.model.dtype
    if dtype == "auto":
        dtype = "float32" if devices[0].platform == "cpu" else "bfloat16"
    length = prompt_length(config, inherited_prompt)

    def build(*, remat: bool) -> LanguageModel:
        model = architecture.build(Numerics(dtype, config.train.dropout, remat), length)
        model.output_tokens = output_tokens
        if isinstance(model, EncoderDecoder):
            model.compress(compression or config.compression)
        if config.run.method == "lora":
            config.lora.adapt(model)
        return model

    model = build(remat=False)
    names = TRAINABLE[config.run.method](model) if config.run.method in TRAINABLE else []
    placement = mesh.place(
        config.mesh,
        model,
        trainable=names,
        optimizer_slots=config.optimizer.slots,
        longest=longest + length,
        devices=devices,
        memory=memory or mesh.device_memory(jax.local_devices()[0]),
    )
    if placement.remat:
        model = build(remat=True)
    frozen = weights.layout(model, placement.mesh)
    return Placed(model, placement, {name: frozen.pop(name) for name in names}, frozen)
