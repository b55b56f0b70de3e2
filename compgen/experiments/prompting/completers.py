"""The models that in-context learning prompts: weights on this job's devices, or an endpoint."""

import functools
import logging
from collections.abc import Callable, Sequence
from typing import Any, Protocol

import jax

from compgen.decoding.constraint import Constraint
from compgen.decoding.search import Search
from compgen.errors import UserError
from compgen.experiments import context, identity, placed, results, sources
from compgen.experiments.config.settings import Config
from compgen.experiments.task_data import TaskData
from compgen.forms.grammars.grammar import Grammar
from compgen.icl.endpoint import Server, is_endpoint
from compgen.models.axes import batch_shards
from compgen.models.huggingface import causal, hub
from compgen.models.network import Numerics, Weights
from compgen.models.tokenizer import CausalTokenizer

logger = logging.getLogger(__name__)


class Completer(Protocol):
    """Making one finds the model and checks it, and takes no device."""

    tokenizer: CausalTokenizer | None
    count: Callable[[str], int] | None  # A text's tokens, as a whole prompt.
    context: int | None  # The most tokens of a prompt and its output.
    fingerprints: dict[str, Any]  # Its part of a run's identity.
    place: dict[str, Any]  # config.json's "model".
    summary: dict[str, Any]  # results.json's "model", "family" and "parameters".

    @property
    def piece(self) -> int:
        """How many prompts to complete between saves."""

    def complete(
        self, prompts: Sequence[str], limit: int, on_batch: Callable[[int], None]
    ) -> list[tuple[str, bool]]:
        """Each prompt's continuation, and whether a line ended within `limit` tokens."""

    def provenance(self, data: TaskData) -> dict[str, Any]: ...


def open_completer(config: Config) -> Completer:
    name = config.model.weights or config.run.model
    return Remote(config, name) if is_endpoint(name) else Local(config)


def counter(tokenizer: CausalTokenizer) -> Callable[[str], int]:
    return lambda text: len(tokenizer.encode_prompts([text])[0])


class Local:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._source = source = sources.open_model(config)
        if not isinstance(source.tokenizer, CausalTokenizer):
            raise UserError(
                f"In-context learning needs a decoder-only model, and {config.run.model} is a "
                "T5. Try --model HuggingFaceTB/SmolLM2-135M."
            )
        self._tokenizer = source.tokenizer
        self.grammar: Grammar | None = None  # Known once the data is read.
        model = source.architecture.build(Numerics(), source.prompt_length)
        self.tokenizer: CausalTokenizer | None = source.tokenizer
        self.count: Callable[[str], int] | None = counter(source.tokenizer)
        self.context: int | None = context.room(model)
        self.fingerprints = identity.of_source(source)
        self.place = sources.describe(config, source, source.prompt_length)
        self.summary = {
            "model": results.model_name(config),
            "family": source.architecture.family,
            "parameters": results.parameters(source.architecture),
        }

    @property
    def piece(self) -> int:
        mesh = self._placed.placement.mesh
        # On a CPU a prompt takes seconds, and an interruption loses the piece.
        return batch_shards(mesh) * (16 if jax.default_backend() == "cpu" else 512)

    def complete(
        self, prompts: Sequence[str], limit: int, on_batch: Callable[[int], None]
    ) -> list[tuple[str, bool]]:
        inputs = self._tokenizer.encode_prompts(prompts)
        outputs = self._search(self._weights, inputs, limit, on_batch)
        return [(self._tokenizer.decode(best.tokens), best.finished) for best, *_ in outputs]

    def provenance(self, data: TaskData) -> dict[str, Any]:
        return results.provenance(data, self._placed, {})

    @functools.cached_property
    def _placed(self) -> placed.Placed:
        return placed.place_to_use(self._config, self._source)

    @functools.cached_property
    def _weights(self) -> Weights:
        return self._placed.load(self._config, self._source)

    @functools.cached_property
    def _search(self) -> Search:
        model, placement = self._placed.model, self._placed.placement
        grammar, ends, size = self.grammar, self._tokenizer.line_ends, model.vocab_size
        return Search(
            model,
            placement.mesh,
            stop_ids=ends,
            platform=placement.platform,
            beam=self._config.decoding.beam,
            constraint=Constraint(grammar, self._tokenizer, ends, size) if grammar else None,
            usual_length=64,
            # Prefill keeps only keys and values: at most a twelfth of what a backward pass needs,
            # or a half of what it needs with remat.
            max_tokens=(2 if placement.remat else 12) * placement.micro_batch_tokens,
        )


class Remote:
    piece = 128

    def __init__(self, config: Config, address: str) -> None:
        if config.decoding.constrain or config.decoding.beam > 1:
            raise UserError(
                "An endpoint decodes greedily and freely: --constrain and --beam need the model's "
                "own weights."
            )
        self._server = server = Server(address, config.endpoint)
        self.complete = server.complete
        self.tokenizer: CausalTokenizer | None = None
        self.count: Callable[[str], int] | None = None
        if config.model.tokenizer:
            self.tokenizer = causal.read_tokenizer(hub.fetch(config.model.tokenizer, weights=False))
            self.count = counter(self.tokenizer)
        elif server.can_count:
            self.count = server.count
        elif config.icl.count is None:
            raise UserError(
                f"{server.url} lends no tokenizer to measure prompts with. Name the model's in "
                "Model.tokenizer, or give a number of exemplars in Icl.count."
            )
        elif config.icl.tokens:
            logger.warning("With no Model.tokenizer, only Icl.count limits a prompt's length.")
        self.context = server.context
        name = server.model or server.url
        tokenizer = self.tokenizer.fingerprint() if self.tokenizer else None
        self.fingerprints: dict[str, Any] = {"weights": name, "tokenizer": tokenizer}
        self.place: dict[str, Any] = {"kind": "Endpoint", "base": server.url}
        self.summary: dict[str, Any] = {"model": name, "family": "endpoint", "parameters": None}

    def provenance(self, data: TaskData) -> dict[str, Any]:
        return results.provenance(data, None, {}) | {"endpoint": self._server.url}
