"""TASK_FEATURE_LENGTHS from the data. T5X cuts what is longer than it is told, and says nothing."""

import functools

from compgen.tasks.quiet_tensorflow import tf  # isort: skip

import seqio

_FEATURES = ("inputs", "targets")


def feature_lengths(name: str) -> dict[str, int]:
    """Room for every training and validation example of a task or mixture, with its EOS."""
    return dict(_longest(name))


@functools.cache  # Gin calls the macro once for each of its uses.
def _longest(name: str) -> dict[str, int]:
    longest = dict.fromkeys(_FEATURES, 1)
    for task in seqio.get_subtasks(seqio.get_mixture_or_task(name)):
        for split in {"train", "validation"}.intersection(task.splits):
            rows = task.get_dataset(None, split, shuffle=False, trim_output_features=False)
            sizes = rows.map(lambda row: {feature: tf.size(row[feature]) for feature in _FEATURES})
            for batch in sizes.batch(4096).as_numpy_iterator():
                longest |= {key: max(size, int(batch[key].max())) for key, size in longest.items()}
    return {feature: -(-size // 8) * 8 for feature, size in longest.items()}
