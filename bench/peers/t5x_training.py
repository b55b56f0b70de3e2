"""Training with T5X's own trainer, Adafactor and packing, in float32. The weights are random."""

import random
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import jax
import numpy as np
import seqio
import tensorflow as tf
from t5x import adafactor, models, partitioning, trainer, utils
from t5x.examples.t5 import network

Pairs = Sequence[Sequence[list[int]]]


def _rows(pairs: Pairs, inputs: int, targets: int) -> int:
    """How many rows SeqIO fills: it starts another when the next example does not fit."""
    rows, left = 0, (0, 0)
    for x, y in pairs:
        if len(x) > left[0] or len(y) > left[1]:
            rows, left = rows + 1, (inputs, targets)
        left = (left[0] - len(x), left[1] - len(y))
    return rows


def _best_shape(pairs: Pairs, steps: int) -> tuple[int, int, int]:
    """(rows a step, input length, target length) with the least work, as a careful user would."""
    longest = [max(len(pair[side]) for pair in pairs) for side in (0, 1)]
    shapes = [
        (-(-_rows(pairs, inputs, targets) // steps), inputs, targets)
        for inputs in range(8, 129, 8)
        for targets in range(8, 257, 8)
        if inputs >= longest[0] and targets >= longest[1]
    ]
    # A target token costs about 2.5 input tokens, and attention grows with the row.
    return min(shapes, key=lambda s: s[0] * (s[1] + 2.5 * s[2]) * (1 + (s[1] + s[2]) / 5000))


def _batches(pairs: Pairs, steps: int) -> list[dict[str, np.ndarray]]:
    rows, inputs, targets = _best_shape(pairs, steps)
    lengths = {"inputs": inputs, "targets": targets}
    dataset = tf.data.Dataset.from_generator(
        lambda: (dict(zip(lengths, pair, strict=True)) for pair in pairs),
        output_signature=dict.fromkeys(lengths, tf.TensorSpec([None], tf.int32)),
    )
    packed = seqio.EncDecFeatureConverter(pack=True)(dataset, lengths)
    batches = [
        {name: np.pad(x, ((0, rows - len(x)), (0, 0))) for name, x in batch.items()}
        for batch in packed.batch(rows).as_numpy_iterator()
    ]
    tokens = sum(batch["decoder_loss_weights"].sum() for batch in batches)
    assert tokens == sum(len(y) for _, y in pairs) and len(batches) <= steps
    return batches


def prepare(job: Mapping[str, Any]) -> Callable[[], float]:
    tf.config.set_visible_devices([], "GPU")
    pairs = [pair for batch in job["batches"] for pair in batch]
    random.Random(0).shuffle(pairs)
    batches = _batches(pairs, len(job["batches"]))

    # Its other defaults are t5-small's.
    config = network.T5Config(32128, dropout_rate=job["dropout"], logits_via_embedding=True)
    vocabulary = seqio.PassThroughVocabulary(config.vocab_size)
    optimizer = adafactor.Adafactor(logical_factor_rules=adafactor.standard_logical_factor_rules())
    model = models.EncoderDecoderModel(
        network.Transformer(config), vocabulary, vocabulary, optimizer
    )
    partitioner = partitioning.PjitPartitioner(num_partitions=1)
    initializer = utils.TrainStateInitializer(
        optimizer,
        model.get_initial_variables,
        {name: array.shape for name, array in batches[0].items()},
        partitioner,
        {name: array.dtype for name, array in batches[0].items()},
    )
    key = jax.random.PRNGKey(0)
    loop = trainer.Trainer(
        model,
        initializer.from_scratch(key),
        partitioner,
        eval_names=[],
        summary_dir=None,
        train_state_axes=initializer.train_state_axes,
        rng=key,
        learning_rate_fn=utils.create_learning_rate_scheduler("constant", job["learning_rate"]),
        num_microbatches=None,
    )

    def train(steps: list[dict[str, np.ndarray]]) -> float:
        summary = loop.train(iter(steps), len(steps)).result()
        jax.block_until_ready(loop.train_state)
        return float(summary["loss_per_nonpadding_target_token"].value)

    train(batches[:2])
    return lambda: train(batches)
