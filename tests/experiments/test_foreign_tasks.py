"""SeqIO tasks and mixtures from a user's own module."""

import pytest

from compgen.errors import UserError
from compgen.records.folder import RunFolder
from tests import tiny

MODULE = """
import functools

import compgen.tasks
import seqio
import tensorflow as tf

from compgen.tasks.vocabulary import EscapingVocabulary
from tests import tiny


def rows(split, shuffle_files, seed=None):
    inputs, targets = zip(*tiny.SPLITS[split])
    return tf.data.Dataset.from_tensor_slices({{"inputs": list(inputs), "targets": list(targets)}})


def shouted(targets, predictions):
    return {{"shouted": sum(text.isupper() for text in [*targets, *predictions])}}


def add(name, vocabulary, keep_text):
    seqio.TaskRegistry.add(
        name,
        seqio.FunctionDataSource(rows, ["train", "test"]),
        {{"inputs": seqio.Feature(vocabulary), "targets": seqio.Feature(vocabulary)}},
        preprocessors=[
            functools.partial(seqio.preprocessors.tokenize, copy_pretokenized=keep_text),
            seqio.preprocessors.append_eos_after_trim,
        ],
        postprocess_fn=lambda text, **unused: text.upper(),
        metric_fns=[shouted],
    )


add("their_text", seqio.ByteVocabulary(), True)
add("their_bytes", seqio.ByteVocabulary(), False)
add("their_ids", EscapingVocabulary({model!r}, 0), False)
compgen.tasks.register("their_folder", {task!r})
seqio.MixtureRegistry.add("their_mixture", [("their_text", 3), ("their_folder", 1)])
"""


@pytest.fixture(scope="module")
def module_folder(tiny_t5, tiny_task, tmp_path_factory):
    folder = tmp_path_factory.mktemp("module")
    text = MODULE.format(model=str(tiny_t5 / "spiece.model"), task=str(tiny_task))
    (folder / "their_tasks.py").write_text(text)
    (folder / "theirs.gin").write_text("import their_tasks\n")
    return folder


@pytest.fixture
def run(run_tiny, module_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(module_folder)
    monkeypatch.syspath_prepend(module_folder)
    return lambda task, **more: run_tiny(tmp_path, task=task, gin_files=["theirs.gin"], **more)


@pytest.mark.parametrize("task", ["their_text", "their_ids"])
def test_a_task_trains_as_the_same_rows_in_a_folder_do(run, task, tiny_run, tmp_path):
    test = run(task)["splits"]["test"]
    assert test["seqio_metrics"] == {"shouted": 2 * len(tiny.SPLITS["test"])}
    losses = [
        [r["loss"] for r in RunFolder(f).read_metrics() if "loss" in r]
        for f in (tiny_run, tmp_path)
    ]
    assert losses[0] == losses[1]
    assert "import their_tasks" in (tmp_path / "config.gin").read_text()


def test_a_mixture_is_scored_task_by_task(run, tmp_path):
    results = run("their_mixture")
    assert results["task"] == "their_mixture"
    assert set(results["splits"]) == {
        "their_folder.validation",
        "their_folder.test",
        "their_text.test",
    }
    assert [rate for _, rate in RunFolder(tmp_path).read_config()["identity"]["training data"]] == [
        1,
        3,
    ]
    losses = [row["loss"] for row in RunFolder(tmp_path).read_metrics() if "loss" in row]
    assert losses[-1] < losses[0] / 20


def test_ids_of_another_vocabulary_are_refused(run):
    with pytest.raises(UserError, match="its vocabulary is not the model's"):
        run("their_bytes")
