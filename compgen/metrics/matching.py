"""Exact match and bracket balance: what can be said of a program without parsing it."""

from compgen.forms.formalism import Formalism

_ANY = Formalism()
_OPENER = {")": "(", "]": "[", "}": "{"}
_BRACKETS = frozenset("()[]{}")


def tokens(text: str, formalism: Formalism = _ANY) -> list[str]:
    """The formalism's tokens. Inside a string literal, any run of whitespace is one space."""
    return formalism.tokens(" ".join(text.split()))


def exact_match(prediction: str, target: str, formalism: Formalism = _ANY) -> bool:
    """Equal up to whitespace: `f(a,b)` is `f ( a , b )`, and `a b` is not `ab`."""
    if prediction == target:
        return True
    if "".join(prediction.split()) != "".join(target.split()):
        return False
    return tokens(prediction, formalism) == tokens(target, formalism)


def unbalanced(text: str) -> bool:
    """Whether a bracket outside string literals is left open, or closes nothing or another kind."""
    opened = []
    # Each escaped quote of a string that is never closed would be tried as the start of another.
    text = text.replace("\\\\", "_").replace('\\"', "_")
    has_literals = '"' in text or "'" in text
    for token in filter(_BRACKETS.__contains__, tokens(text) if has_literals else text):
        if token not in _OPENER:
            opened.append(token)
        elif not opened or opened.pop() != _OPENER[token]:
            return True
    return bool(opened)
