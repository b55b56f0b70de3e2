import json

import pytest

from compgen.forms.catalog import FORMALISMS
from compgen.forms.grammars import grounding
from compgen.forms.grammars.inference import infer

CITIES = ["paris", "new york", "rome", "oslo", "lima", "bern"]


def grounded(name, pairs):
    inputs, targets = zip(*pairs, strict=True)
    grammar = infer(targets, FORMALISMS[name], inputs=inputs)
    return grounding.ground(grammar, json.loads(json.dumps(grounding.learn(grammar, pairs))))


def test_an_entity_must_be_said_and_a_symbol_need_not_be():
    pairs = [("size of m0", "size ( m0 )"), ("m0 and m1", "both ( m0 , size ( m1 ) )")]
    own = grounded("calls", [*pairs, ("all", "size ( all )")]).for_input("how big is m1, or m10?")
    assert own.accepts("size ( m1 )")
    assert own.accepts("size ( all )")
    assert not own.accepts("size ( m0 )")


def test_a_value_must_be_a_stretch_of_the_input_or_a_constant_of_training():
    query = "SELECT a FROM t WHERE b = '{}' AND c = 'yes' AND d > 150 AND e = '{}'"
    pairs = [(f"to {a} from {b}", query.format(a.title(), b)) for a in CITIES for b in CITIES]
    own = grounded("sql", pairs).for_input("to san jose, from 東京都")
    assert own.accepts(query.format("San Jose", "東京"))
    assert own.accepts(query.format("jose", "yes").replace("150", "7"))
    assert not own.accepts(query.format("Paris", "jose"))
    assert not own.accepts(query.format("san jos", "jose"))


def test_values_that_training_does_not_copy_stay_free():
    pairs = [(f"fly to {city}", f'fly ( "{city[:2].upper()}X" )') for city in CITIES]
    assert grounded("calls", pairs).for_input("fly to bonn").accepts('fly ( "BNJ" )')


def test_the_words_of_a_parse_come_from_its_input():
    pairs = [(f"rain in {city}?", f"[IN:RAIN rain in [SL:AT {city} ] ? ]") for city in CITIES]
    own = grounded("top", pairs).for_input("snow at 6:30, bonn?")
    assert own.accepts("[IN:RAIN snow at [SL:AT 6:30, bonn ] ? ]")
    assert not own.accepts("[IN:RAIN rain at [SL:AT bonn ] ]")


@pytest.mark.parametrize("text", ["", "nothing"])
def test_an_input_that_would_leave_no_output_keeps_the_whole_grammar(text):
    assert grounded("calls", [("size of m0", "size ( m0 )")]).for_input(text).accepts("size ( m0 )")
