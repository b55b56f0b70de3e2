"""Grid models through the usual commands."""

import json

import pytest

import compgen
from tests import tiny

SHAPES = {
    "gscan-lstm": {"GridLstm.recursive": True, "GridLstm.width": 32, "GridLstm.channels": 8},
    "gscan-tree": {"GridTree.channels": 8},
    "gscan-transformer": {
        "GridTransformer.width": 32,
        "GridTransformer.mlp_width": 32,
        "GridTransformer.encoder_layers": 1,
        "GridTransformer.decoder_layers": 1,
    },
}


@pytest.fixture(scope="module")
def task(grid_pairs, tmp_path_factory):
    short = [pair for pair in grid_pairs if len(pair[1]) < 40][:8]
    return tiny.write_task(tmp_path_factory.mktemp("grids"), {"train": short, "test": short})


@pytest.mark.parametrize("model", SHAPES)
def test_a_model_learns_a_few_plans_and_predicts_them_later(model, task, tmp_path, cgen):
    gin = {**SHAPES[model], "Evaluation.metrics": ["right_cell"], "Optimizer.clip_norm": 1}
    options = {"steps": 300, "batch_size": 8, "learning_rate": 0.01, "gin": gin}
    scores = compgen.run(task, model=model, out=tmp_path, **options)["splits"]["test"]
    assert scores["right_cell"] >= scores["exact_match"] >= 75
    rows = list(map(json.loads, (tmp_path / "predictions/test.jsonl").read_text().splitlines()))
    inputs = [row["input"] for row in rows]
    assert compgen.load(tmp_path).predict(inputs) == [row["prediction"] for row in rows]
    if model == "gscan-lstm":
        right = [row for row in rows if row["correct"]]
        found = compgen.load(tmp_path, beam=2, constrain=True).predict(r["input"] for r in right)
        assert found == [row["target"] for row in right]
    with pytest.raises(compgen.UserError, match="built for grids of side 4"):
        compgen.load(tmp_path).predict([inputs[0].replace("grid 4", "grid 6")])
    assert "can't be exported" in cgen("export", tmp_path, tmp_path / "out").err
    again = cgen("run", task, "--model", tmp_path, "--method", "lora", "--out", tmp_path / "lora")
    assert "only be fine-tuned" in again.err


def test_other_tasks_are_refused(cgen, tmp_path):
    outcome = cgen("run", "demo", "--model", "gscan-lstm", "--out", tmp_path)
    assert outcome.status == 2 and "gSCAN's tasks alone" in outcome.err
