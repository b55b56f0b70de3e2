"""From COGS's variable-free form back to the original, by finding each word in the sentence."""

from collections.abc import Iterable, Mapping

from compgen.forms.cogs import COGS
from compgen.forms.cogs_original import COGS_ORIGINAL
from compgen.forms.tree import Tree


def lemmas(pairs: Iterable[tuple[str, str]]) -> dict[str, str]:
    """The words that differ from their lemmas, learnt from (sentence, original form) pairs."""
    table = {}
    for sentence, form in pairs:
        words = sentence.split()
        for head, variable, *_ in COGS_ORIGINAL.terms(form) or ():
            place = variable.removeprefix("x _ ")
            if place.isdecimal() and int(place) < len(words):
                table[words[int(place)]] = head.removeprefix("* ").partition(" . ")[0]
    return {word: lemma for word, lemma in table.items() if word != lemma}


def to_original(sentence: str, text: str, lemmas: Mapping[str, str]) -> str | None:
    """None if the form is malformed, or if its words are not the sentence's, in spoken order."""
    root = COGS.parse(text)
    if root is None or not root.children:
        return None
    spoken, controllers = _spoken_order(root)
    words = enumerate(lemmas.get(word, word) for word in sentence.split())
    names: dict[int, str] = {}  # by the node's identity, as two nodes may look alike
    for node in spoken:
        lemma = node.label.removeprefix("* ")
        place = next((place for place, word in words if word == lemma), None)
        if place is None:
            return None
        names[id(node)] = lemma if node.label[0].isupper() else f"x _ {place}"

    fronted, body = [], []
    for node in spoken:
        name, lemma = names[id(node)], node.label.removeprefix("* ")
        if node.label.startswith("* "):
            fronted.append(f"{node.label} ( {name} ) ; ")
        elif not _is_verb(node) and name != node.label:
            body.append(f"{node.label} ( {name} )")
        for role in node.children:
            child = role.children[0]
            if id(node) in controllers:
                controller = controllers[id(node)]
                if controller is None or role.label != "agent" or child != controller:
                    return None
                child = controller
            body.append(f"{lemma} . {role.label} ( {name} , {names[id(child)]} )")
    return "".join(fronted) + " AND ".join(body)


def _is_verb(node: Tree) -> bool:
    return any(not role.label.startswith("nmod") for role in node.children)


def _spoken_order(root: Tree) -> tuple[list[Tree], dict[int, Tree | None]]:
    """The words as they are said, and for each infinitive the subject that it leaves unsaid."""
    spoken = []
    controllers: dict[int, Tree | None] = {}
    stack = [(root, False)]
    while stack:
        node, expanded = stack.pop()
        if expanded or id(node) in controllers:
            spoken.append(node)
            continue
        fillers = {role.label: role.children[0] for role in node.children}
        if "xcomp" in fillers:
            controllers[id(fillers["xcomp"])] = fillers.get("agent")
        order = [(role.children[0], False) for role in node.children]
        order.insert(_is_verb(node), (node, True))  # A verb follows its first argument.
        stack.extend(reversed(order))
    return spoken, controllers
