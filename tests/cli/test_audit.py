import json

import pytest


def test_a_small_task_against_the_definitions(cgen, tmp_path):
    (tmp_path / "train.tsv").write_text("a b\tf(x)\n" * 3 + "c d e\tf(y)\n")
    (tmp_path / "test.tsv").write_text("a b\tf( x )\nc d e\tg(y)\n")
    test = json.loads(cgen("audit", tmp_path, "--json").out)["splits"]["test"]
    assert test["compound_divergence"] == pytest.approx(1 - 0.75**0.1 * 0.5**0.9)
    assert test["atom_divergence"] == pytest.approx(1 - sum((n / 32) ** 0.5 for n in (4, 3, 1)))
    assert (test["rows_in_train"], test["inputs_in_train"], test["unseen_atoms"]) == (1, 2, ["g"])
    assert test["input_length"] == {"min": 2, "mean": 2.5, "max": 3}
    text = cgen("audit", tmp_path).out
    assert "0.4793" in text and "Unseen atoms in test: g" in text


def test_geoquerys_standard_split_leaks(cgen, real_data):
    report = json.loads(cgen("audit", "geoquery_standard", "--json").out)
    assert report["splits"]["test"]["rows_in_train"] == 105
