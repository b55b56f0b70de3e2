"""Prefixes that are taken to be in one state, against a matcher that has read each of them."""

import dataclasses
import random

import numpy as np
import pytest

from compgen.decoding import constraint as constraints
from compgen.decoding.constraint import Constraint
from compgen.forms.catalog import FORMALISMS
from compgen.forms.grammars.grammar import Grammar, Production
from compgen.forms.grammars.inference import infer
from compgen.forms.sql.formalism import Sql
from tests import tiny
from tests.programs import PROGRAMS, SQL_NAMES, SQL_VALUES, generate

# Left and right recursion, a cycle, and terminals that begin one another or are also in a class.
_RULES = """
ROOT LIST; ROOT ( ROOT ); LIST ITEM; LIST ITEM LIST; LIST LIST , ab; ITEM LIST; ITEM a; ITEM abc -;
ITEM <number> . a; ITEM <string> ]; ITEM <quoted> [; ITEM { <word> }; ITEM { a a; ITEM 1 <integer>
"""
# Each of SQL's classes alone, and beside terminals that begin as it does.
_SQL_RULES = """
ROOT ITEM; ROOT ITEM ROOT; ITEM a <quoted>; ITEM b <quoted-name>; ITEM , <quoted-name>; ITEM N;
ITEM ( <string> ); ITEM ( "a" ,; ITEM = <number>; ITEM = <integer> .; ITEM < <word>; ITEM < <quoted>
"""
_LITERALS = """
a N'a b'; a 'a''b'; a x'f'; a 'a\\'b'; b `a b`; b [a b]; b[a b]; ,`a`; ,[a]N; ("a""b");
("a",N; = 1.5e3; =0x1F; = 1 .; < N; < N'a'; < Na; < 'a'"""


def written(rules, signs):
    productions = tuple(
        Production(left, tuple(right))
        for rule in rules.split(";")
        for left, *right in [[f"##{s}" if s[1:].isupper() else s for s in rule.split()]]
    )
    return Grammar(productions, signs)


def case(name):
    """Returns a grammar, and some programs that are in it or nearly so."""
    if name == "tricky":
        return written(_RULES, "()[]{},\"'.-"), []
    if name in PROGRAMS:
        return infer(PROGRAMS[name], FORMALISMS[name]), PROGRAMS[name]
    dialect, _, kind = name.partition(" ")
    grammar = infer(["SELECT 1"], Sql.in_dialect(dialect), any_names=True)
    if kind == "classes":
        return written(_SQL_RULES, grammar.signs), [
            f"{p.strip()} N" for p in _LITERALS.split(";")
        ] * 4
    return grammar, [f"SELECT {each} , {each} FROM t" for each in SQL_VALUES[dialect] + SQL_NAMES]


def state_after(constraint, tokens):
    state = constraint.first_state().result()
    for token in tokens:
        if not (state := state.after(token)).mask:
            constraint.fill([state])
    return state


@pytest.mark.parametrize(
    "name", [*PROGRAMS, "tricky", "sqlite", "mysql", "sqlite classes", "mysql classes"]
)
def test_a_shared_state_has_the_mask_of_every_prefix_that_reaches_it(tokenizer, name, monkeypatch):
    monkeypatch.setattr(constraints, "_MOST_STATES", 500)  # So that some are forgotten midway.
    monkeypatch.setattr(constraints, "_MOST_MATCHERS", 20)
    (grammar, programs), generator = case(name), random.Random(0)
    constraint = Constraint(grammar, tokenizer, tokenizer.stop_ids, tokenizer.size)
    programs = [*programs, *(generate(grammar, generator) for _ in range(25))]
    for program in tokenizer.encode_targets(filter(None, programs)):
        # Each walk follows a program for a while, and then takes any tokens that are allowed.
        planned = program[: generator.randrange(len(program))][:60].tolist()
        matcher, state = constraint.start(), constraint.first_state().result()
        for step in range(len(planned) + 15):
            mask = constraint.mask({0: matcher}, 1)
            assert state.mask == mask.tobytes(), tokenizer.decode(planned[:step])
            choices = np.flatnonzero(np.unpackbits(mask.view(np.uint8), bitorder="little"))
            choices = np.setdiff1d(choices[choices < tokenizer.size], tokenizer.stop_ids)
            if not len(choices):
                break
            if step == len(planned) or planned[step] not in choices:
                planned[step:] = [int(generator.choice(choices[: generator.choice([40, None])]))]
            assert Constraint.takes(matcher, planned[step])
            if not (state := state.after(planned[step])).mask:
                constraint.fill([state])


@pytest.mark.parametrize(
    ("name", "programs", "same", "other"),
    [
        (
            "calls",
            ["f ( g ( a ) , b )", "h ( b , a )"],
            ["f ( a , g (", "h ( g ( b ) , g ("],
            "f ( g (",
        ),
        ("top", PROGRAMS["top"], ["{0} a bc de", "{0} a b c xyz"], "{0} {0} xyz"),
    ],
)
def test_prefixes_with_one_future_share_a_state(name, programs, same, other):
    tokenizer, opening = tiny.tokenizer(), programs[0].split()[0]
    if name == "top":
        slot = next(word for program in programs for word in program.split() if "SL:" in word)
        other = other.replace(" {0}", f" {slot}")
    constraint = Constraint(infer(programs, FORMALISMS[name]), tokenizer, (1,), tokenizer.size)
    first, second, third = (
        state_after(constraint, tokens[:-1].tolist())
        for tokens in tokenizer.encode_targets(text.format(opening) for text in (*same, other))
    )
    assert first is second and first is not third


def test_an_output_may_begin_with_the_models_own_first_token():
    tokenizer = dataclasses.replace(tiny.tokenizer(), target_prefix=(0,))
    grammar, programs = case("funql")
    constraint = Constraint(grammar, tokenizer, tokenizer.stop_ids, tokenizer.size)
    (tokens,) = tokenizer.encode_targets(programs[:1])
    matcher, state = constraint.start(), constraint.first_state().result()
    assert tokens[0] == 0
    for token in tokens[:-1].tolist():
        assert Constraint.takes(matcher, token)
        constraint.fill([state := state.after(token)])
        assert state.mask == constraint.mask({0: matcher}, 1).tobytes()
