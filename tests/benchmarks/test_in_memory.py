"""Tasks made of rows in memory."""

import collections

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import compgen
from compgen.errors import UserError
from tests import tiny

PAIRS = [("input", "target"), ("NA", "null"), ("é\tb", "f ( '\"' )\n1"), ("7", "007")]
INPUTS, TARGETS = map(list, zip(*PAIRS, strict=True))
COLUMNS = {"question": INPUTS, "program": TARGETS}
Row = collections.namedtuple("Row", ["program", "question"])


def data_set(columns):
    return pytest.importorskip("datasets").Dataset.from_dict(columns)


def pairs_of(task, split="train"):
    return [(example.input, example.target) for example in task.examples(split)]


@pytest.mark.parametrize(
    "make",
    [
        lambda: PAIRS,
        lambda: iter(PAIRS),
        lambda: dict(PAIRS).items(),
        lambda: np.array(PAIRS),
        lambda: [{"program": y, "question": x} for x, y in PAIRS],
        lambda: [Row(y, x) for x, y in PAIRS],
        lambda: COLUMNS,
        lambda: pd.DataFrame(COLUMNS, index=[3, 1, 1, 0]),
        lambda: pd.DataFrame(PAIRS),
        lambda: pa.table(COLUMNS),
        lambda: data_set(COLUMNS),
        lambda: compgen.Task(train=PAIRS).examples("train"),
    ],
)
def test_every_kind_of_rows_is_read_and_saved_whole(make, tmp_path):
    task = compgen.Task(train=make(), dev=make())
    task.save(tmp_path)
    saved = compgen.benchmark(tmp_path)
    assert pairs_of(task) == pairs_of(saved, "validation") == PAIRS
    assert saved.examples("train") == task.examples("train")
    assert saved.name == task.name == compgen.Task(train=PAIRS).name


def test_columns_can_be_named_and_an_empty_category_is_none():
    frame = pd.DataFrame({"a": ["x", "y"], "b": [1, 2], "kind": ["easy", None], "c": [0.5, 1]})
    task = compgen.Task(test=frame, input="a", target="b", category="kind")
    assert [(e.target, e.category) for e in task.examples("test")] == [("1", "easy"), ("2", None)]
    assert compgen.score(task, "test", pd.Series(["1", "3"]))["exact_match"] == 50


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs a train, validation or test"),
        ({"train": []}, "holds no examples"),
        ({"train": "pairs.csv"}, "compgen.split reads a file"),
        ({"train": ["a", "b"]}, "row 0: expected an .input, target. pair"),
        ({"train": [("a", "b"), ("c", "d", "e")]}, "row 1: 3 items in place of 2"),
        ({"train": [("a", "b"), ("c", float("nan"))]}, "row 1: the target is missing"),
        ({"train": [("a", b"b")]}, "the target must be text"),
        ({"train": pd.DataFrame({"input": ["a"], "target": [pd.NA]})}, "the target is missing"),
        ({"train": [{"a": "x", "b": "y"}]}, "cannot tell the input and the target"),
        ({"train": dict(PAIRS)}, "give its .items"),
        ({"train": PAIRS, "dev": PAIRS, "validation": PAIRS}, "each split once"),
        ({"train": PAIRS, "../x": PAIRS}, "can't name a split"),
        ({"train": PAIRS, "name": "cogs"}, "already a task called"),
        ({"train": PAIRS, "formalism": "funq"}, "Did you mean 'funql'"),
    ],
)
def test_a_mistake_is_named(arguments, message):
    with pytest.raises(UserError, match=message):
        compgen.Task(**arguments)


@pytest.mark.parametrize("by", ["random", "length", "template", "tmcd"])
def test_split_gives_what_the_command_does(by, cgen, tmp_path):
    pairs = [(x, y.replace("{", "(").replace("}", ")")) for x, y in tiny.PAIRS]
    path = tiny.write_task(tmp_path, {"pairs": pairs}) / "pairs.tsv"
    assert cgen("split", path, "--by", by, "--seed", 3, "--out", tmp_path / "task").status == 0
    expected = compgen.benchmark(tmp_path / "task")
    for rows in (pairs, path, str(path)):
        task = compgen.split(rows, by=by, seed=3)
        assert task.splits == expected.splits
        assert all(task.examples(split) == expected.examples(split) for split in task.splits)


def test_split_takes_a_task_and_refuses_mistakes():
    task = compgen.split(compgen.Task(**tiny.SPLITS), "random", sizes=(40, 15), name="mine")
    assert repr(task) == "<Task mine: train 40, test 15>"
    for options, message in (
        ({"by": "tcmd"}, "Did you mean 'tmcd'"),
        ({"by": "random", "sizes": 0.8}, "The sizes are for train"),
        ({"by": "random", "divergence": 0.5}, "goes with --by tmcd"),
        ({"by": "random", "imput": 1}, "Did you mean 'input'"),
    ):
        with pytest.raises(UserError, match=message):
            compgen.split(tiny.PAIRS, **options)
