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


SHOWN = """
input     size of utah
target    size(state('utah'), km)
tree      size
            state
              'utah'
            km
atoms     <lit>  km  size  state
template  size ( state ( <lit> ) , km )
"""


def test_one_file_and_how_its_targets_are_read(cgen, tmp_path):
    rows = ["Frage\tZiel", "size of utah\tsize(state('utah'), km)", "a \x1b b\tsize(", "c d\tf(x)"]
    (path := tmp_path / "all.tsv").write_text("\n".join(rows))
    flags = ["--input", "Frage", "--target", "Ziel", "--formalism", "calls"]
    text = cgen("audit", path, *flags, "--show", 2).out
    assert SHOWN in text and "does not parse" in text and "\x1b" not in text
    report = json.loads(cgen("audit", path, *flags, "--show", 9, "--json").out)
    assert (report["splits"]["all"]["malformed"], len(report["shown"])) == (1, 3)
    assert "template" not in cgen("audit", path, *flags).out
    out = ["--out", tmp_path / "task"]
    assert SHOWN in cgen("split", path, *flags, "--by", "random", "--sizes", 2, 1, *out).out
    assert cgen("audit", tmp_path / "task", "--show", 3).out.count("\ntree ") == 3


def test_a_diagnosis_shows_a_target_before_it_starts(cgen, tmp_path):
    (path := tmp_path / "all.tsv").write_text("size of utah\tsize(state('utah'), km)\n")
    outcome = cgen("diagnose", path, "--out", tmp_path / "out", "--minutes", 0)
    assert SHOWN in outcome.err and "--minutes must be above 0" in outcome.err


def test_no_tree_is_shown_where_no_formalism_fits(cgen, tmp_path):
    rows = (f"match {n}\tMATCH (a:Cat {{age: {n}}})-[:OWNS]->(b) RETURN b\n" for n in range(10))
    (path := tmp_path / "all.tsv").write_text("".join(rows))
    [shown] = json.loads(cgen("audit", path, "--show", 1, "--json").out)["shown"]
    assert (shown["tree"], shown["atoms"], shown["template"]) == (None, None, None)
    for text in (
        cgen("audit", path, "--show", 1).out,
        cgen("split", path, "--by", "random", "--out", tmp_path / "task").out,
        cgen("diagnose", path, "--out", tmp_path / "out").err,
    ):
        assert "\ntree      none: no formalism fits" in text and "\natoms " not in text
