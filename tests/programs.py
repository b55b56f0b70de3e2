"""A few programs in each formalism, and random ones from a grammar."""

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

_INSTANCES = {
    symbols.STRING: '"( new"',
    symbols.QUOTED: "'a, b'",
    symbols.INTEGER: "12",
    symbols.NUMBER: "1.5e3",
    symbols.WORD: "word",
}


def generate(grammar, random, most=60):
    """None if it grows too long."""
    tokens, stack = [], [ROOT]
    while stack and len(tokens) + len(stack) <= most:
        symbol = stack.pop()
        if symbols.is_nonterminal(symbol):
            stack += random.choice([p for p in grammar.productions if p.left == symbol]).right[::-1]
        else:
            tokens.append(_INSTANCES.get(symbol) or symbols.token_of(symbol))
    return None if stack else " ".join(tokens)
