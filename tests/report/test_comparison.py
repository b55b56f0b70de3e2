import json

import pytest
from scipy import stats

from tests.report.made_runs import examples, make_run


def test_fixed_and_broken_examples_and_the_paired_test(tmp_path, cgen):
    data = examples()
    second = ["broken\x1b[2J"] * 2 + [example.target for example in data[2:62]] + [""] * 38
    one = make_run(tmp_path / "a", 50, data=data)
    other = make_run(tmp_path / "b", data=data, predictions=second, model="t5-base", oracle=True)
    result = json.loads(cgen("compare", one, other, "--json").out)["splits"]["test"]
    assert [example["id"] for example in result["broken"]] == ["0", "1"]
    assert [example["id"] for example in result["fixed"]] == list(map(str, range(50, 62)))
    assert (result["first"], result["second"], result["difference"]) == pytest.approx((50, 60, 10))
    assert result["p_value"] == pytest.approx(stats.binomtest(12, 14).pvalue)

    text = cgen("compare", one, other).out
    for piece in ("fixes 12 and breaks 2", "7 more fixed", "question 50", "oracle", "is higher"):
        assert piece in text
    assert "Run.model" in text
    assert "\x1b" not in text


def test_a_sample_pairs_with_the_whole_and_says_so(tmp_path, cgen):
    one = make_run(tmp_path / "a", 50, data=examples())
    other = make_run(tmp_path / "b", 25, data=examples()[::2])
    text = cgen("compare", one, other).out
    assert "50 examples: exact match 50.0 -> 50.0" in text
    assert "Only those in both count" in text
    assert "can't be told from chance" in text


@pytest.mark.parametrize(
    ("second", "flags", "cause"),
    [
        ({"task": "geoquery_tmcd2"}, [], "can't be paired"),
        ({"split": "gen"}, [], "share no split"),
        ({}, ["--split", "tset"], "Did you mean 'test'"),
        ({}, ["--metric", "f1"], "exact_match"),
    ],
)
def test_mistakes(tmp_path, cgen, second, flags, cause):
    outcome = cgen("compare", make_run(tmp_path / "a"), make_run(tmp_path / "b", **second), *flags)
    assert (outcome.status, cause in outcome.err) == (2, True)
