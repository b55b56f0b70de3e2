import math

import pytest

from compgen.data.examples import Example
from compgen.predictors import Candidate, prior
from compgen.predictors.reranked import DEFAULT_WEIGHTS, Judged, choose_weights


def beam(name, *scores, names=DEFAULT_WEIGHTS):
    rest = dict.fromkeys(names, 0)
    return [Judged(Candidate(""), rest | {"model": model, name: own}) for model, own in scores]


def chosen(judged, right, rows=5):
    return choose_weights([judged] * rows, [right] * rows)


def test_weights_follow_validation_and_otherwise_stay_as_they_are():
    assert chosen(beam("reverse", (0, 0), (-1, -1)), [True, False]) == DEFAULT_WEIGHTS
    assert chosen(beam("reverse", (0, -1), (-1.5, 0)), [False, True])["reverse"] == 2
    assert chosen(beam("reverse", (0, -9), (-1, 0)), [True, False])["reverse"] == 0
    assert chosen(beam("prior", (0, -9), (-3, 0)), [False, True])["prior"] == 0.5
    assert chosen(beam("answers", (0, 0), (-1, 1)), [True, False])["answers"] == 0
    assert chosen(beam("answers", (0, 0), (-50, 1)), [False, True])["answers"] == 1000


def test_one_row_moves_a_weight_far_only_in_a_run_that_was_first_weighed_so():
    scores, right = [(0, -1), (-1.5, 0)], [False, True]
    assert chosen(beam("reverse", *scores), right, rows=1) == DEFAULT_WEIGHTS
    old = beam("reverse", *scores, names=("reverse", "csl"))
    assert chosen(old, right, rows=1) == {"reverse": 2, "csl": 2}


@pytest.mark.parametrize(("rows", "wrong", "weight"), [(60, 0, 1000), (60, 1, 2), (5, 0, 2)])
def test_csl_is_trusted_most_if_validation_shows_no_error_of_its(rows, wrong, weight):
    right = [[number >= wrong] for number in range(rows)]
    assert choose_weights([beam("csl", (0, 1))] * rows, right)["csl"] == weight


@pytest.mark.parametrize(
    ("rows", "lead", "weight"), [(60, None, 1000), (60, 20, 10), (60, 7, 5), (5, None, 5)]
)
def test_an_answer_weighs_as_much_as_it_can_without_losing_a_row(rows, lead, weight):
    """In one row the gold has no answer, and the model prefers it by `lead`."""
    judged = [beam("answers", (0, 0), (-1, 1))] * rows
    right = [[False, True]] * rows
    if lead:
        judged[0], right[0] = beam("answers", (0, 0), (-lead, 1)), [True, False]
    assert choose_weights(judged, right) == DEFAULT_WEIGHTS | {"answers": weight}


def test_a_database_that_answers_no_gold_query_is_not_trusted_more():
    assert chosen(beam("answers", (0, 0), (-1, 0)), [True, False], rows=60) == DEFAULT_WEIGHTS


def test_the_prior_prefers_a_new_composition_to_a_program_that_repeats_itself():
    targets = ["count ( city )", "major ( river )", "count ( major ( city ) )"]
    score = prior.Prior(prior.learn([Example("", "", x) for x in targets])).log_probability
    ranked = [targets[2], "count ( major ( river ) )", "count ( count ( count ( river ) ) )"]
    assert score(ranked[0]) > score(ranked[1]) > score(ranked[2])
    assert math.isfinite(score("")) and math.isfinite(score("never seen"))


def test_the_prior_is_witten_bells():
    """After `a`, three histories have seen one token once, and the empty one two tokens."""
    p = (1 + 2 * 1e-4) / 4
    for _ in range(3):
        p = (1 + p) / 2
    model = prior.Prior(prior.learn([Example("", "", "a")]))
    assert model.log_probability("A") == pytest.approx(2 * math.log(p))
