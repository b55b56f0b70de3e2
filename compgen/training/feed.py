"""From tokenized examples to a step's micro-batches on the mesh."""

import dataclasses
import functools
from collections.abc import Sequence

import jax
import numpy as np
from jax.sharding import Mesh, NamedSharding

from compgen.models.axes import batch_shards, rows_sharding
from compgen.models.network import Batch, Lanes, LanguageModel
from compgen.training import packing
from compgen.training.order import Order


@dataclasses.dataclass(frozen=True)
class Corpus:
    """Tokenized training examples: one or more data sets, end to end."""

    inputs: Sequence[np.ndarray]
    targets: Sequence[np.ndarray]
    sizes: Sequence[int]
    rates: Sequence[float]

    @classmethod
    def mixed(cls, parts: Sequence[tuple["Corpus", float]]) -> "Corpus":
        """Of corpora and their rates."""
        if len(parts) == 1:
            return parts[0][0]
        return cls(
            [inputs for corpus, _ in parts for inputs in corpus.inputs],
            [targets for corpus, _ in parts for targets in corpus.targets],
            [size for corpus, _ in parts for size in corpus.sizes],
            [rate * own / sum(corpus.rates) for corpus, rate in parts for own in corpus.rates],
        )

    @property
    def longest(self) -> int:
        return max(map(len, self.inputs)) + max(map(len, self.targets))

    @property
    def target_tokens(self) -> tuple[int, ...]:
        return tuple(np.flatnonzero(np.bincount(np.concatenate(self.targets))).tolist())

    def lane_lengths(self, model: LanguageModel) -> np.ndarray:
        """[examples, lanes]"""
        pairs = zip(self.inputs, self.targets, strict=True)
        return np.array([[len(v["tokens"]) for v in model.lanes(*p).values()] for p in pairs])


class Feed:
    """Every host computes the same plan for a step, and builds only its own rows."""

    def __init__(
        self,
        corpus: Corpus,
        model: LanguageModel,
        mesh: Mesh,
        *,
        batch_size: int,
        seed: int,
        max_tokens: int,
        first: int = 0,
    ) -> None:
        """`first` is the number of the first step, which is not 0 in a later stage."""
        self.batch_size = batch_size
        self._corpus = corpus
        self._model = model
        self._sharding: NamedSharding = rows_sharding(mesh)
        self._like = self._lanes(0)
        self._lengths = corpus.lane_lengths(model)
        # A target token passes through more of an encoder-decoder than an input token does.
        costs = np.array(
            [len(x) + 3 * len(y) for x, y in zip(corpus.inputs, corpus.targets, strict=True)]
        )
        order = functools.partial(Order, corpus.sizes, corpus.rates, costs, batch_size)
        drawn = order(seed)
        self._order = lambda step: drawn(step - first)
        self.unseen = drawn.unseen
        # Sampled under a fixed seed, so that the runs of a sweep share one compiled step.
        sample = order(0)
        self._sample = [
            self._lengths[sample(n)] for n in range(max(4, min(96, 4096 // batch_size)))
        ]
        shortest, longest = (
            dict(zip(self._like, bound.tolist(), strict=True))
            for bound in (self._lengths.min(axis=0), self._lengths.max(axis=0))
        )
        self.shape = packing.choose_shape(
            self._sample,
            longest,
            shards=batch_shards(mesh),
            max_tokens=max_tokens,
            model=model,
        ).with_slots(shortest, longest)

    def __call__(self, step: int) -> list[Batch]:
        return self.pack(self._order(step))

    def pack(self, examples: np.ndarray) -> list[Batch]:
        return [
            self._place([examples[row] for row in rows])
            for rows in packing.assign(self._lengths[examples], self.shape)
        ]

    def tokens(self, step: int) -> int:
        """The real tokens of a step."""
        return int(self._lengths[self._order(step)].sum())

    def forward_flops(self, step: int) -> float:
        """Of a step's examples, each taken alone and with no padding."""
        lanes = dict(zip(self._like, self._lengths[self._order(step)].T, strict=True))
        return float(self._model.forward_flops(lanes).sum())

    def mean_micro_batches(self) -> float:
        return float(np.mean([len(packing.assign(sizes, self.shape)) for sizes in self._sample]))

    def layout(self) -> dict[str, dict[str, jax.ShapeDtypeStruct]]:
        return jax.tree.map(
            lambda row: jax.ShapeDtypeStruct(
                (self.shape.rows, *row.shape[1:]), row.dtype, sharding=self._sharding
            ),
            packing.fill([[]], self.shape, self._like),
        )

    def _lanes(self, example: int) -> Lanes:
        return self._model.lanes(self._corpus.inputs[example], self._corpus.targets[example])

    def _place(self, rows: Sequence[np.ndarray]) -> Batch:
        @functools.cache
        def build(start: int | None, stop: int | None) -> Lanes:
            examples = [[self._lanes(example) for example in row] for row in rows[start:stop]]
            return packing.fill(examples, self.shape, self._like)

        def place(lane: str, feature: str, array: jax.ShapeDtypeStruct) -> jax.Array:
            def shard(index: tuple[slice, ...] | None) -> np.ndarray:
                own = index[0] if index else slice(None)
                return build(own.start, own.stop)[lane][feature]

            return jax.make_array_from_callback(array.shape, self._sharding, shard)

        return {
            lane: {feature: place(lane, feature, array) for feature, array in features.items()}
            for lane, features in self.layout().items()
        }
