import json
import re
from statistics import fmean

import pytest

from compgen.data.examples import Example
from compgen.metrics.text import rouge, squad


def test_squad_takes_the_best_answer_without_case_articles_or_punctuation():
    example = Example("0", "", "the Denver Broncos", alternatives=("Broncos team",))
    assert squad(example, "Denver  Broncos!") == {"exact_match": True, "f1": 1}
    assert squad(example, "a Broncos team won") == {"exact_match": False, "f1": 0.8}
    assert squad(example, "") == {"exact_match": False, "f1": 0}


def test_rouge_stems_and_takes_sentences_in_any_order():
    scores = rouge(Example("0", "", "Cats sleep. Dogs barked."), "dog barks . cat sleeps .")
    assert scores == pytest.approx({"rouge1": 1, "rouge2": 2 / 3, "rougeL": 1})


def test_rouge_is_close_to_the_perl_scorers(shared):
    path = shared / "reference/predictions/cnn_dailymail_realsumm.jsonl"
    rows = [json.loads(line) for line in path.read_text("utf-8").splitlines()]
    ours = [
        rouge(
            Example("0", "", re.sub("</?t>", "\n", row["reference"])),
            re.sub("</?t>", "\n", row["prediction"]),
        )
        for row in rows
    ]
    for key in ("rouge1", "rouge2", "rougeL"):
        theirs = [row["scores"][f"rouge_{key[-1].lower()}_f_score"] for row in rows]
        gaps = [scores[key] - score for scores, score in zip(ours, theirs, strict=True)]
        # The Perl scorer also stems irregular forms (sank, sink), so some rows must differ.
        assert fmean(abs(gap) < 1e-4 for gap in gaps) > 0.5
        assert abs(fmean(gaps)) < 0.005
