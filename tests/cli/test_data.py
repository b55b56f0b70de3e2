import json


def test_tasks(cgen):
    lines = {line.split()[0]: line.split()[1:] for line in cgen("tasks").out.splitlines()}
    assert lines["geoquery_standard"][:3] == ["600", "-", "280"]
    assert "21,000," in lines["cogs"]
    assert json.loads(cgen("tasks", "--json").out)["cfq_mcd3_rir"]["splits"]["train"] == 95_743


def test_data_and_its_samples(cgen):
    assert cgen("data", "scan_all").out.startswith("look\tI_LOOK\n")
    every = cgen("data", "demo", "--split", "test").out.splitlines()
    some, others = (
        cgen(
            "data", "demo", "--split", "test", "--limit", 2, "--per-category", "--sample-seed", seed
        )
        for seed in (0, 1)
    )
    assert len(every) == 300 and set(some.out.splitlines()) < set(every) and some.out != others.out
    assert [line.split("\t")[2] for line in some.out.splitlines()].count("lexical") == 2
    assert cgen("data", "demo", "--per-category").status == 2


def test_a_line_break_in_a_text_is_shown_and_json_is_exact(cgen, tmp_path):
    row = {"id": "a", "input": "two\nlines", "target": "é\tf"}
    (tmp_path / "train.jsonl").write_text(json.dumps(row))
    shown = cgen("data", tmp_path)
    assert shown.out == "two\\nlines\té\\tf\n" and "--json" in shown.err
    assert json.loads(cgen("data", tmp_path, "--json").out) == row


def test_offline_the_message_says_what_to_fetch(cgen):
    result = cgen("data", "cogs", "--split", "gen")
    assert (result.status, result.out, len(result.err.splitlines())) == (2, "", 2)
    assert "cogs/gen.tsv in a folder that COMPGEN_DATA_DIR names" in result.err
