"""A few programs in each formalism, and random ones from a grammar."""

import functools
import math
import re

from compgen.forms.grammars import symbols
from compgen.forms.grammars.grammar import ROOT

PROGRAMS = {
    "funql": ["answer ( exclude ( lake , loc_2 ( m0 ) ) )", "answer ( size ( state_1 ( 0 ) ) )"],
    "calls": ['send(["a, b", 2], now(), new york)', "move(to='st. paul', by=-2.5)", "x^2(<y>)"],
    "sexpr": ['(and ((f x) "a ) b") (today) ())', "(and it <x> ##y)"],
    "lispress": ['(Yield (& (^(Event) Empty) (Event.subject_? (?~= "a \\" λ")) 3L))'],
    "top": ["[IN:GET_WEATHER rain in [SL:LOCATION san jose ] ]", "[IN:STOP ]"],
    "cogs": ["say ( agent = Mia , ccomp = roll ( theme = pen ( nmod . in = * box ) ) )", "shark"],
    "cogs_original": [
        "* pen ( x _ 1 ) ; roll . theme ( x _ 2 , x _ 1 ) AND box . nmod . in ( x _ 5 , Mia )",
        "LAMBDA a . shark ( a )",
        "Paula",
    ],
    "sparql": ["SELECT count ( * ) WHERE { ?x0 a person . FILTER ( ?x0 != M1 ) . M0 ^p.q ?x0 }"],
    "sparql_rir": ["SELECT count(*) WHERE lb ( ?x0 a film ) . ( ?x0 ( p , q ) ( M0 , M1 ) ) rb"],
    "sql": [
        "SELECT t1.a , count(*) FROM t AS t1 WHERE b<2.5 AND t1.c <> 'x, y' ;",
        "select b from u",
    ],
    "tokens": ["I_JUMP I_WALK", 'SELECT count(*)FROM t WHERE a<b AND c = "x y"'],
}

SQL_VALUES = {
    "sqlite": [
        *("'Baker''s'", "'Cafe (East)'", "' '", "''", "' a '", "'\"[{a}]\" < `b`'", "'é; --'"),
        *(r"'C:\'", '"say ""hi"""', '"it\'s"', "x'ff'", "-1.5e-3", ".5", "5.", "1e6", "0x1F"),
        *("DATE '2020-01-01'", "CURRENT_DATE"),
    ],
    "mysql": [r"'Baker\'s (East)'", r"'C:\\'", "'Baker''s'", r'"a\"b"', "N'a'"],
}
SQL_NAMES = ["`Temp (C)`", "`it's 50%`", "[Unit Price]", '"Max. Depth"', '"a b"', "`2020`"]

_INSTANCES = {
    symbols.STRING: '"( new"',
    symbols.QUOTED: "'a, b'",
    symbols.QUOTED_NAME: "`a (b)`",
    symbols.INTEGER: "12",
    symbols.NUMBER: "1.5e3",
    symbols.WORD: "word",
}


def generate(grammar, random, most=60):
    """None if it grows too long. Past a third of that length, it mostly takes the shortest way."""
    tokens, stack, lengths = [], [ROOT], _shortest(grammar)
    while stack and len(tokens) + len(stack) <= most:
        symbol = stack.pop()
        if symbols.is_nonterminal(symbol):
            rights = [p.right for p in grammar.productions if p.left == symbol]
            if random.random() < 3 * (len(tokens) + len(stack)) / most:
                sizes = [sum(lengths.get(s, 1) for s in right) for right in rights]
                rights = [r for r, size in zip(rights, sizes, strict=True) if size == min(sizes)]
            stack += random.choice(rights)[::-1]
        else:
            tokens.append(_INSTANCES.get(symbol) or symbols.token_of(symbol))
    # A grammar's signs are single characters, so it can't keep a space out of SQL's `<=`.
    return None if stack else re.sub(r"(?<=[<>=!|]) (?=[>=|] )", "", " ".join(tokens))


@functools.cache
def _shortest(grammar):
    lengths, before = dict.fromkeys(grammar.nonterminals, math.inf), None
    while lengths != before:
        before = dict(lengths)
        for left, right in grammar.productions:
            lengths[left] = min(lengths[left], sum(lengths.get(s, 1) for s in right))
    return lengths
