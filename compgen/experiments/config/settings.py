"""Everything that a run can be told. Each dataclass is a gin name; docs/configuration.md."""

import dataclasses
from collections.abc import Mapping
from typing import Any, Literal

from compgen.csl.settings import Csl
from compgen.errors import UserError, at_least, unknown
from compgen.experiments.config.values import Plugin
from compgen.gscan.lstm import GridLstm
from compgen.gscan.transformer import GridTransformer
from compgen.gscan.tree import GridTree
from compgen.gscan.variants import Gscan
from compgen.icl.endpoint import Endpoint
from compgen.icl.prompts import Order
from compgen.models.compression import Compression
from compgen.models.decoder import Decoder
from compgen.models.source import Architecture
from compgen.models.t5 import T5
from compgen.models.transformer import Transformer
from compgen.training.hooks import Validation
from compgen.training.loop import Saving
from compgen.training.mesh import Mesh
from compgen.training.optimizers import Optimizer
from compgen.tuning.lora import Lora
from compgen.tuning.prompt import Prompt


@dataclasses.dataclass(frozen=True)
class Run:
    """The method "none" trains nothing, and scores the model as it is."""

    task: str = ""
    model: str = "t5-small"
    method: Literal["finetune", "prompt", "lora", "icl", "none"] = "finetune"
    seed: int = 0
    out: str = ""

    def __post_init__(self) -> None:
        if not 0 <= self.seed < 2**32:
            raise UserError(f"Run.seed must be from 0 to {2**32 - 1}, and is {self.seed}.")


@dataclasses.dataclass(frozen=True)
class Model:
    """`weights` and `tokenizer` say where they are, if not at `Run.model`."""

    weights: str | None = None
    tokenizer: str | None = None
    pretrained: bool = True
    # Of activations. "auto" is bfloat16 on an accelerator and float32 on a CPU.
    dtype: str = "auto"

    def __post_init__(self) -> None:
        if self.dtype in ("float16", "fp16", "half"):
            raise UserError(
                "float16 is refused: T5's activations pass its largest value, 65,504, and become "
                "NaN. Use Model.dtype=bfloat16, or float32 on a GPU older than Ampere."
            )
        if self.dtype not in (known := ("auto", "float32", "bfloat16")):
            raise unknown("Model.dtype", self.dtype, known)


@dataclasses.dataclass(frozen=True)
class Stage:
    """Written in gin as a dict. `task` is the run's own by default, and has a rate of 1.

    `mixed_with` gives further tasks' rates. Each task but the run's own gets `samples` from CSL.
    """

    task: str | None = None
    steps: int | None = None
    mixed_with: Mapping[str, float] = dataclasses.field(default_factory=dict)
    samples: int = 0

    def __post_init__(self) -> None:
        at_least(1, self, "steps")
        at_least(0, self, "samples")
        if not all(rate > 0 for rate in self.mixed_with.values()):
            raise UserError(f"A stage's rates must be above 0, and are {self.mixed_with}.")

    def __repr__(self) -> str:
        return repr({name: value for name, value in vars(self).items() if value})


@dataclasses.dataclass(frozen=True)
class Train:
    """`examples` trains on a sample of that size, drawn with `Evaluation.sample_seed`.

    With `restrict_outputs` the model can write only the tokens that training targets have.
    """

    steps: int | None = None
    batch_size: int = 16
    dropout: float = 0.0
    examples: int | None = None
    restrict_outputs: bool = False
    stages: tuple[Stage, ...] = ()

    def __post_init__(self) -> None:
        at_least(1, self, "steps", "batch_size", "examples")
        if not 0 <= self.dropout < 1:
            raise UserError(f"Train.dropout must be from 0 to under 1, and is {self.dropout}.")
        if not all(stage.steps for stage in self.stages[:-1]):
            raise UserError("In Train.stages, each stage but the last needs its 'steps'.")

    def steps_for(self, size: int) -> int:
        """By default two epochs, or more for small data: 9,600 examples, within 50 epochs."""
        return self.steps or -(-min(max(2 * size, 9600), 50 * size) // self.batch_size)


@dataclasses.dataclass(frozen=True)
class Icl:
    """A prompt takes exemplars until it has `count` or the next would pass `tokens`."""

    retriever: str | Plugin = "bm25"
    tokens: int | None = 1920
    count: int | None = None
    order: Order = "similar_last"
    # A task with the same inputs in another output form, on which exemplars are chosen.
    retrieve_on: str | None = None
    # The model of the retriever `bert`, and the run folder of `draft`.
    encoder: str = "google-bert/bert-base-uncased"
    draft: str | None = None

    def __post_init__(self) -> None:
        at_least(1, self, "tokens")
        at_least(0, self, "count")
        if self.tokens is None and self.count is None:
            raise UserError("Icl.tokens and Icl.count are both None. One must end a prompt.")


@dataclasses.dataclass(frozen=True)
class Lengths:
    """The most tokens of an input and of a target, with their end-of-sequence token.

    Rows are sized from the data, so these only guard. A longer example is an error, unless it
    is an input and `truncate_inputs` is set.
    """

    inputs: int = 4096
    targets: int = 4096
    truncate_inputs: bool = False

    def __post_init__(self) -> None:
        at_least(2, self, "inputs", "targets")


@dataclasses.dataclass(frozen=True)
class Decoding:
    """`grammar` is a file, and implies `constrain`. With none, the training targets give one."""

    constrain: bool = False
    grammar: str | None = None
    beam: int = 1

    def __post_init__(self) -> None:
        at_least(1, self, "beam")
        if self.grammar:
            object.__setattr__(self, "constrain", True)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What is decoded and scored at the end.

    `limit` counts rows, or rows of each category. It is for every split, or given split by split.
    With `loss`, each split also gets the training loss of its gold targets.
    """

    splits: tuple[str, ...] | None = None
    limit: int | Mapping[str, int] | None = None
    per_category: bool = False
    sample_seed: int = 0
    max_output_tokens: int | None = None
    metrics: tuple[str, ...] = ()
    loss: bool = False

    def __post_init__(self) -> None:
        at_least(1, self, "max_output_tokens")
        if not isinstance(self.limit, Mapping):
            at_least(1, self, "limit")


@dataclasses.dataclass(frozen=True)
class Config:
    run: Run
    model: Model
    train: Train
    optimizer: Optimizer
    prompt: Prompt
    lora: Lora
    csl: Csl
    compression: Compression
    gscan: Gscan
    icl: Icl
    endpoint: Endpoint
    lengths: Lengths
    validation: Validation
    decoding: Decoding
    evaluation: Evaluation
    saving: Saving
    mesh: Mesh
    # Only if gin gives one. Pretrained weights bring their own.
    architecture: Architecture | None = None
    # The user's modules, which register tasks and plug-ins.
    imports: tuple[str, ...] = ()

    def settings(self) -> dict[str, dict[str, Any]]:
        """Section -> field -> value, defaults included."""
        sections = (getattr(self, field.name) for field in dataclasses.fields(self))
        return {
            type(section).__name__: dict(vars(section))
            for section in sections
            if dataclasses.is_dataclass(section)
        }


SECTIONS: Mapping[str, Any] = {
    field.name: field.type for field in dataclasses.fields(Config) if isinstance(field.type, type)
}
ARCHITECTURES: Mapping[str, Any] = {
    cls.__name__: cls for cls in (T5, Decoder, Transformer, GridLstm, GridTree, GridTransformer)
}
