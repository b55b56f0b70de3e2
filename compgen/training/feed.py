"""From tokenized examples to batches on the mesh, built while the devices work."""

import concurrent.futures
import functools
import math
from collections.abc import Generator, Iterable, Sequence
from typing import NamedTuple

import jax
import numpy as np

from compgen.models.axes import batch_shards, from_host, replicated, rows_sharding
from compgen.models.network import Lanes, LanguageModel
from compgen.training import packing
from compgen.training.buckets import choose_buckets
from compgen.training.corpus import Corpus, Table
from compgen.training.mesh import Placement
from compgen.training.order import Order
from compgen.training.step import Batches


class Work(NamedTuple):
    """What one dispatch trains on."""

    steps: range
    batches: Batches
    tokens: list[int]  # Each step's real ones.
    forward_flops: list[float]  # Of each step's examples, taken alone and with no padding.


class Feed:
    """A pure function of the seed and the step. Each host plans every row, and builds its own."""

    def __init__(
        self,
        corpus: Corpus,
        model: LanguageModel,
        placement: Placement,
        *,
        batch_size: int,
        seed: int,
        first: int = 0,
    ) -> None:
        """`first` is the number of the first step, which is not 0 in a later stage."""
        self.batch_size = batch_size
        self._mesh = mesh = placement.mesh
        self._table = table = Table(map(model.lanes, corpus.inputs, corpus.targets))
        lengths = dict(zip(table.features, table.lengths.T, strict=True))
        self._flops = model.forward_flops(lengths)
        self._tokens = table.lengths @ ["tokens" in lane for lane in table.features.values()]
        # A target token passes through more of an encoder-decoder than an input token does.
        costs = np.array(
            [len(x) + 3 * len(y) for x, y in zip(corpus.inputs, corpus.targets, strict=True)]
        )
        order = functools.partial(Order, corpus.sizes, corpus.rates, costs, batch_size)
        drawn = order(seed)
        self._order = lambda step: drawn(step - first)
        self.unseen = drawn.unseen
        # Sampled under a fixed seed, so that the runs of a sweep share one compiled step.
        sample = list(map(order(0), range(max(8, min(96, 4096 // batch_size)))))
        self.shapes, self._buckets = choose_buckets(
            lengths,
            sample,
            shards=batch_shards(mesh),
            max_tokens=placement.micro_batch_tokens,
            tile=placement.platform.tile,
            model=model,
        )
        # For each shape, how many micro-batches a step has on average.
        self.micro_batches = [
            self._assign(n, sample)[2][-1] / len(sample) for n in range(len(self.shapes))
        ]
        self.steps_per_dispatch = placement.steps_per_dispatch(3 * batch_size * self._flops.mean())

    def __call__(self, steps: range) -> Work:
        drawn = [self._order(step) for step in steps]
        tokens, flops = (
            [x[each].sum().item() for each in drawn] for x in (self._tokens, self._flops)
        )
        return Work(steps, self.pack(drawn), tokens, flops)

    def ahead(self, dispatches: Iterable[range]) -> Generator[Work, None, None]:
        """A thread builds each dispatch's batches while the one before it runs."""
        with concurrent.futures.ThreadPoolExecutor(1, "feed") as thread:
            ready = None
            for steps in dispatches:
                ready, before = thread.submit(self, steps), ready
                if before:
                    yield before.result()
            if ready:
                yield ready.result()

    def pack(self, steps: Sequence[np.ndarray]) -> Batches:
        """Of up to `steps_per_dispatch` steps, each given as its examples."""
        sharding = rows_sharding(self._mesh, axis=1)
        buckets = []
        ends = np.zeros((len(self.shapes), self.steps_per_dispatch + 1), np.int32)
        for number, shape in enumerate(self.shapes):
            examples, rows, counts = self._assign(number, steps)
            ends[number, : len(counts)] = counts
            own = np.zeros(shape.rows, bool)
            for index in sharding.addressable_devices_indices_map((1, shape.rows)).values():
                own[index[1] if index else slice(None)] = True
            kept = own[rows % shape.rows]
            arrays = self._fill(number, examples[kept], rows[kept], counts[-1])
            buckets.append(jax.tree.map(functools.partial(from_host, sharding=sharding), arrays))
        return Batches(buckets, from_host(ends, replicated(self._mesh)))

    def layout(self) -> Batches:
        """The shapes of a dispatch's batches, with nothing on a device."""
        none, sharding = np.zeros(0, int), rows_sharding(self._mesh, axis=1)
        buckets = jax.tree.map(
            lambda array: jax.ShapeDtypeStruct(array.shape, array.dtype, sharding=sharding),
            [self._fill(number, none, none, 0) for number in range(len(self.shapes))],
        )
        size = (len(self.shapes), self.steps_per_dispatch + 1)
        return Batches(
            buckets, jax.ShapeDtypeStruct(size, np.int32, sharding=replicated(self._mesh))
        )

    def _assign(
        self, bucket: int, steps: Sequence[np.ndarray]
    ) -> tuple[np.ndarray, np.ndarray, list[int]]:
        """The steps' examples of a bucket, their rows, and the micro-batches before each step."""
        shape = self.shapes[bucket]
        examples, rows, ends = [], [], [0]
        for step in steps:
            examples.append(own := step[self._buckets[step] == bucket])
            found, count = packing.assign(self._table.lengths[own], shape)
            rows.append(found + ends[-1] * shape.rows)
            ends.append(ends[-1] + count)
        return np.concatenate(examples), np.concatenate(rows), ends

    def _fill(self, bucket: int, examples: np.ndarray, rows: np.ndarray, needed: int) -> Lanes:
        """The arrays have spare micro-batches, so that their shape hardly ever changes."""
        usual = 1.25 * self.steps_per_dispatch * self.micro_batches[bucket] + 4
        count = 2 ** math.ceil(math.log2(max(usual, needed)))
        return packing.fill(self._table, examples, rows, self.shapes[bucket], count)
