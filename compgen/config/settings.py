"""Everything that a run can be told. Each dataclass is a gin name; docs/configuration.md."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from compgen.augmenters.augmenter import Augment
from compgen.csl.settings import Csl
from compgen.decoding.outputs import WIDEST_BEAM
from compgen.errors import UserError, at_least, at_most, unknown
from compgen.gscan.shapes import GridLstm, GridTransformer, GridTree
from compgen.gscan.variants import Gscan
from compgen.icl.endpoint import Endpoint
from compgen.icl.settings import Icl
from compgen.methods import table
from compgen.methods.method import Method
from compgen.methods.settings import Lora, Prompt
from compgen.models.compression import Compression
from compgen.models.families.architecture import Architecture
from compgen.models.families.bart import Bart
from compgen.models.families.decoder import Decoder
from compgen.models.families.t5 import T5
from compgen.models.families.t5gemma import T5Gemma
from compgen.models.families.transformer import Transformer
from compgen.models.tokenizers.encoding import Lengths
from compgen.predictors.function import Function
from compgen.records.saved_run import Origins, SavedRun
from compgen.records.trackers import Tracking
from compgen.setting_roles import EXECUTION, EXTENT, Role, location_of, roles
from compgen.training.settings import Mesh, Optimizer, Saving, Validation

Effort = Literal["quick", "full"]


@dataclasses.dataclass(frozen=True)
class Run:
    """What is run, and where it is kept. A plug-in of your own is named as `file.py:name`."""

    # A name from `cgen tasks`, a folder, or a SeqIO task or mixture.
    task: Annotated[str, location_of("training data")] = ""
    # A short name, a hub id, a folder, an endpoint or a function.
    model: Annotated[str, location_of("weights")] = "t5-small"
    # One of `finetune`, `prompt`, `lora`, `icl` and `csl`, or `none` to train nothing.
    method: str = "finetune"
    seed: int = 0  # Seeds the order of the data, dropout and new weights.
    out: Annotated[str, EXECUTION] = ""  # The run folder.
    # The arguments of a method of your own.
    method_options: Mapping[str, Any] = dataclasses.field(default_factory=dict)
    form: str | None = None  # How the model writes targets: `original`, `flat`, `auto` or `short`.
    callbacks: Annotated[tuple[str, ...], EXECUTION] = ()  # Functions to call between steps.
    # How many runs to make, from `seed` up, each in a folder of its own.
    seeds: Annotated[int | None, EXECUTION] = None
    # A file of settings in `gin/recipes/`. Any other setting overrides it.
    recipe: Annotated[str | None, location_of("settings")] = None
    ensemble: int = 1  # How many times the model is trained, to predict together.
    engine: Literal["compgen", "t5x"] = "compgen"  # Whose trainer takes the steps.

    def __post_init__(self) -> None:
        at_least(1, self, "seeds", "ensemble")
        at_most(10_000, self, "seeds", "ensemble")
        if not 0 <= self.seed < 2**32:
            raise UserError(f"Run.seed must be from 0 to {2**32 - 1}, and is {self.seed}.")

    def seed_of(self, member: int) -> int:
        """Members' seeds lie far apart, so that ensembles with different seeds share none."""
        return (self.seed + 1_000_003 * member) % 2**32


@dataclasses.dataclass(frozen=True)
class Model:
    """Where the model comes from, and how it computes."""

    # Where the weights are, if not at `Run.model`.
    weights: Annotated[str | None, location_of("weights")] = None
    # Where the tokenizer is, or `words` for a vocabulary of the training words.
    tokenizer: Annotated[str | None, location_of("tokenizer")] = None
    pretrained: bool = True  # False starts from random weights.
    # The type of activations. `auto` is bfloat16 on an accelerator and float32 on a CPU.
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
    """How long training lasts, and on what."""

    # By default it follows the effort and the data.
    steps: Annotated[int | None, EXTENT] = None
    # How long to train. By default it is `full` on an accelerator and `quick` on a CPU.
    effort: Effort | None = None
    batch_size: int | None = None  # By default it follows the effort and the data.
    dropout: float | None = None  # By default it is 0.1 in a long run, and otherwise 0.
    examples: int | None = None  # Trains on a sample of this size.
    # The model can write only the tokens of the training targets. `auto` does so unless targets
    # have literals.
    restrict_outputs: bool | Literal["auto"] = False
    # Tasks to train on in turn, each as a dict.
    stages: Annotated[tuple[Stage, ...], location_of("stages")] = ()
    budget: Annotated[float, EXTENT] = 1.0  # Multiplies the default number of steps.
    chat: bool = False  # Writes examples with the model's chat template.

    def __post_init__(self) -> None:
        at_least(1, self, "steps", "batch_size", "examples")
        at_least(0.01, self, "budget")
        at_most(2**19, self, "batch_size")
        if not 0 <= (self.dropout or 0) < 1:
            raise UserError(f"Train.dropout must be from 0 to under 1, and is {self.dropout}.")
        if not all(stage.steps for stage in self.stages[:-1]):
            raise UserError("In Train.stages, each stage but the last needs its 'steps'.")


@dataclasses.dataclass(frozen=True)
class Decoding:
    """How outputs are searched for. `grammar`, `grounded` and `rerank` each imply `constrain`."""

    # Allows only well-formed programs. `--no-constrain` also turns off the levers that imply it.
    constrain: bool = False
    # A grammar file, in place of the grammar that the training targets give.
    grammar: Annotated[str | None, location_of("grammar")] = None
    beam: int = 1  # The width of the beam.
    predictor: str | None = None  # A function of your own that wraps the predictor.
    grounded: bool = False  # An entity or a copied literal must occur in the input.
    rerank: bool = False  # A reverse model and CSL's parser judge a beam of candidates.

    def __post_init__(self) -> None:
        at_least(1, self, "beam")
        at_most(WIDEST_BEAM, self, "beam")
        if self.grammar or self.grounded or self.rerank:
            object.__setattr__(self, "constrain", True)


@dataclasses.dataclass(frozen=True)
class Evaluation:
    """What is decoded and scored at the end."""

    role: ClassVar[Role] = EXTENT

    splits: tuple[str, ...] | None = None  # By default, validation and the task's test splits.
    # Scores a sample of so many rows. A dict gives a number for each split.
    limit: int | Mapping[str, int] | None = None
    per_category: bool = False  # The limit is for each category.
    # Seeds that sample and `Train.examples`. It is apart from `Run.seed`, so runs can be paired.
    sample_seed: int = 0
    # By default this follows from the longest training target.
    max_output_tokens: int | None = None
    metrics: tuple[str, ...] = ()  # Further metrics.
    loss: bool = False  # Also reports the loss of the gold targets, in nats a token.
    group_by: tuple[str, ...] = ()  # Columns whose values each get a score.

    def __post_init__(self) -> None:
        at_least(1, self, "max_output_tokens")
        at_most(2**17, self, "max_output_tokens")
        if not isinstance(self.limit, Mapping):
            at_least(1, self, "limit")


# Each is a binding such as "Train.steps = 100", or the name of a gin file.
Bindings = Sequence[str]


@dataclasses.dataclass(frozen=True)
class Sweep:
    """A grid of tasks, models, methods, variants and seeds.

    A condition is words such as `task=geoquery_* method=prompt,lora`, all of which must hold.
    """

    tasks: Sequence[str] = ()
    # A list, or a dict with a list for each method.
    models: Sequence[str] | Mapping[str, Sequence[str]] = ()
    methods: Sequence[str] = ("finetune",)
    seeds: Sequence[int] = (0,)
    # `{"NAME CONDITION": bindings}` adds an axis. A list of these adds several.
    variants: Sequence[Mapping[str, Bindings]] = ()
    # `{condition: bindings}`. Later entries win, and a variant wins over them all.
    settings: Mapping[str, Bindings] = dataclasses.field(default_factory=dict)
    # `{method: rates}` to try on validation.
    learning_rates: Mapping[str, Sequence[float]] = dataclasses.field(default_factory=dict)
    # `{condition: "model=M task=T"}` says whose search a cell takes its rate from.
    search_on: Mapping[str, str] = dataclasses.field(default_factory=dict)
    # Conditions, the most important first. Only the cells that meet one are run, in that order.
    only: Sequence[str] = ()
    keep_weights: bool = True  # False deletes the checkpoints of a finished cell.
    group_size: int | None = None  # The most cells that train together. By default it is chosen.
    workers: int = 1  # Processes that run cells side by side, on one GPU or on the CPU.

    def __post_init__(self) -> None:
        at_least(1, self, "group_size", "workers")


class ModelChoice(NamedTuple):
    """The settings that say which model a run starts from."""

    name: str  # Where its weights are.
    label: str  # What the user calls it.
    settings: Model
    architecture: Architecture | None
    compression: Compression
    # What the run's folder recorded of these weights, if it has begun.
    revision: str | None = None
    fingerprint: str = ""


@dataclasses.dataclass(frozen=True)
class Config:
    run: Run
    model: Model
    train: Train
    optimizer: Optimizer
    prompt: Prompt
    lora: Lora
    augment: Augment
    csl: Csl
    compression: Compression
    gscan: Gscan
    icl: Icl
    endpoint: Endpoint
    function: Function
    lengths: Lengths
    validation: Validation
    decoding: Decoding
    evaluation: Evaluation
    saving: Saving
    mesh: Mesh
    tracking: Tracking
    # Only if gin gives one. Pretrained weights bring their own.
    architecture: Architecture | None = None
    # The user's modules, which register tasks and plug-ins.
    imports: tuple[str, ...] = ()
    origins: Origins | None = dataclasses.field(default=None, compare=False)
    # The settings that were left to a rule, and hold what it gave when the run began.
    computed: tuple[str, ...] = ()

    @property
    def model_choice(self) -> ModelChoice:
        name = self.model.weights or self.run.model
        return ModelChoice(name, self.run.model, self.model, self.architecture, self.compression)

    @property
    def folder(self) -> SavedRun | None:
        return SavedRun(self.run.out) if self.run.out else None

    def is_chat(self, method: Method) -> bool:
        """Refuses the setting that this method would not read."""
        own, other = (self.icl.chat, self.train.chat)[:: 1 if method.prompts else -1]
        if other and not own:
            raise UserError("Icl.chat is for --method icl, and Train.chat for the others.")
        return own

    def method(self) -> Method:
        sections = {cls: getattr(self, field) for field, cls in SECTIONS.items()}
        return table.build(self.run.method, self.run.method_options, sections.__getitem__)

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
ROLES = {name: role for cls in SECTIONS.values() for name, role in roles(cls).items()}
ARCHITECTURES: Mapping[str, Any] = {
    cls.__name__: cls
    for cls in (T5, Bart, T5Gemma, Decoder, Transformer, GridLstm, GridTree, GridTransformer)
}
