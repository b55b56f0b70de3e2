"""A model laid out on the devices of this job."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import jax

from compgen.data.folders import cache_dir
from compgen.errors import UserError
from compgen.experiments.config.settings import Config
from compgen.models import stacking, weights
from compgen.models.compression import Compression
from compgen.models.encoder_decoder import EncoderDecoder
from compgen.models.layers import Kernel
from compgen.models.network import PROMPT, LanguageModel, Numerics, Weights
from compgen.models.platforms import platform_of
from compgen.models.source import Architecture, Source
from compgen.training import hosts, mesh, peak
from compgen.training.corpus import Corpus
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
    """Shapes and shardings. Nothing is allocated until `load`.

    Trainable weights are float32, and frozen matrices have the activations' type.
    """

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

    @property
    def published_flops(self) -> float | None:
        """Of all the devices, by their maker's figure."""
        placement = self.placement
        kind = placement.mesh.devices.flat[0].device_kind
        each = placement.wanted.peak_flops or peak.published_flops(kind, self.model.numerics.dtype)
        return each and each * placement.mesh.size

    def for_training(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """Arrays or their layout, stacked if the layers run under `lax.scan`."""
        return stacking.stack(arrays) if self.placement.scan else arrays

    def for_decoding(self, arrays: Weights) -> Weights:
        """From a training loop's weights, which stay as they are."""
        layout = weights.held_in(self.model.numerics.dtype, self.model, self.layout)
        found: Weights = {}
        for name, array in arrays.items():  # One at a time, so that no float32 copy is held.
            found |= {
                n: a.astype(layout[n].dtype) for n, a in stacking.unstack({name: array}).items()
            }
        return found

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
    platform = platform_of(devices[0], config.mesh.tuned_for)
    if dtype == "auto":
        dtype = platform.dtype
    # Sorting rows by how full they are would move them between devices.
    paging = platform.paging._replace(rows=None) if devices[1:] else platform.paging
    kernel: Kernel = None
    if config.mesh.fused_attention:
        kernel = "cudnn" if devices[0].platform == "gpu" else "xla"
    length = prompt_length(config, inherited_prompt)

    def build(*, remat: stacking.Remat) -> LanguageModel:
        numerics = Numerics(dtype, config.train.dropout, remat, kernel, paging)
        model = architecture.build(numerics, length)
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
        model = build(remat=placement.remat)
    frozen = weights.layout(model, placement.mesh)
    trainable = {name: frozen.pop(name) for name in names}
    return Placed(model, placement, trainable, weights.held_in(dtype, model, frozen))
