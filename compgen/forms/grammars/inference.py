"""A grammar from a task's training targets, in the shape of their formalism."""

import logging
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from compgen.forms.calls import CALLS, Calls
from compgen.forms.cogs import Cogs
from compgen.forms.cogs_original import CogsOriginal
from compgen.forms.formalism import Formalism
from compgen.forms.grammars import applications, roles
from compgen.forms.grammars.applications import Style, Symbols
from compgen.forms.grammars.grammar import MOST_SPACES, ROOT, Grammar, Production, finishing
from compgen.forms.grammars.symbols import USUAL_SIGNS, WORD, readings, scan, terminals
from compgen.forms.lists import SExpressions, Top
from compgen.forms.reversible import Reversible
from compgen.forms.sparql import Sparql

logger = logging.getLogger(__name__)

_COGS_SIGNS = "(),=*;."
_SIGNS = {
    Calls: USUAL_SIGNS + "=",
    SExpressions: USUAL_SIGNS,
    Top: "[]",
    Cogs: _COGS_SIGNS,
    CogsOriginal: _COGS_SIGNS,
    Sparql: "(){},",
}
_BRACKETS = {"(": ")", "[": "]", "{": "}"}


def signs_of(formalism: Formalism) -> str:
    return next((signs for cls, signs in _SIGNS.items() if isinstance(formalism, cls)), USUAL_SIGNS)


def is_flat(formalism: Formalism) -> bool:
    """Whether its grammar is only a vocabulary, with brackets that match."""
    return not isinstance(formalism, tuple(_SIGNS))


def infer(targets: Iterable[str], formalism: Formalism, *, tight: bool = False) -> Grammar:
    """It accepts each of `targets`. One that is malformed gets a rule of its own."""
    signs = signs_of(formalism)
    texts = [text for text in dict.fromkeys(targets) if text.strip()]
    # FunQL's own parser puts quotes round names that had none.
    parser = CALLS if isinstance(formalism, Calls) else formalism
    trees = {text: parser.parse(text) for text in texts if not is_flat(formalism)}
    odd = [text for text, tree in trees.items() if tree is None]
    if odd:
        logger.warning(
            "%d training targets do not parse as %s. The grammar allows each as it stands, such "
            "as: %.200s",
            *(len(odd), formalism.name, odd[0]),
        )
    parsed = {text: tree for text, tree in trees.items() if tree}

    def general(text: str) -> Symbols:
        """A text's symbols, with each literal as its class."""
        symbols = []
        for token in scan(text, signs):
            own, *classes = readings(token, signs)
            symbols.append(classes[0] if classes[:1] not in ([], [WORD]) else own)
        return tuple(symbols)

    def exact(text: str) -> Symbols:
        return terminals(scan(text, signs))

    found: Iterable[Production]
    if isinstance(formalism, Calls | SExpressions | Top):
        style = _style(formalism, exact, general)
        found = applications.productions(list(parsed.values()), style, tight=tight)
    elif isinstance(formalism, Cogs):
        found = roles.productions(list(parsed.values()), exact, tight=tight)
    elif isinstance(formalism, CogsOriginal):
        found = _cogs_original(parsed, general)
    elif isinstance(formalism, Sparql):
        found = _sparql(parsed, formalism, exact)
    else:
        found = _flat([general(text) for text in texts])
    productions = finishing({*found, *(Production(ROOT, general(text)) for text in odd)})
    productions.sort(key=lambda production: (production.left != ROOT, production))
    spaces = max((len(run) for text in texts for run in re.findall(r"\s\s+", text)), default=1)
    return Grammar(tuple(productions), signs, min(spaces, MOST_SPACES))


Spelling = Callable[[str], Symbols]


def _style(formalism: Formalism, exact: Spelling, general: Spelling) -> Style:
    def leaf(label: str) -> Symbols:
        return exact(label) if label == "0" and not formalism.is_literal(label) else general(label)

    if isinstance(formalism, Calls):
        return Style(
            leaf,
            head=lambda label: () if label == "[]" else exact(label),
            application=lambda head, rest: (*head, "(", *rest, ")") if head else ("[", *rest, "]"),
            separator=(",",),
        )
    if isinstance(formalism, SExpressions):
        return Style(
            leaf=lambda label: ("(", *exact(label[:-2]), ")") if label[-1] == ")" else leaf(label),
            head=lambda label: () if label == "()" else exact(label),
            application=lambda head, rest: ("(", *head, *rest, ")"),
        )
    return Style(
        leaf=lambda label: (*exact(label), "]") if label[0] == "[" else (WORD,),
        head=lambda label: exact(label[1:]),
        application=lambda head, rest: ("[", *head, *rest, "]"),
        fixed_arities=False,
    )


def _rules(*lines: str) -> Iterator[Production]:
    for line in lines:
        left, *right = line.split()
        yield Production(left, tuple(right))


def _cogs_original(texts: Iterable[str], general: Spelling) -> Iterator[Production]:
    yield from _rules(
        "##ROOT ##FORM", "##BOUND ##FORM", "##FORM ##BODY", "##FORM ##TERM ; ##FORM",
        "##BODY ##TERM", "##BODY ##TERM AND ##BODY", "##TERM ##NAME ( ##END )",
        "##TERM * ##NAME ( ##END )", "##TERM ##NAME . ##ROLE ( ##END , ##END )",
    )  # fmt: skip
    for text in texts:
        spelt = " ".join(general(text))
        while bound := re.match(r"LAMBDA (\S+) \. ", spelt):
            for left in (ROOT, "##BOUND"):
                yield from _rules(f"{left} LAMBDA {bound[1]} . ##BOUND")
            spelt = spelt[bound.end() :]
        for term in re.split(" ; | AND ", spelt):
            head, _, ends = term.removesuffix(" )").partition(" ( ")
            name, _, role = head.removeprefix("* ").partition(" . ")
            if not ends:
                yield from _rules(f"##ROOT {head}", f"##END {head}")
                continue
            yield from _rules(f"##NAME {name}", *(f"##END {end}" for end in ends.split(" , ")))
            two = " , " in ends
            if role and two and not head.startswith("* "):
                yield from _rules(f"##ROLE {role}")
            elif role or two:  # Other spellings of COGS have such terms as `agent ( 1 , 2 )`.
                yield from _rules(f"##TERM {head} ( ##END {', ##END' * two} )")


def _sparql(texts: Iterable[str], formalism: Sparql, exact: Spelling) -> Iterator[Production]:
    plain = ("##NODE a ##CLASS", "##NODE ##RELATION ##NODE", "FILTER ( ##NODE != ##NODE )")
    if isinstance(formalism, Reversible):
        yield from _rules(
            "##ROOT ##HEAD lb ##ITEMS rb", *(f"##ITEM ( {item} )" for item in plain),
            "##ITEM ( ##NODE ( ##RELATIONS ) ( ##NODES ) )", "##RELATIONS ##RELATION",
            "##RELATIONS ##RELATION , ##RELATIONS", "##NODES ##NODE", "##NODES ##NODE , ##NODES",
        )  # fmt: skip
    else:
        yield from _rules("##ROOT ##HEAD { ##ITEMS }", *(f"##ITEM {item}" for item in plain))
    yield from _rules("##ITEMS ##ITEM", "##ITEMS ##ITEM . ##ITEMS")
    heads, triples = set(), set()
    for head, found in filter(None, map(formalism.triples, texts)):
        heads.add(head)
        triples.update(found)
    yield from (Production("##HEAD", exact(head)) for head in heads)
    for subject, relation, thing in triples:
        yield Production("##NODE", exact(subject))
        yield Production("##CLASS" if relation == "a" else "##NODE", exact(thing))
        if relation not in ("a", "!="):
            yield Production("##RELATION", exact(relation))


def _flat(targets: Sequence[Symbols]) -> Iterator[Production]:
    yield from _rules("##ROOT ##ITEMS", "##ITEMS ##ITEM", "##ITEMS ##ITEMS ##ITEM")
    symbols = set().union(*targets)
    if all(map(_balanced, targets)):
        for opening, closing in _BRACKETS.items():
            if opening in symbols:
                yield from _rules(f"##ITEM {opening} ##ITEMS {closing}")
                yield from _rules(f"##ITEM {opening} {closing}")
                symbols -= {opening, closing}
    yield from (Production("##ITEM", (symbol,)) for symbol in symbols)


def _balanced(symbols: Symbols) -> bool:
    expected = []
    for symbol in symbols:
        if symbol in _BRACKETS:
            expected.append(_BRACKETS[symbol])
        elif symbol in _BRACKETS.values() and (not expected or expected.pop() != symbol):
            return False
    return not expected
